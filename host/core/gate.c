#include "host/core/gate.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Taking a pass back costs microseconds, so each time it takes twice as long to earn another. */
enum { FIRST_STREAK = 64, LONGEST_STREAK = 1 << 20 };

enum { YIELDS_TO_RIVALS = 4 };

static long membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0);
}

void gate_prepare(const struct gate *gate)
{
    if (gate->can_fence)
        membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

static bool fence_others(const struct gate *gate)
{
    if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0)
        return true;
    gate_prepare(gate);
    return membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0;
}

void gate_init(struct gate *gate, bool thread_safe)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ADAPTIVE_NP);
    pthread_mutex_init(&gate->mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
    const long commands = membarrier(MEMBARRIER_CMD_QUERY);
    gate->can_fence = commands > 0 && commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED;
    gate->by_mutex = thread_safe || !gate->can_fence;
    gate->streak_for_pass = FIRST_STREAK;
    atomic_init(&gate->pass, gate->passes);
    atomic_init(&gate->mode, gate->by_mutex ? GATE_MUTEX : GATE_FREE);
}

void gate_make_thread_safe(struct gate *gate)
{
    pthread_mutex_lock(&gate->mutex);
    gate->by_mutex = true;
    atomic_store(&gate->mode, GATE_MUTEX);
    pthread_mutex_unlock(&gate->mutex);
}

void gate_destroy(struct gate *gate)
{
    pthread_mutex_destroy(&gate->mutex);
}

void gate_shut(struct gate *gate)
{
    atomic_store(&gate->pass, gate->passes);
    atomic_store(&gate->mode, GATE_FORKED);
}

static bool await_leaving(_Atomic bool *inside, uint64_t deadline)
{
    while (atomic_load_explicit(inside, memory_order_acquire)) {
        if (now_ns() >= deadline)
            return false;
        sched_yield();
    }
    return true;
}

static void revoke_pass(struct gate *gate, struct gate_pass *pass)
{
    atomic_store(&gate->pass, gate->passes);
    if (!fence_others(gate)) {
        /* A filter of system calls has come since. No store stays in its core for this long. */
        gate->streak_for_pass = UINT32_MAX;
        usleep(50 * 1000);
    } else if (gate->streak_for_pass < LONGEST_STREAK) {
        gate->streak_for_pass *= 2;
    }
    await_leaving(&pass->inside, UINT64_MAX);
}

static void grant_pass(struct gate *gate, void *thread)
{
    for (struct gate_pass *pass = gate->passes + 1; pass < gate->passes + GATE_PASSES; pass++) {
        if (!pass->thread)
            pass->thread = thread;
        if (pass->thread == thread) {
            atomic_store_explicit(&gate->pass, pass, memory_order_release);
            return;
        }
    }
}

/* With the mutex. */
static void enter_among_threads(struct gate *gate)
{
    void *thread = __builtin_thread_pointer();
    struct gate_pass *pass = atomic_load_explicit(&gate->pass, memory_order_relaxed);
    if (pass->thread && pass->thread != thread)
        revoke_pass(gate, pass);
    gate->shown = NULL;
    gate->streak = gate->last_thread == thread ? gate->streak + 1 : 0;
    gate->last_thread = thread;
    if (gate->streak == gate->streak_for_pass && gate->can_fence)
        grant_pass(gate, thread);
}

ASIDE bool gate_enter_slowly(struct gate *gate)
{
    if (atomic_load_explicit(&gate->mode, memory_order_relaxed) == GATE_FORKED)
        return false;
    atomic_store_explicit(&gate->inside, false, memory_order_release);
    /* A mutex is unfair, and a thread that polls would have it back before the others woke. */
    for (int i = 0; i < YIELDS_TO_RIVALS && gate_is_wanted(gate); i++)
        sched_yield();
    if (pthread_mutex_trylock(&gate->mutex)) {
        atomic_fetch_add_explicit(&gate->knocking, 1, memory_order_relaxed);
        pthread_mutex_lock(&gate->mutex);
        atomic_fetch_sub_explicit(&gate->knocking, 1, memory_order_relaxed);
    }
    if (gate->by_mutex) {
        enter_among_threads(gate);
    } else {
        atomic_store_explicit(&gate->inside, true, memory_order_relaxed);
        pthread_mutex_unlock(&gate->mutex);
    }
    return true;
}

bool gate_seize(struct gate *gate, uint64_t deadline)
{
    while (pthread_mutex_trylock(&gate->mutex)) {
        if (now_ns() >= deadline)
            return false;
        sched_yield();
    }
    gate->suspended = atomic_exchange(&gate->pass, gate->passes);
    if (!gate->by_mutex)
        atomic_store(&gate->mode, GATE_SEIZED);
    else if (!gate->suspended->thread)
        return true;
    if (fence_others(gate) &&
        await_leaving(gate->by_mutex ? &gate->suspended->inside : &gate->inside, deadline))
        return true;
    gate_release(gate);
    return false;
}

void gate_release(struct gate *gate)
{
    atomic_store_explicit(&gate->pass, gate->suspended, memory_order_release);
    if (!gate->by_mutex)
        atomic_store_explicit(&gate->mode, GATE_FREE, memory_order_release);
    pthread_mutex_unlock(&gate->mutex);
}
