#include "host/adapters/ompi/request.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "host/adapters/ompi/progress.h"

enum { REQUESTS_PER_CHUNK = 256 };

struct chunk {
    struct request requests[REQUESTS_PER_CHUNK];
    struct chunk *next;
};

static struct {
    struct request *free;
    struct chunk *chunks;
    pthread_mutex_t lock;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

static inline void lock_pool(void)
{
    if (UNLIKELY(pml.threaded))
        pthread_mutex_lock(&pool.lock);
}

static inline void unlock_pool(void)
{
    if (UNLIKELY(pml.threaded))
        pthread_mutex_unlock(&pool.lock);
}

/* The last release acquires what the holders of the other references have done. */
static inline int32_t add_references(struct request *request, int32_t change)
{
    if (UNLIKELY(pml.threaded))
        return atomic_fetch_add(&request->references, change) + change;
    const int32_t sum = atomic_load_explicit(&request->references, memory_order_relaxed) + change;
    atomic_store_explicit(&request->references, sum, memory_order_relaxed);
    return sum;
}

FLAT static int free_request(ompi_request_t **handle)
{
    struct request *request = (struct request *)*handle;
    *handle = MPI_REQUEST_NULL;
    request_release(request);
    return OMPI_SUCCESS;
}

/* A send is never cancelled: it completes as usual, which MPI allows. */
static int cancel_request(ompi_request_t *handle, int complete)
{
    (void)complete;
    struct request *request = (struct request *)handle;
    if (request->is_send)
        return OMPI_SUCCESS;
    if (!REQUEST_COMPLETE(handle)) {
        weir_cancel(pml.endpoint, request);
        progress_once();
    }
    /* Nothing could have matched it any more, so it is what the program expects: unmatched. */
    if (REQUEST_COMPLETE(handle) && request->orphaned) {
        handle->req_status.MPI_ERROR = MPI_SUCCESS;
        handle->req_status._cancelled = true;
    }
    return OMPI_SUCCESS;
}

ASIDE static bool grow_pool(void)
{
    struct chunk *chunk = aligned_alloc(CACHE_LINE, sizeof *chunk);
    if (!chunk)
        return false;
    memset(chunk, 0, sizeof *chunk);
    chunk->next = pool.chunks;
    pool.chunks = chunk;
    for (size_t i = REQUESTS_PER_CHUNK; i-- > 0;) {
        struct request *request = &chunk->requests[i];
        OBJ_CONSTRUCT(&request->base, ompi_request_t);
        request->base.req_type = OMPI_REQUEST_PML;
        request->base.req_free = free_request;
        request->base.req_cancel = cancel_request;
        request->next_free = pool.free;
        pool.free = request;
    }
    return true;
}

struct request *request_new(ompi_communicator_t *communicator, bool is_send)
{
    lock_pool();
    struct request *request = LIKELY(pool.free) || grow_pool() ? pool.free : NULL;
    if (LIKELY(request))
        pool.free = request->next_free;
    unlock_pool();
    if (UNLIKELY(!request)) {
        error_out_of_memory("a request");
        return NULL;
    }
    OMPI_REQUEST_INIT(&request->base, false)
    request->base.req_mpi_object.comm = communicator;
    OBJ_RETAIN(communicator);
    atomic_store_explicit(&request->references, 1, memory_order_relaxed);
    request->is_send = is_send;
    return request;
}

int request_keep_call(struct request *request, struct call call)
{
    if (request->call)
        return MPI_SUCCESS;
    if (!(request->call = malloc(sizeof call)))
        return error_out_of_memory("a request");
    *request->call = call;
    OBJ_RETAIN(call.data.type);
    return MPI_SUCCESS;
}

int request_new_persistent(ompi_communicator_t *communicator, bool is_send, struct call call,
                           ompi_request_start_fn_t start, ompi_request_t **result)
{
    struct request *request = request_new(communicator, is_send);
    if (!request)
        return MPI_ERR_NO_MEM;
    const int code = request_keep_call(request, call);
    if (code) {
        request_release(request);
        return code;
    }
    OMPI_REQUEST_INIT(&request->base, true)
    request->base.req_status = ompi_status_empty;
    request->base.req_start = start;
    request->orphaned = false;
    *result = &request->base;
    return MPI_SUCCESS;
}

ASIDE static void drop_call(struct request *request)
{
    OBJ_RELEASE(request->call->data.type);
    free(request->call);
    request->call = NULL;
}

void request_release(struct request *request)
{
    if (add_references(request, -1))
        return;
    OMPI_REQUEST_FINI(&request->base)
    if (UNLIKELY(request->call))
        drop_call(request);
    OBJ_RELEASE(request->base.req_mpi_object.comm);
    lock_pool();
    request->next_free = pool.free;
    pool.free = request;
    unlock_pool();
}

/* MPI_Finalize has destroyed the communicators, so the references to them are not given back. */
void requests_destroy(void)
{
    for (struct chunk *chunk; (chunk = pool.chunks); free(chunk)) {
        pool.chunks = chunk->next;
        for (size_t i = 0; i < REQUESTS_PER_CHUNK; i++) {
            free(chunk->requests[i].call);
            if (!chunk->requests[i].buffered)
                free(chunk->requests[i].packed);
        }
    }
    pool.free = NULL;
}

void request_begin(struct request *request)
{
    request->base.req_complete = REQUEST_PENDING;
    request->base.req_state = OMPI_REQUEST_ACTIVE;
    request->base.req_status.MPI_ERROR = MPI_SUCCESS;
    request->orphaned = false;
    add_references(request, 1);
}

ASIDE static void drop_packed(struct request *request, size_t received)
{
    if (received)
        data_unpack(&request->call->data, request->packed, received);
    if (request->buffered)
        mca_pml_base_bsend_request_free(request->packed);
    else
        free(request->packed);
    request->packed = NULL;
    request->buffered = false;
}

/* A callback may free the request, or start it again. */
static inline void finish(struct request *request, int code, size_t received)
{
    if (UNLIKELY(request->packed))
        drop_packed(request, received);
    request->base.req_status.MPI_ERROR = code;
    opal_atomic_wmb(); /* pairs with the barrier that ends ompi_request_wait_completion() */
    ompi_request_complete(&request->base, true);
    request_release(request);
}

void request_complete(struct request *request, const struct weir_completion *completion)
{
    const bool is_send = request->is_send;
    request->orphaned = completion->status == WEIR_ECLOSED;
    finish(request, status_fill(&request->base.req_status, completion),
           is_send ? 0 : completion->length);
}

void request_end(struct request *request, int code)
{
    request->base.req_status = ompi_status_empty;
    finish(request, code, 0);
}

int request_await(struct request *request, ompi_status_public_t *status)
{
    ompi_request_wait_completion(&request->base);
    const int code = request->base.req_status.MPI_ERROR;
    if (status != MPI_STATUS_IGNORE)
        OMPI_COPY_STATUS(status, request->base.req_status, false);
    request_release(request);
    return code;
}
