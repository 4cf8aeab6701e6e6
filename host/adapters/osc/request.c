#include "host/adapters/osc/request.h"

#include <stdlib.h>

#include "host/adapters/ompi/progress.h"

/* Completions may arrive before their number is known. Until then this keeps `pending` positive. */
enum { UNCOUNTED = INT32_MAX };

/* The program holds one reference, and the transfers under way another. */
struct access_request {
    ompi_request_t base;
    struct handler handler;
    int32_t pending, references;
    _Atomic int code;
};

static void release(struct access_request *request)
{
    if (OPAL_THREAD_ADD_FETCH32(&request->references, -1))
        return;
    if (UNLIKELY(request->code))
        OBJ_RELEASE(request->base.req_mpi_object.win);
    OMPI_REQUEST_FINI(&request->base)
    OBJ_DESTRUCT(&request->base);
    free(request);
}

static int free_request(ompi_request_t **handle)
{
    struct access_request *request = (struct access_request *)*handle;
    *handle = MPI_REQUEST_NULL;
    release(request);
    return OMPI_SUCCESS;
}

static void count_down(struct access_request *request, int32_t by)
{
    if (OPAL_THREAD_ADD_FETCH32(&request->pending, -by))
        return;
    ompi_win_t *win = request->base.req_mpi_object.win;
    struct osc_module *module = module_of(win);
    /* Only a failure needs the window later, for its error handler. */
    if (UNLIKELY(request->base.req_status.MPI_ERROR = request->code))
        OBJ_RETAIN(win);
    opal_atomic_wmb(); /* pairs with the barrier that ends ompi_request_wait_completion() */
    ompi_request_complete(&request->base, true);
    release(request);
    OPAL_THREAD_ADD_FETCH32(&module->requests, -1);
}

static void complete(struct handler *handler, const struct weir_completion *completion)
{
    struct access_request *request = CONTAINER_OF(handler, struct access_request, handler);
    if (UNLIKELY(completion->status)) {
        plugin_log(WEIR_LOG_ERROR, "in a window: %s", completion->reason);
        request->code = error_class_of(completion->status);
    }
    count_down(request, 1);
}

ompi_request_t *access_request_open(ompi_win_t *win, struct weir_transfer *transfer)
{
    struct access_request *request = malloc(sizeof *request);
    if (UNLIKELY(!request))
        return NULL;
    ompi_request_t *handle = &request->base;
    OBJ_CONSTRUCT(handle, ompi_request_t);
    OMPI_REQUEST_INIT(handle, false)
    handle->req_type = OMPI_REQUEST_WIN;
    handle->req_state = OMPI_REQUEST_ACTIVE;
    handle->req_status = ompi_status_empty;
    handle->req_free = free_request;
    handle->req_cancel = error_of_cancel;
    handle->req_mpi_object.win = win;
    request->handler.complete = complete;
    request->pending = UNCOUNTED;
    request->references = 2;
    atomic_init(&request->code, MPI_SUCCESS);
    OPAL_THREAD_ADD_FETCH32(&module_of(win)->requests, 1);
    transfer->flags = WEIR_REQUEST | TO_HANDLER;
    transfer->context = &request->handler;
    return handle;
}

int access_request_issue(ompi_request_t *handle, size_t transfers, int code,
                         ompi_request_t **result)
{
    struct access_request *request = (struct access_request *)handle;
    *result = code ? MPI_REQUEST_NULL : handle;
    if (UNLIKELY(code))
        request->references = 1;
    count_down(request, UNCOUNTED - (int32_t)transfers);
    /* Most have ended already, and a program that frees its requests may never poll. */
    progress_once();
    return code;
}
