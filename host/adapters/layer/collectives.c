/*
 * MPI's collectives: blocking, immediate and persistent, with counts of both widths. Scans, and the
 * reductions that Weir lacks, are the library's.
 */
#include "host/adapters/common/log.h"
#include "host/adapters/layer/aliases.h"
#include "host/adapters/layer/collective.h"
#include "host/adapters/layer/topology.h"

static inline int forward(void)
{
    return comm_leave(NULL, FORWARD);
}

ASIDE static int refuse_alias(const struct comm *comm)
{
    plugin_log(WEIR_LOG_ERROR, "a collective's input is also its output; give MPI_IN_PLACE");
    return comm_leave(comm, MPI_ERR_BUFFER);
}

static inline bool has_root(struct caller caller, int root)
{
    return caller.comm && (uint32_t)root < caller.comm->size;
}

static inline struct side equal(const void *buffer, MPI_Count count, MPI_Datatype type)
{
    return (struct side){buffer, type, count, .blocks = 0};
}

/* A side that lacks an array gets a count that no call accepts, in case it is one that matters. */
static inline struct side varying(const void *buffer, const void *counts, size_t count_size,
                                  const void *displacements, size_t displacement_size,
                                  MPI_Datatype type, const MPI_Datatype *types)
{
    if (!counts || (displacement_size && !displacements) || (!type && !types))
        return equal(buffer, -1, type);
    const bool wide = displacement_size > sizeof(int);
    return (struct side){buffer,
                         type,
                         .counts = counts,
                         .wide_counts = count_size > sizeof(int),
                         .displacements = wide ? NULL : displacements,
                         .wide_displacements = wide ? displacements : NULL,
                         .types = types};
}

static inline int reduce(struct caller caller, struct collective_call *call, MPI_Op op)
{
    if (UNLIKELY(!has_root(caller, call->root)))
        return forward();
    call->reduction = reduction_of(op, (MPI_Datatype)call->input.type);
    if (UNLIKELY(!call->reduction.exists))
        return forward();
    if (reduction_is_aliased(caller.comm, call))
        return refuse_alias(caller.comm);
    const struct member member = member_of(caller.comm);
    return collective_serve(caller, call->kind == WEIR_REDUCE_SCATTER
                                        ? call_reduce_scatter(member, call)
                                        : call_reduce(member, call));
}

static inline int distribute(struct caller caller, struct collective_call *call)
{
    if (UNLIKELY(!has_root(caller, call->root)))
        return forward();
    const struct member member = member_of(caller.comm);
    int code;
    switch (call->kind) {
    case WEIR_BARRIER:
        break;
    case WEIR_BROADCAST:
        call_broadcast(member, call);
        break;
    case WEIR_GATHER:
        call_gather(member, call);
        break;
    case WEIR_SCATTER:
        call_scatter(member, call);
        break;
    case WEIR_ALLGATHER:
        call_allgather(member, call);
        break;
    case WEIR_ALLTOALL:
        call_alltoall(member, call);
        break;
    default:
        if ((code = comm_need_neighbours(caller.comm)))
            return comm_leave(caller.comm, code);
        call_neighbours(caller.comm->neighbours, call);
    }
    if (UNLIKELY(call_is_aliased(caller.comm, call)))
        return refuse_alias(caller.comm);
    return collective_serve(caller, call);
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): these make declarators and lists */
#define BARE(...) __VA_ARGS__

#define CALL(...) &(struct collective_call){__VA_ARGS__}

#define USUAL(name, parameters, arguments, form, request, serve, rest) \
    SERVE_PLAINLY(name, parameters, arguments, \
                  serve(caller_enter(comm, form, request, false), BARE rest))

/* In the hasty try the call's description never leaves the function, and so stays in registers. */
#define HASTY(name, parameters, arguments, form, request, serve, rest) \
    ASIDE static int with_care_##name parameters \
    { \
        return serve(caller_enter(comm, form, request, false), BARE rest); \
    } \
    static inline int in_haste_##name parameters \
    { \
        const int code = serve(caller_enter(comm, form, request, true), BARE rest); \
        return LIKELY(code != FORWARD) ? code : with_care_##name arguments; \
    } \
    SERVE(name, parameters, arguments, in_haste_##name arguments)

/* `parameters` and `arguments` are those before the communicator, each with its comma. */
#define FORMS(HOW, blocking, immediate, width, parameters, arguments, serve, rest) \
    HOW(blocking##width, (BARE parameters MPI_Comm comm), (BARE arguments comm), \
        FORM_BLOCKING, NULL, serve, rest) \
    HOW(immediate##width, (BARE parameters MPI_Comm comm, MPI_Request *request), \
        (BARE arguments comm, request), FORM_IMMEDIATE, request, serve, rest) \
    USUAL(blocking##_init##width, \
          (BARE parameters MPI_Comm comm, MPI_Info info, MPI_Request *request), \
          (BARE arguments comm, info, request), FORM_PERSISTENT, request, serve, rest)

/* Each way to give a side has its parameters, their names, and the side. */
#define ONE_PARAMETERS(x, C, D) void *x, C x##_count, MPI_Datatype x##_type,
#define ONE_NAMES(x) x, x##_count, x##_type,
#define ONE_SIDE(x) equal(x, x##_count, x##_type)
#define V_PARAMETERS(x, C, D) void *x, const C *x##_counts, const D *x##_places, MPI_Datatype x##_type,
#define V_NAMES(x) x, x##_counts, x##_places, x##_type,
#define V_SIDE(x) \
    varying(x, x##_counts, sizeof *x##_counts, x##_places, sizeof *x##_places, x##_type, NULL)
#define W_PARAMETERS(x, C, D) \
    void *x, const C *x##_counts, const D *x##_places, const MPI_Datatype *x##_types,
#define W_NAMES(x) x, x##_counts, x##_places, x##_types,
#define W_SIDE(x) \
    varying(x, x##_counts, sizeof *x##_counts, x##_places, sizeof *x##_places, 0, x##_types)

#define UNROOTED(HOW, blocking, immediate, kind, flags, IN, OUT, width, C, D) \
    FORMS(HOW, blocking, immediate, width, \
          (IN##_PARAMETERS(in, C, D) OUT##_PARAMETERS(out, C, D)), \
          (IN##_NAMES(in) OUT##_NAMES(out)), \
          distribute, (CALL(kind, flags, .input = IN##_SIDE(in), .output = OUT##_SIDE(out))))

#define ROOTED(blocking, immediate, kind, flags, IN, OUT, width, C, D) \
    FORMS(USUAL, blocking, immediate, width, \
          (IN##_PARAMETERS(in, C, D) OUT##_PARAMETERS(out, C, D) int root,), \
          (IN##_NAMES(in) OUT##_NAMES(out) root,), \
          distribute, (CALL(kind, flags, root, .input = IN##_SIDE(in), .output = OUT##_SIDE(out))))

#define REDUCING(C) const void *in, void *out, C count, MPI_Datatype type, MPI_Op op,
#define REDUCTION(kind, flags, root, side) \
    (CALL(kind, flags, root, .input = side, .output = {.buffer = out}), op)

/* `HOT` serves those whose instructions show in a short call. C counts, and D displaces. */
#define IN_WIDTH(HOT, width, C, D) \
    FORMS(HOT, Bcast, Ibcast, width, (ONE_PARAMETERS(data, C, D) int root,), \
          (ONE_NAMES(data) root,), distribute, \
          (CALL(WEIR_BROADCAST, 0, root, .output = ONE_SIDE(data)))) \
    FORMS(HOT, Allreduce, Iallreduce, width, (REDUCING(C)), (in, out, count, type, op,), \
          reduce, REDUCTION(WEIR_ALLREDUCE, 0, 0, equal(in, count, type))) \
    FORMS(HOT, Reduce, Ireduce, width, (REDUCING(C) int root,), (in, out, count, type, op, root,), \
          reduce, REDUCTION(WEIR_REDUCE, 0, root, equal(in, count, type))) \
    FORMS(USUAL, Reduce_scatter_block, Ireduce_scatter_block, width, (REDUCING(C)), \
          (in, out, count, type, op,), reduce, \
          REDUCTION(WEIR_REDUCE_SCATTER, 0, 0, equal(in, count, type))) \
    FORMS(USUAL, Reduce_scatter, Ireduce_scatter, width, (REDUCING(const C *)), \
          (in, out, count, type, op,), reduce, \
          REDUCTION(WEIR_REDUCE_SCATTER, WEIR_VARYING, 0, \
                    varying(in, count, sizeof *count, NULL, 0, type, NULL))) \
    ROOTED(Gather, Igather, WEIR_GATHER, 0, ONE, ONE, width, C, D) \
    ROOTED(Gatherv, Igatherv, WEIR_GATHER, WEIR_VARYING, ONE, V, width, C, D) \
    ROOTED(Scatter, Iscatter, WEIR_SCATTER, 0, ONE, ONE, width, C, D) \
    ROOTED(Scatterv, Iscatterv, WEIR_SCATTER, WEIR_VARYING, V, ONE, width, C, D) \
    UNROOTED(HOT, Allgather, Iallgather, WEIR_ALLGATHER, 0, ONE, ONE, width, C, D) \
    UNROOTED(USUAL, Allgatherv, Iallgatherv, WEIR_ALLGATHER, WEIR_VARYING, ONE, V, width, C, D) \
    UNROOTED(HOT, Alltoall, Ialltoall, WEIR_ALLTOALL, 0, ONE, ONE, width, C, D) \
    UNROOTED(USUAL, Alltoallv, Ialltoallv, WEIR_ALLTOALL, WEIR_VARYING, V, V, width, C, D) \
    UNROOTED(USUAL, Alltoallw, Ialltoallw, WEIR_ALLTOALL, WEIR_VARYING, W, W, width, C, D) \
    UNROOTED(USUAL, Neighbor_allgather, Ineighbor_allgather, WEIR_NEIGHBOR_ALLGATHER, 0, \
             ONE, ONE, width, C, D) \
    UNROOTED(USUAL, Neighbor_allgatherv, Ineighbor_allgatherv, WEIR_NEIGHBOR_ALLGATHER, WEIR_VARYING, \
             ONE, V, width, C, D) \
    UNROOTED(USUAL, Neighbor_alltoall, Ineighbor_alltoall, WEIR_NEIGHBOR_ALLTOALL, 0, \
             ONE, ONE, width, C, D) \
    UNROOTED(USUAL, Neighbor_alltoallv, Ineighbor_alltoallv, WEIR_NEIGHBOR_ALLTOALL, WEIR_VARYING, \
             V, V, width, C, D) \
    UNROOTED(USUAL, Neighbor_alltoallw, Ineighbor_alltoallw, WEIR_NEIGHBOR_ALLTOALL, WEIR_VARYING, \
             W, W, width, C, MPI_Aint)
/* NOLINTEND(bugprone-macro-parentheses) */

FORMS(HASTY, Barrier, Ibarrier, , (), (), distribute, (CALL(.kind = WEIR_BARRIER)))
IN_WIDTH(HASTY, , int, int)
#if !defined(ABI_OPEN_MPI)
IN_WIDTH(USUAL, _c, MPI_Count, MPI_Aint)
#endif
/* clang-format on */
