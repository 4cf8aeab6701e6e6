#include "host/collective/algorithms/families.h"

static uint32_t mix(uint32_t pattern, uint64_t fact)
{
    uint64_t bits = (fact ^ (uint64_t)pattern << 32 ^ pattern) * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
    return (uint32_t)(bits >> 32);
}

static uint64_t total_of(const struct problem *problem)
{
    const struct side *side = problem->kind == WEIR_ALLGATHER ? &problem->output : &problem->input;
    uint64_t total = 0;
    for (uint32_t rank = 0; rank < problem->ranks; rank++)
        total += side_length(side, rank);
    return total;
}

/* Equal for two problems that differ only in lengths, if those lead to the same messages. */
static uint64_t size_class_of(const struct problem *problem)
{
    const uint64_t block = problem->varying ? 0 : problem->block, all = block * problem->ranks;
    const bool is_short = problem->map->nodes > 1 && block <= SHORT_MESSAGE;
    switch (problem->kind) {
    case WEIR_BROADCAST:
        return is_short + 2 * (problem->map->nodes > 4 && block >= LONG_BROADCAST);
    case WEIR_REDUCE:
    case WEIR_ALLREDUCE:
        return is_short + 2 * (block >= LONG_REDUCTION) +
               4 * (problem->ranks > 2 && all <= FLAT_BYTES) + 8 * segments_of(block);
    case WEIR_GATHER:
    case WEIR_SCATTER:
        return problem->ranks > FLAT_RANKS && block <= SHORT_MESSAGE && all <= SEGMENT;
    case WEIR_ALLGATHER:
        return (total_of(problem) > SEGMENT) + 2 * (block / SEGMENT);
    case WEIR_ALLTOALL:
        return ((problem->ranks > BRUCK_RANKS || problem->map->nodes > 1) && block <= TINY_BLOCK &&
                all <= SEGMENT) +
               2 * (block / SEGMENT);
    case WEIR_REDUCE_SCATTER:
        return (total_of(problem) >= LONG_REDUCTION) + 2 * segments_of(total_of(problem));
    default:
        return 0;
    }
}

/* Lengths that disagree within one size class spoil a single call, and leave the team usable. */
static uint32_t pattern_of(const struct problem *problem)
{
    const bool varying = problem->varying && problem->kind < WEIR_NEIGHBOR_ALLGATHER;
    return mix(mix(mix(problem->kind, varying), problem->root), size_class_of(problem));
}

void build_schedule(const struct problem *problem, struct draft *draft)
{
    static builder *const builders[] = {
        [WEIR_BARRIER] = build_barrier,
        [WEIR_BROADCAST] = build_broadcast,
        [WEIR_REDUCE] = build_reduce,
        [WEIR_ALLREDUCE] = build_allreduce,
        [WEIR_GATHER] = build_gather_or_scatter,
        [WEIR_SCATTER] = build_gather_or_scatter,
        [WEIR_ALLGATHER] = build_allgather,
        [WEIR_ALLTOALL] = build_alltoall,
        [WEIR_REDUCE_SCATTER] = build_reduce_scatter,
        [WEIR_NEIGHBOR_ALLGATHER] = build_neighbors,
        [WEIR_NEIGHBOR_ALLTOALL] = build_neighbors,
    };
    ASSERT(problem->kind <= WEIR_NEIGHBOR_ALLTOALL && builders[problem->kind]);
    draft->counter_count = 1;
    draft->pattern = pattern_of(problem);
    builders[problem->kind](problem, draft);
}
