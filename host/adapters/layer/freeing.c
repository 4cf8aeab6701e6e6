/*
 * The callbacks of a communicator's attributes may still use it. Open MPI runs them within
 * MPI_Comm_free(), but MPICH only once its own requests on the communicator have gone.
 */
#include "host/adapters/layer/freeing.h"

#include "host/adapters/layer/contexts.h"
#include "host/adapters/layer/lookup.h"
#include "host/adapters/layer/progress.h"

static int key; /* of an attribute that is set last, and so deleted first */

static void begin_to_die(struct comm *comm)
{
    comm_hide(comm);
    comm->next = dying_comms;
    dying_comms = comm;
}

static int destruction_begins(MPI_Comm handle, int own_key, void *value, void *state)
{
    (void)handle, (void)own_key, (void)state;
    struct comm *comm = value;
    layer_enter();
    comm->is_watched = false;
    if (comm->freer == __builtin_thread_pointer())
        begin_to_die(comm);
    else
        comm_depart(comm);
    layer_leave();
    return MPI_SUCCESS;
}

bool freeing_start(void)
{
    return !library.Comm_create_keyval(library_copy_nothing, destruction_begins, &key, NULL);
}

static bool errors_are_fatal(MPI_Comm handle)
{
    MPI_Errhandler handler;
    if (library.Comm_get_errhandler(handle, &handler) != MPI_SUCCESS)
        return true;
    const bool fatal = handler == MPI_ERRORS_ARE_FATAL;
    library.Errhandler_free(&handler);
    return fatal;
}

static int end_communicator(int (*end)(MPI_Comm *), MPI_Comm *handle, bool waits)
{
    layer_enter();
    struct comm *comm = handle ? comm_find(*handle) : NULL;
    if (!comm || comm != comm_known(*handle) || comm->context >> 32 < FIRST_CONTEXT) {
        layer_leave();
        return end(handle);
    }
    const bool is_in_use = comm->references > 1;
    comm_hold(comm)->freer = __builtin_thread_pointer();
    layer_leave();
    const bool was_fatal = !is_in_use || errors_are_fatal(*handle);
    const bool is_watched = OF_THIS_ABI(true, false, true) &&
                            (comm->is_watched || !library.Comm_set_attr(*handle, key, comm));
    layer_enter();
    comm->was_fatal = was_fatal;
    if (!(comm->is_watched = is_watched))
        begin_to_die(comm);
    layer_leave();
    const int code = end(handle);
    layer_enter();
    comm->freer = NULL;
    if (dying_comms == comm) {
        dying_comms = comm->next;
        if (code) {
            comm_show(comm);
        } else {
            comm->handle = MPI_COMM_NULL;
            comm->references--; /* the handle's; this call has another */
        }
    }
    for (unsigned waited = 0; !code && waits && comm->abandoned; waited++)
        progress_turn(waited);
    comm_let_go(comm);
    layer_leave();
    return code;
}

ENTRY(Comm_free, (MPI_Comm * handle))
{
    return end_communicator(THEIRS(Comm_free), handle, false);
}

ENTRY(Comm_disconnect, (MPI_Comm * handle))
{
    return end_communicator(THEIRS(Comm_disconnect), handle, true);
}
