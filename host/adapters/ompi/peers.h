/* From ranks to Weir's peers. */
#ifndef WEIR_OMPI_PEERS_H
#define WEIR_OMPI_PEERS_H

#include <stdatomic.h>

#include "host/adapters/ompi/pml.h"

/* Publishes this rank's address. Returns one of Open MPI's own codes, as do the next two. */
int peers_publish(void);
int peers_add_processes(ompi_proc_t **processes, size_t count);
int peers_remove_processes(ompi_proc_t **processes, size_t count);

/*
 * For a communicator that reaches into another job, while its members are sure to be there: asking
 * the launcher about one that has left would hang.
 */
void peers_add_members(ompi_communicator_t *communicator);

/* A communicator can do without its table, so neither fails. */
void peers_open_table(ompi_communicator_t *communicator);
void peers_close_table(ompi_communicator_t *communicator);

_Static_assert(MPI_ANY_SOURCE + 1 == 0, "the wildcard's entry precedes that of rank 0");

/* For each rank, and for MPI_ANY_SOURCE: its peer or group plus one, or zero. */
static inline _Atomic weir_peer *peers_of(const ompi_communicator_t *communicator)
{
    return (_Atomic weir_peer *)communicator->c_pml_comm;
}

int peer_look_up(ompi_communicator_t *communicator, int rank, weir_peer *peer);

static inline int peer_of(ompi_communicator_t *communicator, int rank, weir_peer *peer)
{
    ASSERT(rank >= MPI_ANY_SOURCE);
    _Atomic weir_peer *peers = peers_of(communicator);
    const weir_peer known =
        LIKELY(peers) ? atomic_load_explicit(&peers[rank], memory_order_relaxed) : 0;
    *peer = known - 1;
    return LIKELY(known) ? MPI_SUCCESS : peer_look_up(communicator, rank, peer);
}

/* peer_of() must have found the rank. */
bool peer_has_component(ompi_communicator_t *communicator, int rank, enum component component);

#endif
