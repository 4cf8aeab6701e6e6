#include "host/adapters/coll/entries.h"

#include "host/adapters/coll/call.h"
#include "host/adapters/coll/neighbours.h"
#include "host/adapters/ompi/reductions.h"
#include "host/adapters/ompi/timing.h"

static inline struct member member_of(ompi_communicator_t *communicator)
{
    return (struct member){ompi_comm_rank(communicator), ompi_comm_size(communicator),
                           MPI_IN_PLACE};
}

static inline int serve_reduction(struct caller caller, const struct collective_call *call)
{
    return LIKELY(call->reduction.exists) ? call_serve(caller, call) : DECLINED;
}

static inline int serve_neighbours(struct caller caller, struct collective_call *call)
{
    const struct neighbours *neighbours = neighbours_of(caller.module);
    return LIKELY(neighbours) ? call_serve(caller, call_neighbours(neighbours, call))
                              : error_out_of_memory("a list of neighbours");
}

/* clang-format off */

/* NOLINTBEGIN(bugprone-macro-parentheses): these declare parameters */
/* MPI's four ways to give a buffer. Each is its parameters, its arguments, and its struct side. */
#define SAME_PARAMETERS(s, const_) const_ void *s, int s##_count, ompi_datatype_t *s##_type,
#define SAME_ARGUMENTS(s) s, s##_count, s##_type,
#define SAME(s) {s, (datatype)s##_type, .count = s##_count}

#define V_PARAMETERS(s, const_) \
    const_ void *s, const int *s##_counts, const int *s##_places, ompi_datatype_t *s##_type,
#define V_ARGUMENTS(s) s, s##_counts, s##_places, s##_type,
#define V(s) {s, (datatype)s##_type, .counts = s##_counts, .displacements = s##_places}

#define W_PARAMETERS(s, const_) \
    const_ void *s, const int *s##_counts, const int *s##_places, ompi_datatype_t *const *s##_type,
#define W_ARGUMENTS V_ARGUMENTS
#define W(s) {s, .counts = s##_counts, .displacements = s##_places, .types = s##_type}

#define WIDE_PARAMETERS(s, const_) \
    const_ void *s, const int *s##_counts, const MPI_Aint *s##_places, ompi_datatype_t *const *s##_type,
#define WIDE_ARGUMENTS V_ARGUMENTS
#define WIDE(s) {s, .counts = s##_counts, .wide_displacements = s##_places, .types = s##_type}

/* NOLINTEND(bugprone-macro-parentheses) */

#define MEMBER member_of(communicator)
#define CALL(...) &(struct collective_call){__VA_ARGS__}

/* Two buffers. */
#define TWO_PARAMETERS(from, to) from##_PARAMETERS(in, const) to##_PARAMETERS(out, )
#define TWO_ARGUMENTS(from, to) from##_ARGUMENTS(in) to##_ARGUMENTS(out)
#define ROOTED(X, name, complete, kind, flags, from, to) \
    X(name, (TWO_PARAMETERS(from, to) int root,), (TWO_ARGUMENTS(from, to) root,), \
      call_serve(caller, complete(MEMBER, CALL(kind, flags, root, .input = from(in), .output = to(out)))))
#define ALL(X, name, complete, kind, flags, from, to) \
    X(name, (TWO_PARAMETERS(from, to)), (TWO_ARGUMENTS(from, to)), \
      call_serve(caller, complete(MEMBER, CALL(kind, flags, .input = from(in), .output = to(out)))))
#define NEIGHBOURS(X, name, kind, flags, from, to) \
    X(name, (TWO_PARAMETERS(from, to)), (TWO_ARGUMENTS(from, to)), \
      serve_neighbours(caller, CALL(kind, flags, .input = from(in), .output = to(out))))

#define REDUCTION_PARAMETERS(count_type) \
    const void *in, void *out, count_type in_count, ompi_datatype_t *in_type, MPI_Op operation,
#define REDUCTION_ARGUMENTS in, out, in_count, in_type, operation,
#define REDUCE(complete, kind, flags, root, ...) \
    serve_reduction(caller, complete(MEMBER, CALL(kind, flags, root, reduction_of(operation, in_type), \
                                                  .input = __VA_ARGS__, .output = {.buffer = out})))

/* X(name, parameters, arguments, how it is served). The lists end before the communicator. */
#define COLLECTIVES(X) \
    X(barrier, (), (), call_serve(caller, CALL(.kind = WEIR_BARRIER))) \
    X(bcast, (SAME_PARAMETERS(data, ) int root,), (SAME_ARGUMENTS(data) root,), \
      call_serve(caller, call_broadcast(MEMBER, CALL(WEIR_BROADCAST, 0, root, .output = SAME(data))))) \
    X(reduce, (REDUCTION_PARAMETERS(int) int root,), (REDUCTION_ARGUMENTS root,), \
      REDUCE(call_reduce, WEIR_REDUCE, 0, root, SAME(in))) \
    X(allreduce, (REDUCTION_PARAMETERS(int)), (REDUCTION_ARGUMENTS), \
      REDUCE(call_reduce, WEIR_ALLREDUCE, 0, 0, SAME(in))) \
    X(reduce_scatter_block, (REDUCTION_PARAMETERS(int)), (REDUCTION_ARGUMENTS), \
      REDUCE(call_reduce_scatter, WEIR_REDUCE_SCATTER, 0, 0, SAME(in))) \
    X(reduce_scatter, (REDUCTION_PARAMETERS(const int *)), (REDUCTION_ARGUMENTS), \
      REDUCE(call_reduce_scatter, WEIR_REDUCE_SCATTER, WEIR_VARYING, 0, {in, (datatype)in_type, .counts = in_count})) \
    ROOTED(X, gather, call_gather, WEIR_GATHER, 0, SAME, SAME) \
    ROOTED(X, gatherv, call_gather, WEIR_GATHER, WEIR_VARYING, SAME, V) \
    ROOTED(X, scatter, call_scatter, WEIR_SCATTER, 0, SAME, SAME) \
    ROOTED(X, scatterv, call_scatter, WEIR_SCATTER, WEIR_VARYING, V, SAME) \
    ALL(X, allgather, call_allgather, WEIR_ALLGATHER, 0, SAME, SAME) \
    ALL(X, allgatherv, call_allgather, WEIR_ALLGATHER, WEIR_VARYING, SAME, V) \
    ALL(X, alltoall, call_alltoall, WEIR_ALLTOALL, 0, SAME, SAME) \
    ALL(X, alltoallv, call_alltoall, WEIR_ALLTOALL, WEIR_VARYING, V, V) \
    ALL(X, alltoallw, call_alltoall, WEIR_ALLTOALL, WEIR_VARYING, W, W) \
    NEIGHBOURS(X, neighbor_allgather, WEIR_NEIGHBOR_ALLGATHER, 0, SAME, SAME) \
    NEIGHBOURS(X, neighbor_allgatherv, WEIR_NEIGHBOR_ALLGATHER, WEIR_VARYING, SAME, V) \
    NEIGHBOURS(X, neighbor_alltoall, WEIR_NEIGHBOR_ALLTOALL, 0, SAME, SAME) \
    NEIGHBOURS(X, neighbor_alltoallv, WEIR_NEIGHBOR_ALLTOALL, WEIR_VARYING, V, V) \
    NEIGHBOURS(X, neighbor_alltoallw, WEIR_NEIGHBOR_ALLTOALL, WEIR_VARYING, WIDE, WIDE)

#define LIST(...) __VA_ARGS__

/*
 * One form: it tries the common case, then Weir at large, and then the next module. Only the first
 * is inline, so that no struct of its arguments need exist. `more` follows the communicator.
 */
#define ENTRY(name, function, form, result, parameters, more_parameters, arguments, more_arguments, ...) \
    ASIDE static int function##_otherwise(LIST parameters ompi_communicator_t *communicator, \
                                          LIST more_parameters mca_coll_base_module_t *base) \
    { \
        const int code = serve_##name(LIST arguments communicator, base, form, result); \
        if (code != DECLINED) \
            return code; \
        weir_count_declined(pml.endpoint, WEIR_CALL_COLLECTIVE); \
        const mca_coll_base_comm_coll_t *next = &((struct module *)base)->next; \
        return next->coll_##function(LIST arguments communicator, \
                                     LIST more_arguments next->coll_##function##_module); \
    } \
    FLAT static int function(LIST parameters ompi_communicator_t *communicator, \
                             LIST more_parameters mca_coll_base_module_t *base) \
    { \
        const struct caller caller = {(struct module *)base, form, result, true}; \
        const int code = __VA_ARGS__; \
        return LIKELY(code != DECLINED) ? code \
                                        : function##_otherwise(LIST arguments communicator, LIST more_arguments base); \
    }

#define DEFINE(name, parameters, arguments, ...) \
    FLAT ASIDE static int serve_##name(LIST parameters ompi_communicator_t *communicator, \
                                       mca_coll_base_module_t *base, enum form form, ompi_request_t **request) \
    { \
        const struct caller caller = {(struct module *)base, form, request, false}; \
        (void)communicator; \
        return __VA_ARGS__; \
    } \
    ENTRY(name, name, FORM_BLOCKING, NULL, parameters, (), arguments, (), __VA_ARGS__) \
    ENTRY(name, i##name, FORM_NON_BLOCKING, request, parameters, (ompi_request_t **request,), arguments, \
          (request,), __VA_ARGS__) \
    ENTRY(name, name##_init, FORM_PERSISTENT, request, parameters, \
          (ompi_info_t *info, ompi_request_t **request,), arguments, (info, request,), __VA_ARGS__)

#define INSTALL_REFUSAL(name, ...) \
    module->coll_##name = (__typeof__(&name))refusal; \
    module->coll_i##name = (__typeof__(&i##name))refusal; \
    module->coll_##name##_init = (__typeof__(&name##_init))refusal;

#define INSTALL(name, ...) \
    module->coll_##name = name; \
    module->coll_i##name = i##name; \
    module->coll_##name##_init = name##_init;

/* clang-format on */

COLLECTIVES(DEFINE)

void entries_install(mca_coll_base_module_t *module)
{
    COLLECTIVES(INSTALL)
    timing_install_collectives(module);
}

/* It takes no argument, and so can stand for a function with any. */
static int refuse(void)
{
    return error_out_of_memory("a communicator's collectives");
}

void entries_install_refusals(mca_coll_base_module_t *module)
{
    void (*const refusal)(void) = (void (*)(void))refuse;
    COLLECTIVES(INSTALL_REFUSAL)
}
