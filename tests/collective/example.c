#include "tests/collective/example.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/conformance/job.h"

struct located {
    double value;
    int32_t index, padding;
};

static bool reduces(uint32_t kind)
{
    return kind == WEIR_REDUCE || kind == WEIR_ALLREDUCE || kind == WEIR_REDUCE_SCATTER;
}

static bool has_neighbors(uint32_t kind)
{
    return kind >= WEIR_NEIGHBOR_ALLGATHER;
}

/* Sparse or dense, with loops, repeats and holes. Among many ranks, rank 0 is a hub. */
static void draw_edges(uint64_t *random, struct example *example)
{
    const uint32_t most = example->block > 4096 || example->ranks > 16 ? 4 : 80;
    example->edge_count = (uint32_t)random_below(random, most * example->ranks + 1);
    example->edges = allocate(example->edge_count, sizeof *example->edges);
    for (uint32_t i = 0; i < example->edge_count; i++) {
        for (int end = 0; end < 2; end++)
            example->edges[i][end] = (uint32_t)random_below(random, example->ranks);
        if (!random_below(random, 4))
            example->edges[i][random_below(random, 2)] = random_below(random, 2) ? WEIR_NO_RANK : 0;
    }
}

struct example example_draw(uint64_t *random, uint32_t kind, uint32_t ranks, size_t block)
{
    static const struct example reductions[] = {
        {.operation = WEIR_SUM, .type = WEIR_UINT32, .element = 4},
        {.operation = WEIR_BIT_XOR, .type = WEIR_UINT8, .element = 1},
        {.operation = WEIR_SUM, .type = WEIR_DOUBLE, .element = 8, .rounds = true},
        {.operation = WEIR_MAX_LOCATION, .type = WEIR_DOUBLE_PAIR, .element = 16},
        {.operation = WEIR_MAX, .type = WEIR_LONG_DOUBLE, .element = sizeof(long double)},
    };
    struct example example = {.element = 1};
    if (reduces(kind))
        example = reductions[random_below(random, COUNT_OF(reductions))];
    example.kind = kind;
    example.ranks = ranks;
    example.root = (uint32_t)random_below(random, ranks);
    example.varying = kind >= WEIR_GATHER && !random_below(random, 3);
    example.in_place = kind >= WEIR_REDUCE && !has_neighbors(kind) && !random_below(random, 3);
    example.block = kind == WEIR_BARRIER ? 0 : round_up(block, example.element);
    example.seed = random_next(random);
    if (has_neighbors(kind))
        draw_edges(random, &example);
    return example;
}

void example_free(struct example *example)
{
    free(example->edges);
}

const char *example_name(const struct example *example)
{
    static const char *const kinds[] = {"",
                                        "barrier",
                                        "broadcast",
                                        "reduce",
                                        "allreduce",
                                        "gather",
                                        "scatter",
                                        "allgather",
                                        "alltoall",
                                        "reduce-scatter",
                                        "neighbor-allgather",
                                        "neighbor-alltoall"};
    static _Thread_local char name[160];
    snprintf(name, sizeof name, "%s%s%s of %zu bytes on %u ranks, root %u, type %u",
             kinds[example->kind], example->varying ? "v" : "",
             example->in_place ? " in place" : "", example->block, example->ranks, example->root,
             example->type);
    return name;
}

bool example_in_place(const struct example *example, uint32_t rank)
{
    const uint32_t kind = example->kind;
    const bool rooted = kind == WEIR_REDUCE || kind == WEIR_GATHER || kind == WEIR_SCATTER;
    /* Programs mix it across ranks, though MPI forbids that. */
    const bool opts_out = example->seed % 4 == 0 && example->seed >> (2 + rank % 32) & 1;
    return example->in_place && (rooted ? rank == example->root : !opts_out);
}

/* The edge of a rank's block, or the count of its edges if it has no such block. */
static uint32_t find_edge(const struct example *example, uint32_t rank, enum direction direction,
                          uint32_t block)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < example->edge_count; i++)
        if (example->edges[i][direction] == rank && count++ == block)
            return i;
    return count;
}

uint32_t *example_neighbors(const struct example *example, uint32_t rank, enum direction direction,
                            uint32_t *count)
{
    uint32_t *ranks = allocate(find_edge(example, rank, direction, UINT32_MAX), sizeof *ranks);
    *count = 0;
    for (uint32_t i = 0; i < example->edge_count; i++)
        if (example->edges[i][direction] == rank)
            ranks[(*count)++] = example->edges[i][!direction];
    return ranks;
}

uint32_t example_blocks(const struct example *example, uint32_t rank, enum direction direction)
{
    const uint32_t all = example->ranks, at_root = rank == example->root;
    const uint32_t edges = find_edge(example, rank, direction, UINT32_MAX);
    const uint32_t counts[][2] = {
        [WEIR_BROADCAST] = {0, 1},
        [WEIR_REDUCE] = {1, at_root},
        [WEIR_ALLREDUCE] = {1, 1},
        [WEIR_GATHER] = {1, at_root * all},
        [WEIR_SCATTER] = {at_root * all, 1},
        [WEIR_ALLGATHER] = {1, all},
        [WEIR_ALLTOALL] = {all, all},
        [WEIR_REDUCE_SCATTER] = {all, 1},
        [WEIR_NEIGHBOR_ALLGATHER] = {1, edges},
        [WEIR_NEIGHBOR_ALLTOALL] = {edges, edges},
    };
    return counts[example->kind][direction];
}

/* Names the data of an input block. An edge's block goes by the number of the edge. */
struct origin {
    uint32_t rank, block;
};

static struct origin origin_of(const struct example *example, uint32_t rank,
                               enum direction direction, uint32_t block)
{
    const uint32_t kind = example->kind;
    if (kind == WEIR_NEIGHBOR_ALLTOALL || (has_neighbors(kind) && direction == OUTPUT)) {
        const uint32_t edge = find_edge(example, rank, direction, block);
        return (struct origin){example->edges[edge][INPUT],
                               kind == WEIR_NEIGHBOR_ALLTOALL ? edge : 0};
    }
    if (direction == INPUT)
        return (struct origin){rank, block};
    const bool from_root = kind == WEIR_BROADCAST || kind == WEIR_SCATTER;
    const bool personal =
        kind == WEIR_SCATTER || kind == WEIR_ALLTOALL || kind == WEIR_REDUCE_SCATTER;
    return (struct origin){from_root ? example->root : block, personal ? rank : 0};
}

static uint64_t state_of(const struct example *example, struct origin origin)
{
    uint64_t state = example->seed ^ ((uint64_t)origin.rank << 32 | origin.block);
    return random_next(&state);
}

static size_t length_of(const struct example *example, struct origin origin)
{
    if (!example->varying)
        return example->block;
    if (example->kind == WEIR_REDUCE_SCATTER)
        origin.rank = 0;
    if (example->kind == WEIR_ALLTOALL && example->in_place && origin.rank > origin.block)
        origin = (struct origin){origin.block, origin.rank};
    uint64_t state = ~state_of(example, origin);
    const size_t elements = random_below(&state, 2 * example->block / example->element + 1);
    return random_below(&state, 5) ? elements * example->element : 0;
}

size_t example_length(const struct example *example, uint32_t rank, enum direction direction,
                      uint32_t block)
{
    return length_of(example, origin_of(example, rank, direction, block));
}

static void fill(const struct example *example, struct origin origin, uint8_t *bytes, size_t length)
{
    uint64_t word = state_of(example, origin);
    for (size_t at = 0; at < length; at += sizeof word) {
        word = word * UINT64_C(6364136223846793005) + 1;
        const uint64_t mixed = word ^ word >> 32;
        if (example->type == WEIR_DOUBLE_PAIR) {
            const struct located pair = {(double)(word >> 61), (int32_t)origin.rank, 0};
            memcpy(bytes + at, &pair, sizeof pair);
            at += sizeof word;
        } else if (example->type == WEIR_LONG_DOUBLE) {
            const long double value = word;
            memset(bytes + at, 0, sizeof value);
            memcpy(bytes + at, &value, LDBL_MANT_DIG == 64 ? 10 : sizeof value);
            at += sizeof value - sizeof word;
        } else if (example->type == WEIR_DOUBLE) {
            const double value = (double)(word >> 11) * 0x1p-53;
            memcpy(bytes + at, &value, sizeof value);
        } else if (length - at >= sizeof mixed) {
            memcpy(bytes + at, &mixed, sizeof mixed);
        } else {
            memcpy(bytes + at, &mixed, length - at);
        }
    }
}

void example_fill(const struct example *example, uint32_t rank, uint32_t block, uint8_t *bytes)
{
    const struct origin origin = origin_of(example, rank, INPUT, block);
    fill(example, origin, bytes, length_of(example, origin));
}

static void add(const struct example *example, void *sum, const void *term, size_t count)
{
    for (size_t i = 0; example->type == WEIR_UINT32 && i < count; i++)
        ((uint32_t *)sum)[i] += ((const uint32_t *)term)[i];
    for (size_t i = 0; example->type == WEIR_UINT8 && i < count; i++)
        ((uint8_t *)sum)[i] ^= ((const uint8_t *)term)[i];
    for (size_t i = 0; example->type == WEIR_DOUBLE && i < count; i++)
        ((double *)sum)[i] += ((const double *)term)[i];
    for (size_t i = 0; example->type == WEIR_LONG_DOUBLE && i < count; i++)
        if (((const long double *)term)[i] > ((long double *)sum)[i])
            memcpy((long double *)sum + i, (const long double *)term + i, sizeof(long double));
    for (size_t i = 0; example->type == WEIR_DOUBLE_PAIR && i < count; i++)
        if (((const struct located *)term)[i].value > ((struct located *)sum)[i].value)
            ((struct located *)sum)[i] = ((const struct located *)term)[i];
}

static bool are_close(const uint8_t *bytes, const double *expected, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        double value;
        memcpy(&value, bytes + i * sizeof value, sizeof value);
        if (!(value > expected[i] - 1e-9 && value < expected[i] + 1e-9))
            return false;
    }
    return true;
}

bool example_is_right(const struct example *example, uint32_t rank, uint32_t block,
                      const uint8_t *bytes, uint8_t blank)
{
    struct origin origin = origin_of(example, rank, OUTPUT, block);
    const size_t length = length_of(example, origin), count = length / example->element;
    void *expected = allocate(length, 1), *term = allocate(reduces(example->kind) * length, 1);
    if (origin.rank == WEIR_NO_RANK)
        memset(expected, blank, length);
    else
        fill(example, origin, expected, length);
    while (reduces(example->kind) && ++origin.rank < example->ranks) {
        fill(example, origin, term, length);
        add(example, expected, term, count);
    }
    const bool right =
        example->rounds ? are_close(bytes, expected, count) : !memcmp(bytes, expected, length);
    free(expected);
    free(term);
    return right;
}
