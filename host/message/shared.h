/*
 * Local matching whose posted table lies in the memory that the local transport shares, so that a
 * waiting sender can make the match (host/protocol/put.c). The owner keeps the table's lock while
 * no large receive is posted, so small messages never pay for it.
 */
#ifndef WEIR_MESSAGE_SHARED_H
#define WEIR_MESSAGE_SHARED_H

#include "host/message/local.h"
#include "host/wire/shared_table.h"

struct shared_matching {
    bool unlocked;
    uint32_t holder;            /* what stands for us in the lock */
    struct shared_table *table; /* NULL if `local` is used alone */
    struct local_matching local;
    struct matching_ops ops;
};

/* What the transport must share. */
size_t shared_matching_bytes(uint32_t capacity);

/* As local_matching_open(). */
int shared_matching_open(struct shared_matching *shared, uint32_t capacity,
                         struct match_list unexpected, bool publishes);

/* Whether we hold the lock, or have got it with no wait. */
static inline bool shared_try_lock(struct shared_matching *shared)
{
    if (UNLIKELY(shared->unlocked))
        shared->unlocked =
            !shared_table_try_lock(shared->table, shared_table_word(shared->table), shared->holder);
    return !shared->unlocked;
}

/* Before control returns to the application. */
static inline void shared_leave(struct shared_matching *shared, const struct worker *worker)
{
    if (LIKELY(!worker->keyed_receives) || shared->unlocked)
        return;
    atomic_store_explicit(&shared->table->lock,
                          (shared_table_word(shared->table) | LOCK_HOLDER_MASK) + 1,
                          memory_order_release);
    shared->unlocked = true;
}

#endif
