#include "host/adapters/ompi/request.h"

#include <stdlib.h>

#include "host/adapters/ompi/pool.h"

static inline int32_t references_of(struct request *request)
{
    return atomic_load_explicit(&request->references, memory_order_acquire);
}

static inline void set_references(struct request *request, int32_t count)
{
    atomic_store_explicit(&request->references, count, memory_order_relaxed);
}

/* The caller holds one. If that is the only one, no other thread can be here. */
static inline int32_t add_references(struct request *request, int32_t change)
{
    const int32_t before = references_of(request);
    if (UNLIKELY(before != 1) && pml.threaded)
        return atomic_fetch_add(&request->references, change) + change;
    set_references(request, before + change);
    return before + change;
}

FLAT int request_free_handle(ompi_request_t **handle)
{
    struct request *request = (struct request *)*handle;
    *handle = MPI_REQUEST_NULL;
    request_release(request);
    return OMPI_SUCCESS;
}

struct request *request_new(ompi_communicator_t *communicator, ompi_request_cancel_fn_t cancel)
{
    struct request *request = pool_take();
    if (UNLIKELY(!request)) {
        error_out_of_memory("a request");
        return NULL;
    }
    ompi_request_t *base = &request->base;
    base->req_complete = REQUEST_PENDING;
    base->req_state = OMPI_REQUEST_ACTIVE;
    base->req_status.MPI_ERROR = MPI_SUCCESS; /* error handlers read it while it is pending */
    base->req_persistent = false;
    base->req_free = request_free_handle;
    base->req_cancel = cancel;
    base->req_complete_cb = NULL;
    base->req_mpi_object.comm = communicator;
    OBJ_RETAIN(communicator);
    set_references(request, 2);
    return request;
}

int request_new_persistent(ompi_communicator_t *communicator, ompi_request_cancel_fn_t cancel,
                           struct call call, ompi_request_start_fn_t start, ompi_request_t **result)
{
    struct request *request = request_new(communicator, cancel);
    if (!request)
        return MPI_ERR_NO_MEM;
    set_references(request, 1);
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

static void drop_held(struct request *request)
{
    if (request->buffered)
        mca_pml_base_bsend_request_free(request->held);
    else
        cursor_close(request->held);
    request->held = NULL;
    request->buffered = false;
}

/* A callback may free the request, or start it again. */
ASIDE static void finish_generally(struct request *request)
{
    if (request->held)
        drop_held(request);
    opal_atomic_wmb(); /* pairs with the barrier that ends a wait */
    ompi_request_complete(&request->base, true);
    request_release(request);
}

/* Whether the program still holds it, and nobody has to be told of its end. */
static inline bool is_unwatched(struct request *request)
{
    const ompi_request_t *base = &request->base;
    return (!pml.threaded ||
            atomic_load_explicit(&request->awaiter, memory_order_relaxed) == this_thread()) &&
           !((uintptr_t)base->req_complete | (uintptr_t)base->req_complete_cb |
             (uintptr_t)request->held) &&
           references_of(request) == 2;
}

static inline void finish(struct request *request, int code)
{
    ASSERT(!REQUEST_COMPLETE(&request->base));
    request->base.req_status.MPI_ERROR = code;
    if (LIKELY(is_unwatched(request))) {
        set_references(request, 1);
        atomic_thread_fence(memory_order_release); /* for MPI_Request_get_status() elsewhere */
        request->base.req_complete = REQUEST_COMPLETED;
    } else {
        finish_generally(request);
    }
}

void request_complete(struct request *request, const struct weir_completion *completion)
{
    ompi_status_public_t *status = &request->base.req_status;
    finish(request, status_fill(status, completion));
}

void request_end(struct request *request, int code)
{
    request->base.req_status = ompi_status_empty;
    finish(request, code);
}

void request_begin_and_end(struct request *request, int code)
{
    ompi_request_t *base = &request->base;
    if (UNLIKELY(base->req_complete_cb || !REQUEST_COMPLETE(base))) {
        request_begin(request);
        request_end(request, code);
        return;
    }
    base->req_status = ompi_status_empty;
    base->req_status.MPI_ERROR = code;
    base->req_state = OMPI_REQUEST_ACTIVE;
}
