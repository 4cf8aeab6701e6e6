/*
 * Open MPI gives the context of a freed communicator to a later one. Messages that nobody received
 * are discarded at both ends of that gap, when no message of the later one can exist: a rank holds
 * the context until after it has called here, and sends on a new communicator only after a barrier
 * that follows every member's call.
 */
#include <pthread.h>

#include "host/adapters/ompi/peers.h"
#include "host/adapters/ompi/waits.h"

static void discard_messages(const ompi_communicator_t *communicator)
{
    struct weir_completion found = {.size = sizeof found};
    while (weir_probe(pml.endpoint, WEIR_ANY_PEER, tag_of(communicator, 0), UINT32_MAX, WEIR_CLAIM,
                      &found) > 0) {
        const int status =
            weir_receive_claimed(pml.endpoint, found.message, NULL, 0, UNWANTED, NULL);
        if (status)
            error_of_call(status);
    }
}

/* A later session may ask for threads. They can do nothing before its first communicator. */
static void follow_thread_level(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!pml.threaded && opal_using_threads()) {
        weir_make_thread_safe(pml.endpoint);
        waits_remove();
        pml.threaded = true;
        waits_install();
    }
    pthread_mutex_unlock(&lock);
}

/* Open MPI ignores a failure here, or hangs on it. */
int pml_add_communicator(ompi_communicator_t *communicator)
{
    /* These have no predecessor, and a quick rank may have sent on one already. */
    if (communicator == MPI_COMM_WORLD || communicator == MPI_COMM_SELF ||
        is_from_group(communicator))
        follow_thread_level();
    else
        discard_messages(communicator);
    peers_open_table(communicator);
    if (OMPI_COMM_IS_DYNAMIC(communicator))
        peers_add_members(communicator);
    return OMPI_SUCCESS;
}

int pml_remove_communicator(ompi_communicator_t *communicator)
{
    if (!is_finalizing())
        discard_messages(communicator);
    peers_close_table(communicator);
    return OMPI_SUCCESS;
}
