/* A communicator's teams. Each is made, with no traffic, by the first call that needs it. */
#ifndef WEIR_COLL_TEAMS_H
#define WEIR_COLL_TEAMS_H

#include "host/adapters/coll/module.h"

int teams_open(struct module *module, enum lane lane);
void teams_close(struct module *module);

static inline weir_team *team_if_open(struct module *module, enum lane lane)
{
    return atomic_load_explicit(&module->teams[lane], memory_order_acquire);
}

/* Returns an error code, or DECLINED. */
static inline int team_of(struct module *module, enum lane lane, weir_team **team)
{
    *team = team_if_open(module, lane);
    if (LIKELY(*team))
        return MPI_SUCCESS;
    const int code = module->declines ? DECLINED : teams_open(module, lane);
    *team = module->teams[lane];
    return code;
}

#endif
