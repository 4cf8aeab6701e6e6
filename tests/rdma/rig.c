#include "tests/rdma/rig.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define HANG (30 * SECOND)

struct rdma_config rig_config;
int warning_count;
char last_warning[ERROR_TEXT_SIZE];

static struct node nodes[MOST_NODES];
static int node_count;
static uint64_t began, skipped;

void set_model(const char *name, const char *value)
{
    char variable[64];
    snprintf(variable, sizeof variable, "MLX5_MODEL_%s", name);
    assert_int_equal(value ? setenv(variable, value, 1) : unsetenv(variable), 0);
}

void set_model_number(const char *name, long value)
{
    char text[24];
    snprintf(text, sizeof text, "%ld", value);
    set_model(name, text);
}

/* A node's identity is its index plus one. */
static struct contact *contact_at(void *context, const struct connection *connection)
{
    struct node *node = context;
    return &node->contacts[(connection->identity - 1) % MOST_NODES];
}

static void on_accepted(void *context, struct connection *connection)
{
    contact_at(context, connection)->connection = connection;
}

static void on_message(void *context, struct connection *connection,
                       const struct transport_header *header, const void *payload, size_t length)
{
    struct contact *contact = contact_at(context, connection);
    const struct node *node = context;
    assert_true(!node->cause || node->cause->done);
    assert_int_equal(contact->status, WEIR_OK);
    assert_int_equal(header->word[0], contact->received++);
    assert_int_equal(header->word[1], length);
    for (size_t index = 0; index < length; index += 61)
        assert_int_equal(((const uint8_t *)payload)[index], (uint8_t)header->word[0]);
}

static void on_immediate(void *context, struct connection *connection, uint32_t value)
{
    assert_int_equal(value, contact_at(context, connection)->immediates++);
}

static void on_filled(void *context, struct transport_slot *slot,
                      const struct transport_header *header, size_t length)
{
    (void)slot;
    (void)header;
    struct node *node = context;
    assert_true(!node->cause || node->cause->done);
    node->fills++;
    node->filled_length = length;
}

static void on_ended(void *context, struct connection *connection, int status, const char *reason)
{
    struct contact *contact = contact_at(context, connection);
    assert_int_equal(contact->status, WEIR_OK);
    contact->status = status;
    snprintf(contact->reason, sizeof contact->reason, "%s", reason);
}

static void on_log(void *context, int level, const char *text)
{
    (void)context;
    if (level != WEIR_LOG_WARNING)
        return;
    warning_count++;
    snprintf(last_warning, sizeof last_warning, "%s", text);
}

int try_open_node(int host, struct node **node)
{
    static const struct transport_handlers handlers = {on_accepted, on_message, on_immediate,
                                                       on_filled, on_ended};
    assert_true(node_count < MOST_NODES);
    if (!node_count) {
        began = now_ns();
        warning_count = 0;
        weir_set_log(on_log, NULL);
    }
    struct node *opened = &nodes[node_count];
    *opened = (struct node){.index = node_count};
    set_model_number("HOST", host);
    struct transport_config config = {(uint64_t)node_count + 1, &handlers, opened};
    int status = rdma_transport_open(&config, &rig_config, &opened->transport);
    if (status)
        return status;
    node_count++;
    *node = opened;
    opened->memory = calloc(1, NODE_MEMORY);
    assert_non_null(opened->memory);
    unsigned access = TRANSPORT_REMOTE_READ | TRANSPORT_REMOTE_WRITE | TRANSPORT_REMOTE_ATOMIC;
    return opened->transport->ops->register_memory(opened->transport, opened->memory, NODE_MEMORY,
                                                   access, &opened->region);
}

struct node *open_node(int host)
{
    struct node *node = NULL;
    if (try_open_node(host, &node))
        fail_msg("%s", weir_last_error());
    return node;
}

void close_node(struct node *node)
{
    if (!node->transport)
        return;
    if (node->region)
        node->transport->ops->deregister_memory(node->transport, node->region);
    node->transport->ops->close(node->transport);
    node->transport = NULL;
    free(node->memory);
}

int rig_reset(void **state)
{
    static const char *const settings[] = {
        "LINK",    "FABRIC",   "PORT_ACTIVE",  "XRC",           "MAX_MESSAGE",
        "MEMLOCK", "MAX_WR",   "PKEYS",        "SERVICE_LEVEL", "TRAFFIC_CLASS",
        "REUSE",   "DELAY_US", "NEIGHBOUR_US", "QUEUE_PAIR_US", "FLUSH_US"};
    (void)state;
    /*
     * Each hears of the close before it, as a service thread would. None polls during another's, so
     * each closes as a server, whose wait is bounded.
     */
    for (int index = 0; index < node_count; index++) {
        nodes[index].asleep = false;
        if (nodes[index].transport)
            rdma_of(nodes[index].transport)->isolate = true;
    }
    for (int index = 0; index < node_count; index++) {
        close_node(&nodes[index]);
        step();
    }
    node_count = 0;
    skipped = 0;
    for (size_t index = 0; index < COUNT_OF(settings); index++)
        set_model(settings[index], NULL);
    enum rdma_kind kind = rig_config.kind;
    rig_config = RDMA_CONFIG_DEFAULT;
    rig_config.kind = kind;
    rig_config.retry_timeout = 1;

    assert_int_equal(rdma_pinned_bytes(), 0);
    assert_int_equal(mlx5_model_count("violations"), 0);
    for (int tries = 0; tries < 5000 && mlx5_model_count("queue_pairs"); tries++)
        usleep(1000);
    assert_int_equal(mlx5_model_count("queue_pairs"), 0);
    return 0;
}

void in_new_process(void (*body)(int variant), int variant)
{
    fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        signal(SIGSEGV, SIG_DFL);
        body(variant);
        _exit(rig_reset(NULL));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    if (status)
        fail_msg("variant %d ended with status %#x", variant, status);
}

void step(void)
{
    for (int index = 0; index < node_count; index++) {
        struct transport *transport = nodes[index].transport;
        if (!transport || nodes[index].asleep)
            continue;
        transport->ops->poll(transport);
        transport->ops->tick(transport, now_ns() + skipped);
    }
    sched_yield();
    if (now_ns() - began > HANG) {
        began = now_ns();
        fail_msg("the test hangs");
    }
}

void skip_time(uint64_t nanoseconds)
{
    skipped += nanoseconds;
}

void pass_time(uint64_t nanoseconds)
{
    for (const uint64_t end = skipped + nanoseconds; skipped < end; step())
        skip_time(100 * MILLISECOND);
}

struct contact *contact_of(struct node *from, const struct node *to)
{
    return &from->contacts[to->index];
}

struct contact *start_connection(struct node *from, const struct node *to)
{
    struct contact *contact = contact_of(from, to);
    assert_int_equal(from->transport->ops->connect(from->transport, &to->transport->contact,
                                                   &contact->connection),
                     WEIR_OK);
    return contact;
}

int try_send(struct node *from, const struct node *to, size_t length)
{
    static uint8_t payload[TRANSPORT_MAX_PAYLOAD];
    struct contact *contact = contact_of(from, to);
    struct transport_header header = {{contact->sent, length}};
    memset(payload, (uint8_t)contact->sent, length);
    int status = from->transport->ops->send(contact->connection, &header, payload, length, 0);
    contact->sent += status == WEIR_OK;
    return status;
}

void send_and_receive(struct node *from, struct node *to, size_t length)
{
    int status;
    UNTIL((status = try_send(from, to, length)) != WEIR_EAGAIN);
    if (status) {
        UNTIL(contact_of(from, to)->status);
        fail_msg("%s", contact_of(from, to)->reason);
    }
    UNTIL(contact_of(to, from)->received == contact_of(from, to)->sent);
}

uint64_t overfill(struct node *from, const struct node *to)
{
    struct contact *contact = contact_of(from, to);
    const uint32_t count = rdma_of(to->transport)->buffers + RDMA_RESTING_CREDITS;
    const int64_t retries = mlx5_model_count("rnr_events");
    rdma_peer_of(contact->connection)->limit += count;
    for (const uint64_t end = contact->sent + count; contact->sent < end;)
        if (try_send(from, to, 8))
            step();
    UNTIL(mlx5_model_count("rnr_events") > retries);
    return contact->sent;
}

void join(struct node *one, struct node *other)
{
    start_connection(one, other);
    send_and_receive(one, other, 8);
    send_and_receive(other, one, 8);
}

static void on_done(struct transport_operation *operation, int status)
{
    struct task *task = CONTAINER_OF(operation, struct task, operation);
    assert_int_equal(task->done++, 0);
    task->status = status;
}

struct task task_of(const struct node *from, const struct node *to, enum transport_kind kind,
                    size_t length)
{
    return (struct task){.operation = {.done = on_done,
                                       .kind = kind,
                                       .local = from->memory,
                                       .region = from->region,
                                       .length = length,
                                       .remote = (uintptr_t)to->memory,
                                       .key = to->region->key}};
}

void start_task(struct node *from, const struct node *to, struct task *task)
{
    from->transport->ops->submit(contact_of(from, to)->connection, &task->operation);
}

void assert_mentions(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" does not mention \"%s\"", text, part);
}
