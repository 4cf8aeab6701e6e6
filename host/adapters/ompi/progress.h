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
};

/* Returns the number of completions. Open MPI calls it in every round of its own progress. */
int progress_once(void);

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
