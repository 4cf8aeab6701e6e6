#include "host/adapters/ompi/timing.h"

#include "host/adapters/common/timing.h"

/* clang-format off */
#define PML_ENTRIES(X) \
    X(pml_send, 7, SEND) X(pml_recv, 7, RECEIVE) X(pml_mrecv, 5, RECEIVE) \
    X(pml_probe, 4, RECEIVE) X(pml_mprobe, 5, RECEIVE)

#define WAITS(X) \
    X(req_wait, 2, WAIT) X(req_wait_all, 3, WAIT) X(req_wait_any, 4, WAIT) X(req_wait_some, 5, WAIT)

#define COLLECTIVES(X) \
    X(coll_barrier, 2, BARRIER) X(coll_reduce, 8, REDUCTION) X(coll_allreduce, 7, REDUCTION) \
    X(coll_reduce_scatter, 7, REDUCTION) X(coll_reduce_scatter_block, 7, REDUCTION) \
    X(coll_alltoall, 8, ALLTOALL) X(coll_alltoallv, 10, ALLTOALL) X(coll_alltoallw, 10, ALLTOALL) \
    X(coll_bcast, 6, COLLECTIVE) X(coll_gather, 9, COLLECTIVE) X(coll_gatherv, 10, COLLECTIVE) \
    X(coll_scatter, 9, COLLECTIVE) X(coll_scatterv, 10, COLLECTIVE) \
    X(coll_allgather, 8, COLLECTIVE) X(coll_allgatherv, 9, COLLECTIVE) \
    X(coll_neighbor_allgather, 8, COLLECTIVE) X(coll_neighbor_allgatherv, 9, COLLECTIVE) \
    X(coll_neighbor_alltoall, 8, COLLECTIVE) X(coll_neighbor_alltoallv, 10, COLLECTIVE) \
    X(coll_neighbor_alltoallw, 10, COLLECTIVE)

#define EPOCHS(X) \
    X(osc_fence, 2, WINDOW) X(osc_lock, 4, WINDOW) X(osc_lock_all, 2, WINDOW) \
    X(osc_unlock, 2, WINDOW) X(osc_unlock_all, 1, WINDOW) \
    X(osc_flush, 2, WINDOW) X(osc_flush_all, 1, WINDOW) \
    X(osc_flush_local, 2, WINDOW) X(osc_flush_local_all, 1, WINDOW) \
    X(osc_start, 3, WINDOW) X(osc_complete, 1, WINDOW) X(osc_wait, 1, WINDOW)

#define DEFINE(name, arity, kind) TIMED(name, arity, WEIR_CALL_##kind)
#define INSTALL(name, ...) WRAP(timed, name, module->name)
/* clang-format on */

PML_ENTRIES(DEFINE)
WAITS(DEFINE)
COLLECTIVES(DEFINE)
EPOCHS(DEFINE)

static bool wanted;

/* A session needs no MPI_Init(). */
static bool is_running(void)
{
    return ompi_mpi_state == OMPI_MPI_STATE_INIT_COMPLETED ||
           ompi_mpi_state == OMPI_MPI_STATE_NOT_INITIALIZED;
}

void timing_install_pml(mca_pml_base_module_t *module)
{
    if ((wanted = timing_start(pml.endpoint, is_running))) {
        PML_ENTRIES(INSTALL)
    }
}

void timing_install_waits(ompi_request_fns_t *module)
{
    if (wanted) {
        WAITS(INSTALL)
    }
}

void timing_install_collectives(mca_coll_base_module_t *module)
{
    if (wanted) {
        COLLECTIVES(INSTALL)
    }
}

void timing_install_epochs(ompi_osc_base_module_t *module)
{
    if (wanted) {
        EPOCHS(INSTALL)
    }
}
