/* Windows and buffers that are larger than what may be pinned. These need an RDMA transport. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "tests/rma/suite.h"
#include "tests/support/seed.h"

#define BUDGET MIB
#define LIMIT "registration_limit=1MiB"
#define BUCKET (64 * KIB)

static void put_words(weir_window *window, size_t first, size_t buckets)
{
    static uint64_t words[256];
    for (size_t i = first; i < first + buckets; i++) {
        words[i] = i + 1;
        OK(weir_put(window, 1, i * BUCKET, &words[i], sizeof *words));
    }
    OK(weir_flush(window, 1));
}

static void check_words(const char *base, size_t buckets)
{
    for (size_t i = 0; me.rank && i < buckets; i++)
        REQUIRE(holds(base + i * BUCKET, sizeof(uint64_t), i + 1));
}

static void pinned_whole(void)
{
    char *base;
    weir_window *window = shared_window(BUDGET / 2, (void **)&base);
    if (!me.rank)
        put_words(window, 0, BUDGET / 2 / BUCKET);
    EXPECT(weir_fence(window, 0), WEIR_FENCE_DONE);
    check_words(base, BUDGET / 2 / BUCKET);
    EXPECT(counter("registrations"), me.rank);
    EXPECT(counter("firehose_moves") + counter("firehose_hits"), 0);
}

/* The share is twelve buckets, of which the one peer may hold nine. The target makes no call. */
static void hits_moves_and_victims(void)
{
    static const struct {
        size_t first, count;
        uint64_t hits, moves, pins; /* so far */
    } steps[] = {{0, 9, 0, 9, 9},   {0, 9, 9, 9, 9},    {9, 3, 9, 12, 12},
                 {0, 3, 9, 15, 12}, {12, 1, 9, 16, 13}, {13, 99, 9, 115, 112}};
    char *base;
    weir_window *window = shared_window(8 * BUDGET, (void **)&base);
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        if (!me.rank)
            put_words(window, steps[i].first, steps[i].count);
        meet_absent();
        EXPECT(counter("firehose_hits"), me.rank ? 0 : steps[i].hits);
        EXPECT(counter("firehose_moves"), me.rank ? 0 : steps[i].moves);
        EXPECT(counter("registrations"), me.rank ? steps[i].pins : 0);
        meet_absent();
    }
    EXPECT(weir_fence(window, 0), WEIR_FENCE_DONE);
    check_words(base, 112);
    REQUIRE(counter("registered_peak_bytes") <= BUDGET);
}

/* Every access needs more hoses than a peer has, and all want the same buckets, in any order. */
static void crossing_accesses(size_t length, size_t budget)
{
    enum { PARTS = 6 };
    const size_t part = length / PARTS / 8 * 8, own = length + 3;
    const uint32_t next = (me.rank + 1) % me.ranks;
    char *memory = calloc(1, own), *buffer = malloc(length), *base = memory + 3;
    uint64_t random = test_seed() + me.rank;
    weir_window *window;
    REQUIRE(memory && buffer);
    OK(weir_window_create(me.endpoint, base, length, 0, &window));
    join(window, NULL, me.ranks);
    fill(buffer, length, next);
    for (size_t i = 0, first = random_below(&random, PARTS); i < PARTS; i++) {
        const size_t at = (first + PARTS - i) % PARTS * part;
        OK(weir_put(window, next, at, buffer + at, part));
    }
    EXPECT(weir_fence(window, 0), WEIR_FENCE_DONE);
    REQUIRE(holds(base, PARTS * part, me.rank));
    memset(buffer, 0, length);
    OK(weir_get(window, 0, 0, buffer, PARTS * part));
    EXPECT(weir_fence(window, 0), WEIR_FENCE_DONE);
    REQUIRE(holds(buffer, PARTS * part, 0));
    REQUIRE(counter("registered_peak_bytes") <= budget);
    OK(weir_window_free(window));
    free(memory);
    free(buffer);
}

/* Later windows take their share from a budget that earlier ones have used. */
static void larger_than_the_budget(void)
{
    for (int i = 0; i < 4; i++) {
        const uint64_t moves = counter("firehose_moves");
        crossing_accesses(i ? BUDGET : 4 * BUDGET, BUDGET);
        REQUIRE(counter("firehose_moves") > moves);
    }
}

static void nothing_can_be_pinned(void)
{
    crossing_accesses(100 * KIB, 4 * KIB);
    EXPECT(counter("firehose_moves"), 0);
}

static void fail_registrations(void)
{
    setenv("MLX5_MODEL_FAIL_REGISTRATION", "14", 1);
    setenv("MLX5_MODEL_FAIL_REGISTRATION_COUNT", "1000000", 1);
}

static void pins_start_to_fail(void)
{
    crossing_accesses(2 * BUDGET, BUDGET);
}

#define LOCKABLE (4 * MIB)

static void lower_the_limit(void)
{
    OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){LOCKABLE, LOCKABLE}));
}

/* It is the kernel that holds a plain user to the limit. */
static void larger_than_the_limit(void)
{
    crossing_accesses(4 * LOCKABLE, LOCKABLE);
    REQUIRE(counter("firehose_moves") > 0);
}

const struct rma_case firehose_cases[] = {
    CASE("firehose-whole", pinned_whole, 2, .extra = LIMIT),
    CASE("firehose-moves", hits_moves_and_victims, 2, .extra = LIMIT),
    CASE("firehose-large", larger_than_the_budget, 3, .extra = LIMIT),
    CASE("firehose-no-pins", nothing_can_be_pinned, 3, .extra = "registration_limit=4KiB"),
    CASE("firehose-failing-pins", pins_start_to_fail, 2, .extra = LIMIT,
         .prepare = fail_registrations),
    CASE("firehose-ulimit", larger_than_the_limit, 2, .prepare = lower_the_limit),
    {0},
};
