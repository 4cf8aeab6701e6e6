/*
 * Lets one thread at a time into an endpoint, at no cost while only one comes. That thread enters
 * with a plain store and a load, and a rival pays for both sides with membarrier(2).
 *
 * Without WEIR_THREAD_SAFE the only rival is the service thread. With it, the threads take a mutex,
 * and one that has had it to itself for long gets a *pass* of its own, until another comes.
 */
#ifndef WEIR_CORE_GATE_H
#define WEIR_CORE_GATE_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "host/base/base.h"

enum gate_mode { GATE_FREE, GATE_SEIZED, GATE_MUTEX, GATE_FORKED };

/* It never changes hands: a thread that has just lost it may still write to it. */
struct gate_pass {
    _Alignas(CACHE_LINE) void *thread;
    _Atomic bool inside; /* leaving releases what the thread did */
};

enum { GATE_PASSES = 16 };

struct gate {
    _Atomic unsigned mode; /* gate_release() releases what the service thread did */
    _Atomic bool inside;   /* as that of a pass, for any thread of the application */
    bool by_mutex, can_fence;
    _Atomic(struct gate_pass *)
        pass; /* the valid one, or the first, which is nobody's; releases as `mode` does */
    struct gate_pass *shown;   /* by the thread that is inside, if by_mutex */
    _Atomic unsigned knocking; /* application threads that wait for the mutex */

    pthread_mutex_t mutex;
    struct gate_pass *suspended; /* while the gate is seized */
    void *last_thread;
    uint32_t streak, streak_for_pass;
    struct gate_pass passes[GATE_PASSES];
};

void gate_init(struct gate *gate, bool thread_safe);
/* From outside the gate, while no other thread of the application comes. */
void gate_make_thread_safe(struct gate *gate);
void gate_destroy(struct gate *gate);
/* In a forked child. */
void gate_shut(struct gate *gate);

/* Enters if that takes no wait, mutex or pass. After a failure, gate_enter_otherwise() must follow.
 */
static inline bool gate_slip_in(struct gate *gate)
{
    atomic_store_explicit(&gate->inside, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst); /* a full fence, by the rival's membarrier */
    return LIKELY(atomic_load_explicit(&gate->mode, memory_order_acquire) == GATE_FREE);
}

static inline void gate_slip_out(struct gate *gate)
{
    atomic_store_explicit(&gate->inside, false, memory_order_release);
}

static inline bool gate_show_pass(struct gate *gate)
{
    struct gate_pass *pass = atomic_load_explicit(&gate->pass, memory_order_acquire);
    if (UNLIKELY(pass->thread != __builtin_thread_pointer()))
        return false;
    atomic_store_explicit(&pass->inside, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst); /* likewise */
    if (UNLIKELY(atomic_load_explicit(&gate->pass, memory_order_acquire) != pass)) {
        atomic_store_explicit(&pass->inside, false, memory_order_release);
        return false;
    }
    gate->shown = pass;
    return true;
}

bool gate_enter_slowly(struct gate *gate);

/* Both are false in a forked child. */
static inline bool gate_enter_otherwise(struct gate *gate)
{
    return gate_show_pass(gate) || gate_enter_slowly(gate);
}

static inline bool gate_enter(struct gate *gate)
{
    return gate_slip_in(gate) || gate_enter_otherwise(gate);
}

static inline void gate_leave(struct gate *gate)
{
    if (!gate->by_mutex)
        gate_slip_out(gate);
    else if (LIKELY(gate->shown))
        atomic_store_explicit(&gate->shown->inside, false, memory_order_release);
    else
        pthread_mutex_unlock(&gate->mutex);
}

/* Spares the first rival a wait of some 15 ms in the kernel, by taking it now. */
void gate_prepare(const struct gate *gate);

/* For any other thread. False if the application has not left by the deadline. */
bool gate_seize(struct gate *gate, uint64_t deadline);
void gate_release(struct gate *gate);

static inline bool gate_is_wanted(struct gate *gate)
{
    return atomic_load_explicit(&gate->knocking, memory_order_relaxed) > 0;
}

#endif
