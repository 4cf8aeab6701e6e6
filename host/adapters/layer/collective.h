/* One call of any collective, in any form, on its way to Weir. */
#ifndef WEIR_LAYER_COLLECTIVE_H
#define WEIR_LAYER_COLLECTIVE_H

#include "host/adapters/collective/kinds.h"
#include "host/adapters/collective/stage.h"
#include "host/adapters/layer/data.h"
#include "host/adapters/layer/lookup.h"
#include "host/adapters/layer/progress.h"

enum form { FORM_BLOCKING, FORM_IMMEDIATE, FORM_PERSISTENT };

struct caller {
    struct comm *comm;
    enum form form;
    MPI_Request *request;
    bool in_haste; /* any call that is not plain gives FORWARD, and is then tried without */
};

/* Enters the gate. `comm` is NULL if the call is the library's. */
static inline struct caller caller_enter(MPI_Comm handle, enum form form, MPI_Request *request,
                                         bool in_haste)
{
    layer_enter();
    const bool serves = layer.collectives && (form == FORM_BLOCKING || request);
    return (struct caller){LIKELY(serves) ? comm_find(handle) : NULL, form, request, in_haste};
}

static inline struct member member_of(const struct comm *comm)
{
    return (struct member){(int)comm->rank, (int)comm->size, MPI_IN_PLACE};
}

/* Every rank gives the same operation and type, so all decide alike. It may leave the gate. */
static inline struct reduction reduction_of(MPI_Op op, MPI_Datatype handle)
{
    struct type *type;
    const uint8_t operation = operation_of(op);
    if (UNLIKELY(!operation || type_find(handle, &type) || !type->predefined))
        return (struct reduction){0};
    const struct element element = type->element;
    return (struct reduction){operation, element.type, element.pair_value,
                              element.reductions >> operation & 1};
}

/* Leaves the gate, as the next two do. */
int collective_serve_slowly(struct caller caller, struct collective_call *call);

static inline int collective_run(struct comm *comm, const struct weir_collective *collective)
{
    layer_leave();
    const int status = weir_collective_run(comm->team, collective);
    return LIKELY(!status) ? MPI_SUCCESS : fault_raise(fault_of(comm, error_of_call(status)));
}

/* It takes `sequel` over, which may be NULL. */
static inline int collective_start(struct caller caller, const struct weir_collective *collective,
                                   struct sequel *sequel)
{
    const bool has_facade = OF_THIS_ABI(false, true, false) && collective->flags & WEIR_VARYING;
    struct request *request =
        has_facade ? request_new_with_facade(caller.comm) : request_new(caller.comm, false);
    if (UNLIKELY(!request)) {
        if (sequel)
            sequel->run(sequel, &(struct request){.code = MPI_ERR_NO_MEM});
        return comm_leave(caller.comm, MPI_ERR_NO_MEM);
    }
    request->sequel = sequel;
    const int status = weir_collective_start(caller.comm->team, collective, WEIR_MAY_END, request);
    const int code = UNLIKELY(status < 0) ? error_of_call(status) : MPI_SUCCESS;
    if (status == WEIR_ENDED)
        request_end(request, MPI_SUCCESS);
    if (has_facade)
        return comm_leave(caller.comm, request_issue_with_facade(request, code, caller.request));
    return comm_leave(caller.comm, request_issue(request, code, caller.request));
}

/* Most sides are equal blocks with no gaps, of a type that is known. */
static inline bool describe_plainly(const struct side *side, struct weir_blocks *blocks)
{
    if (!side->blocks)
        return true;
    const struct type *type = side_is_irregular(side) ? NULL : type_known((MPI_Datatype)side->type);
    struct data data;
    if (!type || type->contiguous_count <= 1 || side->pair_value || side->buffer == MPI_IN_PLACE ||
        data_of(&data, side->buffer, side->count, (struct type *)type) || data.type)
        return false;
    blocks->base = data.start;
    blocks->length = data.length;
    return true;
}

/* Leaves the gate. The sides' types are the program's handles. */
static inline int collective_serve(struct caller caller, struct collective_call *call)
{
    struct weir_collective collective;
    call_describe(call, &collective);
    if (UNLIKELY(caller.form == FORM_PERSISTENT || !caller.comm->team ||
                 !describe_plainly(&call->input, &collective.input) ||
                 !describe_plainly(&call->output, &collective.output)))
        return caller.in_haste ? comm_leave(NULL, FORWARD) : collective_serve_slowly(caller, call);
    return caller.form == FORM_BLOCKING ? collective_run(caller.comm, &collective)
                                        : collective_start(caller, &collective, NULL);
}

#endif
