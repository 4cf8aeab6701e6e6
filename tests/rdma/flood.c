/*
 * One transport against a crowd: what an idle peer pins, how many probes idle peers draw, and that
 * a flood which overruns the receive queue loses nothing. The crowd is another process, so that the
 * model counts the server's memory alone.
 */
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/transport/rdma/parts.h"
#include "tests/mlx5-model/counts.h"
#include "tests/rdma/crowd.h"
#include "tests/support/seed.h"

#define HANG (120 * SECOND) /* with no work at all */

enum {
    MESSAGES = RDMA_RESTING_CREDITS + 4,
    SWEEPS = 8,
    PROBES_PER_SWEEP = 32,
    MOST_DESTROYED = 64,
    IDLE_BYTES = 2048,
    IDLE_RC_BYTES = 12 << 10
};

enum phase { STARTING, JOINING, JOINED, FLOODING, ANSWERED };

static struct {
    _Atomic enum phase phase;
    struct transport_contact contact;
} * shared;

static struct peer {
    struct connection *connection;
    unsigned count; /* of messages */
} * peers;

static unsigned members, per_host, accepted, finished;
static uint64_t seed, skipped, last_work;
static struct rdma_config config;
static struct transport *server;

#define CHECK(condition) check(condition, #condition)
static void check(bool holds, const char *condition)
{
    if (holds)
        return;
    fprintf(stderr, "FAILED: %s\n", condition);
    exit(EXIT_FAILURE);
}

static size_t length_of(unsigned member, unsigned number)
{
    uint64_t random = seed + (uint64_t)member * MESSAGES + number;
    return random_below(&random, CROWD_MOST_PAYLOAD + 1);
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

static void on_answer(void *context, unsigned member, const struct transport_header *header,
                      const void *payload, size_t length)
{
    (void)context, (void)payload;
    CHECK(header->word[0] == member && !length && peers[member].count++ == MESSAGES);
    finished++;
}

static int flood_some(struct crowd *crowd)
{
    int sent = 0;
    uint8_t payload[CROWD_MOST_PAYLOAD];
    for (unsigned member = 0; member < members; member++) {
        for (unsigned *number = &peers[member].count; *number < MESSAGES; ++*number, sent++) {
            memset(payload, (uint8_t)(member + *number), sizeof payload);
            if (!crowd_send(crowd, member, &(struct transport_header){{member, *number}}, payload,
                            length_of(member, *number)))
                break;
        }
    }
    return sent;
}

static void be_crowd(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (shared->phase == STARTING)
        note_work(0);
    struct crowd *crowd =
        crowd_open(&shared->contact, config.kind, members, per_host, on_answer, NULL);
    while (crowd_joined(crowd) < members)
        note_work(crowd_poll(crowd));
    shared->phase = JOINED;
    while (finished < members) {
        note_work(crowd_poll(crowd) + (shared->phase == FLOODING ? flood_some(crowd) : 0));
        CHECK(!crowd_ended(crowd));
    }
    shared->phase = ANSWERED;
    while (!config.isolate && crowd_ended(crowd) < members)
        note_work(crowd_poll(crowd));
    crowd_close(crowd);
}

static void on_accepted(void *context, struct connection *connection)
{
    (void)context;
    CHECK(connection->identity - CROWD_IDENTITY < members);
    peers[connection->identity - CROWD_IDENTITY].connection = connection;
    accepted++;
}

static void on_message(void *context, struct connection *connection,
                       const struct transport_header *header, const void *payload, size_t length)
{
    (void)context;
    const unsigned member = (unsigned)(connection->identity - CROWD_IDENTITY);
    const unsigned number = peers[member].count++;
    CHECK(header->word[0] == member && header->word[1] == number);
    CHECK(length == length_of(member, number));
    for (size_t index = 0; index < length; index++)
        CHECK(((const uint8_t *)payload)[index] == (uint8_t)(member + number));
    finished += number + 1 == MESSAGES;
}

static void on_ended(void *context, struct connection *connection, int status, const char *reason)
{
    (void)context, (void)connection, (void)status;
    check(config.isolate && finished == members, reason);
}

/* On a busy machine a yield takes long, so it empties its queue first. */
static void step(void)
{
    int work = 0;
    for (int more; work < RDMA_MOST_BUFFERS && (more = server->ops->poll(server));)
        work += more;
    server->ops->tick(server, now_ns() + skipped);
    note_work(work);
}

static int64_t own_count(const char *name)
{
    char full[64];
    snprintf(full, sizeof full, "pid.%d.%s", getpid(), name);
    return mlx5_model_count(full);
}

/* An RC queue pair takes pages by itself. On InfiniBand, a handle never reaches the model. */
static void check_idle_memory(int64_t alone)
{
    const struct rdma *rdma = rdma_of(server);
    const int64_t each = (own_count("pinned_bytes") - alone) / members;
    printf("%u idle peers on %u hosts: %lld pinned bytes each, beside %lld for the transport; "
           "%lld queue pairs, %lld address handles\n",
           members, (members + per_host - 1) / per_host, (long long)each, (long long)alone,
           (long long)own_count("queue_pairs"), (long long)own_count("address_handles"));
    CHECK(each <= (rdma->xrc ? IDLE_BYTES : IDLE_RC_BYTES));
    CHECK(rdma->buffers == RDMA_LEAST_BUFFERS);
    CHECK(own_count("address_handles") <= (members + per_host - 1) / per_host);
}

static void check_probes(void)
{
    const struct rdma *rdma = rdma_of(server);
    const char *probes = rdma->xrc ? "requests.xrc.read" : "requests.rc.read";
    while (rdma->work)
        step();
    const int64_t before = own_count(probes);
    /* Only these ticks pass, so the sweeps can be counted. */
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        server->ops->tick(server, now_ns() + (skipped += RDMA_SWEEP_INTERVAL));
        while (rdma->work)
            note_work(server->ops->poll(server));
    }
    const int64_t sent = own_count(probes) - before;
    printf("%lld probes in %d sweeps\n", (long long)sent, SWEEPS);
    CHECK(sent >= SWEEPS && sent <= SWEEPS * PROBES_PER_SWEEP);
}

/* The server sleeps until its card wakes it, and on until senders have found its queue empty. */
static void take_flood(int64_t alone)
{
    struct pollfd wake = {.fd = server->wake_fd, .events = POLLIN};
    server->ops->rearm(server);
    shared->phase = FLOODING;
    CHECK(poll(&wake, 1, HANG / MILLISECOND) == 1);
    while (!mlx5_model_count("rnr_events"))
        note_work(0);
    while (finished < members)
        step();
    for (unsigned member = 0; member < members; member++)
        while (server->ops->send(peers[member].connection, &(struct transport_header){{member}},
                                 NULL, 0, 0))
            step();
    while (shared->phase != ANSWERED)
        step();
    const uint32_t buffers = rdma_of(server)->buffers;
    printf("a flood of %u messages lost none, in %lld retries; the queue grew to %u buffers, "
           "for %lld pinned bytes each in all\n",
           members * MESSAGES, (long long)mlx5_model_count("rnr_events"), buffers,
           (long long)(own_count("pinned_bytes") - alone) / members);
    CHECK(buffers > RDMA_LEAST_BUFFERS);
}

/* A server outlives its peers. One poll that destroyed all their queue pairs would take seconds. */
static void let_peers_go(int64_t alone)
{
    for (int64_t left = own_count("queue_pairs"), before; (before = left) > alone;) {
        server->ops->tick(server, now_ns() + skipped);
        const int work = server->ops->poll(server);
        left = own_count("queue_pairs");
        CHECK(before - left <= MOST_DESTROYED);
        note_work(work);
        /* So that many are due at once. */
        if (!work)
            usleep(100000);
    }
}

static void serve(void)
{
    static const struct transport_handlers handlers = {on_accepted, on_message, .ended = on_ended};
    if (rdma_transport_open(&(struct transport_config){1, &handlers, NULL}, &config, &server))
        check(false, weir_last_error());
    const int64_t alone = own_count("pinned_bytes");
    const int64_t queue_pairs = own_count("queue_pairs");
    shared->contact = server->contact;
    shared->phase = JOINING;
    while (shared->phase != JOINED || accepted < members)
        step();
    for (unsigned member = 0; member < members; member++)
        while (!rdma_peer_of(peers[member].connection)->ready)
            step();
    check_idle_memory(alone);
    check_probes();
    take_flood(alone);
    if (config.isolate)
        let_peers_go(queue_pairs);
    server->ops->close(server);
    CHECK(!own_count("pinned_bytes") && !mlx5_model_count("violations"));
}

int main(int argc, char **argv)
{
    if (argc != 5 || mlx5_model_count("violations") < 0 ||
        !(members = (unsigned)strtoul(argv[3], NULL, 10)) ||
        !(per_host = (unsigned)strtoul(argv[4], NULL, 10))) {
        fprintf(stderr, "usage: with-mlx5-model %s verbs|mlx5 rank|server PEERS PER_HOST\n",
                argv[0]);
        return 2;
    }
    config = RDMA_CONFIG_DEFAULT;
    config.kind = strcmp(argv[1], "mlx5") == 0 ? RDMA_MLX5 : RDMA_VERBS;
    config.isolate = strcmp(argv[2], "server") == 0;
    seed = test_seed();
    last_work = now_ns();
    setvbuf(stdout, NULL, _IOLBF, 0);
    peers = calloc(members, sizeof *peers);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(peers && shared != MAP_FAILED);
    fflush(NULL);
    const pid_t child = fork();
    CHECK(child >= 0);
    int status = 0;
    if (child) {
        serve();
        CHECK(waitpid(child, &status, 0) == child);
    } else {
        be_crowd();
    }
    free(peers);
    return status != 0;
}
