#include "host/base/idle.h"

#include <sched.h>
#include <sys/resource.h>

#include "host/base/base.h"

/* A poll takes about 30 ns, so polling gets about an eighth of the time of a yield. */
enum { YIELDS_PER_LOOK = 16, YIELD_NS_PER_POLL = 256 };

#define LOAD(field) atomic_load_explicit(&idle->field, memory_order_relaxed)
#define STORE(field, value)                                                                        \
    atomic_store_explicit(&idle->field, (uint32_t)(value), memory_order_relaxed)

/* The kernel's count says whether anything else ran. A yield's duration does not: it varies. */
static bool was_switched_out(void)
{
    static _Thread_local long switches;
    struct rusage usage;
    if (getrusage(RUSAGE_THREAD, &usage) != 0 || usage.ru_nivcsw == switches)
        return false;
    switches = usage.ru_nivcsw;
    return true;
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
    STORE(haste,
          crowded ? POLLS_PER_YIELD - smaller(usual / YIELD_NS_PER_POLL, POLLS_PER_YIELD) : 0);
}
