/* One call of any collective, in any form, on its way to Weir. */
#ifndef WEIR_COLL_CALL_H
#define WEIR_COLL_CALL_H

#include "host/adapters/coll/datatypes.h"
#include "host/adapters/coll/request.h"
#include "host/adapters/coll/teams.h"

enum form { FORM_BLOCKING, FORM_NON_BLOCKING, FORM_PERSISTENT };

struct caller {
    struct module *module;
    enum form form;
    ompi_request_t **request;
    bool in_haste; /* it wants only the common case tried, and anything else DECLINED */
};

/* Open MPI agrees on a new communicator by reducing and broadcasting one int. */
static inline enum lane lane_of(enum form form, const struct weir_collective *collective)
{
    if (collective->kind >= WEIR_NEIGHBOR_ALLGATHER)
        return LANE_NEIGHBOURS;
    if (form != FORM_NON_BLOCKING)
        return LANE_PROGRAM;
    if (collective->kind == WEIR_BROADCAST)
        return collective->output.length == sizeof(int) ? LANE_SETUP : LANE_PROGRAM;
    const bool reduces = collective->kind == WEIR_REDUCE || collective->kind == WEIR_ALLREDUCE;
    return reduces && collective->type == WEIR_INT32 &&
                   (collective->operation == WEIR_MIN || collective->operation == WEIR_MAX) &&
                   larger(collective->input.length, collective->output.length) == sizeof(int)
               ? LANE_SETUP
               : LANE_PROGRAM;
}

/* Takes the stages over. Returns an error code. */
static inline int call_weir(struct caller caller, weir_team *team,
                            const struct weir_collective *collective, struct stages stages)
{
    if (caller.form == FORM_NON_BLOCKING)
        return collective_start(caller.module, team, collective, stages, caller.request);
    if (caller.form == FORM_PERSISTENT)
        return collective_prepare(caller.module, team, collective, stages, caller.request);
    stages_fill(stages);
    const int status = weir_collective_run(team, collective);
    if (LIKELY(!status))
        stages_drain(stages);
    stages_close(stages);
    return LIKELY(!status) ? MPI_SUCCESS : error_of_call(status);
}

/* Any call: also a first one, varying blocks, types with gaps, and nothing to move. */
int call_serve_fully(const struct caller *caller, const struct collective_call *call);

/* Most sides are equal blocks with no gaps. */
static inline bool side_is_plain(const struct side *side)
{
    return !side->blocks || (!side_is_irregular(side) &&
                             type_of(side->type)->super.flags & OPAL_DATATYPE_FLAG_NO_GAPS);
}

static inline void blocks_plain(const struct side *side, struct weir_blocks *blocks)
{
    if (side->blocks) {
        const struct data data = {(void *)side->buffer, (size_t)side->count, type_of(side->type)};
        blocks->base = data_start(&data);
        blocks->length = data_length(&data);
    }
}

/* Returns an error code, or DECLINED. */
static inline int call_serve(struct caller caller, const struct collective_call *call)
{
    if (!caller.in_haste)
        return call_serve_fully(&caller, call);
    if (UNLIKELY(!side_is_plain(&call->input) || !side_is_plain(&call->output)))
        return DECLINED;
    struct weir_collective collective;
    call_describe(call, &collective);
    blocks_plain(&call->input, &collective.input);
    blocks_plain(&call->output, &collective.output);
    weir_team *team = team_if_open(caller.module, lane_of(caller.form, &collective));
    const bool moves =
        call->kind == WEIR_BARRIER || collective.input.length || collective.output.length;
    return LIKELY(team && moves) ? call_weir(caller, team, &collective, (struct stages){0})
                                 : DECLINED;
}

#endif
