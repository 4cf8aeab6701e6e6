/*
 * Small collectives within a node, as a straight line: no request, no counter and no matching. The
 * steps are taken one by one, and a receive reads the next cache line of its sender's ring.
 */
#ifndef WEIR_COLLECTIVE_STRAIGHT_H
#define WEIR_COLLECTIVE_STRAIGHT_H

#include "host/collective/state.h"

/* For a new plan. */
void straight_prepare(struct weir_plan *plan);

/*
 * Carries out the first steps of a run, up to one that needs more than this. It looks up to `looks`
 * times for each message. Returns how many have ended.
 */
uint32_t straight_run(struct weir_plan *plan, unsigned looks);

#endif
