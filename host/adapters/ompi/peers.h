/* From ranks to Weir's peers. An address is looked up when its rank is first used. */
#ifndef WEIR_OMPI_PEERS_H
#define WEIR_OMPI_PEERS_H

#include <stdatomic.h>

#include "host/adapters/ompi/pml.h"

/* Publishes this rank's address. Returns one of Open MPI's own codes, as do the next four. */
int peers_publish(void);
int peers_add_processes(ompi_proc_t **processes, size_t count);
int peers_remove_processes(ompi_proc_t **processes, size_t count);
int peers_add_communicator(ompi_communicator_t *communicator);
int peers_remove_communicator(ompi_communicator_t *communicator);

/* For each rank: its peer plus one, or zero. Threads that race store the same number. */
static inline _Atomic weir_peer *peers_of(const ompi_communicator_t *communicator)
{
    return (_Atomic weir_peer *)communicator->c_pml_comm;
}

int peer_look_up(ompi_communicator_t *communicator, int rank, weir_peer *peer);

static inline int peer_of(ompi_communicator_t *communicator, int rank, weir_peer *peer)
{
    if (rank == MPI_ANY_SOURCE) {
        *peer = WEIR_ANY_PEER;
        return MPI_SUCCESS;
    }
    _Atomic weir_peer *peers = peers_of(communicator);
    const weir_peer known =
        LIKELY(peers) ? atomic_load_explicit(&peers[rank], memory_order_relaxed) : 0;
    *peer = known - 1;
    return LIKELY(known) ? MPI_SUCCESS : peer_look_up(communicator, rank, peer);
}

#endif
