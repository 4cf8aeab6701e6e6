#include "host/base/idle.h"

#include <sched.h>

#include "host/base/base.h"

/* A yield that finds nobody else takes well under this, and two switches take longer. */
#define SWITCH_NS 1500
enum { FREE_AFTER_YIELDS = 16 };

void idle_yield(struct idle *idle)
{
    const uint64_t start = now_ns();
    sched_yield();
    const uint32_t crowded = atomic_load_explicit(&idle->crowded, memory_order_relaxed);
    if (now_ns() - start > SWITCH_NS)
        atomic_store_explicit(&idle->crowded, FREE_AFTER_YIELDS, memory_order_relaxed);
    else if (crowded)
        atomic_store_explicit(&idle->crowded, crowded - 1, memory_order_relaxed);
}
