/* Running a plan's schedule on the host. */
#ifndef WEIR_COLLECTIVE_RUN_H
#define WEIR_COLLECTIVE_RUN_H

#include "host/collective/state.h"

/*
 * Starts a plan that is not busy. It ends in `completion`; or if that is NULL it sets `over`, and
 * the caller takes the result. It may look `looks` times for a small message before it posts a
 * receive. After an error nothing has started.
 */
int run_begin(struct weir_plan *plan, struct request *completion, unsigned looks);

/* Returns the status of a run that is over, and sets the error text. The plan may be gone then. */
int run_take_result(struct weir_plan *plan);

/* Ends a run as soon as its requests have. `reason` lasts. */
void run_abort(struct weir_plan *plan, int status, const char *reason);

#endif
