/*
 * How the threads of a rank wait beside each other. One whose wait has just begun polls at full
 * speed, since its answer is probably near. One that has waited for long leaves the polling, and so
 * the endpoint and the core, to those. It never sleeps: they may leave MPI at any time.
 */
#ifndef WEIR_OMPI_TURNS_H
#define WEIR_OMPI_TURNS_H

#include <stdatomic.h>

#include "host/adapters/ompi/pml.h"

enum { POLLS_IN_SHORT_WAIT = 64 };

/* One wait. */
struct turn {
    unsigned polls;   /* stops just past POLLS_IN_SHORT_WAIT */
    unsigned company; /* polls until other threads count as gone */
};

/* These order nothing: they are only a heuristic. */
struct turns {
    _Alignas(CACHE_LINE) _Atomic(void *) newcomer; /* has begun a wait since a long one looked */
    _Atomic unsigned long_waits;
};

extern struct turns turns;

static inline struct turn turn_begin(void)
{
    if (atomic_load_explicit(&turns.newcomer, memory_order_relaxed) != this_thread())
        atomic_store_explicit(&turns.newcomer, this_thread(), memory_order_relaxed);
    return (struct turn){0, 0};
}

static inline bool turn_is_long(const struct turn *turn)
{
    return turn->polls >= POLLS_IN_SHORT_WAIT;
}

bool turn_take_late(struct turn *turn);

/* Whether to poll now. It may give up the core first. */
static inline bool turn_take(struct turn *turn)
{
    if (UNLIKELY(turn_is_long(turn)))
        return turn_take_late(turn);
    turn->polls++;
    return true;
}

static inline void turn_end(const struct turn *turn)
{
    if (UNLIKELY(turn->polls > POLLS_IN_SHORT_WAIT))
        atomic_fetch_sub_explicit(&turns.long_waits, 1, memory_order_relaxed);
}

/* One round of a wait that any part of Open MPI may end. */
static inline void turn_progress(struct turn *turn)
{
    if (!pml.threaded || turn_take(turn))
        opal_progress();
}

#endif
