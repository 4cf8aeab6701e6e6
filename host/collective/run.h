/* Running a plan's schedule on the host. */
#ifndef WEIR_COLLECTIVE_RUN_H
#define WEIR_COLLECTIVE_RUN_H

#include "host/collective/state.h"

#define CALLS_DISAGREE                                                                             \
    "the ranks disagree on the kind, the root or the lengths of a collective; they must make the " \
    "same calls in the same order"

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

/* For a run that is in weir-dpu. After the last two the plan may be gone. */

/* A send or a receive that the daemon has handed back. */
void run_start_step(struct weir_plan *plan, uint32_t index, bool spoilt);
/* The daemon has ended it. A status without a reason only spoils the run. */
void run_leave_daemon(struct weir_plan *plan, int status, const char *reason);
/* The daemon has refused it. */
void run_take_back(struct weir_plan *plan);

#endif
