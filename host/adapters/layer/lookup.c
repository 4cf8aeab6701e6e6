#include "host/adapters/layer/lookup.h"

#include "host/adapters/layer/progress.h"

struct comm *unsettled_comms;
_Thread_local struct comm *dying_comms;

static struct comm *find_in(struct comm *list, MPI_Comm handle)
{
    while (list && list->handle != handle)
        list = list->next;
    return list;
}

/* The library has completed the duplicate, so every rank has started the agreement. */
ASIDE struct comm *comm_find_slowly(MPI_Comm handle)
{
    for (unsigned waited = 0; find_in(unsettled_comms, handle); waited++)
        progress_turn(waited);
    struct comm *comm = comm_known(handle);
    return comm ? comm : find_in(dying_comms, handle);
}
