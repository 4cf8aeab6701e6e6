#include "host/adapters/ompi/request.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "host/adapters/ompi/pool.h"
#include "host/adapters/ompi/progress.h"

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
    if (request->is_send || REQUEST_COMPLETE(handle))
        return OMPI_SUCCESS;
    const int status = weir_cancel(pml.endpoint, request);
    if (status && status != WEIR_ENOTFOUND)
        error_of_call(status);
    progress_once();
    return OMPI_SUCCESS;
}

void request_construct(struct request *request)
{
    OBJ_CONSTRUCT(&request->base, ompi_request_t);
    request->base.req_type = OMPI_REQUEST_PML;
    request->base.req_free = free_request;
    request->base.req_cancel = cancel_request;
}

struct request *request_new(ompi_communicator_t *communicator, bool is_send)
{
    struct request *request = pool_take();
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

int request_new_persistent(ompi_communicator_t *communicator, bool is_send, struct call call,
                           ompi_request_start_fn_t start, ompi_request_t **result)
{
    struct request *request = request_new(communicator, is_send);
    if (!request)
        return MPI_ERR_NO_MEM;
    if (!(request->call = malloc(sizeof call))) {
        request_release(request);
        return error_out_of_memory("a request");
    }
    *request->call = call;
    OBJ_RETAIN(call.data.type);
    OMPI_REQUEST_INIT(&request->base, true)
    request->base.req_status = ompi_status_empty;
    request->base.req_start = start;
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
    ASSERT(request->references > 0);
    if (add_references(request, -1))
        return;
    OMPI_REQUEST_FINI(&request->base)
    if (UNLIKELY(request->call))
        drop_call(request);
    OBJ_RELEASE(request->base.req_mpi_object.comm);
    pool_give(request);
}

void request_begin(struct request *request)
{
    request->base.req_complete = REQUEST_PENDING;
    request->base.req_state = OMPI_REQUEST_ACTIVE;
    request->base.req_status.MPI_ERROR = MPI_SUCCESS;
    add_references(request, 1);
}

ASIDE static void drop_held(struct request *request)
{
    if (request->buffered)
        mca_pml_base_bsend_request_free(request->held);
    else
        cursor_close(request->held);
    request->held = NULL;
    request->buffered = false;
}

/* A callback may free the request, or start it again. */
static inline void finish(struct request *request, int code)
{
    ASSERT(!REQUEST_COMPLETE(&request->base));
    if (UNLIKELY(request->held))
        drop_held(request);
    request->base.req_status.MPI_ERROR = code;
    opal_atomic_wmb(); /* pairs with the barrier that ends ompi_request_wait_completion() */
    ompi_request_complete(&request->base, true);
    request_release(request);
}

void request_complete(struct request *request, const struct weir_completion *completion)
{
    ASSERT(request->is_send == (completion->operation == WEIR_SEND));
    finish(request, status_fill(&request->base.req_status, completion));
}

void request_end(struct request *request, int code)
{
    request->base.req_status = ompi_status_empty;
    finish(request, code);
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
