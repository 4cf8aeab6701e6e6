#include "host/adapters/coll/call.h"

#include <stdlib.h>

#include "host/adapters/collective/blocks.h"

static bool is_empty(const struct side *side)
{
    if (!side->blocks)
        return true;
    bool counts = side->count;
    for (uint32_t i = 0; side->counts && i < side->blocks; i++)
        counts |= side_count(side, i) != 0;
    return !counts || !type_of(side->type)->super.size;
}

/*
 * Open MPI drops such a call on a rank whose count is zero, but not on one whose type is empty.
 * So no rank may give it to Weir.
 */
static bool moves_nothing(enum form form, const struct collective_call *call)
{
    if (call->kind == WEIR_BARRIER)
        return false;
    if (call->kind >= WEIR_NEIGHBOR_ALLGATHER) {
        const bool varies =
            call->input.crossed ? call->input.counts != NULL : call->flags & WEIR_VARYING;
        if (form != FORM_BLOCKING || varies)
            return false;
    } else if (call->flags & WEIR_VARYING && call->kind != WEIR_ALLGATHER &&
               call->kind != WEIR_REDUCE_SCATTER) {
        return false; /* no rank knows what the others move */
    }
    return is_empty(&call->input) && is_empty(&call->output);
}

static int do_nothing(struct caller caller)
{
    if (caller.form == FORM_PERSISTENT)
        return collective_prepare_nothing(caller.module, caller.request);
    if (caller.form == FORM_NON_BLOCKING)
        *caller.request = &ompi_request_empty;
    return MPI_SUCCESS;
}

/* Returns whether the call is a blocking reduction of so few pairs that the stack holds them. */
static bool reduce_few_pairs(struct caller caller, const struct collective_call *call, int *code)
{
    if (caller.form != FORM_BLOCKING || !call->reduction.pair_value ||
        call->kind == WEIR_REDUCE_SCATTER)
        return false;
    const struct side *operands = call->input.blocks ? &call->input : &call->output;
    const size_t extent = (size_t)open_mpi_datatypes.shape(operands->type).extent;
    const struct pairs pairs = {(size_t)operands->count, extent, operands->pair_value};
    _Alignas(max_align_t) char input[64] = {0}, output[sizeof input];
    weir_team *team = team_if_open(caller.module, LANE_PROGRAM);
    if (!team || pairs.count * extent > sizeof input)
        return false;
    struct weir_collective collective;
    call_describe(call, &collective);
    collective.flags = 0;
    collective.input = (struct weir_blocks){input, .length = pairs.count * extent};
    collective.output = (struct weir_blocks){output, .length = pairs.count * extent};
    pairs_copy(pairs, input, operands->buffer);
    *code = call_weir(caller, team, &collective, (struct stages){0});
    if (!*code && call->output.blocks)
        pairs_copy(pairs, (void *)call->output.buffer, output);
    return true;
}

static int serve_described(struct caller caller, const struct collective_call *call)
{
    struct weir_collective collective;
    call_describe(call, &collective);
    struct stages stages = {0};
    struct block_arrays inputs, outputs;
    inputs.allocated = outputs.allocated = NULL;
    weir_team *team = NULL;
    const bool described = blocks_describe(&call->input, &open_mpi_datatypes, &collective.input,
                                           &inputs, &stages.input) &&
                           blocks_describe(&call->output, &open_mpi_datatypes, &collective.output,
                                           &outputs, &stages.output);
    int code = described ? team_of(caller.module, lane_of(caller.form, &collective), &team)
                         : error_out_of_memory("a collective's datatypes");
    if (code)
        stages_close(stages);
    else
        code = call_weir(caller, team, &collective, stages);
    if (UNLIKELY(inputs.allocated || outputs.allocated)) {
        free(inputs.allocated);
        free(outputs.allocated);
    }
    return code;
}

FLAT ASIDE int call_serve_fully(const struct caller *caller, const struct collective_call *call)
{
    int code;
    if (moves_nothing(caller->form, call)) {
        /* A rank without the component would take part in it. */
        weir_team *team;
        code = team_of(caller->module, LANE_PROGRAM, &team);
        return code ? code : do_nothing(*caller);
    }
    return reduce_few_pairs(*caller, call, &code) ? code : serve_described(*caller, call);
}
