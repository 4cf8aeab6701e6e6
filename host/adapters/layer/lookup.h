/* From a handle to its communicator, also while that is being made or freed. */
#ifndef WEIR_LAYER_LOOKUP_H
#define WEIR_LAYER_LOOKUP_H

#include "host/adapters/layer/comm.h"

/* Those of MPI_Comm_idup() whose ranks have yet to agree on a context. */
extern struct comm *unsettled_comms;

/*
 * Those that this thread is freeing. Their attributes' callbacks may still use them, while another
 * thread may have got the handle already.
 */
extern _Thread_local struct comm *dying_comms;

/*
 * For one that the library has begun to destroy long after MPI_Comm_free(). Nothing tells when the
 * callbacks have ended, so it is kept until its handle is seen to mean another. Takes a reference
 * over, and may leave the gate for a while.
 */
void comm_depart(struct comm *comm);

/* Drops a reference to one that the program has freed. */
void comm_let_go(struct comm *comm);

struct comm *comm_find_slowly(MPI_Comm handle);

/* NULL if it is the library's. It may leave the gate for a while. */
static inline struct comm *comm_find(MPI_Comm handle)
{
    struct comm *comm = comm_known(handle);
    return LIKELY(comm) ? comm : comm_find_slowly(handle);
}

#endif
