/* Accesses and fences in a window that Weir and the library share. Each returns an MPI code. */
#ifndef WEIR_MPI_EPOCH_H
#define WEIR_MPI_EPOCH_H

#include "host/adapters/pmpi/window.h"

enum { FORWARD = -1 }; /* not an MPI code: the caller must hand the call to the library */

struct transfer_call {
    bool is_get;
    void *origin;
    mpi_count origin_count;
    mpi_handle origin_type;
    int rank;
    mpi_aint displacement;
    mpi_count count;
    mpi_handle type;
};

/* Makes a put or a get, or does as epoch_before_access(). */
int epoch_transfer(struct window *window, const struct transfer_call *call);

/* Prepares for an access by the library. Returns FORWARD, or an error that has been raised. */
int epoch_before_access(struct window *window, int rank);

/* Prepares for any other call that starts or ends an epoch of the library's. Returns likewise. */
int epoch_before_synchronisation(struct window *window);

int epoch_fence(struct window *window, int modes);

#endif
