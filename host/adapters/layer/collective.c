#include "host/adapters/layer/collective.h"

#include <stdlib.h>

#include "host/adapters/collective/blocks.h"

/* To host/adapters/collective, a datatype is a struct type. */
static datatype type_at(const void *handles, uint32_t index)
{
    return (datatype)type_known(((const MPI_Datatype *)handles)[index]);
}

static struct shape shape_of(datatype word)
{
    const struct type *type = (const struct type *)word;
    return type ? (struct shape){type->size, type->extent, type->start, type->contiguous_count > 0}
                : (struct shape){.contiguous = true};
}

static weir_layout *layout_of(datatype type)
{
    return ((struct type *)type)->layout;
}

static void hold(datatype type)
{
    type_hold((struct type *)type);
}

static void release(datatype type)
{
    type_release((struct type *)type);
}

static void pack(const struct block *block, void *packed)
{
    const struct type *type = (const struct type *)block->type;
    outline_pack(&type->outline, type->extent, block->buffer, packed, block_length(block));
}

static void unpack(const struct block *block, void *packed)
{
    const struct type *type = (const struct type *)block->type;
    outline_unpack(&type->outline, type->extent, block->buffer, packed, block_length(block));
}

static const struct datatypes datatypes = {type_at, shape_of, layout_of, hold,
                                           release, pack,     unpack};

/* Checks a side, learns its types, and puts the struct type in the place of the handle. */
static int bind_side(struct side *side)
{
    const uint32_t counts = side->counts ? side->blocks : side->blocks > 0;
    int code = side->blocks && side->buffer == MPI_IN_PLACE ? FORWARD : MPI_SUCCESS;
    for (uint32_t i = 0; i < counts && !code; i++) {
        const int64_t count = side_count(side, i);
        const MPI_Datatype *types = side->types;
        struct data data;
        if (count < 0)
            code = FORWARD;
        else if (count && !(side->counts && side_lacks(side, i)))
            /* A displacement may be an address. */
            code = data_bind(&data, side->counts && !side->buffer ? &data : side->buffer, count,
                             types ? types[i] : (MPI_Datatype)side->type);
    }
    side->type = side->types ? 0 : (datatype)type_known((MPI_Datatype)side->type);
    return code;
}

/* The stages of an immediate collective, or those of a persistent one with its plan. */
struct staged {
    struct sequel sequel;
    struct persistent persistent;
    struct stages stages;
    weir_plan *plan;
};

static void after_round(struct sequel *sequel, struct request *request)
{
    struct staged *staged = CONTAINER_OF(sequel, struct staged, sequel);
    if (!request->code)
        stages_drain(staged->stages);
    if (staged->plan)
        return;
    stages_close(staged->stages);
    free(staged);
}

static int start_plan(struct persistent *persistent, struct request *request)
{
    struct staged *staged = CONTAINER_OF(persistent, struct staged, persistent);
    stages_fill(staged->stages);
    if (staged->stages.input || staged->stages.output)
        request->sequel = &staged->sequel;
    const int status = weir_plan_start(staged->plan, WEIR_MAY_END, request);
    if (status == WEIR_ENDED)
        return request_end(request, MPI_SUCCESS);
    return status ? error_of_call(status) : MPI_SUCCESS;
}

static void free_plan(struct persistent *persistent)
{
    struct staged *staged = CONTAINER_OF(persistent, struct staged, persistent);
    if (staged->plan)
        weir_plan_free(staged->plan);
    stages_close(staged->stages);
    free(staged);
}

static int prepare(struct caller caller, const struct weir_collective *collective,
                   struct staged *staged)
{
    const int status = weir_plan_create(caller.comm->team, collective, &staged->plan);
    if (!status)
        return request_new_persistent(caller.comm, false, &staged->persistent, caller.request);
    const int code = error_of_call(status);
    staged->plan = NULL;
    free_plan(&staged->persistent);
    return code;
}

static int run_staged(struct comm *comm, const struct weir_collective *collective,
                      struct stages stages)
{
    stages_fill(stages);
    const int code = collective_run(comm, collective);
    layer_enter();
    if (!code)
        stages_drain(stages);
    stages_close(stages);
    layer_leave();
    return code;
}

/* Takes the stages over, and leaves the gate. */
static int call_weir(struct caller caller, const struct weir_collective *collective,
                     struct stages stages)
{
    if (caller.form == FORM_BLOCKING)
        return run_staged(caller.comm, collective, stages);
    if (caller.form == FORM_IMMEDIATE && !stages.input && !stages.output)
        return collective_start(caller, collective, NULL);
    struct staged *staged = malloc(sizeof *staged);
    if (!staged) {
        stages_close(stages);
        return comm_leave(caller.comm, error_out_of_memory("a collective"));
    }
    *staged =
        (struct staged){{after_round}, {.start = start_plan, .free = free_plan}, stages, NULL};
    if (caller.form == FORM_PERSISTENT)
        return comm_leave(caller.comm, prepare(caller, collective, staged));
    stages_fill(stages);
    return collective_start(caller, collective, &staged->sequel);
}

ASIDE int collective_serve_slowly(struct caller caller, struct collective_call *call)
{
    int code = bind_side(&call->input);
    if (code || (code = bind_side(&call->output)) || (code = comm_need_team(caller.comm)))
        return comm_leave(caller.comm, code);
    struct weir_collective collective;
    call_describe(call, &collective);
    struct stages stages = {0};
    struct block_arrays inputs, outputs;
    inputs.allocated = outputs.allocated = NULL;
    if (blocks_describe(&call->input, &datatypes, &collective.input, &inputs, &stages.input) &&
        blocks_describe(&call->output, &datatypes, &collective.output, &outputs, &stages.output)) {
        code = call_weir(caller, &collective, stages);
    } else {
        stages_close(stages);
        code = comm_leave(caller.comm, error_out_of_memory("a collective's datatypes"));
    }
    free(inputs.allocated);
    free(outputs.allocated);
    return code;
}
