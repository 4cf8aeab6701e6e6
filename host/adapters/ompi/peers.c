#include "host/adapters/ompi/peers.h"

#include <stdlib.h>

#include "host/adapters/common/log.h"

/* What a rank tells all others. */
struct published {
    uint8_t address[WEIR_ADDRESS_SIZE];
    uint8_t components;
};

/* A process's word for the PML has its components above its peer plus one. */
enum { COMPONENTS_SHIFT = 32 };

static _Atomic bool knows_job;

int peers_publish(void)
{
    knows_job = false;
    struct published own = {.components = pml.components};
    int status = weir_address(pml.endpoint, own.address);
    if (status) {
        error_of_call(status);
        return OMPI_ERROR;
    }
    OPAL_MODEX_SEND(status, MODEX_SCOPE, pml.component, &own, sizeof own);
    return status;
}

/* A peer is valid until the endpoint closes. */
int peers_remove_processes(ompi_proc_t **processes, size_t count)
{
    (void)processes;
    (void)count;
    return OMPI_SUCCESS;
}

void peers_open_table(ompi_communicator_t *communicator)
{
    const size_t ranks = (size_t)communicator->c_remote_group->grp_proc_count;
    weir_peer *table = calloc(1 + ranks, sizeof *table);
    communicator->c_pml_comm = table ? (void *)(table + 1) : NULL;
}

void peers_close_table(ompi_communicator_t *communicator)
{
    _Atomic weir_peer *peers = peers_of(communicator);
    if (!peers)
        return;
    /* A pending receive holds its communicator, except against MPI_Finalize. */
    const weir_peer group = peers[MPI_ANY_SOURCE] - 1;
    if (group < WEIR_ANY_IN_JOB && !is_finalizing())
        weir_group_close(pml.endpoint, group);
    free((void *)(peers - 1));
    communicator->c_pml_comm = NULL;
}

/* The process remembers its peer, for the next communicator. Threads that race store the same. */
static _Atomic uintptr_t *word_of(ompi_proc_t *process)
{
    return (void *)&process->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_PML];
}

/* Returns one of Weir's codes: WEIR_ENOTFOUND if the process has published no address. */
static int add_peer(ompi_proc_t *process, weir_peer *peer)
{
    uint8_t *bytes = NULL;
    size_t size = 0;
    int status;
    OPAL_MODEX_RECV(status, pml.component, &process->super.proc_name, &bytes, &size);
    const struct published *theirs = (const void *)bytes;
    status = status == OPAL_SUCCESS && size == sizeof *theirs
                 ? weir_peer_add(pml.endpoint, theirs->address, peer)
                 : WEIR_ENOTFOUND;
    if (!status)
        atomic_store(word_of(process),
                     (*peer + 1) | (uintptr_t)theirs->components << COMPONENTS_SHIFT);
    free(bytes);
    return status;
}

static void meet(ompi_proc_t *process)
{
    if (process && !atomic_load(word_of(process)))
        add_peer(process, &(weir_peer){0});
}

/*
 * Open MPI names only the processes of this node. Any of the job that needs TCP may be the first to
 * speak, so the endpoint has to know of it now, and listen. A process that cannot be added gets its
 * error at first use.
 */
int peers_add_processes(ompi_proc_t **processes, size_t count)
{
    const int status = mca_pml_base_pml_check_selected("weir", processes, count);
    if (status == OMPI_ERR_UNREACH)
        plugin_log(WEIR_LOG_ERROR, "the ranks of this job do not all use Weir's PML; install the "
                                   "same Weir and Open MPI on every host, or pass --pml off");
    if (status)
        return status;
    opal_process_name_t name = OPAL_PROC_MY_NAME;
    for (name.vpid = 0; !knows_job && name.vpid < ranks_in_job(); name.vpid++)
        meet((ompi_proc_t *)ompi_proc_for_name(name));
    knows_job = true;
    return OMPI_SUCCESS;
}

void peers_add_members(ompi_communicator_t *communicator)
{
    for (int rank = 0; rank < communicator->c_remote_group->grp_proc_count; rank++)
        meet(ompi_comm_peer_lookup(communicator, rank));
}

static int find_peer(ompi_communicator_t *communicator, int rank, weir_peer *peer)
{
    ompi_proc_t *process = ompi_comm_peer_lookup(communicator, rank);
    *peer = (weir_peer)atomic_load(word_of(process)) - 1;
    return *peer != WEIR_ANY_PEER ? WEIR_OK : add_peer(process, peer);
}

bool peer_has_component(ompi_communicator_t *communicator, int rank, enum component component)
{
    return atomic_load(word_of(ompi_comm_peer_lookup(communicator, rank))) >> COMPONENTS_SHIFT &
           component;
}

static bool is_own_world(ompi_group_t *group)
{
    if (group == MPI_COMM_WORLD->c_local_group)
        return true;
    if ((opal_vpid_t)group->grp_proc_count != ranks_in_job())
        return false;
    for (int rank = 0; rank < group->grp_proc_count; rank++)
        if (ompi_group_get_proc_name(group, rank).jobid != ompi_proc_local()->super.proc_name.jobid)
            return false;
    return true;
}

/* WEIR_ANY_PEER if the group cannot be made: that matches the same, and only heeds more deaths. */
static weir_peer open_group(ompi_communicator_t *communicator)
{
    if (is_own_world(communicator->c_remote_group))
        return WEIR_ANY_IN_JOB;
    const int ranks = communicator->c_remote_group->grp_proc_count;
    weir_peer group, *members = calloc((size_t)ranks + 1, sizeof *members);
    int status = members ? WEIR_OK : WEIR_ENOMEM;
    for (int rank = 0; rank < ranks && !status; rank++)
        status = find_peer(communicator, rank, &members[rank]);
    if (status || weir_group_open(pml.endpoint, members, (size_t)ranks, &group))
        group = WEIR_ANY_PEER;
    free(members);
    return group;
}

static weir_peer find_group(ompi_communicator_t *communicator)
{
    _Atomic weir_peer *peers = peers_of(communicator);
    weir_peer known = 0;
    const weir_peer group = peers ? open_group(communicator) : WEIR_ANY_PEER;
    if (group == WEIR_ANY_PEER ||
        atomic_compare_exchange_strong(&peers[MPI_ANY_SOURCE], &known, group + 1))
        return group;
    if (group != WEIR_ANY_IN_JOB)
        weir_group_close(pml.endpoint, group);
    return known - 1;
}

ASIDE int peer_look_up(ompi_communicator_t *communicator, int rank, weir_peer *peer)
{
    if (rank == MPI_ANY_SOURCE) {
        *peer = find_group(communicator);
        return MPI_SUCCESS;
    }
    const int status = find_peer(communicator, rank, peer);
    if (status == WEIR_ENOTFOUND) {
        plugin_log(
            WEIR_LOG_ERROR,
            "rank %d has published no address of Weir; start every rank under weir run, with "
            "the same --pml",
            rank);
        return MPI_ERR_OTHER;
    }
    if (status)
        return error_of_call(status);
    if (peers_of(communicator))
        atomic_store(&peers_of(communicator)[rank], *peer + 1);
    return MPI_SUCCESS;
}
