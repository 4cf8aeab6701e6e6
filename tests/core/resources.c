/* What an endpoint takes from its machine, and how it fares on a crowded or a stingy one. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/transport/shm/layout.h"
#include "tests/conformance/runner.h"
#include "tests/conformance/traffic.h"
#include "tests/core/leftovers.h"
#include "tests/support/address_space.h"

/* Of the System V mappings: all their bytes, and how many wide rings they hold. */
static size_t survey_mappings(size_t *wide)
{
    FILE *file = fopen("/proc/self/maps", "re");
    CHECK_THAT(file);
    size_t total = 0;
    *wide = 0;
    for (char line[512], *rest; fgets(line, sizeof line, file);) {
        const size_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        const size_t offset = strtoull(rest + sizeof " rw-s", NULL, 16);
        if (!strstr(line, "/SYSV"))
            continue;
        total += end - start;
        if (offset >= SHM_WIDE_OFFSET && offset < SHM_EXPORTED_OFFSET)
            *wide += (end - start) / SHM_WIDE_BYTES;
    }
    fclose(file);
    return total;
}

static size_t mapped_bytes(void)
{
    size_t wide;
    return survey_mappings(&wide);
}

static size_t wide_rings(void)
{
    size_t wide;
    survey_mappings(&wide);
    return wide;
}

/* The memory in the segments that this process made, whoever has it mapped. */
static size_t segment_bytes(void)
{
    enum { CREATOR = 4, RESIDENT = 14 };
    FILE *file = fopen("/proc/sysvipc/shm", "re");
    CHECK_THAT(file);
    size_t total = 0;
    for (char line[512]; fgets(line, sizeof line, file);) {
        long long columns[RESIDENT + 1];
        char *rest = line;
        for (size_t i = 0; i < COUNT_OF(columns); i++)
            columns[i] = strtoll(rest, &rest, 10);
        total += columns[CREATOR] == getpid() ? (size_t)columns[RESIDENT] : 0;
    }
    fclose(file);
    return total;
}

static void idle_endpoint(struct rank *rank)
{
    const size_t before = resident_bytes();
    CHECK_OK(rank_open(rank));
    for (int i = 0; i < 10000; i++)
        progress(rank);
    const size_t growth = resident_bytes() - before;
    printf("an idle endpoint: %zu KiB resident\n", growth / KIB);
    CHECK_THAT(growth <= 8 * MIB);
}

/* Goes round both rings and all their descriptors, through buffers that are resident already. */
static void fill_rings(struct rank *rank, int other)
{
    static const size_t lengths[] = {8, 1000, 20000, 100000};
    static uint8_t out[100000], in[100000];
    for (size_t kind = 0; kind < COUNT_OF(lengths); kind++) {
        const size_t count = kind < 2 ? 140 : kind == 2 ? 4 : 36;
        struct operation *sends[140], *receives[140];
        for (size_t i = 0; i < count; i++)
            CHECK_OK(
                try_receive(rank, receives[i] = operation_new(in, lengths[kind], 0), other, 1, 0));
        pattern_fill(out, lengths[kind], kind);
        inject(rank, other, 0, 2, 0);
        receive_now(rank, other, 0, 2, 0);
        for (size_t i = 0; i < count; i++)
            CHECK_OK(
                try_send(rank, sends[i] = operation_new(out, lengths[kind], 0), other, 1, kind));
        for (size_t i = 0; i < count; i++)
            finish(rank, receives[i]);
        for (size_t i = 0; i < count; i++)
            expect_message(rank, receives[i], other, lengths[kind], 1, kind);
        expect_all_sent(rank, sends, count);
    }
}

/* Polls until a measure of this process has fallen to a bound. The job's time limit ends a wait. */
static size_t await_fall(struct rank *rank, size_t (*measure)(void), size_t bound)
{
    size_t now;
    for (; (now = measure()) > bound; usleep(1000))
        progress(rank);
    return now;
}

/* Rank 0 talks to the others in turn. They sleep until it is theirs. */
static void each_peer(struct rank *rank)
{
    size_t before = 0;
    for (int turn = 1; turn < rank->count; turn++) {
        if (rank->index == 0 || rank->index == turn)
            fill_rings(rank, turn - rank->index);
        if (rank->index == 0 && turn == 1) {
            await_fall(rank, wide_rings, 0);
            before = resident_bytes();
        }
        meet_idly(rank);
    }
    if (rank->index == 0) {
        await_fall(rank, wide_rings, 0);
        const size_t each = (resident_bytes() - before) / (size_t)(rank->count - 2);
        printf("each peer: %zu KiB resident\n", each / KIB);
        CHECK_THAT(each <= 128 * KIB);
    }
    meet_idly(rank);
}

/* Rank 0 trades with all the others at once, until it holds a wide ring each way for each. */
static void trade_until_wide(struct rank *rank)
{
    enum { LENGTH = 30000, DEPTH = 8 };
    static uint8_t out[LENGTH], in[MOST_RANKS][DEPTH][LENGTH];
    const int first = rank->index ? 0 : 1, end = rank->index ? 1 : rank->count;
    bool more = true;
    for (uint64_t round = 0; more; round++) {
        struct operation *sends[MOST_RANKS][DEPTH], *receives[MOST_RANKS][DEPTH];
        pattern_fill(out, LENGTH, round);
        for (int other = first; other < end; other++) {
            for (int i = 0; i < DEPTH; i++) {
                receives[other][i] = operation_new(in[other][i], LENGTH, 0);
                sends[other][i] = operation_new(out, LENGTH, 0);
                CHECK_OK(try_receive(rank, receives[other][i], other, 1, 0));
                CHECK_OK(try_send(rank, sends[other][i], other, 1, round));
            }
        }
        for (int other = first; other < end; other++) {
            for (int i = 0; i < DEPTH; i++)
                expect_message(rank, receives[other][i], other, LENGTH, 1, round);
            expect_all_sent(rank, sends[other], DEPTH);
        }
        if (rank->index == 0)
            *(_Atomic bool *)rank->job->argument = wide_rings() < 2 * (size_t)(rank->count - 1);
        meet_idly(rank);
        more = *(_Atomic bool *)rank->job->argument;
        meet_idly(rank);
    }
}

static void lend_and_take_back(struct rank *rank)
{
    const size_t peers = (size_t)rank->count - 1;
    for (int burst = 0; burst < 2; burst++) {
        trade_until_wide(rank);
        if (rank->index == 0) {
            await_fall(rank, wide_rings, 0);
            printf("after a burst with %zu peers: %zu KiB in the segment\n", peers,
                   segment_bytes() / KIB);
            CHECK_THAT(segment_bytes() <= 2 * MIB + peers * 64 * KIB);
        }
        meet_idly(rank);
    }
}

/* Every busy peer gets a wide ring, and the memory goes back. */
static void busy_peers(struct rank *rank)
{
    static const struct scenario scenario = SCENARIO(lend_and_take_back, 11);
    struct job job = *rank->job;
    job.scenario = &scenario;
    job.argument = allocate_shared(sizeof(_Atomic bool));
    CHECK_EQUAL(job_run(&job), JOB_PASSED);
}

/* More peers than one group of channels, which each send and receive a message of every kind. */
static void address_space(struct rank *rank)
{
    CHECK_THAT(rank->count > SHM_CHANNELS_PER_GROUP + 1);
    const size_t peers = (size_t)rank->count - 1;
    const size_t at_first = mapped_bytes();
    CHECK_OK(rank_open(rank));
    const size_t opened = mapped_bytes();
    for (int other = 0; other < rank->count; other++) {
        if (!rank->index == !other)
            continue;
        for (size_t length = 8; length < MIB; length *= 30) {
            struct operation *send = start_send(rank, other, length, 1, length, 0);
            receive_now(rank, other, length, 1, length);
            expect_sent(rank, send);
        }
    }
    if (rank->index == 0) {
        const size_t each = (mapped_bytes() - opened) / peers;
        printf("shared address space: %zu KiB for the endpoint, %zu KiB for each peer\n",
               (opened - at_first) / KIB, each / KIB);
        CHECK_THAT(opened - at_first <= 8 * MIB && each <= 3 * MIB);
    }
    meet_idly(rank);
}

/* The error names the limit, and nothing is the worse for it once there is room. */
static void no_address_space(struct rank *rank)
{
    weir_endpoint *endpoint;
    CHECK_OK(rank_open(rank));
    if (rank->index == 0) {
        CHECK_THAT(limit_address_space(32 * (rlim_t)MIB));
        CHECK_EQUAL(weir_open(NULL, &endpoint), WEIR_ENOMEM);
        CHECK(strstr(weir_last_error(), "ulimit -v"), "%s", weir_last_error());
        CHECK_EQUAL(weir_send(rank->endpoint, rank->peers[1], NULL, 0, 1, 0, WEIR_INJECT, NULL),
                    WEIR_ENOMEM);
        CHECK(strstr(weir_last_error(), "ulimit -v"), "%s", weir_last_error());
        CHECK_THAT(limit_address_space(RLIM_INFINITY));
        inject(rank, 1, 8, 1, 0);
    }
    meet_idly(rank);
    if (rank->index == 1)
        receive_now(rank, 0, 8, 1, 0);
}

static void keep_to_two_cores(void)
{
    cpu_set_t allowed, two;
    CHECK_OK(sched_getaffinity(0, sizeof allowed, &allowed));
    CPU_ZERO(&two);
    for (int core = 0; core < CPU_SETSIZE && CPU_COUNT(&two) < 2; core++)
        if (CPU_ISSET(core, &allowed))
            CPU_SET(core, &two);
    CHECK_OK(sched_setaffinity(0, sizeof two, &two));
}

static void crowd(struct rank *rank)
{
    enum { EACH = 4 };
    keep_to_two_cores();
    CHECK_OK(rank_open(rank));
    traffic_round(rank, 0, EACH, &rank->random);
    CHECK_EQUAL(matched(rank), EACH * rank->count);
}

static void ordinary_job(struct rank *rank)
{
    enum { ROUNDS = 10, EACH = 50 };
    for (uint64_t round = 0; round < ROUNDS; round++)
        traffic_round(rank, round, EACH, &rank->random);
    struct weir_completion found = {.size = sizeof found};
    CHECK_EQUAL(weir_probe(rank->endpoint, WEIR_ANY_PEER, 0, ANY_TAG, 0, &found), 0);
    CHECK_EQUAL(matched(rank), ROUNDS * EACH * rank->count);
}

/* Both use the same tags with other seeds, so a message that strays is noticed. */
static void two_jobs(struct rank *rank)
{
    static const struct scenario scenario = SCENARIO(ordinary_job, 3);
    struct job job = *rank->job;
    job.scenario = &scenario;
    job.seed = rank->random;
    meet_idly(rank);
    CHECK_EQUAL(job_run(&job), JOB_PASSED);
}

/* From no spare descriptor upwards: the error names the limit until the endpoint opens. */
static void few_descriptors(struct rank *rank)
{
    struct rlimit limit;
    CHECK_OK(getrlimit(RLIMIT_NOFILE, &limit));
    const int lowest_free = dup(STDERR_FILENO);
    CHECK_OK(close(lowest_free));
    weir_endpoint *endpoint = NULL;
    for (limit.rlim_cur = (rlim_t)lowest_free;; limit.rlim_cur++) {
        CHECK_OK(setrlimit(RLIMIT_NOFILE, &limit));
        if (weir_open(NULL, &endpoint) == WEIR_OK)
            break;
        CHECK(strstr(weir_last_error(), "ulimit -n"), "%s", weir_last_error());
    }
    CHECK_OK(weir_close(endpoint));
    CHECK_OK(rank_open(rank));
    ordinary_job(rank);
}

static void open_and_close_often(struct rank *rank)
{
    size_t descriptors = 0, resident = 0;
    for (uint64_t round = 0; round < 60; round++) {
        CHECK_OK(rank_open(rank));
        struct operation *send = start_send(rank, !rank->index, 50000, 1, round, 0);
        receive_now(rank, !rank->index, 50000, 1, round);
        expect_sent(rank, send);
        rank_close(rank);
        meet_idly(rank);
        if (round == 9) {
            descriptors = open_descriptors();
            resident = resident_bytes();
        }
    }
    CHECK_EQUAL(open_descriptors(), descriptors);
    CHECK_EQUAL(segments_attached() + segments_made_by(getpid()), 0);
    CHECK_THAT(resident_bytes() < resident + 200 * KIB);
}

/* The sender that is one too many is told at once, and the others are served. */
static void too_many_peers(struct rank *rank)
{
    enum { MOST = 1024 };
    static weir_endpoint *senders[MOST + 1];
    uint8_t address[WEIR_ADDRESS_SIZE];
    struct rlimit limit;
    CHECK_OK(getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = limit.rlim_max;
    /* It takes most of kernel.shmmni, which other tests share. */
    if (limit.rlim_max < 4 * (rlim_t)MOST || setrlimit(RLIMIT_NOFILE, &limit) ||
        unshare(CLONE_NEWIPC))
        rank_skip("it needs 4,096 descriptors and an IPC namespace");
    CHECK_OK(rank_open(rank));
    CHECK_OK(weir_address(rank->endpoint, address));
    const struct weir_options small = {sizeof small, 0, "posted=0,unexpected=0,log=none"};
    for (size_t i = 0; i <= MOST; i++) {
        weir_peer peer;
        CHECK_OK(weir_open(&small, &senders[i]));
        CHECK_OK(weir_peer_add(senders[i], address, &peer));
        CHECK_EQUAL(weir_send(senders[i], peer, NULL, 0, i, 0, WEIR_INJECT, NULL),
                    i < MOST ? WEIR_OK : WEIR_ELIMIT);
    }
    CHECK(strstr(weir_last_error(), "at most 1024 peers"), "%s", weir_last_error());
    for (size_t i = 0; i < MOST; i++)
        CHECK_EQUAL(finish(rank, start_receive(rank, ANY_RANK, 0, i, 0, 0))->status, WEIR_OK);
}

int main(int count, char **arguments)
{
    static const struct scenario scenarios[] = {
        SCENARIO(idle_endpoint, 1, .flags = OPENS_ITSELF),
        SCENARIO(each_peer, 20),
        SCENARIO(busy_peers, 1, .flags = OPENS_ITSELF),
        SCENARIO(address_space, 36, .flags = OPENS_ITSELF),
        SCENARIO(no_address_space, 2, .flags = OPENS_ITSELF),
        SCENARIO(crowd, 64, .flags = OPENS_ITSELF),
        SCENARIO(two_jobs, 2, .flags = OPENS_ITSELF),
        SCENARIO(few_descriptors, 8, .flags = OPENS_ITSELF),
        SCENARIO(open_and_close_often, 2, .flags = OPENS_ITSELF),
        SCENARIO(too_many_peers, 1, .flags = OPENS_ITSELF),
        {0},
    };
    return run_scenarios((const struct scenario *[]){scenarios, NULL}, count, arguments);
}
