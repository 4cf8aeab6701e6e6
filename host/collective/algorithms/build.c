#include "host/collective/algorithms/families.h"

static uint32_t mix(uint32_t pattern, uint64_t fact)
{
    uint64_t bits = (fact ^ (uint64_t)pattern << 32 ^ pattern) * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
    return (uint32_t)(bits >> 32);
}

/* A digest of all that the ranks know alike, which is all that a builder's choices rest on. */
static uint32_t pattern_of(const struct problem *problem)
{
    const uint32_t kind = problem->kind;
    uint32_t pattern = mix(kind, problem->varying);
    if (kind == WEIR_BARRIER || kind == WEIR_NEIGHBOR_ALLGATHER || kind == WEIR_NEIGHBOR_ALLTOALL)
        return mix(kind, 0);
    if (kind == WEIR_BROADCAST || kind == WEIR_REDUCE || kind == WEIR_GATHER ||
        kind == WEIR_SCATTER)
        pattern = mix(pattern, problem->root);
    if (!problem->varying)
        return mix(pattern, problem->block);
    if (kind == WEIR_ALLGATHER || kind == WEIR_REDUCE_SCATTER)
        for (uint32_t rank = 0; rank < problem->ranks; rank++)
            pattern =
                mix(pattern,
                    side_length(kind == WEIR_ALLGATHER ? &problem->output : &problem->input, rank));
    return pattern;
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
    ASSERT(problem->kind < COUNT_OF(builders) && builders[problem->kind]);
    draft->counter_count = 1;
    draft->pattern = pattern_of(problem);
    builders[problem->kind](problem, draft);
}
