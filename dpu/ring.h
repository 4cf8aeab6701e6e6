#ifndef WEIR_DPU_RING_H
#define WEIR_DPU_RING_H

#include <rte_ring.h>

#include "host/base/base.h"

/* As rte_ring_count(), whose plain loads race with the other side. Enqueue and dequeue order. */
static inline uint32_t ring_count(const struct rte_ring *ring)
{
    return __atomic_load_n(&ring->prod.tail, __ATOMIC_RELAXED) -
           __atomic_load_n(&ring->cons.tail, __ATOMIC_RELAXED);
}

/* For a ring that has just been made. */
static inline void ring_start(struct rte_ring *ring)
{
    ring->prod.head = ring->prod.tail = ring->cons.head = ring->cons.tail = FIRST_COUNT;
}

/* Its callers have made sure of the room. */
static inline void ring_put(struct rte_ring *ring, const void *element, unsigned size)
{
    __attribute__((unused)) const int status =
        rte_ring_sp_enqueue_elem(ring, (void *)element, size);
    ASSERT(status == 0);
}

#endif
