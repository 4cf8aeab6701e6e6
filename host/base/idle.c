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

static uint64_t time_on_core(void)
{
    struct timespec time = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

/*
 * A free core is interrupted too, by timers and daemons, but those give it back at once. A yes that
 * has been confirmed lasts, since acting on it makes turns longer.
 */
void idle_judge_turns(struct turn_record *record, uint64_t elapsed, uint64_t on_core,
                      uint64_t switches)
{
    const bool verdict =
        switches >= 2 && switches * 2 * MILLISECOND >= elapsed && on_core <= elapsed - elapsed / 8;
    record->lasts = !verdict ? MILLISECOND / 8 : record->verdict ? 8 * MILLISECOND : MILLISECOND;
    record->verdict = verdict;
}

bool idle_is_taking_turns(void)
{
    static _Thread_local struct {
        struct turn_record record;
        uint64_t time, on_core;
        long switches;
    } last;
    const uint64_t now = now_ns();
    if (now - last.time >= last.record.lasts) {
        const uint64_t on_core = time_on_core();
        idle_judge_turns(&last.record, now - last.time, on_core - last.on_core,
                         switches_since(&last.switches));
        last.time = now;
        last.on_core = on_core;
    }
    return last.record.verdict;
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
