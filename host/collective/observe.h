/* What the statistics and memory checkers learn of a collective. */
#ifndef WEIR_COLLECTIVE_OBSERVE_H
#define WEIR_COLLECTIVE_OBSERVE_H

#include "host/collective/state.h"

/* Once its memory is open, if the worker is observed. */
void observe_run(const struct weir_plan *plan);

/* Under a memory checker, again at the end: a peer may have written over our own padding. */
void observe_writes(const struct weir_plan *plan);

/* A peer whose count of visits is even, and the same after a copy, was away throughout. */
static inline uint32_t observe_visits(const struct weir_plan *plan, struct slot *theirs)
{
    return UNLIKELY(worker_of(plan->team)->observed) && !theirs->attended
               ? atomic_load(&theirs->visits)
               : 1;
}

#endif
