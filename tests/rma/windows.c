/* Windows: their arguments, passive targets, and what a fence does and costs. */
#include <malloc.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "tests/rma/suite.h"

static void fence(weir_window *window, uint32_t flags)
{
    EXPECT(weir_fence(window, flags), WEIR_FENCE_DONE);
}

static void bad_groups(void)
{
    weir_window *window, *other;
    char descriptors[2][WEIR_DESCRIPTOR_SIZE] = {{0}};
    void *base;
    EXPECT(weir_window_create(me.endpoint, NULL, 8, 0, &window), WEIR_EINVAL);
    EXPECT(weir_window_create(me.endpoint, &base, 8, 1, &window), WEIR_EINVAL);
    EXPECT(weir_window_create(me.endpoint, &base, 8, 0, NULL), WEIR_EINVAL);
    EXPECT(weir_window_allocate(me.endpoint, 8, 0, NULL, &window), WEIR_EINVAL);
    EXPECT(weir_window_allocate(me.endpoint, SIZE_MAX / 2, 0, &base, &window), WEIR_ENOMEM);
    EXPECT(weir_window_free(NULL), WEIR_EINVAL);
    OK(weir_window_create(me.endpoint, NULL, 0, 0, &window));
    OK(weir_window_allocate(me.endpoint, 0, 0, &base, &other));
    EXPECT(weir_fence(window, 0), WEIR_EINVAL);
    EXPECT(weir_put(window, 0, 0, "", 0), WEIR_EINVAL);
    EXPECT(weir_window_describe(window, NULL), WEIR_EINVAL);
    EXPECT(weir_window_join(window, descriptors, 0), WEIR_EINVAL);
    EXPECT(weir_window_join(window, descriptors, 1), WEIR_EINVAL);
    OK(weir_window_describe(other, descriptors[0]));
    EXPECT(weir_window_join(window, descriptors, 1), WEIR_EINVAL);
    OK(weir_window_describe(other, descriptors[1]));
    EXPECT(weir_window_join(other, descriptors, 2), WEIR_EINVAL);
    OK(weir_window_join(other, descriptors, 1));
    EXPECT(weir_window_join(other, descriptors, 1), WEIR_EINVAL);
    EXPECT(weir_fence(other, WEIR_RAISE), WEIR_FENCE_RAISED);
    OK(weir_window_free(window));
}

static void bad_accesses(void)
{
    uint64_t *words, word = 7;
    const uint32_t other = !me.rank;
    const size_t theirs = other ? 16 : 8;
    const struct weir_atomic_request add = {sizeof add, WEIR_SUM, WEIR_UINT64, 1,
                                            &word,      NULL,     NULL};
    weir_window *window = shared_window(me.rank ? 16 : 8, (void **)&words);
    EXPECT(weir_put(window, other, theirs - 7, &word, 8), WEIR_EACCESS);
    EXPECT(weir_get(window, other, UINT64_MAX - 3, &word, 8), WEIR_EACCESS);
    EXPECT(weir_accumulate(window, other, theirs, &add), WEIR_EACCESS);
    EXPECT(weir_put(window, 2, 0, &word, 8), WEIR_EINVAL);
    EXPECT(weir_put(window, other, 0, NULL, 8), WEIR_EINVAL);
    EXPECT(weir_flush(window, 2), WEIR_EINVAL);
    EXPECT(weir_fence(window, 0x80), WEIR_EINVAL);
    EXPECT(weir_fence(window, WEIR_NOPRECEDE | WEIR_RAISE), WEIR_EINVAL);
    EXPECT(weir_fence_test(window), WEIR_EINVAL);
    EXPECT(weir_fence_end(window), WEIR_EINVAL);
    OK(weir_put(window, other, theirs, NULL, 0));
    OK(weir_fence_begin(window, 0));
    EXPECT(weir_put(window, other, 0, &word, 8), WEIR_EINVAL);
    EXPECT(weir_fence_begin(window, 0), WEIR_EINVAL);
    EXPECT(weir_fence_end(window), WEIR_FENCE_DONE);
    OK(weir_put(window, other, theirs - 8, &word, 8));
    EXPECT(weir_fence(window, WEIR_NOPRECEDE), WEIR_EINVAL);
    fence(window, WEIR_NOSUCCEED);
    EXPECT(weir_put(window, other, 0, &word, 8), WEIR_EINVAL);
    REQUIRE(words[me.rank] == 7 && (!me.rank || !words[0]));
    OK(weir_window_free(window));
}

static void passive_target(void)
{
    static char out[100 * KIB], in[sizeof out];
    char *base;
    weir_window *window = shared_window(sizeof out, (void **)&base);
    meet();
    for (size_t length = 8; me.rank == 0 && length <= sizeof out; length *= 5) {
        fill(out, length, length);
        OK(weir_put(window, 1, 0, out, length));
        OK(weir_flush(window, length % 3 ? 1 : WEIR_ALL_RANKS));
        me.boards[0].value = length;
        OK(weir_get(window, 1, 0, in, length));
        OK(weir_flush(window, 1));
        REQUIRE(holds(in, length, length));
    }
    meet_absent();
    fence(window, WEIR_NOPRECEDE);
    REQUIRE(!me.rank || holds(base, me.boards[0].value, me.boards[0].value));
}

/* The last rank polls, and writes its window, long after the others have put to it. */
static void early_put(void)
{
    static char out[40 * KIB];
    char *base;
    weir_window *window = shared_window(sizeof out, (void **)&base);
    for (size_t length = 8; length <= sizeof out; length *= 64) {
        const uint64_t until = now_ns() + 20 * MILLISECOND;
        while (me.rank == me.ranks - 1 && now_ns() < until)
            OK(weir_poll(me.endpoint, NULL, 0));
        memset(base, 0, length);
        /* More than an epoch's number can count. */
        for (int i = 0; i < (light ? 1 : 300); i++)
            fence(window, WEIR_NOPRECEDE);
        fill(out, length, length);
        if (me.rank == 0)
            OK(weir_put(window, me.ranks - 1, 0, out, length));
        fence(window, WEIR_NOSUCCEED);
        REQUIRE(me.rank != me.ranks - 1 || holds(base, length, length));
    }
}

/* The puts are far more than the connection holds, and the target makes no call meanwhile. */
static void flood_is_not_copied(void)
{
    static char out[8 * MIB];
    char *base;
    weir_window *window = shared_window(sizeof out, (void **)&base);
    fill(out, sizeof out, 9);
    const size_t before = mallinfo2().uordblks;
    for (size_t at = 0; !me.rank && at < sizeof out; at += 16 * KIB)
        OK(weir_put(window, 1, at, out + at, 16 * KIB));
    REQUIRE(mallinfo2().uordblks < before + MIB);
    meet_absent();
    fence(window, 0);
    REQUIRE(!me.rank || holds(base, sizeof out, 9));
}

static void put_before_join(void)
{
    uint64_t word = 0, seven = 7;
    char descriptors[2][WEIR_DESCRIPTOR_SIZE];
    weir_window *window;
    OK(weir_window_create(me.endpoint, &word, sizeof word, 0, &window));
    OK(weir_window_describe(window, me.boards[me.rank].descriptor));
    meet();
    for (uint32_t rank = 0; rank < 2; rank++)
        memcpy(descriptors[rank], me.boards[rank].descriptor, WEIR_DESCRIPTOR_SIZE);
    for (const uint64_t until = now_ns() + 50 * MILLISECOND; me.rank && now_ns() < until;)
        OK(weir_poll(me.endpoint, NULL, 0));
    OK(weir_window_join(window, descriptors, 2));
    OK(weir_put(window, !me.rank, 0, &seven, sizeof seven));
    fence(window, 0);
    EXPECT(word, 7);
    OK(weir_window_free(window));
}

/* Rank 1 comes to the fence only once rank 0, which is in it, has taken a large message. */
static void messages_move(void)
{
    static char message[300 * KIB];
    void *base;
    weir_window *window = shared_window(8, &base);
    if (me.rank) {
        fill(message, sizeof message, 3);
        OK(weir_send(me.endpoint, 0, message, sizeof message, 0, 0, WEIR_SYNCHRONOUS, NULL));
        OK(next_completion().status);
    } else {
        OK(weir_receive(me.endpoint, 1, message, sizeof message, 0, 0, 0, NULL));
    }
    fence(window, 0);
    REQUIRE(me.rank || (!next_completion().status && holds(message, sizeof message, 3)));
}

/* The others end their fence while rank 0, which has begun it after a get, makes no call. */
static void absent_after_begin(void)
{
    static char in[100 * KIB];
    char *base;
    weir_window *window = shared_window(sizeof in, (void **)&base);
    fill(base, sizeof in, me.rank);
    fence(window, 0);
    OK(weir_get(window, (me.rank + 1) % me.ranks, 0, in, sizeof in));
    OK(weir_fence_begin(window, 0));
    if (me.rank)
        EXPECT(weir_fence_end(window), WEIR_FENCE_DONE);
    meet_absent();
    if (!me.rank)
        EXPECT(weir_fence_end(window), WEIR_FENCE_DONE);
    REQUIRE(holds(in, sizeof in, (me.rank + 1) % me.ranks));
}

static void *exchange(void *argument)
{
    weir_window *window = argument;
    for (uint64_t round = 1, seen = 0; round < (light ? 20 : 200); round++) {
        OK(weir_put(window, !me.rank, 0, &round, sizeof round));
        fence(window, 0);
        OK(weir_get(window, !me.rank, 0, &seen, sizeof seen));
        fence(window, 0);
        EXPECT(seen, round);
    }
    return NULL;
}

static void threads(void)
{
    void *base;
    weir_window *first = shared_window(8, &base), *second = shared_window(8, &base);
    pthread_t thread;
    OK(pthread_create(&thread, NULL, exchange, first));
    exchange(second);
    OK(pthread_join(thread, NULL));
}

/* A signal for each peer that was written to, a count, and across the network a barrier. */
static void message_counts(void)
{
    uint64_t *words, mine = me.rank + 1;
    weir_window *window = shared_window(me.ranks * sizeof *words, (void **)&words);
    const uint64_t rounds = 64 - (uint64_t)__builtin_clzll(me.ranks - 1);
    const uint32_t patterns[] = {0, 1, 2, me.ranks < 20 ? me.ranks - 1 : 6};
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        const uint64_t before = counter("fence_messages"), written = patterns[i];
        for (uint32_t far = 1; far <= written; far++)
            for (int twice = 0; twice < 2; twice++)
                OK(weir_put(window, (me.rank + far) % me.ranks, far * sizeof mine, &mine, 8));
        fence(window, 0);
        for (uint32_t far = 1; far <= written; far++)
            EXPECT(words[far], (me.rank + me.ranks - far) % me.ranks + 1);
        const bool networked = counter("registrations") || (written && counter("tcp_bytes"));
        EXPECT(counter("fence_messages") - before, written + rounds * (networked ? 2 : 1));
        EXPECT(counter("fences"), 2 * i + 1);
        fence(window, 0);
    }
}

const struct rma_case window_cases[] = {
    CASE("local-window-arguments", bad_groups, 1),
    CASE("window-bad-accesses", bad_accesses, 2),
    CASE("window-passive-target", passive_target, 2),
    CASE("window-early-put-2", early_put, 2),
    CASE("window-early-put-3", early_put, 3),
    CASE("window-flood", flood_is_not_copied, 2),
    CASE("window-put-before-join", put_before_join, 2),
    CASE("window-messages-move", messages_move, 2),
    CASE("window-absent-after-begin", absent_after_begin, 3),
    CASE("window-threads", threads, 2, .open_flags = WEIR_THREAD_SAFE),
    CASE("count-3", message_counts, 3),
    CASE("count-7", message_counts, 7),
    CASE("count-16", message_counts, 16),
    CASE("count-33", message_counts, 33),
    CASE("count-64", message_counts, 64),
    {0},
};
