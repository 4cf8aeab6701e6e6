#include "host/adapters/coll/entries.h"

#include "host/adapters/coll/call.h"
#include "host/adapters/coll/neighbours.h"
#include "host/adapters/coll/reductions.h"

static inline struct member member_of(ompi_communicator_t *communicator)
{
    return (struct member){ompi_comm_rank(communicator), ompi_comm_size(communicator),
                           MPI_IN_PLACE};
}

static inline int serve_reduction(struct caller caller, struct collective_call call)
{
    return LIKELY(call.reduction.exists) ? call_serve(caller, call) : DECLINED;
}

static inline int serve_neighbours(struct caller caller, enum weir_collective_kind kind,
                                   uint32_t flags, struct side input, struct side output)
{
    const struct neighbours *neighbours = neighbours_of(caller.module);
    return LIKELY(neighbours)
               ? call_serve(caller, call_neighbours(neighbours, kind, flags, input, output))
               : error_out_of_memory("a list of neighbours");
}

/* clang-format off */

/* MPI's four ways to give a buffer. Each is its parameters, its arguments, and its struct side. */
#define SAME_PARAMETERS(s, const_) const_ void *s, int s##_count, ompi_datatype_t *s##_type,
#define SAME_ARGUMENTS(s) s, s##_count, s##_type,
#define SAME(s) (struct side){s, (datatype)s##_type, .count = s##_count}

#define V_PARAMETERS(s, const_) \
    const_ void *s, const int *s##_counts, const int *s##_places, ompi_datatype_t *s##_type,
#define V_ARGUMENTS(s) s, s##_counts, s##_places, s##_type,
#define V(s) (struct side){s, (datatype)s##_type, .counts = s##_counts, .displacements = s##_places}

#define W_PARAMETERS(s, const_) \
    const_ void *s, const int *s##_counts, const int *s##_places, ompi_datatype_t *const *s##_type,
#define W_ARGUMENTS V_ARGUMENTS
#define W(s) (struct side){s, .counts = s##_counts, .displacements = s##_places, .types = s##_type}

#define WIDE_PARAMETERS(s, const_) \
    const_ void *s, const int *s##_counts, const MPI_Aint *s##_places, ompi_datatype_t *const *s##_type,
#define WIDE_ARGUMENTS V_ARGUMENTS
#define WIDE(s) (struct side){s, .counts = s##_counts, .wide_displacements = s##_places, .types = s##_type}

#define MEMBER member_of(communicator)

/* Two buffers. */
#define TWO_PARAMETERS(from, to) from##_PARAMETERS(in, const) to##_PARAMETERS(out, )
#define TWO_ARGUMENTS(from, to) from##_ARGUMENTS(in) to##_ARGUMENTS(out)
#define ROOTED(X, name, call, flags, from, to) \
    X(name, (TWO_PARAMETERS(from, to) int root,), (TWO_ARGUMENTS(from, to) root,), \
      call_serve(caller, call(MEMBER, flags, from(in), to(out), root)))
#define ALL(X, name, call, flags, from, to) \
    X(name, (TWO_PARAMETERS(from, to)), (TWO_ARGUMENTS(from, to)), \
      call_serve(caller, call(MEMBER, flags, from(in), to(out))))
#define NEIGHBOURS(X, name, kind, flags, from, to) \
    X(name, (TWO_PARAMETERS(from, to)), (TWO_ARGUMENTS(from, to)), \
      serve_neighbours(caller, kind, flags, from(in), to(out)))

#define REDUCTION_PARAMETERS(count_type) \
    const void *in, void *out, count_type in_count, ompi_datatype_t *in_type, MPI_Op operation,
#define REDUCTION_ARGUMENTS in, out, in_count, in_type, operation,
#define REDUCE(kind, root) \
    serve_reduction(caller, call_reduce(MEMBER, kind, reduction_of(operation, in_type), SAME(in), out, root))
#define REDUCE_SCATTER(flags, ...) \
    serve_reduction(caller, call_reduce_scatter(MEMBER, flags, reduction_of(operation, in_type), __VA_ARGS__, out))

/* X(name, parameters, arguments, how it is served). The lists end before the communicator. */
#define COLLECTIVES(X) \
    X(barrier, (), (), call_serve(caller, (struct collective_call){.kind = WEIR_BARRIER})) \
    X(bcast, (SAME_PARAMETERS(data, ) int root,), (SAME_ARGUMENTS(data) root,), \
      call_serve(caller, call_broadcast(MEMBER, SAME(data), root))) \
    X(reduce, (REDUCTION_PARAMETERS(int) int root,), (REDUCTION_ARGUMENTS root,), REDUCE(WEIR_REDUCE, root)) \
    X(allreduce, (REDUCTION_PARAMETERS(int)), (REDUCTION_ARGUMENTS), REDUCE(WEIR_ALLREDUCE, 0)) \
    X(reduce_scatter_block, (REDUCTION_PARAMETERS(int)), (REDUCTION_ARGUMENTS), REDUCE_SCATTER(0, SAME(in))) \
    X(reduce_scatter, (REDUCTION_PARAMETERS(const int *)), (REDUCTION_ARGUMENTS), \
      REDUCE_SCATTER(WEIR_VARYING, (struct side){in, (datatype)in_type, .counts = in_count})) \
    ROOTED(X, gather, call_gather, 0, SAME, SAME) \
    ROOTED(X, gatherv, call_gather, WEIR_VARYING, SAME, V) \
    ROOTED(X, scatter, call_scatter, 0, SAME, SAME) \
    ROOTED(X, scatterv, call_scatter, WEIR_VARYING, V, SAME) \
    ALL(X, allgather, call_allgather, 0, SAME, SAME) \
    ALL(X, allgatherv, call_allgather, WEIR_VARYING, SAME, V) \
    ALL(X, alltoall, call_alltoall, 0, SAME, SAME) \
    ALL(X, alltoallv, call_alltoall, WEIR_VARYING, V, V) \
    ALL(X, alltoallw, call_alltoall, WEIR_VARYING, W, W) \
    NEIGHBOURS(X, neighbor_allgather, WEIR_NEIGHBOR_ALLGATHER, 0, SAME, SAME) \
    NEIGHBOURS(X, neighbor_allgatherv, WEIR_NEIGHBOR_ALLGATHER, WEIR_VARYING, SAME, V) \
    NEIGHBOURS(X, neighbor_alltoall, WEIR_NEIGHBOR_ALLTOALL, 0, SAME, SAME) \
    NEIGHBOURS(X, neighbor_alltoallv, WEIR_NEIGHBOR_ALLTOALL, WEIR_VARYING, V, V) \
    NEIGHBOURS(X, neighbor_alltoallw, WEIR_NEIGHBOR_ALLTOALL, WEIR_VARYING, WIDE, WIDE)

#define LIST(...) __VA_ARGS__

/* One form: it tries Weir, and then the next module. `more` follows the communicator. */
#define ENTRY(function, form, result, parameters, more_parameters, arguments, more_arguments, ...) \
    FLAT static int function(LIST parameters ompi_communicator_t *communicator, \
                             LIST more_parameters mca_coll_base_module_t *base) \
    { \
        const struct caller caller = {(struct module *)base, form, result}; \
        const int code = __VA_ARGS__; \
        if (LIKELY(code != DECLINED)) \
            return code; \
        const mca_coll_base_comm_coll_t *next = &caller.module->next; \
        return next->coll_##function(LIST arguments communicator, \
                                     LIST more_arguments next->coll_##function##_module); \
    }

#define DEFINE(name, parameters, arguments, ...) \
    ENTRY(name, FORM_BLOCKING, NULL, parameters, (), arguments, (), __VA_ARGS__) \
    ENTRY(i##name, FORM_NON_BLOCKING, request, parameters, (ompi_request_t **request,), arguments, \
          (request,), __VA_ARGS__) \
    ENTRY(name##_init, FORM_PERSISTENT, request, parameters, \
          (ompi_info_t *info, ompi_request_t **request,), arguments, (info, request,), __VA_ARGS__)

#define INSTALL(name, ...) \
    module->coll_##name = name; \
    module->coll_i##name = i##name; \
    module->coll_##name##_init = name##_init;

/* clang-format on */

COLLECTIVES(DEFINE)

void entries_install(mca_coll_base_module_t *module)
{
    COLLECTIVES(INSTALL)
}
