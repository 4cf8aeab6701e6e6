/* Running a plan's schedule on the host. */
#ifndef WEIR_COLLECTIVE_RUN_H
#define WEIR_COLLECTIVE_RUN_H

#include "host/collective/state.h"

/*
 * Both start a plan that is not busy, and may look `looks` times for a small message before they
 * post a receive. After an error nothing has started.
 */

/* The run sets `over`, and the caller takes the result. */
int run_begin(struct weir_plan *plan, unsigned looks);
/* As weir_plan_start(). */
int run_start(struct weir_plan *plan, uint32_t flags, void *context, unsigned looks);

/* Returns the status of a run that is over, and sets the error text. The plan may be gone then. */
int run_take_result(struct weir_plan *plan);

/* Ends a run as soon as its requests have. `reason` lasts. */
void run_abort(struct weir_plan *plan, int status, const char *reason);

#endif
