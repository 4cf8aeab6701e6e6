/*
 * The state of a plan's run. Events only change that and queue work, which the endpoint's turn then
 * does: see steps.h. host/wire/schedules.h has the protocol.
 */
#ifndef WEIR_DPU_RUN_H
#define WEIR_DPU_RUN_H

#include "dpu/plan.h"

/* For a plan that has been checked. All but runs_tick() are then for one that is running. */
void run_launch(struct plan *plan, uint64_t tag, uint64_t serial);
void run_end_step(struct plan *plan, uint32_t index);
/* The first cause stays. */
void run_fail(struct plan *plan, enum run_cause cause, uint32_t rank, int status);

/* For a pair that is undecided. */
void run_decide(struct plan *plan, uint32_t index, enum pair_way way);
/* The host's word that no daemon will speak for a pair. `status` says if its rank has ended. */
void run_leave_to_hosts(struct plan *plan, uint32_t index, int status);

void run_wake(struct plan *plan);
void run_enqueue(struct plan *plan, uint32_t item);
/* It is owed a hello, or the news of a failure. */
void run_queue_pair(struct plan *plan, uint32_t pair);
/* A step that has started, and lacks nothing more. */
void run_queue_if_ready(struct plan *plan, uint32_t index);

static inline uint32_t run_queue_size(const struct plan *plan)
{
    return plan->head.schedule.step_count + plan->head.pair_count;
}

/* Repeats the hellos that may have been dropped, and keeps the links of runs from closing. */
void runs_tick(struct service *service);

#endif
