#include "host/adapters/pmpi/endpoint.h"

#include <pthread.h>

#include "host/adapters/pmpi/library.h"

/* It matches no message, so it takes no place in a daemon, no RTL model and no trace. */
static const char SETTINGS[] = "engine=embedded,posted=0,unexpected=0,tuple_slots=0,trace=";

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static weir_endpoint *endpoint;
static size_t holders;
static bool is_threaded, finalizing;

static void close_if_unused(void)
{
    if (!endpoint || holders || !finalizing)
        return;
    weir_close(endpoint);
    endpoint = NULL;
}

/* Later callbacks of MPI_Finalize() may still use a window. If it is never freed, exit() closes. */
static void finalize(void)
{
    pthread_mutex_lock(&lock);
    finalizing = true;
    close_if_unused();
    pthread_mutex_unlock(&lock);
}

static void open_endpoint(void)
{
    /* A program that has only sessions has no one thread level, and no MPI_Finalize(). */
    int has_world = false, level = ABI_THREAD_MULTIPLE;
    library.Initialized(&has_world);
    if (has_world)
        library.Query_thread(&level);
    is_threaded = level == ABI_THREAD_MULTIPLE;
    const struct weir_options options = {sizeof options, is_threaded ? WEIR_THREAD_SAFE : 0,
                                         SETTINGS};
    if (weir_open(&options, &endpoint) == WEIR_OK && has_world && !finalizing)
        library_at_finalize(finalize);
}

weir_endpoint *layer_endpoint_hold(bool *threaded)
{
    pthread_mutex_lock(&lock);
    if (!endpoint)
        open_endpoint();
    weir_endpoint *held = endpoint;
    holders += held != NULL;
    *threaded = is_threaded;
    pthread_mutex_unlock(&lock);
    return held;
}

void layer_endpoint_release(void)
{
    pthread_mutex_lock(&lock);
    holders--;
    close_if_unused();
    pthread_mutex_unlock(&lock);
}
