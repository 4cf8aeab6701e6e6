#include "host/memory/helper.h"

#include <linux/futex.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host/base/error.h"
#include "host/base/thread.h"
#include "host/memory/pool.h"

/*
 * All atomics are sequentially consistent. An owner writes an entry's times and then reads `alarm`;
 * the helper sets `alarm` to NEVER and then reads the entries. So either the helper sees the times,
 * or the owner wakes it.
 */
static struct {
    pthread_t thread;
    unsigned holds;
    _Atomic bool stopping;
    _Atomic uint64_t alarm;   /* when the helper will look next */
    _Atomic uint32_t wakeups; /* a futex */
} helper;

void helper_wake(void)
{
    helper.wakeups++;
    syscall(SYS_futex, &helper.wakeups, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

void helper_remind(uint64_t deadline)
{
    if (deadline >= helper.alarm)
        return;
    helper.alarm = deadline;
    helper_wake();
}

static void sleep_until(uint64_t deadline, uint32_t wakeups)
{
    struct timespec until = {(time_t)(deadline / SECOND), (long)(deadline % SECOND)};
    helper.alarm = deadline;
    syscall(SYS_futex, &helper.wakeups, FUTEX_WAIT_BITSET_PRIVATE, wakeups,
            deadline == NEVER ? NULL : &until, NULL, FUTEX_BITSET_MATCH_ANY);
}

/* When the entry should next be pinned, if it is not, or unpinned, if it is. */
static uint64_t due_at(const struct entry *entry, uint64_t now)
{
    uint64_t state = entry->state, from = entry->wanted_from, until = entry->wanted_until;
    bool expected = until > now;
    if (state == (ENTRY_PINNED | ENTRY_STALE))
        return 0;
    if (state == 0)
        return expected && entry->tried_for != from ? from : NEVER;
    if (state != ENTRY_PINNED)
        return NEVER;
    uint64_t unpin_at = entry->unpin_at;
    if (expected && unpin_at != NEVER && from <= larger(now, unpin_at) + pool_cost(entry))
        return larger(unpin_at, until);
    return unpin_at;
}

/* Among the entries that are pinned, or those that are not, the one that is due first. */
static struct entry *first_due(bool pinned, uint64_t now, uint64_t *earliest)
{
    struct entry *first = NULL;
    *earliest = NEVER;
    for (struct memory_domain *domain = pool_domains(); domain; domain = domain->next) {
        for (size_t i = 0; i < domain->count; i++) {
            struct entry *entry = domain->index[i];
            uint64_t due = (entry->state & ENTRY_PINNED) == pinned ? due_at(entry, now) : NEVER;
            if (due < *earliest) {
                *earliest = due;
                first = entry;
            }
        }
    }
    return *earliest <= now ? first : NULL;
}

uint64_t helper_unpin_overdue(void)
{
    uint64_t next, now = now_ns();
    for (struct entry *entry; (entry = first_due(true, now, &next));)
        pool_unpin(entry);
    return next;
}

/* Unpins before it pins, to keep the peak low. Returns the time for the next look. */
static uint64_t work(void)
{
    pool_catch_up();
    uint64_t next_pin, next_unpin = helper_unpin_overdue();
    struct entry *entry = first_due(false, now_ns(), &next_pin);
    if (!entry)
        return smaller(next_pin, next_unpin);
    /* If it fails, the owner tries for itself and gets the error. */
    entry->tried_for = entry->wanted_from;
    (void)pool_pin(entry, 0);
    return 0;
}

/* Since Linux 6.12, a thread that asks for short time slices preempts a busy one when it wakes. */
static void ask_for_short_slices(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.runtime = 500 * MICROSECOND;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void *run_helper(void *unused)
{
    ask_for_short_slices();
    for (;;) {
        uint32_t wakeups = helper.wakeups;
        if (helper.stopping)
            return unused;
        helper.alarm = NEVER;
        pool_lock();
        uint64_t next = work();
        pool_unlock();
        if (next)
            sleep_until(next, wakeups);
    }
}

static int bind_to(int64_t core)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    if (core < CPU_SETSIZE)
        CPU_SET((size_t)core, &cores);
    if (pthread_setaffinity_np(helper.thread, sizeof cores, &cores) == 0)
        return WEIR_OK;
    return FAIL(WEIR_EINVAL,
                "cannot bind the registration helper to core %lld: this process may not use it; "
                "choose another --helper-core, or auto",
                (long long)core);
}

int helper_hold(int64_t core)
{
    if (helper.holds == 0) {
        helper.stopping = false;
        int status = thread_start(&helper.thread, "weir-helper", run_helper, NULL);
        if (status != WEIR_OK)
            return status;
    }
    helper.holds++;
    int status = core < 0 ? WEIR_OK : bind_to(core);
    if (status != WEIR_OK)
        helper_drop();
    return status;
}

void helper_drop(void)
{
    ASSERT(helper.holds > 0);
    if (--helper.holds > 0)
        return;
    helper.stopping = true;
    helper_wake();
    pthread_join(helper.thread, NULL);
}

void helper_reset(void)
{
    helper.holds = 0;
}
