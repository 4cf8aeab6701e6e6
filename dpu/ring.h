#ifndef WEIR_DPU_RING_H
#define WEIR_DPU_RING_H

#include <rte_ring.h>

/* As rte_ring_count(), whose plain loads race with the other side. Enqueue and dequeue order. */
static inline uint32_t ring_count(const struct rte_ring *ring)
{
    return __atomic_load_n(&ring->prod.tail, __ATOMIC_RELAXED) -
           __atomic_load_n(&ring->cons.tail, __ATOMIC_RELAXED);
}

#endif
