#ifndef WEIR_COLLECTIVE_PLAN_H
#define WEIR_COLLECTIVE_PLAN_H

#include "host/collective/state.h"

int plan_create_persistent(struct weir_team *team, const struct weir_collective *given,
                           struct weir_plan **result);
/* One that is not busy, for a single call. The team keeps it for the next. */
int plan_for_call(struct weir_team *team, const struct weir_collective *given,
                  struct weir_plan **result);
/* Frees it, now or when it stops being busy. */
void plan_discard(struct weir_plan *plan);
void plans_discard_kept(struct weir_team *team);

/* Before a run: sets `memory`, and packs. */
int plan_open_memory(struct weir_plan *plan);
/* After it: unpacks, unless the run has failed. */
void plan_close_memory(struct weir_plan *plan);

#endif
