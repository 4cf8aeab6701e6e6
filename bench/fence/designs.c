#include "bench/fence/designs.h"

/* A tag is the epoch, above the step of a round; or above zero for a put. */
enum { EPOCH_SHIFT = 8 };

static weir_window *window;
static char *base;
static uint64_t epoch;

static struct deferred {
    uint32_t rank;
    uint64_t offset;
    const void *buffer;
    size_t length;
} queue[MOST_RANKS];
static size_t queued;

char *designs_open(size_t length)
{
    window = shared_window(length, (void **)&base);
    return base;
}

static void put_at_once(uint32_t rank, uint64_t offset, const void *buffer, size_t length)
{
    OK(weir_put(window, rank, offset, buffer, length));
}

static void fence_by_signals(void)
{
    EXPECT(weir_fence(window, 0), WEIR_FENCE_DONE);
}

/* Sums the ranks' counts by distance into counts[0]. With none it is a barrier. */
static void exchange(uint8_t *counts, size_t length)
{
    for (uint32_t step = 1; step < me.ranks; step *= 2) {
        uint8_t heard[MOST_RANKS];
        const uint64_t tag = epoch << EPOCH_SHIFT | step;
        OK(weir_send(me.endpoint, (me.rank + step) % me.ranks, counts, length, tag, 0, WEIR_INJECT,
                     NULL));
        OK(weir_receive(me.endpoint, (me.rank + me.ranks - step) % me.ranks, heard, length, tag, 0,
                        0, NULL));
        OK(next_completion().status);
        for (size_t far = step; far < length; far += 2 * (size_t)step)
            counts[far - step] += heard[far];
    }
}

static void flush_and_barrier(void)
{
    OK(weir_flush(window, WEIR_ALL_RANKS));
    exchange(NULL, 0);
    epoch++;
}

static void put_later(uint32_t rank, uint64_t offset, const void *buffer, size_t length)
{
    queue[queued++] = (struct deferred){rank, offset, buffer, length};
}

/* Each rank learns how many puts to expect, and they then travel as messages. */
static void count_and_send(void)
{
    uint8_t counts[MOST_RANKS] = {0};
    for (size_t i = 0; i < queued; i++)
        counts[(queue[i].rank + me.ranks - me.rank) % me.ranks]++;
    exchange(counts, me.ranks);
    const uint64_t tag = epoch++ << EPOCH_SHIFT;
    for (size_t i = 0; i < queued; i++)
        OK(weir_send(me.endpoint, queue[i].rank, queue[i].buffer, queue[i].length, tag,
                     queue[i].offset, 0, NULL));
    for (size_t left = counts[0]; left;) {
        struct weir_completion found = {.size = sizeof found};
        if (weir_probe(me.endpoint, WEIR_ANY_PEER, tag, 0, WEIR_CLAIM, &found) != 1)
            continue;
        OK(weir_receive_claimed(me.endpoint, found.message, base + found.data, found.message_length,
                                0, NULL));
        left--;
    }
    for (queued += counts[0]; queued; queued--)
        OK(next_completion().status);
}

const struct design designs[DESIGNS] = {
    {"deferred", put_later, count_and_send},
    {"flush+barrier", put_at_once, flush_and_barrier},
    {"weir", put_at_once, fence_by_signals},
};
