/*
 * When a thread that finds nothing to do should give up its core. Nobody tells a library how many
 * ranks share a core, so it finds out, by yielding now and then. If other ranks are waiting too,
 * the core comes back at once, and it pays to yield early. If something computes there, a yield
 * costs a time slice, and it pays to poll on for a while. So it polls for a small fraction of the
 * time that its yields have been taking, if that is long.
 */
#ifndef WEIR_BASE_IDLE_H
#define WEIR_BASE_IDLE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* All zero at first. The atomics order nothing: they are only a heuristic. */
struct idle {
    uint32_t polls;           /* in a row that found nothing */
    _Atomic uint32_t haste;   /* by how many polls to yield sooner than on a free core */
    _Atomic uint32_t crowded; /* yields until the next look at whether the core is free */
    _Atomic uint32_t yield_ns;
};

enum { POLLS_PER_YIELD = 2048, TESTS_PER_YIELD = 32 };

/* If the next poll finds nothing. */
static inline bool idle_is_yield_due(const struct idle *idle)
{
    return idle->polls + 1 + atomic_load_explicit(&idle->haste, memory_order_relaxed) >=
           POLLS_PER_YIELD;
}

/* A caller that only tests may have work between its tests, and a yield costs as much as many. */
static inline bool idle_may_test_again(const struct idle *idle)
{
    return idle->polls < TESTS_PER_YIELD || !idle_is_yield_due(idle);
}

static inline bool idle_should_yield(struct idle *idle, bool found_work)
{
    if (!found_work && !idle_is_yield_due(idle)) {
        idle->polls++;
        return false;
    }
    idle->polls = 0;
    return !found_work;
}

static inline bool idle_is_crowded(const struct idle *idle)
{
    return atomic_load_explicit(&idle->crowded, memory_order_relaxed);
}

/* For a sign of a crowd from elsewhere: the next poll that finds nothing yields, and so finds out.
 */
static inline void idle_suspect_crowd(struct idle *idle)
{
    idle->polls = POLLS_PER_YIELD;
}

/* Needs no lock. */
void idle_yield(struct idle *idle);

/*
 * Whether this thread has lately been taking turns with others, even if it is the MPI library that
 * yields. It reads the clock, so it is for choices about microseconds of work.
 */
bool idle_is_taking_turns(void);

struct turn_record {
    bool verdict;
    uint64_t lasts;
};

/* Its rule. The times are nanoseconds since the last verdict. */
void idle_judge_turns(struct turn_record *record, uint64_t elapsed, uint64_t on_core,
                      uint64_t switches);

#endif
