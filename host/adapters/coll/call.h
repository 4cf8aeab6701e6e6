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

/* Takes the stages over. Returns an error code, or DECLINED. */
static inline int call_weir(struct caller caller, const struct weir_collective *collective,
                            struct stages stages)
{
    weir_team *team;
    int code = team_of(caller.module, lane_of(caller.form, collective), &team);
    if (LIKELY(!code)) {
        if (caller.form == FORM_NON_BLOCKING)
            return collective_start(caller.module, team, collective, stages, caller.request);
        if (caller.form == FORM_PERSISTENT)
            return collective_prepare(caller.module, team, collective, stages, caller.request);
        stages_fill(stages);
        const int status = weir_collective_run(team, collective);
        if (UNLIKELY(status))
            code = error_of_call(status);
        else
            stages_drain(stages);
    }
    stages_close(stages);
    return code;
}

/* The rest of call_serve(): varying blocks, types with gaps, and nothing to move. */
int call_serve_slowly(struct caller caller, struct collective_call call);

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
static inline int call_serve(struct caller caller, struct collective_call call)
{
    if (LIKELY(side_is_plain(&call.input) && side_is_plain(&call.output))) {
        struct weir_collective collective = collective_of(&call);
        blocks_plain(&call.input, &collective.input);
        blocks_plain(&call.output, &collective.output);
        if (LIKELY(call.kind == WEIR_BARRIER || collective.input.length ||
                   collective.output.length))
            return call_weir(caller, &collective, (struct stages){0});
    }
    return call_serve_slowly(caller, call);
}

#endif
