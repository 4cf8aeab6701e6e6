/* Polls Weir, and hands each completion to its request or its waiter. */
#ifndef WEIR_OMPI_PROGRESS_H
#define WEIR_OMPI_PROGRESS_H

#include "host/adapters/ompi/pml.h"

/* A blocking call on contiguous data needs no request, unless other threads may poll. */
struct waiter {
    ompi_status_public_t *status; /* may be MPI_STATUS_IGNORE */
    int code;
    bool done;
};

/* Returns the number of completions. Open MPI calls it in every round of its own progress. */
int progress_once(void);

/* Returns the operation's error code. */
int progress_until(const struct waiter *waiter);

#endif
