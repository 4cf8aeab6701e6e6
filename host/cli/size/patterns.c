#include "host/cli/size/patterns.h"

#include <stdlib.h>

#include "host/base/base.h"
#include "host/cli/complain.h"

enum {
    CALL_NS = 100,     /* to post or to send; also the least gap between arrivals at a root */
    LATENCY_NS = 2000, /* from a send to its arrival */
    BLOCK_NS = 10000,  /* to compute one block of a wavefront */
    HALO_STEPS = 8,
    DIRECTIONS = 27,
    DENSE_STEPS = 2,
    SWEEPS = 4,
    BLOCKS = 16,
};

/* The same for every observer, so each message has one history. */
static uint64_t lateness(const struct scenario *scenario, uint32_t rank, uint32_t step)
{
    uint64_t bits = ((uint64_t)step << 32 | rank) + UINT64_C(0x9e3779b97f4a7c15);
    for (int round = 0; round < 3; round++)
        bits = (bits ^ bits >> 31) * UINT64_C(0xd6e8feb86659fd93);
    return (bits >> 16) % (scenario->skew_ns + 1);
}

/* Steps are far enough apart for all of one's messages to be received before the next. */
static uint64_t step_start(const struct scenario *scenario, uint32_t rank, uint32_t step,
                           uint32_t messages)
{
    const uint64_t length = scenario->skew_ns + 3 * (uint64_t)messages * CALL_NS + 10 * LATENCY_NS;
    return step * length + lateness(scenario, rank, step);
}

static uint32_t side_of(uint32_t ranks, int dimensions)
{
    uint64_t side = 1;
    while (side * side * (dimensions == 3 ? side : 1) < ranks)
        side++;
    return (uint32_t)side;
}

/* False if that is off the grid, or is the rank itself. */
static bool find_neighbour(uint32_t ranks, uint32_t side, uint32_t rank, uint32_t direction,
                           uint32_t *neighbour)
{
    *neighbour = 0;
    for (uint32_t stride = 1, axis = 0; axis < 3; axis++, stride *= side, direction /= 3) {
        const uint32_t place = rank / stride % side + direction % 3 - 1;
        if (place >= side)
            return false;
        *neighbour += place * stride;
    }
    return *neighbour < ranks && *neighbour != rank;
}

static void halo(struct generated *generated, const struct scenario *scenario)
{
    const uint32_t side = side_of(scenario->ranks, 3);
    for (uint32_t rank = 0; rank < scenario->ranks; rank++) {
        for (uint32_t i = 0; generated_samples(generated, rank) && i < HALO_STEPS * DIRECTIONS;
             i++) {
            const uint32_t step = i / DIRECTIONS, direction = i % DIRECTIONS;
            uint32_t sender;
            if (!find_neighbour(scenario->ranks, side, rank, direction, &sender))
                continue;
            const uint32_t way_back = DIRECTIONS - 1 - direction;
            const uint64_t sent = step_start(scenario, sender, step, DIRECTIONS) +
                                  (uint64_t)(DIRECTIONS + way_back) * CALL_NS;
            generated_add(generated, rank, TRACE_POST,
                          step_start(scenario, rank, step, DIRECTIONS) + direction * CALL_NS,
                          sender, way_back);
            generated_add(generated, rank, TRACE_ARRIVAL, sent + LATENCY_NS, sender, way_back);
        }
    }
}

static void all_to_all(struct generated *generated, const struct scenario *scenario)
{
    const uint32_t ranks = scenario->ranks;
    for (uint32_t rank = 0; rank < ranks; rank++) {
        for (uint32_t i = 0; generated_samples(generated, rank) && i < DENSE_STEPS * ranks; i++) {
            const uint32_t step = i / ranks, sender = i % ranks;
            if (sender == rank)
                continue;
            const uint64_t calls = ranks + (rank + ranks - sender) % ranks;
            generated_add(generated, rank, TRACE_POST,
                          step_start(scenario, rank, step, ranks) + sender * CALL_NS, sender, 0);
            generated_add(generated, rank, TRACE_ARRIVAL,
                          step_start(scenario, sender, step, ranks) + calls * CALL_NS + LATENCY_NS,
                          sender, 0);
        }
    }
}

/* A blocking receive that starts at `now`. Returns when it ends. */
static uint64_t receive(struct generated *generated, uint32_t rank, uint64_t now, uint32_t sender,
                        uint32_t tag, uint64_t arrival)
{
    generated_add(generated, rank, TRACE_POST, now, sender, tag);
    generated_add(generated, rank, TRACE_ARRIVAL, arrival, sender, tag);
    return larger(now, arrival) + CALL_NS;
}

/* Upstream ranks come first, so their clocks stand at the moment that they sent this block. */
static void sweep_block(struct generated *generated, uint32_t ranks, uint32_t sweep,
                        uint64_t *clocks)
{
    const uint32_t side = side_of(ranks, 2);
    for (uint32_t place = 0; place < side * side; place++) {
        const uint32_t across = place % side, down = place / side;
        const uint32_t rank =
            (sweep & 2 ? side - 1 - down : down) * side + (sweep & 1 ? side - 1 - across : across);
        const uint32_t upstream[] = {!across ? ranks : rank + (sweep & 1 ? 1 : -1U),
                                     !down ? ranks : rank + (sweep & 2 ? side : -side)};
        if (rank >= ranks)
            continue;
        for (size_t axis = 0; axis < COUNT_OF(upstream); axis++)
            if (upstream[axis] < ranks)
                clocks[rank] = receive(generated, rank, clocks[rank], upstream[axis], sweep,
                                       clocks[upstream[axis]] + LATENCY_NS);
        clocks[rank] += BLOCK_NS;
    }
}

static void wavefront(struct generated *generated, const struct scenario *scenario)
{
    uint64_t *clocks = allocated(calloc(scenario->ranks, sizeof *clocks));
    for (uint32_t sweep = 0; sweep < SWEEPS; sweep++) {
        for (uint32_t rank = 0; rank < scenario->ranks; rank++)
            clocks[rank] += lateness(scenario, rank, sweep);
        for (uint32_t block = 0; block < BLOCKS; block++)
            sweep_block(generated, scenario->ranks, sweep, clocks);
    }
    free(clocks);
}

struct sending {
    uint64_t time;
    uint32_t sender;
};

static int by_time(const void *first, const void *second)
{
    const struct sending *a = first, *b = second;
    return a->time != b->time ? (a->time > b->time) * 2 - 1 : (a->sender > b->sender) * 2 - 1;
}

static void many_to_one(struct generated *generated, const struct scenario *scenario)
{
    const uint32_t ranks = scenario->ranks;
    struct sending *order = allocated(calloc(ranks, sizeof *order));
    uint64_t *arrivals = allocated(calloc(ranks, sizeof *arrivals));
    for (uint32_t step = 0; step < DENSE_STEPS; step++) {
        for (uint32_t sender = 1; sender < ranks; sender++)
            order[sender] = (struct sending){step_start(scenario, sender, step, ranks), sender};
        qsort(order + 1, ranks - 1, sizeof *order, by_time);
        uint64_t last = 0, now = step_start(scenario, 0, step, ranks);
        for (uint32_t i = 1; i < ranks; i++)
            last = arrivals[order[i].sender] = larger(last + CALL_NS, order[i].time + LATENCY_NS);
        for (uint32_t sender = 1; sender < ranks; sender++)
            now = receive(generated, 0, now, sender, 0, arrivals[sender]);
    }
    free(order);
    free(arrivals);
}

static uint32_t every_rank(uint32_t ranks)
{
    return ranks;
}

static uint32_t the_root(uint32_t ranks)
{
    (void)ranks;
    return 1;
}

static uint64_t halo_events(uint32_t ranks)
{
    return 2 * HALO_STEPS * smaller(ranks, DIRECTIONS);
}

static uint64_t wavefront_events(uint32_t ranks)
{
    return 2 * SWEEPS * BLOCKS * smaller(ranks, 2);
}

static uint64_t dense_events(uint32_t ranks)
{
    return 2 * DENSE_STEPS * (uint64_t)ranks;
}

static const struct pattern_row ROWS[] = {
    [PATTERN_HALO] = {"halo", every_rank, halo_events, halo},
    [PATTERN_ALL_TO_ALL] = {"all-to-all", every_rank, dense_events, all_to_all},
    [PATTERN_WAVEFRONT] = {"wavefront", every_rank, wavefront_events, wavefront},
    [PATTERN_MANY_TO_ONE] = {"many-to-one", the_root, dense_events, many_to_one},
};

struct workload *pattern_open(const struct scenario *scenario)
{
    return generated_open(&ROWS[scenario->pattern], scenario);
}
