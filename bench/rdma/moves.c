/*
 * The job of `moves`: large messages and collectives between ranks whose engines are in weir-dpu.
 * Three ranks share this process. The first two are on one host, and the third is on another.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <weir_coll.h>

#include "host/daemon/locate.h"

enum { RANKS = 3, HOSTS = 2, USES = 2, LARGEST = 4 << 20 };

/* The first is the shortest that is not eager. */
static const size_t sizes[] = {(32 << 10) + 1, 256 << 10, LARGEST};

static struct rank {
    weir_endpoint *endpoint;
    weir_peer peers[RANKS];
    weir_team *team;
    char *input, *output;
} ranks[RANKS];

static char *const *places; /* of each host's daemon */

struct totals {
    uint64_t direct, relayed;
};

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "cannot %s (%s)\n", what, weir_last_error());
    exit(EXIT_FAILURE);
}

static struct totals ask_daemons(void)
{
    struct totals totals = {0};
    for (int host = 0; host < HOSTS; host++) {
        struct daemon_answer answer;
        require(!daemon_ask(places[host], LONG_WAIT_NS, &answer, NULL), "ask a daemon");
        totals.direct += strtoull(daemon_field(&answer, "direct_bytes"), NULL, 10);
        totals.relayed += strtoull(daemon_field(&answer, "relayed_bytes"), NULL, 10);
    }
    return totals;
}

static void open_ranks(void)
{
    for (int index = 0; index < RANKS; index++) {
        const int host = index == RANKS - 1;
        char settings[256];
        snprintf(settings, sizeof settings, "engine=dpu,dpu_fallback=off,transport=mlx5,dpu=%s",
                 places[host]);
        setenv("MLX5_MODEL_HOST", host ? "2" : "1", 1);
        require(!weir_open(&(struct weir_options){sizeof(struct weir_options), 0, settings},
                           &ranks[index].endpoint),
                "open an endpoint");
    }
    for (struct rank *rank = ranks; rank < ranks + RANKS; rank++) {
        for (int other = 0; other < RANKS; other++) {
            char address[WEIR_ADDRESS_SIZE];
            require(!weir_address(ranks[other].endpoint, address) &&
                        !weir_peer_add(rank->endpoint, address, &rank->peers[other]),
                    "add a peer");
        }
        const struct weir_team_options team = {
            .size = sizeof team, .peers = rank->peers, .ranks = RANKS};
        require(!weir_team_create(rank->endpoint, &team, &rank->team), "make a team");
    }
}

static char *map_anew(char *old)
{
    if (old)
        munmap(old, (size_t)RANKS * LARGEST);
    char *memory = mmap(NULL, (size_t)RANKS * LARGEST, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "map a buffer");
    return memory;
}

/* `due` has a bit for each rank that is to have one completion. */
static void complete(unsigned due)
{
    for (const uint64_t deadline = now_ns() + 6 * LONG_WAIT_NS; due; usleep(100)) {
        require(now_ns() < deadline, "finish in time");
        for (int index = 0; index < RANKS; index++) {
            struct weir_completion completion = {.size = sizeof completion};
            if (weir_poll(ranks[index].endpoint, &completion, 1) == 0)
                continue;
            require(!completion.status && due >> index & 1, "complete an operation");
            due &= ~(1U << index);
        }
    }
}

/* A receive that names its source is published, and then no daemon has a part in the payload. */
static void post(size_t size)
{
    require(!weir_receive(ranks->endpoint, WEIR_ANY_PEER, ranks->output, size, 0, 0, 0, NULL),
            "post a receive");
}

static void send_message(int sender, bool is_expected, size_t size)
{
    const struct rank *rank = &ranks[sender];
    if (is_expected)
        post(size);
    require(!weir_send(rank->endpoint, rank->peers[0], rank->input, size, 0, 0, 0, NULL), "send");
    if (!is_expected) {
        usleep(20000);
        post(size);
    }
    complete(1 | 1U << sender);
    require(memcmp(ranks->output, rank->input, size) == 0, "get the right data");
}

static void run_collective(int kind, size_t size)
{
    if (kind == WEIR_BROADCAST)
        memcpy(ranks->output, ranks->input, size);
    for (struct rank *rank = ranks; rank < ranks + RANKS; rank++) {
        const struct weir_collective collective = {
            .size = sizeof collective,
            .kind = (uint32_t)kind,
            .input = {.base = rank->input, .length = size},
            .output = {.base = rank->output, .length = size}};
        require(!weir_collective_start(rank->team, &collective, 0, NULL), "start a collective");
    }
    complete((1U << RANKS) - 1);
    for (int index = 0; index < RANKS; index++)
        for (int block = 0; block < (kind == WEIR_BROADCAST ? 1 : RANKS); block++)
            require(memcmp(ranks[index].output + block * size, ranks[block].input, size) == 0,
                    "get the right data");
}

static const struct pattern {
    const char *name;
    int collective; /* or else a message to the first rank: */
    int sender;
    bool is_expected;
} patterns[] = {
    {"between hosts, posted", .sender = 2, .is_expected = true},
    {"between hosts, unexpected", .sender = 2},
    {"within a host, posted", .sender = 1, .is_expected = true},
    {"within a host, unexpected", .sender = 1},
    {"all-to-all", .collective = WEIR_ALLTOALL},
    {"allgather", .collective = WEIR_ALLGATHER},
    {"broadcast", .collective = WEIR_BROADCAST},
};

/* Adds what the daemons have counted meanwhile. */
static void run(const struct pattern *pattern, size_t size, struct totals *totals)
{
    static int fill;
    for (struct rank *rank = ranks; rank < ranks + RANKS; rank++)
        memset(rank->input, ++fill, RANKS * size);
    const struct totals before = ask_daemons();
    if (pattern->collective)
        run_collective(pattern->collective, size);
    else
        send_message(pattern->sender, pattern->is_expected, size);
    const struct totals after = ask_daemons();
    totals->direct += after.direct - before.direct;
    totals->relayed += after.relayed - before.relayed;
}

/* Whether the daemons have moved payloads, and none through their memory. */
static bool measure(const struct pattern *pattern)
{
    struct totals totals[USES] = {0};
    for (size_t index = 0; index < COUNT_OF(sizes); index++) {
        for (struct rank *rank = ranks; rank < ranks + RANKS; rank++) {
            rank->input = map_anew(rank->input);
            rank->output = map_anew(rank->output);
        }
        for (int use = 0; use < USES; use++)
            run(pattern, sizes[index], &totals[use]);
    }
    bool meets_target = true;
    printf("%-26s", pattern->name);
    for (int use = 0; use < USES; use++) {
        printf(" %12" PRIu64 " %10" PRIu64, totals[use].direct, totals[use].relayed);
        meets_target &= totals[use].direct && !totals[use].relayed;
    }
    putchar('\n');
    return meets_target;
}

int main(int count, char **words)
{
    require(count == 1 + HOSTS, "run but by bench/rdma/moves");
    places = words + 1;
    open_ranks();
    printf("%-26s %23s %23s\n%-26s %12s %10s %12s %10s\n", "", "a buffer's first use",
           "its second use", "bytes", "in one step", "relayed", "in one step", "relayed");
    bool meets_target = true;
    for (size_t index = 0; index < COUNT_OF(patterns); index++)
        meets_target &= measure(&patterns[index]);
    for (struct rank *rank = ranks; rank < ranks + RANKS; rank++)
        weir_close(rank->endpoint);
    return !meets_target;
}
