#include "host/adapters/coll/call.h"

#include <stdlib.h>

#include "host/adapters/collective/blocks.h"

static bool is_empty(const struct side *side)
{
    if (!side->read && !side->written)
        return true;
    bool counts = side->count;
    for (uint32_t i = 0; side->counts && i < side->blocks; i++)
        counts |= side->counts[i];
    return !counts || !type_of(side->type)->super.size;
}

/*
 * Open MPI drops such a call on a rank whose count is zero, but not on one whose type is empty.
 * So no rank may give it to Weir.
 */
static bool moves_nothing(enum form form, const struct collective_call *call)
{
    if (call->kind >= WEIR_NEIGHBOR_ALLGATHER) {
        if (form != FORM_BLOCKING || call->input.counts || call->output.counts)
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
        return ompi_request_persistent_noop_create(caller.request);
    if (caller.form == FORM_NON_BLOCKING)
        *caller.request = &ompi_request_empty;
    return MPI_SUCCESS;
}

ASIDE int call_serve_slowly(struct caller caller, struct collective_call call)
{
    struct weir_collective collective = collective_of(&call);
    if (moves_nothing(caller.form, &call)) {
        /* A rank without the component would take part in it. */
        weir_team *team;
        const int code = team_of(caller.module, lane_of(caller.form, &collective), &team);
        return code ? code : do_nothing(caller);
    }
    struct stages stages = {0};
    struct block_arrays inputs, outputs;
    inputs.allocated = outputs.allocated = NULL;
    int code;
    if (blocks_describe(&call.input, &open_mpi_datatypes, &collective.input, &inputs,
                        &stages.input) &&
        blocks_describe(&call.output, &open_mpi_datatypes, &collective.output, &outputs,
                        &stages.output)) {
        code = call_weir(caller, &collective, stages);
    } else {
        stages_close(stages);
        code = error_out_of_memory("a collective's datatypes");
    }
    free(inputs.allocated);
    free(outputs.allocated);
    return code;
}
