#include "host/rma/control.h"

#include <errno.h>
#include <sched.h>

#include "host/transport/shm/shm.h"

#define WRITER (UINT32_C(1) << 31)
#define LEAST_PATIENCE_NS (50 * MILLISECOND)

enum { SPINS_BEFORE_SLEEP = 200 };

void control_init(struct rma_control *control, uint32_t ranks)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&control->mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
    control->ranks = ranks;
    atomic_store_explicit(&control->epoch, FIRST_EPOCH, memory_order_relaxed);
}

static bool admits(uint32_t holders, bool exclusive)
{
    return exclusive ? !holders : !(holders & WRITER);
}

static bool seize(struct rma_control *control, bool exclusive)
{
    for (uint32_t holders = atomic_load(&control->holders); admits(holders, exclusive);)
        if (atomic_compare_exchange_weak(&control->holders, &holders,
                                         exclusive ? WRITER : holders + 1))
            return true;
    return false;
}

bool control_ask(struct rma_control *control, uint32_t rank, bool exclusive)
{
    _Atomic uint64_t *claim = &control->slots[rank].claim;
    const uint64_t kind = exclusive ? CLAIM_EXCLUSIVE : CLAIM_SHARED;
    atomic_store_explicit(claim, kind, memory_order_relaxed); /* seize() releases it */
    if (LIKELY(!atomic_load(&control->waiters) && seize(control, exclusive)))
        return true;
    atomic_fetch_add(&control->waiters, 1);
    atomic_store(claim, now_ns() << CLAIM_TIME_SHIFT | CLAIM_WAITING | kind);
    return false;
}

static bool conflict(uint64_t claim, uint64_t other)
{
    return other && (claim | other) & CLAIM_EXCLUSIVE;
}

/*
 * Strict order could hang a correct program: the readers that hold the lock may be waiting for one
 * that stands behind a writer. So a reader passes a writer in the end, but only after waiting as
 * long as that writer had when it came. The gaps between such readers double, and the writer gets
 * in.
 */
static bool stands_behind(uint64_t claim, uint32_t rank, uint64_t other, uint32_t other_rank)
{
    const uint64_t since = claim >> CLAIM_TIME_SHIFT, other_since = other >> CLAIM_TIME_SHIFT;
    if (!(other & CLAIM_WAITING) || !conflict(claim, other) || other_since > since ||
        (other_since == since && other_rank >= rank))
        return false;
    return claim & CLAIM_EXCLUSIVE ||
           now_ns() - since < larger(LEAST_PATIENCE_NS, since - other_since);
}

bool control_take_turn(struct rma_control *control, uint32_t rank)
{
    const uint64_t claim = atomic_load(&control->slots[rank].claim);
    ASSERT(claim & CLAIM_WAITING);
    if (!admits(atomic_load(&control->holders), claim & CLAIM_EXCLUSIVE))
        return false;
    for (uint32_t other = 0; other < control->ranks; other++)
        if (stands_behind(claim, rank, atomic_load(&control->slots[other].claim), other))
            return false;
    if (!seize(control, claim & CLAIM_EXCLUSIVE))
        return false;
    atomic_store(&control->slots[rank].claim, claim & (CLAIM_SHARED | CLAIM_EXCLUSIVE));
    atomic_fetch_sub(&control->waiters, 1);
    return true;
}

bool control_release(struct rma_control *control, uint32_t rank)
{
    _Atomic uint64_t *slot = &control->slots[rank].claim;
    const uint64_t claim = atomic_load_explicit(slot, memory_order_relaxed);
    ASSERT(claim);
    if (claim & CLAIM_WAITING) {
        atomic_store(slot, 0);
        atomic_fetch_sub(&control->waiters, 1);
    } else {
        atomic_fetch_sub(&control->holders, claim & CLAIM_EXCLUSIVE ? WRITER : 1);
        atomic_store_explicit(slot, 0, memory_order_release);
    }
    return atomic_load(&control->proxies);
}

bool control_conflicts(struct rma_control *control, uint32_t rank, uint32_t other)
{
    return other != rank && conflict(atomic_load(&control->slots[rank].claim),
                                     atomic_load(&control->slots[other].claim));
}

static void stop_visitors(struct rma_control *control, _Atomic bool *stop)
{
    atomic_store(stop, true);
    for (uint32_t rank = 0; rank < control->ranks; rank++)
        for (uint32_t visitor; (visitor = atomic_load(&control->slots[rank].visitor)) &&
                               shm_process_lives(visitor - 1);)
            sched_yield();
}

void control_close(struct rma_control *control)
{
    stop_visitors(control, &control->closed);
}

/* An instruction is not atomic against the mutex's holder, so the first of those ends their use. */
ASIDE bool control_begin_update(struct rma_control *control)
{
    int error = pthread_mutex_trylock(&control->mutex);
    for (int spins = 0; UNLIKELY(error == EBUSY); spins++) {
        cpu_relax();
        error = spins < SPINS_BEFORE_SLEEP ? pthread_mutex_trylock(&control->mutex)
                                           : pthread_mutex_lock(&control->mutex);
    }
    if (UNLIKELY(error == EOWNERDEAD)) {
        control->torn = true;
        pthread_mutex_consistent(&control->mutex);
    } else if (UNLIKELY(error)) {
        return false;
    }
    if (UNLIKELY(control->torn)) {
        control_end_update(control);
        return false;
    }
    if (UNLIKELY(!atomic_load_explicit(&control->serialized, memory_order_relaxed)))
        stop_visitors(control, &control->serialized);
    return true;
}

void control_end_update(struct rma_control *control)
{
    pthread_mutex_unlock(&control->mutex);
}
