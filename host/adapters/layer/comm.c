#include "host/adapters/layer/comm.h"

#include <stdlib.h>

#include "host/adapters/common/log.h"
#include "host/adapters/layer/contexts.h"

struct comm *comm_buckets[1 << HANDLE_BITS];

struct comm *comm_new(MPI_Comm handle, int rank, int size)
{
    struct comm *comm = malloc(sizeof *comm + (size_t)size * sizeof *comm->peers);
    if (comm)
        *comm = (struct comm){.handle = handle,
                              .spare_context = CONTEXT_REFUSED,
                              .references = 1,
                              .rank = (uint32_t)rank,
                              .size = (uint32_t)size,
                              .any = WEIR_ANY_IN_JOB};
    return comm;
}

void comm_open(struct comm *comm, uint32_t context, bool is_whole_world)
{
    comm->context = (uint64_t)context << 32;
    /* Without a group of its own it matches the same, and only heeds more deaths. */
    if (!is_whole_world && weir_group_open(layer.endpoint, comm->peers, comm->size, &comm->any))
        comm->any = WEIR_ANY_IN_JOB;
    comm_show(comm);
}

void comm_show(struct comm *comm)
{
    ASSERT(!comm_known(comm->handle));
    comm->next = comm_buckets[handle_bucket(comm->handle)];
    comm_buckets[handle_bucket(comm->handle)] = comm;
}

void comm_hide(struct comm *comm)
{
    struct comm **link = &comm_buckets[handle_bucket(comm->handle)];
    while (*link != comm)
        link = &(*link)->next;
    *link = comm->next;
}

ASIDE void comm_destroy(struct comm *comm)
{
    if (comm->any != WEIR_ANY_IN_JOB)
        weir_group_close(layer.endpoint, comm->any);
    if (comm->team)
        weir_team_free(comm->team);
    free(comm->neighbours);
    free(comm);
}

ASIDE int comm_make_team(struct comm *comm)
{
    const struct weir_team_options options = {sizeof options, comm->peers,
                                              comm->size,     (uint32_t)(comm->context >> 32),
                                              library_idle,   NULL};
    const int status = weir_team_create(layer.endpoint, &options, &comm->team);
    return status ? error_of_call(status) : MPI_SUCCESS;
}

ASIDE int fault_raise(struct fault fault)
{
    if (fault.handle != MPI_COMM_NULL) {
        library.Comm_call_errhandler(fault.handle, fault.code);
    } else if (fault.was_fatal) {
        plugin_log(WEIR_LOG_ERROR, "an operation on a freed communicator has failed%s",
                   fault.code == MPI_ERR_TRUNCATE ? ": its message is longer than its buffer" : "");
        library.Abort(MPI_COMM_WORLD, fault.code);
    }
    return fault.code;
}

ASIDE int comm_leave_with(const struct comm *comm, int code)
{
    const struct fault fault = code == FORWARD ? (struct fault){0} : fault_of(comm, code);
    layer_leave();
    return code == FORWARD ? code : fault_raise(fault);
}
