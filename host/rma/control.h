/*
 * What processes do on a part's control block (host/wire/rma.h): its lock, and the guards of its
 * memory. `rank` names the slot of the one who acts, or for whom the owner acts.
 */
#ifndef WEIR_RMA_CONTROL_H
#define WEIR_RMA_CONTROL_H

#include "host/wire/rma.h"

/* The memory is zeros. */
void control_init(struct rma_control *control, uint32_t ranks);

/* Takes the lock, or else joins its queue. */
bool control_ask(struct rma_control *control, uint32_t rank, bool exclusive);
/* For one in the queue: takes the lock if its turn has come. */
bool control_take_turn(struct rma_control *control, uint32_t rank);
/* Gives up the lock, or the place in its queue. True if the owner must look at its proxies. */
bool control_release(struct rma_control *control, uint32_t rank);
/* Whether `other` holds or wants the lock in a way that keeps `rank` out. */
bool control_conflicts(struct rma_control *control, uint32_t rank, uint32_t other);

/*
 * A process shows itself in its slot while it touches the part, unless `stop` is set. Whoever sets
 * that flag waits for those who have not seen it. `visitor` is never zero.
 */
static inline bool control_enter(struct rma_control *control, uint32_t rank, uint32_t visitor,
                                 const _Atomic bool *stop)
{
    atomic_store(&control->slots[rank].visitor, visitor);
    if (LIKELY(!atomic_load(stop)))
        return true;
    atomic_store_explicit(&control->slots[rank].visitor, 0, memory_order_release);
    return false;
}

static inline void control_leave(struct rma_control *control, uint32_t rank)
{
    atomic_store_explicit(&control->slots[rank].visitor, 0, memory_order_release);
}

/* For the owner. On return no peer reaches into its private memory. */
void control_close(struct rma_control *control);

/* Round atomics that are no single instruction. False if a process has died between the two. */
bool control_begin_update(struct rma_control *control);
void control_end_update(struct rma_control *control);

#endif
