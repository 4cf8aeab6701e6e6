/* Joins two transports on each port, in this process, and checks every path by its data. */
#include "host/transport/rdma/selftest.h"

#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/base/random.h"
#include "host/transport/rdma/parts.h"

/* Longer than a card takes to give up, so that its own cause is the one reported. */
#define CHECK_WAIT (6 * SECOND)

enum { SIZE = 128 << 10, ROUNDS = 300, ACCESS = 15, MARK = 0x5eed1234 };

struct end {
    struct trial *trial;
    struct transport *transport;
    struct transport_region *region;
    struct connection *connection;
    uint8_t *memory;
};

struct trial {
    struct end near, far;
    struct transport_operation operation;
    int pending; /* events that have yet to happen */
    size_t length;
    uint8_t pattern;
    char failure[ERROR_TEXT_SIZE];
};

static bool expect(struct trial *trial, bool holds, const char *otherwise)
{
    if (!holds && !*trial->failure)
        snprintf(trial->failure, sizeof trial->failure, "%s", otherwise);
    return !*trial->failure;
}

static bool succeeds(struct trial *trial, int status)
{
    return expect(trial, status == WEIR_OK, weir_last_error());
}

static void on_accepted(void *context, struct connection *connection)
{
    struct end *end = context;
    end->connection = connection;
}

static void on_message(void *context, struct connection *connection,
                       const struct transport_header *header, const void *payload, size_t length)
{
    (void)connection;
    struct trial *trial = ((struct end *)context)->trial;
    expect(trial,
           header->word[2] == MARK && length == trial->length &&
               memcmp(payload, trial->near.memory, length) == 0,
           "a message arrived changed");
    trial->pending--;
}

static bool arrived_whole(struct trial *trial)
{
    return expect(trial, memcmp(trial->near.memory, trial->far.memory, trial->length) == 0,
                  "the data is not in place");
}

static void on_immediate(void *context, struct connection *connection, uint32_t value)
{
    (void)connection;
    struct trial *trial = ((struct end *)context)->trial;
    expect(trial, value == MARK, "an immediate arrived changed");
    if (trial->operation.kind == TRANSPORT_WRITE)
        arrived_whole(trial);
    trial->pending--;
}

static void on_filled(void *context, struct transport_slot *slot,
                      const struct transport_header *header, size_t length)
{
    (void)slot;
    struct trial *trial = ((struct end *)context)->trial;
    expect(trial, header->word[2] == MARK && length == trial->length, "a header arrived changed");
    arrived_whole(trial);
    trial->pending--;
}

static void on_ended(void *context, struct connection *connection, int status, const char *reason)
{
    (void)connection;
    (void)status;
    expect(((struct end *)context)->trial, false, reason);
}

/* A failure is left to on_ended(), which knows the cause. */
static void on_done(struct transport_operation *operation, int status)
{
    CONTAINER_OF(operation, struct trial, operation)->pending -= status == WEIR_OK;
}

static void serve(struct transport *transport)
{
    transport->ops->poll(transport);
    transport->ops->tick(transport, now_ns());
}

static bool step(struct trial *trial, uint64_t deadline)
{
    serve(trial->near.transport);
    serve(trial->far.transport);
    sched_yield();
    return expect(trial, now_ns() < deadline, "nothing happened for six seconds");
}

static bool await(struct trial *trial, int events)
{
    trial->pending += events;
    for (uint64_t deadline = now_ns() + CHECK_WAIT; trial->pending > 0 && step(trial, deadline);)
        continue;
    return !*trial->failure;
}

/* Lengths on both sides of every inline limit, then a long one. Enough rounds to wrap the queues.
 */
static void prepare(struct trial *trial, int round, size_t longest)
{
    trial->length = round == ROUNDS - 1 ? longest : (size_t)round;
    trial->pattern++;
    for (size_t index = 0; index < trial->length; index++) {
        trial->near.memory[index] = (uint8_t)(trial->pattern + index % 251);
        trial->far.memory[index] = (uint8_t)~trial->near.memory[index];
    }
}

static bool send_one(struct trial *trial, unsigned flags)
{
    struct transport_header header = {.word[2] = MARK};
    uint64_t deadline = now_ns() + CHECK_WAIT;
    while (trial->near.transport->ops->send(trial->near.connection, &header, trial->near.memory,
                                            trial->length, flags))
        if (!step(trial, deadline))
            return false;
    return true;
}

static struct transport_operation *describe(struct trial *trial, enum transport_kind kind)
{
    trial->operation = (struct transport_operation){
        .done = on_done,
        .kind = kind,
        .immediate = MARK,
        .local = trial->near.memory,
        .region = trial->near.region,
        .length = trial->length,
        .remote = (uintptr_t)trial->far.memory,
        .key = trial->far.region->key,
    };
    return &trial->operation;
}

static bool run(struct trial *trial, int events)
{
    trial->near.transport->ops->submit(trial->near.connection, &trial->operation);
    return await(trial, events);
}

static bool check_send(struct trial *trial, int round)
{
    prepare(trial, round, TRANSPORT_MAX_PAYLOAD);
    return send_one(trial, 0) && await(trial, 1);
}

static bool check_transfer(struct trial *trial, int round, enum transport_kind kind, unsigned flags)
{
    prepare(trial, round, SIZE);
    describe(trial, kind)->flags = flags;
    return run(trial, flags ? 2 : 1) && arrived_whole(trial);
}

static bool check_write(struct trial *trial, int round)
{
    return check_transfer(trial, round, TRANSPORT_WRITE, 0);
}

static bool check_read(struct trial *trial, int round)
{
    return check_transfer(trial, round, TRANSPORT_READ, 0);
}

static bool check_immediate(struct trial *trial, int round)
{
    return check_transfer(trial, round, round % 2 ? TRANSPORT_WRITE : TRANSPORT_READ,
                          TRANSPORT_IMMEDIATE);
}

static bool check_atomics(struct trial *trial, int round)
{
    uint64_t before = UINT64_C(0x01020304050607f8) + round, after;
    memcpy(trial->far.memory, &before, sizeof before);
    bool adds = round % 2;
    struct transport_operation *operation =
        describe(trial, adds ? TRANSPORT_FETCH_ADD : TRANSPORT_COMPARE_SWAP);
    operation->operand = MARK;
    operation->compare = before;
    if (!run(trial, 1))
        return false;
    memcpy(&after, trial->far.memory, sizeof after);
    return expect(trial, operation->result == before && after == (adds ? before : 0) + MARK,
                  "an atomic operation gave a wrong value");
}

/* Every third slot is closed unfilled, so that the next must have been drained. */
static bool check_slots(struct trial *trial, int round)
{
    struct transport *far = trial->far.transport;
    struct transport_slot *slot;
    prepare(trial, round, SIZE);
    if (!succeeds(trial, far->ops->open_slot(trial->far.connection, trial->far.region,
                                             trial->far.memory, trial->length, &slot)))
        return false;
    struct transport_operation *operation = describe(trial, TRANSPORT_FILL);
    operation->slot = slot->name;
    operation->header.word[2] = MARK;
    bool works = round % 3 == 1 || run(trial, 2);
    far->ops->close_slot(far, slot);
    return works;
}

static bool check_wake(struct trial *trial, int round)
{
    struct transport *far = trial->far.transport;
    struct pollfd wake = {.fd = far->wake_fd, .events = POLLIN};
    prepare(trial, round, 0);
    far->ops->rearm(far);
    if (!send_one(trial, TRANSPORT_URGENT))
        return false;
    for (uint64_t deadline = now_ns() + CHECK_WAIT; poll(&wake, 1, 1) <= 0;) {
        serve(trial->near.transport);
        if (!expect(trial, now_ns() < deadline, "a sleeping process is not woken"))
            return false;
    }
    return await(trial, 1);
}

static bool open_end(struct trial *trial, struct end *end, const struct rdma_config *config)
{
    static const struct transport_handlers handlers = {on_accepted, on_message, on_immediate,
                                                       on_filled, on_ended};
    struct transport_config common = {random_word(), &handlers, end};
    end->trial = trial;
    end->memory = calloc(1, SIZE);
    return expect(trial, end->memory != NULL, "out of memory") &&
           succeeds(trial, rdma_transport_open(&common, config, &end->transport)) &&
           succeeds(trial, end->transport->ops->register_memory(end->transport, end->memory, SIZE,
                                                                ACCESS, &end->region));
}

static void close_end(struct end *end)
{
    if (end->region)
        end->transport->ops->deregister_memory(end->transport, end->region);
    if (end->transport)
        end->transport->ops->close(end->transport);
    free(end->memory);
}

static bool begin(struct trial *trial, const struct rdma_config *config)
{
    *trial = (struct trial){0};
    return open_end(trial, &trial->near, config) && open_end(trial, &trial->far, config) &&
           succeeds(trial, trial->near.transport->ops->connect(trial->near.transport,
                                                               &trial->far.transport->contact,
                                                               &trial->near.connection)) &&
           check_send(trial, 0);
}

static void finish(struct trial *trial)
{
    close_end(&trial->near);
    close_end(&trial->far);
}

struct session {
    const struct rdma_config *only;
    void (*line)(void *context, const char *text);
    void *context;
    int tested, failed;
};

static void report(struct session *session, const struct rdma_config *config, const char *check,
                   const char *failure)
{
    char text[2 * ERROR_TEXT_SIZE];
    snprintf(text, sizeof text, "%s port %d, %s, %s: %s%s", config->device, config->port,
             config->kind == RDMA_MLX5 ? "mlx5" : "verbs", check, *failure ? "FAILED: " : "ok",
             failure);
    session->line(session->context, text);
    session->tested++;
    session->failed += *failure != '\0';
}

static void test_path(struct session *session, const struct rdma_port *port, enum rdma_kind kind)
{
    static const struct {
        const char *name;
        bool (*run)(struct trial *trial, int round);
        int rounds;
    } checks[] = {
        {"send", check_send, ROUNDS},   {"write", check_write, ROUNDS},
        {"read", check_read, ROUNDS},   {"immediate", check_immediate, ROUNDS},
        {"atomics", check_atomics, 16}, {"slots", check_slots, ROUNDS},
        {"wake-up", check_wake, 2},
    };
    struct rdma_config config = {kind, port->device, port->number, port->gid_index, .slots = 2};
    struct trial trial;
    bool connected = begin(&trial, &config);
    bool xrc = connected && rdma_of(trial.near.transport)->xrc;
    report(session, &config, xrc ? "connect (XRC)" : "connect (RC)", trial.failure);
    for (size_t index = 0; connected && index < COUNT_OF(checks); index++) {
        for (int round = 0; round < checks[index].rounds && checks[index].run(&trial, round);)
            round++;
        report(session, &config, checks[index].name, trial.failure);
        if (*trial.failure) {
            finish(&trial);
            connected = begin(&trial, &config);
        }
    }
    finish(&trial);
}

static void test_port(void *context, const struct rdma_port *port)
{
    struct session *session = context;
    if (*port->obstacle) {
        char text[ERROR_TEXT_SIZE];
        snprintf(text, sizeof text, "%s port %d: skipped: %s", port->device, port->number,
                 port->obstacle);
        session->line(session->context, text);
        return;
    }
    if (session->only->kind != RDMA_MLX5)
        test_path(session, port, RDMA_VERBS);
    if (session->only->kind != RDMA_VERBS && port->mlx5)
        test_path(session, port, RDMA_MLX5);
}

int rdma_self_test(const struct rdma_config *only, void (*line)(void *context, const char *text),
                   void *context)
{
    struct session session = {only, line, context, 0, 0};
    int status = rdma_survey(only, test_port, &session);
    if (status)
        return status;
    if (!session.tested)
        return FAIL(WEIR_ENOTFOUND, "no RDMA port can be used, so nothing was tested");
    if (session.failed)
        return FAIL(WEIR_ESYSTEM, "%d of %d checks failed", session.failed, session.tested);
    return WEIR_OK;
}
