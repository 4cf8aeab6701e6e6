#ifndef WEIR_COLLECTIVE_TEAM_H
#define WEIR_COLLECTIVE_TEAM_H

#include "host/collective/state.h"

int team_create(struct collectives *collectives, const struct weir_team_options *options,
                struct weir_team **result);
/* The last reference frees it. */
void team_release(struct weir_team *team);

/* Fills in `team->map`, unless that has been done. */
int team_find_nodes(struct weir_team *team);

#endif
