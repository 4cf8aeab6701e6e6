/*
 * Two things go wrong with a new communicator, and a probe mends each:
 * - It gets the context of one that was freed, and with it the messages that nobody received. None
 *   of its own can exist yet, since a barrier follows. Only Open MPI knows its tags, so it is asked
 *   to probe, and the provider's peek discards all that would match.
 * - Version 5 looks up a rank's address at its first use, and hangs if that rank's job has ended.
 */
#include "library.h"

enum { ANY_SOURCE = -1, ANY_TAG = -1 };

static _Thread_local bool is_adding;

static void probe(int rank, void *communicator)
{
    int matched;
    struct status status;
    is_adding = true;
    mpi.own.iprobe(rank, ANY_TAG, communicator, &matched, &status);
    is_adding = false;
}

/* Another job's ranks first appear in the remote group of an intercommunicator. */
static void look_up_strangers(void *communicator)
{
    int is_inter, ranks;
    if (mpi.mixed_communicators && *mpi.mixed_communicators > 0 &&
        !mpi.test_inter(communicator, &is_inter) && is_inter &&
        !mpi.remote_size(communicator, &ranks))
        for (int rank = 0; rank < ranks; rank++)
            probe(rank, communicator);
}

int mended_add_comm(void *communicator)
{
    const int error = mpi.own_add_comm(communicator);
    /* The world has no predecessor, and a quick rank may have sent on it already. */
    if (error || communicator == mpi.world)
        return error;
    probe(ANY_SOURCE, communicator);
    look_up_strangers(communicator);
    return 0;
}

bool wants_discard(uint64_t *ignore)
{
    if (!is_adding)
        return false;
    is_adding = false;
    /* MPI_ANY_TAG ignores a run of low bits. The next is the sign, which marks the collectives. */
    *ignore |= *ignore + 1;
    return true;
}
