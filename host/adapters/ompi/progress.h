/*
 * Polls Weir, and hands each completion to its request or its waiter. Every thread polls for itself
 * and delivers what it gets, whoever waits for that, so the PML has no lock of its own here.
 */
#ifndef WEIR_OMPI_PROGRESS_H
#define WEIR_OMPI_PROGRESS_H

#include <stdatomic.h>

#include "host/adapters/ompi/pml.h"

/* A blocking call needs no request. */
struct waiter {
    ompi_status_public_t *status; /* may be MPI_STATUS_IGNORE */
    int code;
    _Atomic bool done; /* releases the other two */
    int rank;          /* that its call names */
};

/* For weir_set_rank_hook(). */
int32_t progress_rank_of(void *context, uint32_t flags);

/* Returns the number of completions. Open MPI calls it in every round of its own progress. */
int progress_once(void);

/*
 * A test or a probe that finds nothing polls only Weir, and gives the rest of Open MPI a round now
 * and then. But a program may make few such calls, to drive one of Open MPI's own nonblocking
 * operations. So after a sign of one, each of the next many calls gives a round.
 */
struct rounds {
    _Alignas(CACHE_LINE) _Atomic unsigned owed; /* orders nothing: it is only a heuristic */
};

extern struct rounds rounds;

static inline void progress_owe_rounds(void)
{
    enum { OWED_ROUNDS = 1024 };
    atomic_store_explicit(&rounds.owed, OWED_ROUNDS, memory_order_relaxed);
}

static inline void progress_note_tag(int tag)
{
    if (UNLIKELY(tag <= MCA_COLL_BASE_TAG_NONBLOCKING_BASE))
        progress_owe_rounds();
}

/* Whether this test or probe must call opal_progress(). */
bool progress_is_round_owed(void);
/* Whether a test or a probe can be answered at once: it has found nothing, and owes nothing. */
bool progress_is_idle(void);
/* The progress of any other test. */
void progress_glance(void);

int progress_alone(const struct waiter *waiter);
int progress_among_threads(const struct waiter *waiter);

/* Returns the operation's error code. */
static inline int progress_until(const struct waiter *waiter)
{
    return LIKELY(!pml.threaded) ? progress_alone(waiter) : progress_among_threads(waiter);
}

/* Around a blocking call, from before its post: another thread may free the communicator. */
static inline void blocking_begin(ompi_communicator_t *communicator)
{
    if (UNLIKELY(pml.threaded))
        OBJ_RETAIN(communicator);
}

static inline void blocking_end(ompi_communicator_t *communicator)
{
    if (UNLIKELY(pml.threaded))
        OBJ_RELEASE(communicator);
}

/* Returns once the completions that other threads have taken from Weir so far are delivered. */
void progress_settle(void);

#endif
