#include "host/adapters/layer/lookup.h"

#include <string.h>

#include "host/adapters/layer/progress.h"

struct comm *unsettled_comms;
_Thread_local struct comm *dying_comms;

/* A later communicator with the same handle starts with no name. */
static const char DEPARTED_NAME[] = "(freed, and served by Weir)";
static struct comm *departed_comms;

static struct comm *find_in(struct comm *list, MPI_Comm handle)
{
    while (list && list->handle != handle)
        list = list->next;
    return list;
}

/* Nothing can receive them any more. */
static void discard_messages(struct comm *comm)
{
    struct weir_completion found = {.size = sizeof found};
    for (struct request *request; (request = request_new(comm, true));) {
        const bool discards =
            weir_probe(layer.endpoint, WEIR_ANY_PEER, comm->context, INT32_MAX,
                       WEIR_CLAIM | WEIR_NO_PROGRESS | WEIR_PATIENT, &found) > 0 &&
            !weir_receive_claimed(layer.endpoint, found.message, NULL, 0, 0, request);
        if (!discards)
            request_end(request, MPI_SUCCESS);
        request_abandon(request);
        if (!discards)
            return;
    }
}

void comm_let_go(struct comm *comm)
{
    if (comm->references == 1)
        discard_messages(comm);
    comm_release(comm);
}

static void forget_departed(MPI_Comm handle)
{
    struct comm **link = &departed_comms;
    while (*link && (*link)->handle != handle)
        link = &(*link)->next;
    struct comm *comm = *link;
    if (!comm)
        return;
    *link = comm->next;
    comm->handle = MPI_COMM_NULL;
    comm_let_go(comm);
}

void comm_depart(struct comm *comm)
{
    const MPI_Comm handle = comm->handle;
    forget_departed(handle);
    comm_hide(comm);
    comm->next = departed_comms;
    departed_comms = comm;
    layer_leave();
    library.Comm_set_name(handle, DEPARTED_NAME);
    layer_enter();
}

static struct comm *find_departed(MPI_Comm handle)
{
    if (!find_in(departed_comms, handle))
        return NULL;
    char name[1024] = ""; /* beyond any library's MPI_MAX_OBJECT_NAME */
    int length;
    layer_leave();
    library.Comm_get_name(handle, name, &length);
    layer_enter();
    if (strcmp(name, DEPARTED_NAME) != 0)
        forget_departed(handle);
    return find_in(departed_comms, handle);
}

/* The library has completed the duplicate, so every rank has started the agreement. */
ASIDE struct comm *comm_find_slowly(MPI_Comm handle)
{
    for (unsigned waited = 0; find_in(unsettled_comms, handle); waited++)
        progress_turn(waited);
    struct comm *comm = comm_known(handle);
    comm = comm ? comm : find_in(dying_comms, handle);
    return comm ? comm : find_departed(handle);
}
