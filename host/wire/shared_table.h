/* An engine's posted table in the memory that a transport shares, where senders can reach it. */
#ifndef WEIR_WIRE_SHARED_TABLE_H
#define WEIR_WIRE_SHARED_TABLE_H

#include <stdatomic.h>
#include <stdbool.h>

#include "host/base/base.h"

struct shared_table {
    /*
     * How often the owner has given it up, above the holder: zero, or one more than the number of a
     * process's liveness segment. Taking acquires and giving up releases.
     */
    _Alignas(CACHE_LINE) _Atomic uint64_t lock;
    _Alignas(CACHE_LINE) char table[];
};

#define LOCK_HOLDER_MASK UINT64_C(0xffffffff)

static inline uint64_t shared_table_word(struct shared_table *shared)
{
    return atomic_load_explicit(&shared->lock, memory_order_relaxed);
}

static inline bool shared_table_try_lock(struct shared_table *shared, uint64_t word,
                                         uint32_t holder)
{
    return !(word & LOCK_HOLDER_MASK) &&
           atomic_compare_exchange_strong_explicit(&shared->lock, &word, word | holder,
                                                   memory_order_acquire, memory_order_relaxed);
}

/* A posted receive's cookie: its request's index, below its buffer's key if senders may use it. */
static inline uint64_t posted_cookie(uint32_t index, uint32_t key)
{
    return (uint64_t)key << 32 | index;
}

#endif
