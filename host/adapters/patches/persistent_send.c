/*
 * Two kinds of persistent send go wrong:
 * - Version 4 leaves out the lower bound of a contiguous datatype. MPI_Alltoallw and other
 *   collectives use such sends.
 * - A later start of MPI_Bsend_init()'s request sends too much, or in version 4 the first's data.
 */
#include "library.h"

#include <limits.h>
#include <pthread.h>
#include <search.h>
#include <stdbool.h>
#include <stdlib.h>

enum { MODE_BUFFERED = 2, LEAST_REQUEST_WORDS = 24 };

/* Neighbours in a request. */
struct request_calls {
    int (*start)(size_t count, void **requests);
    int (*free)(void **request);
};

struct send {
    const void *buffer;
    size_t count;
    void *type, *communicator; /* a request holds a reference to each */
    int rank, tag, mode;
};

/* A request of MPI_Bsend_init(), whose calls lead here until it is freed. */
struct buffered {
    void *request;
    struct request_calls *place, own;
    struct send send;
    bool started;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *all_buffered; /* a tree, by request */

static int make_request(struct send send, void **request);

static int by_request(const void *left, const void *right)
{
    const uintptr_t a = (uintptr_t)((const struct buffered *)left)->request;
    const uintptr_t b = (uintptr_t)((const struct buffered *)right)->request;
    return (a > b) - (a < b);
}

static struct buffered *find_buffered(void *request, bool remove)
{
    pthread_mutex_lock(&lock);
    struct buffered **node =
        tfind(&(struct buffered){.request = request}, &all_buffered, by_request);
    struct buffered *found = node ? *node : NULL;
    if (found && remove)
        tdelete(found, &all_buffered, by_request);
    pthread_mutex_unlock(&lock);
    return found;
}

static bool add_buffered(struct buffered described)
{
    struct buffered *buffered = malloc(sizeof *buffered);
    if (!buffered)
        return false;
    *buffered = described;
    pthread_mutex_lock(&lock);
    const bool added = tsearch(buffered, &all_buffered, by_request);
    pthread_mutex_unlock(&lock);
    if (!added)
        free(buffered);
    return added;
}

static int free_buffered(void **request)
{
    struct buffered *buffered = find_buffered(*request, true);
    const struct request_calls own = *buffered->place = buffered->own;
    free(buffered);
    return own.free(request);
}

/* Only a first start is sound, so each later one gets a new request, as Open MPI's own may. */
static int start_one(void **request)
{
    struct buffered *buffered = find_buffered(*request, false);
    if (buffered && buffered->started) {
        void *fresh;
        const int error = make_request(buffered->send, &fresh);
        if (error)
            return error;
        free_buffered(request);
        *request = fresh;
        buffered = find_buffered(fresh, false);
    }
    if (!buffered) /* MPI_Startall() passes on those for MPI_PROC_NULL too */
        return 0;
    buffered->started = true;
    return buffered->own.start(1, request);
}

static int start_buffered(size_t count, void **requests)
{
    int error = 0;
    for (size_t i = 0; i < count && !error; i++)
        error = start_one(&requests[i]);
    return error;
}

/* Where the calls lie depends on how Open MPI was configured. */
static int divert(struct send send, void **request)
{
    void **word = *request, **end = word + LEAST_REQUEST_WORDS;
    while (word < end && *word != mpi.own.start)
        word++;
    if (word == end)
        return 0;
    struct request_calls *place = (struct request_calls *)word;
    if (!add_buffered((struct buffered){*request, place, *place, send, false})) {
        place->free(request);
        return OUT_OF_RESOURCE;
    }
    *place = (struct request_calls){start_buffered, free_buffered};
    return 0;
}

static int make_request(struct send send, void **request)
{
    const int error = mpi.own.isend_init(send.buffer, send.count, send.type, send.rank, send.tag,
                                         send.mode, send.communicator, request);
    return error || send.mode != MODE_BUFFERED ? error : divert(send, request);
}

/* Describes the same bytes by a type whose lower bound is zero. */
int mended_isend_init(const void *buffer, size_t count, void *type, int rank, int tag, int mode,
                      void *communicator, void **request)
{
    struct send send = {buffer, count, type, communicator, rank, tag, mode};
    long long start, extent, size;
    if (count == 0 || count > INT_MAX || mpi.true_extent(type, &start, &extent) || start == 0 ||
        mpi.size(type, &size) || size != extent)
        return make_request(send, request);

    const int length = (int)count;
    const ptrdiff_t back = -start;
    int error = mpi.create(1, &length, &back, type, &send.type);
    if (error)
        return error;
    send.buffer = (const void *)((uintptr_t)buffer + start);
    send.count = 1;
    if (!(error = mpi.commit(&send.type)))
        error = make_request(send, request);
    mpi.free(&send.type);
    return error;
}
