/* A window that the layer serves: the library's own, and a native one over the same memory. */
#ifndef WEIR_MPI_WINDOW_H
#define WEIR_MPI_WINDOW_H

#include <pthread.h>
#include <weir_rma.h>

#include "host/adapters/pmpi/library.h"

enum epoch {
    EPOCH_LIBRARY, /* any epoch that there may be is the library's alone */
    EPOCH_NATIVE,  /* a fence has started one */
    EPOCH_NONE,    /* MPI_MODE_NOSUCCEED has ended the last, but the library was not told */
};

struct target {
    uint64_t size, unit;
    uint64_t settled; /* the fences that it is known to have completed */
};

struct window {
    mpi_handle handle;
    weir_window *native;
    struct target *targets;
    int ranks;
    bool allocated, threaded;

    pthread_mutex_t lock; /* if threaded, it guards the rest; recursive, for error handlers */
    enum epoch epoch;
    bool accessed;     /* natively, by this rank, in this epoch */
    bool forwarded;    /* the library has seen a call from this rank since the last fence */
    bool library_open; /* the library's last fence started an epoch */
    int last_target;
    unsigned mixed_fences; /* how many more will be the library's too */
    unsigned polls;
    uint64_t fences;
    uint64_t all_settled; /* the fences that every rank is known to have completed */
};

/* Collective, once the library has made its window. Either every rank gets one, or none does. */
void window_attach(mpi_handle handle, mpi_handle comm, void *base, struct target own,
                   bool allocated);

/* NULL for a window that is the library's alone. It takes no lock. */
struct window *window_find(mpi_handle handle);

/* Frees the library's window at `place` too, and returns the library's code. */
int window_free(struct window *window, void *place);

#endif
