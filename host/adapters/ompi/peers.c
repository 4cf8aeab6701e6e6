#include "host/adapters/ompi/peers.h"

#include <stdlib.h>

#include "host/adapters/common/log.h"

int peers_publish(void)
{
    uint8_t address[WEIR_ADDRESS_SIZE];
    int status = weir_address(pml.endpoint, address);
    if (status) {
        error_of_call(status);
        return OMPI_ERROR;
    }
    OPAL_MODEX_SEND(status, OPAL_PMIX_GLOBAL, &mca_pml_weir_component.pmlm_version, address,
                    sizeof address);
    return status;
}

int peers_add_processes(ompi_proc_t **processes, size_t count)
{
    const int status = mca_pml_base_pml_check_selected("weir", processes, count);
    if (status == OMPI_ERR_UNREACH)
        plugin_log(WEIR_LOG_ERROR, "the ranks of this job do not all use Weir's PML; install the "
                                   "same Weir and Open MPI on every host, or pass --pml off");
    return status;
}

/* A peer is valid until the endpoint closes. */
int peers_remove_processes(ompi_proc_t **processes, size_t count)
{
    (void)processes;
    (void)count;
    return OMPI_SUCCESS;
}

/* Open MPI ignores a failure here, or hangs on it. A communicator can do without its table. */
int peers_add_communicator(ompi_communicator_t *communicator)
{
    const size_t ranks = (size_t)communicator->c_remote_group->grp_proc_count;
    weir_peer *peers = calloc(ranks + 1, sizeof *peers);
    communicator->c_pml_comm = (void *)peers;
    return OMPI_SUCCESS;
}

int peers_remove_communicator(ompi_communicator_t *communicator)
{
    free(communicator->c_pml_comm);
    communicator->c_pml_comm = NULL;
    return OMPI_SUCCESS;
}

static int add_peer(ompi_proc_t *process, int rank, weir_peer *peer)
{
    uint8_t *address = NULL;
    size_t size = 0;
    int status;
    OPAL_MODEX_RECV(status, &mca_pml_weir_component.pmlm_version, &process->super.proc_name,
                    &address, &size);
    if (status != OPAL_SUCCESS || size != WEIR_ADDRESS_SIZE) {
        plugin_log(
            WEIR_LOG_ERROR,
            "rank %d has published no address of Weir; start every rank under weir run, with "
            "the same --pml",
            rank);
        free(address);
        return MPI_ERR_OTHER;
    }
    status = weir_peer_add(pml.endpoint, address, peer);
    free(address);
    return status ? error_of_call(status) : MPI_SUCCESS;
}

int peer_look_up(ompi_communicator_t *communicator, int rank, weir_peer *peer)
{
    /* The process remembers its peer too, for the next communicator. */
    ompi_proc_t *process = ompi_comm_peer_lookup(communicator, rank);
    _Atomic uintptr_t *known = (void *)&process->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_PML];
    *peer = (weir_peer)atomic_load(known) - 1;
    if (*peer == WEIR_ANY_PEER) {
        const int code = add_peer(process, rank, peer);
        if (code)
            return code;
        atomic_store(known, *peer + 1);
    }
    if (peers_of(communicator))
        atomic_store(&peers_of(communicator)[rank], *peer + 1);
    return MPI_SUCCESS;
}
