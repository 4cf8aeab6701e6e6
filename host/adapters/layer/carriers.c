#include "host/adapters/layer/carriers.h"

#include <pthread.h>

#include "host/adapters/layer/library.h"
#include "host/base/base.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* making one is a collective of `quiet` */
static MPI_Win spares[16];
static size_t spare_count;
static bool has_ended;

/* Every library can allocate a window on one rank, which is not so of the other flavours. */
bool carrier_take(MPI_Info info, MPI_Win *carrier)
{
    void *unused;
    int code = MPI_SUCCESS;
    pthread_mutex_lock(&lock);
    if (spare_count && info == MPI_INFO_NULL)
        *carrier = spares[--spare_count];
    else
        code = library.Win_allocate(0, 1, info, library.quiet, &unused, carrier);
    pthread_mutex_unlock(&lock);
    return !code;
}

/*
 * Open MPI takes up to a millisecond to make one. MPICH is quick, and its Fortran bindings can set
 * an attribute unseen.
 */
int carrier_give(MPI_Win *carrier, bool is_as_new)
{
    if (!OF_THIS_ABI(false, true, false) || !is_as_new ||
        library.Win_set_errhandler(*carrier, MPI_ERRORS_ARE_FATAL) != MPI_SUCCESS)
        return library.Win_free(carrier);
    pthread_mutex_lock(&lock);
    const bool is_kept = !has_ended && spare_count < COUNT_OF(spares);
    if (is_kept)
        spares[spare_count++] = *carrier;
    pthread_mutex_unlock(&lock);
    if (!is_kept)
        return library.Win_free(carrier);
    *carrier = MPI_WIN_NULL;
    return MPI_SUCCESS;
}

void carriers_end(void)
{
    has_ended = true;
    while (spare_count)
        library.Win_free(&spares[--spare_count]);
}
