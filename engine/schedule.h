/*
 * A schedule is one rank's part of a collective, as plain data with no pointer in it: counters, and
 * steps that start at a threshold. Nothing here allocates, or touches a payload.
 *
 * Steps start in their order: each as soon as the one before has *started* and the counter that it
 * awaits has reached its threshold. They may *end* in any order, and each then adds one to the
 * counter that it raises. That holds for a copy and a reduction too, since another process may
 * carry them out. So counters alone must order any two steps of which one writes what the other
 * touches. The run is over when every step has ended.
 *
 * The k-th send from one rank to another meets the k-th receive of the other from it, and their
 * lengths must be equal. A send may not end before its receive has started.
 *
 * Whether a step may start depends on the counters alone, and these only grow. So any number of
 * runners can follow one run, each with a cursor of its own.
 */
#ifndef WEIR_ENGINE_SCHEDULE_H
#define WEIR_ENGINE_SCHEDULE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SCHEDULE_MOST_STEPS = 1 << 24 };

/* Whoever runs a schedule binds each key to memory. */
enum schedule_key { SCHEDULE_INPUT, SCHEDULE_OUTPUT, SCHEDULE_SCRATCH, SCHEDULE_KEYS };

struct schedule_place {
    uint64_t offset;
    uint32_t key; /* an enum schedule_key */
    uint32_t reserved;
};

enum schedule_action {
    SCHEDULE_SEND,    /* `from`, to `peer` */
    SCHEDULE_RECEIVE, /* `to`, from `peer` */
    SCHEDULE_COPY,    /* to = from. They do not overlap */
    SCHEDULE_REDUCE, /* to = from op with. `to` is the very place of an operand, or apart from it */
    SCHEDULE_ACTIONS,
};

struct schedule_step {
    uint32_t action;            /* an enum schedule_action */
    uint32_t peer;              /* a rank, and never the schedule's own */
    uint32_t awaits, threshold; /* a threshold of zero waits for nothing */
    uint32_t raises;
    uint32_t reserved;
    uint64_t length; /* in bytes; may be zero */
    struct schedule_place to, from, with;
};

/* Its steps lie beside it, wherever their owner likes. */
struct schedule {
    uint32_t rank, ranks;
    uint32_t step_count, counter_count;
    uint16_t operation, type;        /* of every reduction */
    uint32_t element;                /* the bytes of one of its elements; zero if there is none */
    uint64_t extents[SCHEDULE_KEYS]; /* the bytes behind each key */
};

enum schedule_fault {
    SCHEDULE_SOUND,
    SCHEDULE_TOO_LARGE,
    SCHEDULE_BAD_ACTION,
    SCHEDULE_BAD_PEER,
    SCHEDULE_BAD_COUNTER,
    SCHEDULE_NEVER_STARTS, /* the steps before it cannot bring its counter to its threshold */
    SCHEDULE_OUT_OF_BOUNDS,
    SCHEDULE_WRITES_INPUT,
    SCHEDULE_OVERLAPS,
    SCHEDULE_SPLITS_ELEMENT,
};

/*
 * For a schedule from anywhere, once it is in memory that its author cannot change. A sound one
 * stays within its extents, and ends if its peers do their part. The caller vouches for the
 * extents, the element and the length of `steps`. `tallies` is room for `counter_count` numbers.
 */
enum schedule_fault schedule_check(const struct schedule *schedule,
                                   const struct schedule_step *steps, uint32_t *tallies);

/* The step at `*cursor` if it may start, which then moves on; else NULL. Cursors start at zero. */
static inline const struct schedule_step *schedule_next(const struct schedule *schedule,
                                                        const struct schedule_step *steps,
                                                        const _Atomic uint32_t *counters,
                                                        uint32_t *cursor)
{
    if (*cursor == schedule->step_count)
        return NULL;
    const struct schedule_step *step = &steps[*cursor];
    /* Pairs with the release in schedule_end(), for what the earlier steps have written. */
    if (atomic_load_explicit(&counters[step->awaits], memory_order_acquire) < step->threshold)
        return NULL;
    ++*cursor;
    return step;
}

/* Once for each step, by whoever has carried it out. `alone`: the run has no other runner. */
static inline void schedule_end(const struct schedule_step *step, _Atomic uint32_t *counters,
                                bool alone)
{
    _Atomic uint32_t *counter = &counters[step->raises];
    if (alone)
        atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + 1,
                              memory_order_release);
    else
        atomic_fetch_add_explicit(counter, 1, memory_order_release);
}

#endif
