/*
 * weir-dpu against a crowd, on the model of the card: what an idle client and a route cost, and
 * that a flood from all loses nothing. The members on the crowd's first host are the daemon's
 * ranks. Each other member opens routes to some of them, and floods the first.
 *
 * With `rank` for the daemon, an endpoint of the library takes the same flood, for comparison.
 */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/wire/address.h"
#include "host/wire/link.h"
#include "tests/dpu/daemon.h"
#include "tests/mlx5-model/counts.h"
#include "tests/rdma/crowd.h"
#include "tests/support/seed.h"

#define HANG (120 * SECOND) /* with no work at all */

enum {
    MESSAGES = 10, /* more than a peer's credits at rest */
    TRICKLE = 32,
    IDLE_BYTES = 2048,
    IDLE_RC_BYTES = 12 << 10,
};

static struct member {
    unsigned said, heard;
} * members;

static struct {
    _Atomic bool ready;
    struct transport_contact contact;
    _Atomic unsigned received;
} * rank;

static struct crowd *crowd;
static const char *transport;
static unsigned ranks, all, routes; /* the senders are those from `ranks` to `all` */
static unsigned answers, introductions, received;
static uint64_t ticket, seed, last_work;
static pid_t server;
static int64_t idle_queue_pairs; /* the daemon's, with no peer */
static bool leaving;

#define CHECK(condition) check(condition, #condition)
static void check(bool holds, const char *condition)
{
    if (holds)
        return;
    fprintf(stderr, "FAILED: %s (%s)\n", condition, weir_last_error());
    exit(EXIT_FAILURE);
}

static void note_work(int work)
{
    if (work)
        last_work = now_ns();
    else
        usleep(100); /* the card needs the core */
    sched_yield();
    CHECK(now_ns() - last_work < HANG);
}

static size_t length_of(uint64_t member, uint64_t number)
{
    uint64_t random = seed + member * MESSAGES + number;
    return random_below(&random, CROWD_MOST_PAYLOAD + 1);
}

static void check_message(uint64_t member, uint64_t number, const uint8_t *payload, size_t length)
{
    CHECK(member >= ranks && member < all && number == members[member].heard++);
    CHECK(length == length_of(member, number));
    for (size_t i = 0; i < length; i++)
        CHECK(payload[i] == (uint8_t)(member + number));
}

static void hear(void *context, unsigned member, const struct transport_header *raw,
                 const void *payload, size_t length)
{
    const union wire_header header = {.raw = *raw};
    (void)context;
    if (!leaving && (header.type == LINK_REFUSED || header.type == LINK_CLOSED)) {
        fprintf(stderr, "FAILED: the daemon says: %.*s\n", (int)length, (const char *)payload);
        exit(EXIT_FAILURE);
    }
    answers += header.type == LINK_ATTACHED || header.type == LINK_CREDIT ||
               (rank && header.type == WIRE_CREDIT);
    introductions += header.type == LINK_INTRODUCE;
    if (header.type == WIRE_EAGER || header.type == LINK_DELIVER) {
        CHECK(member == header.tag % ranks);
        check_message(header.tag, header.data, payload, length);
        received++;
    }
}

static bool say(unsigned member, union wire_header header, const void *payload, size_t length)
{
    return crowd_send(crowd, member, &header.raw, payload, length);
}

static bool say_address(unsigned member, union wire_header header)
{
    uint8_t address[WEIR_ADDRESS_SIZE];
    address_pack(&(struct address){.version = WIRE_VERSION,
                                   .identity = CROWD_IDENTITY + member,
                                   .has_path = {[PATH_NETWORK] = true}},
                 address);
    return say(member, header, address, sizeof address);
}

/* The last of a member's two messages is answered. */
static bool greet(unsigned member, unsigned number)
{
    if (rank)
        return number ? say(member, (union wire_header){.type = WIRE_CREDIT_REQUEST}, NULL, 0)
                      : say_address(member, (union wire_header){.type = WIRE_ADDRESS});
    if (!number)
        return say(member, (union wire_header){.type = LINK_HELLO, .tag = WIRE_VERSION}, "c", 1);
    if (member >= ranks)
        return say(member, (union wire_header){.type = LINK_PING}, NULL, 0);
    return say(member,
               (union wire_header){.type = LINK_ATTACH,
                                   .tag = LINK_DEFAULT_CAPACITY,
                                   .data = LINK_DEFAULT_CAPACITY},
               &(struct wire_ticket){.secret = ticket}, sizeof(struct wire_ticket));
}

static bool open_route(unsigned member, unsigned number)
{
    return say_address(member,
                       (union wire_header){.type = LINK_OPEN,
                                           .id = 1 + number,
                                           .tag = CROWD_IDENTITY + (member + number) % ranks});
}

static bool flood(unsigned member, unsigned number)
{
    uint8_t payload[CROWD_MOST_PAYLOAD];
    const size_t length = length_of(member, number);
    union wire_header header = wire_header_of(WIRE_EAGER, 0, length, member, number);
    header.id = !rank;
    memset(payload, (uint8_t)(member + number), length);
    return say(member, header, payload, length);
}

static void poll_crowd(int work)
{
    const unsigned before = received;
    if (rank)
        received = rank->received;
    for (int polls = 0; polls < TRICKLE && crowd_poll(crowd); polls++)
        work++;
    note_work(work + (received != before));
    CHECK(!crowd_ended(crowd));
}

/*
 * Each member from `first` on says so many messages. `done` grows by `each` for a member, and at
 * most `window` members are ahead of it: a few for a trickle, and all for a flood.
 */
static void converse(bool (*speak)(unsigned member, unsigned number), unsigned first,
                     unsigned messages, const unsigned *done, unsigned each, unsigned window)
{
    for (unsigned oldest = first; *done < (all - first) * each;) {
        int work = 0;
        for (unsigned member = oldest; member < smaller(all, first + *done / each + window);
             member++)
            for (unsigned *said = &members[member].said; *said < messages && speak(member, *said);
                 ++*said)
                work++;
        while (oldest < all && members[oldest].said == messages)
            oldest++;
        poll_crowd(work);
    }
    for (unsigned member = first; member < all; member++)
        members[member].said = 0;
}

struct usage {
    int64_t pinned, resident; /* the second includes most of the first */
    int64_t read;             /* from files */
};

static int64_t server_count(const char *name)
{
    char full[64];
    snprintf(full, sizeof full, "pid.%d.%s", (int)server, name);
    return mlx5_model_count(full);
}

static int64_t from_proc(const char *name, const char *field)
{
    char path[64], line[256];
    int64_t value = 0;
    snprintf(path, sizeof path, "/proc/%d/%s", (int)server, name);
    FILE *file = fopen(path, "re");
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0)
            value = strtoll(line + strlen(field), NULL, 10);
    if (file)
        fclose(file);
    return value;
}

static struct usage measure(void)
{
    return (struct usage){server_count("pinned_bytes"),
                          1024 * from_proc("smaps_rollup", "Anonymous:"),
                          from_proc("io", "rchar:")};
}

static struct usage report(const char *what, struct usage before, unsigned count)
{
    const struct usage now = measure();
    printf("%-28s %9lld pinned %9lld resident\n", what,
           (long long)(now.pinned - before.pinned) / count,
           (long long)(now.resident - before.resident) / count);
    return now;
}

static _Noreturn void be_rank(void)
{
    enum { POSTED = 256 };
    static uint8_t buffers[POSTED][CROWD_MOST_PAYLOAD];
    char settings[64];
    uint8_t bytes[WEIR_ADDRESS_SIZE];
    struct address address;
    weir_endpoint *endpoint;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    snprintf(settings, sizeof settings, "transport=%s", transport);
    CHECK(!weir_open(&(struct weir_options){sizeof(struct weir_options), 0, settings}, &endpoint));
    CHECK(!weir_address(endpoint, bytes) && !address_unpack(bytes, &address));
    for (size_t i = 0; i < POSTED; i++)
        CHECK(!weir_receive(endpoint, WEIR_ANY_PEER, buffers[i], CROWD_MOST_PAYLOAD, 0, UINT64_MAX,
                            0, buffers[i]));
    rank->contact.identity = address.identity;
    memcpy(rank->contact.route, address.route[PATH_NETWORK], TRANSPORT_ROUTE_SIZE);
    for (rank->ready = true;;) {
        struct weir_completion done = {.size = sizeof done};
        const int count = weir_poll(endpoint, &done, 1);
        CHECK(count >= 0 && !done.status);
        if (!count) {
            usleep(100);
            continue;
        }
        check_message(done.tag, done.data, done.context, done.length);
        rank->received++;
        CHECK(!weir_receive(endpoint, WEIR_ANY_PEER, done.context, CROWD_MOST_PAYLOAD, 0,
                            UINT64_MAX, 0, done.context));
    }
}

static struct transport_contact start_rank(void)
{
    rank = mmap(NULL, sizeof *rank, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(rank != MAP_FAILED && (server = fork()) >= 0);
    if (!server)
        be_rank();
    while (!rank->ready)
        note_work(0);
    return rank->contact;
}

static struct transport_contact start_daemon(void)
{
    char options[64];
    struct daemon_contacts contacts;
    snprintf(options, sizeof options, "--transport %s --log warning", transport);
    daemon_start(options);
    server = daemon_pid;
    CHECK(!daemon_locate(daemon_place, &contacts) && contacts.has_network);
    ticket = contacts.ticket;
    idle_queue_pairs = server_count("queue_pairs");
    return contacts.network;
}

/* It is stopped until the senders have found its receive queue empty. */
static void take_flood(void)
{
    CHECK(!kill(server, SIGSTOP) && waitpid(server, NULL, WUNTRACED) == server);
    const int64_t refusals = mlx5_model_count("rnr_events");
    for (unsigned member = ranks; member < all; member++)
        while (members[member].said < MESSAGES && flood(member, members[member].said))
            members[member].said++;
    while (mlx5_model_count("rnr_events") == refusals)
        poll_crowd(0);
    CHECK(!kill(server, SIGCONT));
    converse(flood, ranks, MESSAGES, &received, MESSAGES, all);
}

/* The daemon must answer health checks meanwhile. */
static int see_crowd_off(void)
{
    uint64_t slowest = 0;
    leaving = true;
    crowd_close(crowd);
    free(members);
    if (rank)
        return kill(server, SIGKILL) || waitpid(server, NULL, 0) != server;
    for (int64_t left = INT64_MAX, before; (before = left) > idle_queue_pairs; usleep(20000)) {
        const uint64_t asked = now_ns();
        daemon_count("clients");
        slowest = larger(slowest, now_ns() - asked);
        left = server_count("queue_pairs");
        note_work(left < before);
    }
    printf("as they left, the slowest health check took %llu ms\n",
           (unsigned long long)(slowest / MILLISECOND));
    daemon_await_count("clients", 0);
    return daemon_stop(NULL);
}

int main(int count, char **words)
{
    if (count != 6 || mlx5_model_count("violations") < 0) {
        fputs("usage: with-mlx5-model test-dpu-flood WEIR_DPU|rank verbs|mlx5 PEERS PER_HOST "
              "ROUTES\n",
              stderr);
        return 2;
    }
    const bool is_daemon = strcmp(daemon_program = words[1], "rank") != 0;
    const bool is_xrc = strcmp(transport = words[2], "mlx5") == 0;
    const unsigned peers = (unsigned)strtoul(words[3], NULL, 10);
    const unsigned per_host = (unsigned)strtoul(words[4], NULL, 10);
    routes = (unsigned)strtoul(words[5], NULL, 10);
    ranks = is_daemon ? per_host : 0;
    all = ranks + peers;
    CHECK(peers && routes && routes <= per_host && (members = calloc(all, sizeof *members)));
    setvbuf(stdout, NULL, _IOLBF, 0);
    seed = test_seed();
    last_work = now_ns();
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* huge pages would blur what is resident */

    const struct transport_contact contact = is_daemon ? start_daemon() : start_rank();
    printf("Bytes in %s, with %u peers on %s, %u on a host:\n", is_daemon ? "weir-dpu" : "a rank",
           peers, transport, per_host);
    const struct usage alone = report("alone", (struct usage){0}, 1);
    crowd = crowd_open(&contact, is_xrc ? RDMA_MLX5 : RDMA_VERBS, all, per_host, hear, NULL);
    while (crowd_joined(crowd) < all)
        poll_crowd(0);
    converse(greet, 0, 2, &answers, 1, TRICKLE);
    struct usage usage = report("each idle peer", alone, all);
    CHECK(usage.pinned - alone.pinned <= (int64_t)all * (is_xrc ? IDLE_BYTES : IDLE_RC_BYTES));
    if (is_daemon) {
        /* With the protection against fork that DPDK asks for, each new queue reads smaps. */
        CHECK(usage.read - alone.read < (int64_t)all * 1024);
        converse(open_route, ranks, routes, &introductions, routes, 1 + TRICKLE / routes);
        usage = report("each route", usage, peers * routes);
    }
    take_flood();
    report("each peer, more in a flood", usage, peers);
    printf("%u messages, none lost; %lld queue pairs\n", received,
           (long long)server_count("queue_pairs"));
    CHECK(!is_daemon || (daemon_count("clients") == all && !daemon_count("dropped")));
    CHECK(!mlx5_model_count("violations"));
    return see_crowd_off();
}
