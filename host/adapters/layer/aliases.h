/*
 * MPI forbids a collective's input to be its output. Where the library refuses that, programs get
 * the same error from the layer. It has not started the collective then.
 */
#ifndef WEIR_LAYER_ALIASES_H
#define WEIR_LAYER_ALIASES_H

#include "host/adapters/collective/kinds.h"
#include "host/adapters/layer/comm.h"

static inline bool aliases_are_refused(void)
{
    return OF_THIS_ABI(true, false, true) && library.refuses_aliases;
}

/* Before the call is completed. */
static inline bool reduction_is_aliased(const struct comm *comm, const struct collective_call *call)
{
    return UNLIKELY(call->input.buffer == call->output.buffer) && aliases_are_refused() &&
           call->input.buffer && side_count(&call->input, comm->rank) > 0 &&
           (call->kind != WEIR_REDUCE || (uint32_t)call->root == comm->rank);
}

/* Whether `one` is this rank's block of `many`. It may leave the gate for a while. */
static inline bool is_own_block(const struct side *one, const struct side *many, uint32_t rank)
{
    struct type *type;
    if (one->type != many->type || one->count <= 0 || side_count(many, rank) != one->count ||
        type_find((MPI_Datatype)one->type, &type) || type->extent != (int64_t)type->size)
        return false;
    const uintptr_t place = many->displacements        ? (uintptr_t)many->displacements[rank]
                            : many->wide_displacements ? (uintptr_t)many->wide_displacements[rank]
                                                       : rank * (uintptr_t)many->count;
    return (uintptr_t)one->buffer == (uintptr_t)many->buffer + place * type->size;
}

/* For the other kinds, after it is completed. */
static inline bool call_is_aliased(const struct comm *comm, const struct collective_call *call)
{
    const struct side *in = &call->input, *out = &call->output;
    if (!aliases_are_refused() || !in->blocks || !out->blocks || !in->buffer || !out->buffer)
        return false;
    switch (call->kind) {
    case WEIR_GATHER:
    case WEIR_ALLGATHER:
        return is_own_block(in, out, comm->rank);
    case WEIR_SCATTER:
        return is_own_block(out, in, comm->rank);
    case WEIR_ALLTOALL:
        return in->buffer == out->buffer && in->type == out->type && in->types == out->types &&
               in->counts == out->counts && in->count == out->count &&
               (in->counts || in->count > 0);
    default:
        return false;
    }
}

#endif
