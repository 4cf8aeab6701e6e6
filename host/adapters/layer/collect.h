/* How a call that waits or tests hands the end of a request to the program. */
#ifndef WEIR_LAYER_COLLECT_H
#define WEIR_LAYER_COLLECT_H

#include "host/adapters/layer/progress.h"

/* What one call has collected. */
struct collection {
    bool keeps;         /* MPI_Request_get_status(): the requests stay as they are */
    bool is_of_many;    /* each status gets its error */
    struct fault fault; /* the first */
};

/* NULL also for a handle that is no longer a request, which the library will then refuse. */
static inline struct request *request_in_use(MPI_Request handle)
{
    struct request *request = request_of(handle);
    return request && LIKELY(request->state != REQUEST_FREE) ? request : NULL;
}

/* `request` is not pending. */
static inline void collect(struct collection *collection, struct request *request,
                           MPI_Request *handle, MPI_Status *status)
{
    if (UNLIKELY(request->state != REQUEST_DONE)) {
        status_set_empty(status);
        return;
    }
    request_describe(request, status);
    if (collection->is_of_many && status != MPI_STATUS_IGNORE)
        status->MPI_ERROR = request->code;
    if (UNLIKELY(request->code) && !collection->fault.code)
        collection->fault = fault_of(request->comm, request->code);
    if (UNLIKELY(collection->keeps))
        return;
    if (!request->persistent) {
        *handle = MPI_REQUEST_NULL;
        request_recycle(request);
    } else if (LIKELY(request->persistent->start)) {
        request->state = REQUEST_INACTIVE;
    } else {
        *handle = MPI_REQUEST_NULL;
        request_abandon(request);
    }
}

/* Ends the call. `code` is the library's, which it has raised itself. */
static inline int collection_leave(const struct collection *collection, int code)
{
    layer_leave();
    if (LIKELY(!collection->fault.code) || code)
        return code;
    fault_raise(collection->fault);
    return collection->is_of_many ? MPI_ERR_IN_STATUS : collection->fault.code;
}

#endif
