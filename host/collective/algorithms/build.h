/*
 * How a schedule is made. A builder is a pure function of its problem: it sees no memory, layout,
 * peer or transport. Every rank must reach the same algorithm, so the choice may rest only on what
 * all ranks know alike.
 */
#ifndef WEIR_COLLECTIVE_ALGORITHMS_BUILD_H
#define WEIR_COLLECTIVE_ALGORITHMS_BUILD_H

#include <weir_coll.h>

#include "engine/schedule.h"
#include "host/collective/algorithms/side.h"

/* From this length on, a transfer within a node is one copy, and local work is worth sharing. */
enum { LARGE_STEP = 32 * 1024 };

/* Which ranks share memory. Nodes are numbered in the order of their lowest ranks. */
struct node_map {
    uint32_t nodes;
    const uint32_t *node_of; /* by rank */
    const uint32_t *members; /* the ranks, node after node, rising within each */
    const uint32_t *first;   /* by node, and one more: where its members start */
};

/*
 * The arguments have been checked. Without `varying`, all blocks of both sides have the length
 * `block`, though they may still have `offsets`. With it, a rank's own block has one length on both
 * sides, and the input of a reduce-scatter may have gaps.
 *
 * In place, there is no SCHEDULE_INPUT, except in a scatter:
 *  - reduce, allreduce, all-to-all: `input` equals `output`;
 *  - gather, allgather: `input` is this rank's block of `output`;
 *  - scatter: `output` has no block;
 *  - reduce-scatter: `input` lies in SCHEDULE_OUTPUT, and `output` starts where its block 0 does.
 *    The input's blocks then lie end to end.
 */
struct problem {
    uint32_t kind; /* an enum weir_collective_kind */
    uint32_t rank, ranks, root;
    bool in_place, varying;
    uint32_t element; /* of a reduction */
    uint64_t block;
    struct side input, output;
    const struct node_map *map;
    const uint32_t *sources, *destinations; /* may hold this rank, repeats and WEIR_NO_RANK */
    uint32_t source_count, destination_count;
};

/* A schedule in the making. It starts as zeros, and its owner frees `steps`. */
struct draft {
    struct schedule_step *steps;
    uint32_t step_count, capacity;
    uint32_t counter_count; /* above every counter that a step names */
    uint64_t scratch;       /* the bytes of SCHEDULE_SCRATCH, which start with any value */
    /*
     * Equal on all ranks of a correct call. It must differ between two ranks whose lengths have led
     * them to different patterns of messages, so that the runner can end the wait.
     */
    uint32_t pattern;
    bool failed;    /* for want of memory; appending then does nothing */
    bool disagrees; /* a rank is its own neighbour, and what it sends is not what it receives */
    /* The builders' own. */
    uint32_t fence;        /* the steps before the current round */
    uint64_t scratch_used; /* the rest is free again */
};

/* Chooses an algorithm, and appends this rank's steps. */
void build_schedule(const struct problem *problem, struct draft *draft);

#endif
