#include "host/base/idle.h"

#include <sched.h>
#include <sys/resource.h>

#include "host/base/base.h"

/*
 * A yield lasts as long as all the other waiters on the core poll. If each polled for more than its
 * share of that, the time would grow with every round. A poll through an MPI library takes about
 * 60 ns, so this is safe up to some thirty ranks on a core.
 */
enum { YIELDS_PER_LOOK = 16, YIELD_NS_PER_POLL = 2048 };

/* A yield that is quicker than this gave nobody a time slice. */
#define CHEAP_YIELD_NS (500 * MICROSECOND)

#define LOAD(field) atomic_load_explicit(&idle->field, memory_order_relaxed)
#define STORE(field, value)                                                                        \
    atomic_store_explicit(&idle->field, (uint32_t)(value), memory_order_relaxed)

/* The kernel's count says whether anything else ran. A yield's duration does not: it varies. */
static uint64_t switches_since(long *before)
{
    struct rusage usage;
    if (getrusage(RUSAGE_THREAD, &usage) != 0)
        return 0;
    const long count = usage.ru_nivcsw - *before;
    *before = usage.ru_nivcsw;
    return (uint64_t)count;
}

static bool was_switched_out(void)
{
    static _Thread_local long switches;
    return switches_since(&switches) > 0;
}

/* A free core is interrupted too, but seldom. A yes lasts, since acting on it makes turns longer.
 */
bool idle_is_taking_turns(void)
{
    static _Thread_local struct {
        uint64_t time;
        long switches;
        bool verdict;
    } last;
    const uint64_t now = now_ns(), elapsed = now - last.time;
    if (elapsed >= (last.verdict ? 8 * MILLISECOND : MILLISECOND / 8)) {
        const uint64_t count = switches_since(&last.switches);
        last.verdict = count >= 2 && count * 2 * MILLISECOND >= elapsed;
        last.time = now;
    }
    return last.verdict;
}

ASIDE void idle_yield(struct idle *idle)
{
    const uint64_t start = now_ns();
    sched_yield();
    const uint64_t usual = (7 * (uint64_t)LOAD(yield_ns) + smaller(now_ns() - start, SECOND)) / 8;
    uint32_t crowded = LOAD(crowded);
    crowded = crowded > 1 ? crowded - 1 : was_switched_out() ? YIELDS_PER_LOOK : 0;
    STORE(yield_ns, usual);
    STORE(crowded, crowded);
    const uint64_t polls = (larger(usual, CHEAP_YIELD_NS) - CHEAP_YIELD_NS) / YIELD_NS_PER_POLL;
    STORE(haste, crowded ? POLLS_PER_YIELD - smaller(polls, POLLS_PER_YIELD) : 0);
}
