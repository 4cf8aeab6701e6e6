#include "host/base/idle.h"

#include <sched.h>
#include <sys/resource.h>

#include "host/base/base.h"

enum { YIELDS_PER_LOOK = 16 };

/* The kernel's count says whether anything else ran. A yield's duration does not: it varies. */
ASIDE void idle_yield(struct idle *idle)
{
    static _Thread_local long switches;
    struct rusage usage;
    sched_yield();
    uint32_t crowded = atomic_load_explicit(&idle->crowded, memory_order_relaxed);
    if (crowded > 1) {
        crowded--;
    } else if (getrusage(RUSAGE_THREAD, &usage) == 0) {
        crowded = usage.ru_nivcsw != switches ? YIELDS_PER_LOOK : 0;
        switches = usage.ru_nivcsw;
    }
    atomic_store_explicit(&idle->crowded, crowded, memory_order_relaxed);
}
