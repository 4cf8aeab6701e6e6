/*
 * When a thread that finds nothing to do should give up its core. Nobody tells a library how many
 * ranks share a core, so it finds out: it yields now and then, and if that let something else run,
 * it yields at once until the core is its own again.
 */
#ifndef WEIR_BASE_IDLE_H
#define WEIR_BASE_IDLE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct idle {
    uint32_t polls; /* in a row that found nothing */
    /* Yields until the next look at whether the core is free; zero if it is. Only a heuristic. */
    _Atomic uint32_t crowded;
};

enum { POLLS_PER_YIELD = 1024, POLLS_PER_CROWDED_YIELD = 2 };

static inline bool idle_should_yield(struct idle *idle, bool found_work)
{
    if (found_work) {
        idle->polls = 0;
        return false;
    }
    const bool crowded = atomic_load_explicit(&idle->crowded, memory_order_relaxed);
    return (++idle->polls & ((crowded ? POLLS_PER_CROWDED_YIELD : POLLS_PER_YIELD) - 1)) == 0;
}

/* Needs no lock. */
void idle_yield(struct idle *idle);

#endif
