/*
 * Each kind of collective: which of its arguments count on this rank, and what MPI_IN_PLACE means.
 * `input` and `output` come as the program gave them, so nothing here follows their pointers.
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

/* All but its blocks. */
static inline struct weir_collective collective_of(const struct collective_call *call)
{
    struct weir_collective collective = {
        .size = sizeof collective,
        .kind = call->kind,
        .flags = call->flags,
        .root = (uint32_t)call->root,
        .operation = call->reduction.operation,
        .type = call->reduction.type,
    };
    if (call->neighbours) {
        collective.sources = call->neighbours->sources;
        collective.source_count = call->neighbours->source_count;
        collective.destinations = call->neighbours->destinations;
        collective.destination_count = call->neighbours->destination_count;
    }
    return collective;
}

static inline struct side read_from(struct side side, int64_t blocks)
{
    side.blocks = (uint32_t)blocks;
    side.read = true;
    return side;
}

static inline struct side written_to(struct side side, int64_t blocks)
{
    side.blocks = (uint32_t)blocks;
    side.written = true;
    return side;
}

/* For the kinds whose output, in place, holds the input. */
static inline struct collective_call heed_in_place(struct member member,
                                                   struct collective_call call)
{
    if (call.input.buffer == member.in_place) {
        call.flags |= WEIR_IN_PLACE;
        call.input = (struct side){0};
        call.output.read = true;
    }
    return call;
}

static inline struct collective_call call_broadcast(struct member member, struct side data,
                                                    int root)
{
    data = member.rank == root ? read_from(data, 1) : written_to(data, 1);
    return (struct collective_call){WEIR_BROADCAST, .root = root, .output = data};
}

static inline struct collective_call call_gather(struct member member, uint32_t flags,
                                                 struct side input, struct side output, int root)
{
    output = member.rank == root ? written_to(output, member.ranks) : (struct side){0};
    return heed_in_place(member,
                         (struct collective_call){WEIR_GATHER, flags, root,
                                                  .input = read_from(input, 1), .output = output});
}

static inline struct collective_call call_scatter(struct member member, uint32_t flags,
                                                  struct side input, struct side output, int root)
{
    const bool in_place = output.buffer == member.in_place;
    input = member.rank == root ? read_from(input, member.ranks) : (struct side){0};
    output = in_place ? (struct side){0} : written_to(output, 1);
    return (struct collective_call){WEIR_SCATTER, flags | (in_place ? WEIR_IN_PLACE : 0), root,
                                    .input = input, .output = output};
}

static inline struct collective_call call_allgather(struct member member, uint32_t flags,
                                                    struct side input, struct side output)
{
    return heed_in_place(
        member, (struct collective_call){WEIR_ALLGATHER, flags, .input = read_from(input, 1),
                                         .output = written_to(output, member.ranks)});
}

static inline struct collective_call call_alltoall(struct member member, uint32_t flags,
                                                   struct side input, struct side output)
{
    return heed_in_place(member, (struct collective_call){
                                     WEIR_ALLTOALL, flags, .input = read_from(input, member.ranks),
                                     .output = written_to(output, member.ranks)});
}

/* Reduce or allreduce. Open MPI itself says "in place" by giving a buffer twice. */
static inline struct collective_call call_reduce(struct member member,
                                                 enum weir_collective_kind kind,
                                                 struct reduction reduction, struct side input,
                                                 void *result, int root)
{
    input.pair_value = reduction.pair_value;
    struct collective_call call = {kind, 0, root, reduction, .input = read_from(input, 1)};
    if (kind == WEIR_ALLREDUCE || member.rank == root) {
        call.output = written_to(input, 1);
        call.output.buffer = result;
        if (input.buffer == result)
            call.input.buffer = member.in_place;
    }
    return heed_in_place(member, call);
}

static inline struct collective_call call_reduce_scatter(struct member member, uint32_t flags,
                                                         struct reduction reduction,
                                                         struct side input, void *result)
{
    input.pair_value = reduction.pair_value;
    struct collective_call call = {WEIR_REDUCE_SCATTER, flags, 0, reduction,
                                   .input = read_from(input, member.ranks)};
    if (input.buffer == member.in_place || input.buffer == result) {
        call.flags |= WEIR_IN_PLACE;
        call.input.buffer = result;
        call.input.written = true;
    } else {
        const int count = input.counts ? input.counts[member.rank] : input.count;
        call.output =
            written_to((struct side){result, input.type, count, .pair_value = input.pair_value}, 1);
    }
    return call;
}

static inline struct collective_call call_neighbours(const struct neighbours *neighbours,
                                                     enum weir_collective_kind kind, uint32_t flags,
                                                     struct side input, struct side output)
{
    if (kind == WEIR_NEIGHBOR_ALLTOALL) {
        input = read_from(input, neighbours->destination_count);
        input.neighbours = neighbours->destinations;
        input.crossed = neighbours->crossed;
    } else {
        input = read_from(input, 1);
    }
    output.neighbours = neighbours->sources;
    return (struct collective_call){kind, flags | (input.crossed ? WEIR_VARYING : 0),
                                    .neighbours = neighbours, .input = input,
                                    .output = written_to(output, neighbours->source_count)};
}

#endif
