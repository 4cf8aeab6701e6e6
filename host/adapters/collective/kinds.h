/*
 * Each kind of collective: which of its arguments count on this rank, and what MPI_IN_PLACE means.
 * A call comes with its sides as the program gave them, so nothing here follows their pointers.
 * Each function completes it in place, and returns it: compilers keep copied structs in memory.
 */
#ifndef WEIR_MPI_COLLECTIVE_KINDS_H
#define WEIR_MPI_COLLECTIVE_KINDS_H

#include "host/adapters/collective/side.h"

/* The rank that calls. */
struct member {
    int rank, ranks;
    const void *in_place; /* the library's MPI_IN_PLACE */
};

/* All zero if Weir lacks it. */
struct reduction {
    uint8_t operation, type;
    uint8_t pair_value; /* as a side's */
    bool exists;
};

struct neighbours {
    uint32_t source_count, destination_count;
    uint32_t *sources, *destinations;
    /*
     * A periodic dimension of one or two ranks has the same rank on both sides, and what is sent to
     * the left must arrive from the right. It is set alike on all ranks.
     */
    bool crossed;
    uint32_t ranks[];
};

struct collective_call {
    enum weir_collective_kind kind;
    uint32_t flags;
    int root;
    struct reduction reduction;
    const struct neighbours *neighbours;
    struct side input, output;
};

_Static_assert(sizeof(struct weir_collective) ==
                   offsetof(struct weir_collective, destination_count) + sizeof(uint32_t),
               "call_describe() sets every field");

/* Its blocks are left empty. Field by field, since clearing the whole struct is slow to start. */
static inline void call_describe(const struct collective_call *call,
                                 struct weir_collective *collective)
{
    collective->size = sizeof *collective;
    collective->kind = call->kind;
    collective->flags = call->flags;
    collective->root = (uint32_t)call->root;
    collective->operation = call->reduction.operation;
    collective->type = call->reduction.type;
    collective->input = (struct weir_blocks){0};
    collective->output = (struct weir_blocks){0};
    const struct neighbours *neighbours = call->neighbours;
    collective->sources = neighbours ? neighbours->sources : NULL;
    collective->destinations = neighbours ? neighbours->destinations : NULL;
    collective->source_count = neighbours ? neighbours->source_count : 0;
    collective->destination_count = neighbours ? neighbours->destination_count : 0;
}

/* With no blocks, its arguments mean nothing. */
static inline void read_from(struct side *side, int64_t blocks)
{
    side->blocks = (uint32_t)blocks;
    side->read = blocks;
}

static inline void write_to(struct side *side, int64_t blocks)
{
    side->blocks = (uint32_t)blocks;
    side->written = blocks;
}

/* For the kinds whose output, in place, holds the input. */
static inline struct collective_call *with_blocks(struct collective_call *call, bool in_place,
                                                  int inputs, int outputs)
{
    call->flags |= in_place ? WEIR_IN_PLACE : 0;
    read_from(&call->input, in_place ? 0 : inputs);
    write_to(&call->output, outputs);
    call->output.read = in_place;
    return call;
}

/* The data is given as the output. */
static inline struct collective_call *call_broadcast(struct member member,
                                                     struct collective_call *call)
{
    call->output.blocks = 1;
    call->output.read = member.rank == call->root;
    call->output.written = member.rank != call->root;
    return call;
}

static inline struct collective_call *call_gather(struct member member,
                                                  struct collective_call *call)
{
    return with_blocks(call, call->input.buffer == member.in_place, 1,
                       member.rank == call->root ? member.ranks : 0);
}

static inline struct collective_call *call_scatter(struct member member,
                                                   struct collective_call *call)
{
    const bool in_place = call->output.buffer == member.in_place;
    call->flags |= in_place ? WEIR_IN_PLACE : 0;
    read_from(&call->input, member.rank == call->root ? member.ranks : 0);
    write_to(&call->output, !in_place);
    return call;
}

static inline struct collective_call *call_allgather(struct member member,
                                                     struct collective_call *call)
{
    return with_blocks(call, call->input.buffer == member.in_place, 1, member.ranks);
}

static inline struct collective_call *call_alltoall(struct member member,
                                                    struct collective_call *call)
{
    return with_blocks(call, call->input.buffer == member.in_place, member.ranks, member.ranks);
}

/* Of a reduction's output, only the buffer is given. Returns whether it is in place. */
static inline bool complete_operands(struct member member, struct collective_call *call)
{
    call->input.pair_value = call->output.pair_value = call->reduction.pair_value;
    call->output.type = call->input.type;
    call->output.count = side_count(&call->input, (uint32_t)member.rank);
    /* Open MPI itself says so by giving a buffer twice. */
    return call->input.buffer == member.in_place || call->input.buffer == call->output.buffer;
}

/* Reduce or allreduce. */
static inline struct collective_call *call_reduce(struct member member,
                                                  struct collective_call *call)
{
    const bool receives = call->kind == WEIR_ALLREDUCE || member.rank == call->root;
    return with_blocks(call, complete_operands(member, call) && receives, 1, receives);
}

static inline struct collective_call *call_reduce_scatter(struct member member,
                                                          struct collective_call *call)
{
    read_from(&call->input, member.ranks);
    if (complete_operands(member, call)) {
        call->flags |= WEIR_IN_PLACE;
        call->input.buffer = call->output.buffer;
        call->input.written = true;
    } else {
        write_to(&call->output, 1);
    }
    return call;
}

static inline bool has_destination(const struct neighbours *neighbours)
{
    for (uint32_t i = 0; i < neighbours->destination_count; i++)
        if (neighbours->destinations[i] != WEIR_NO_RANK)
            return true;
    return false;
}

static inline struct collective_call *call_neighbours(const struct neighbours *neighbours,
                                                      struct collective_call *call)
{
    const bool to_each = call->kind == WEIR_NEIGHBOR_ALLTOALL;
    call->neighbours = neighbours;
    read_from(&call->input, to_each ? neighbours->destination_count : has_destination(neighbours));
    write_to(&call->output, neighbours->source_count);
    call->output.neighbours = neighbours->sources;
    if (to_each) {
        call->input.neighbours = neighbours->destinations;
        call->input.crossed = neighbours->crossed;
        call->flags |= neighbours->crossed ? WEIR_VARYING : 0;
    }
    return call;
}

#endif
