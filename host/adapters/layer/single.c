/* The calls on one request. */
#include "host/adapters/layer/collect.h"

/* Weir goes on meanwhile, which it would hardly do in a blocking call of the library's. */
ASIDE static int await_theirs(MPI_Request *handle, MPI_Status *status)
{
    if (layer.has_strangers)
        return comm_leave(NULL, FORWARD);
    for (int done = false;;) {
        layer_leave();
        const int code = library.Test(handle, &done, status);
        if (code || done)
            return code;
        layer_enter();
        progress_poll();
    }
}

static inline int wait_for(MPI_Request *handle, MPI_Status *status)
{
    struct collection collection = {0};
    layer_enter();
    struct request *request = request_in_use(*handle);
    if (LIKELY(request)) {
        progress_until(request);
        collect(&collection, request, handle, status);
    } else if (*handle == MPI_REQUEST_NULL) {
        status_set_empty(status);
    } else {
        return await_theirs(handle, status);
    }
    return collection_leave(&collection, MPI_SUCCESS);
}

static inline int test(MPI_Request *handle, int *flag, MPI_Status *status, bool keeps)
{
    struct collection collection = {.keeps = keeps};
    layer_enter();
    struct request *request = request_in_use(*handle);
    if (UNLIKELY(!request)) {
        if (*handle == MPI_REQUEST_NULL) {
            *flag = true;
            status_set_empty(status);
            return comm_leave(NULL, MPI_SUCCESS);
        }
        if (!layer.has_strangers)
            progress_poll();
        return comm_leave(NULL, FORWARD);
    }
    if (request->state == REQUEST_PENDING)
        progress_turn(0);
    if ((*flag = request->state != REQUEST_PENDING))
        collect(&collection, request, handle, status);
    return collection_leave(&collection, MPI_SUCCESS);
}

static inline int start(const MPI_Request *handle)
{
    layer_enter();
    struct request *request = handle ? request_in_use(*handle) : NULL;
    if (UNLIKELY(!request))
        return comm_leave(NULL, FORWARD);
    if (UNLIKELY(request->state != REQUEST_INACTIVE))
        return comm_leave(request->comm, MPI_ERR_REQUEST);
    request->state = REQUEST_PENDING;
    request->cancelled = false;
    request->code = MPI_SUCCESS;
    const int code = request->persistent->start(request->persistent, request);
    if (UNLIKELY(code)) {
        request_end(request, code);
        request->state = REQUEST_INACTIVE;
    }
    return comm_leave(request->comm, code);
}

/* A send is never cancelled: it completes as usual, which MPI allows. */
static int cancel(const MPI_Request *handle)
{
    layer_enter();
    struct request *request = handle ? request_in_use(*handle) : NULL;
    if (!request)
        return comm_leave(NULL, FORWARD);
    if (!request->is_receive || request->state != REQUEST_PENDING)
        return comm_leave(NULL, MPI_SUCCESS);
    const int status = weir_cancel(layer.endpoint, request);
    const int code = status && status != WEIR_ENOTFOUND ? error_of_call(status) : MPI_SUCCESS;
    progress_poll();
    return comm_leave(request->comm, code);
}

/* It polls, since a program that frees all its requests may never do so otherwise. */
static int abandon(MPI_Request *handle)
{
    layer_enter();
    struct request *request = handle ? request_in_use(*handle) : NULL;
    if (!request)
        return comm_leave(NULL, FORWARD);
    if (request->state == REQUEST_PENDING)
        progress_poll();
    request_abandon(request);
    *handle = MPI_REQUEST_NULL;
    return comm_leave(NULL, MPI_SUCCESS);
}

/* clang-format off */
SERVE(Wait, (MPI_Request *request, MPI_Status *status), (request, status),
      request && status_is_valid(status) ? wait_for(request, status) : FORWARD)
SERVE(Test, (MPI_Request *request, int *flag, MPI_Status *status), (request, flag, status),
      request && flag && status_is_valid(status) ? test(request, flag, status, false) : FORWARD)
SERVE(Request_get_status, (MPI_Request request, int *flag, MPI_Status *status),
      (request, flag, status),
      flag && status_is_valid(status) ? test(&request, flag, status, true) : FORWARD)
SERVE(Start, (MPI_Request *request), (request), start(request))
SERVE(Cancel, (MPI_Request *request), (request), cancel(request))
SERVE(Request_free, (MPI_Request *request), (request), abandon(request))
/* clang-format on */

ENTRY(Startall, (int count, MPI_Request *requests))
{
    if (count <= 0 || !requests)
        return THEIRS(Startall)(count, requests);
    int code = MPI_SUCCESS;
    for (int i = 0; i < count && !code; i++)
        code = serve_Start(&requests[i]);
    return code;
}

static int integer_of(mpi_handle handle)
{
    layer_enter();
    const struct request *request = request_of(handle);
    const int integer = request ? (int)(FIRST_INTEGER + request->index) : 0;
    layer_leave();
    return integer;
}

static mpi_handle handle_from(int integer)
{
    const uint32_t index = (uint32_t)integer - FIRST_INTEGER;
    layer_enter();
    const struct request *request = pool_find_slowly(index);
    const mpi_handle handle = request ? handle_of(request) : 0;
    layer_leave();
    return handle;
}

/* clang-format off */
#define CONVERSIONS(to_integer, from_integer) \
    ENTRY(to_integer, (mpi_handle handle)) \
    { \
        const int integer = integer_of(handle); \
        return integer ? integer : THEIRS(to_integer)(handle); \
    } \
    ENTRY_OF_TYPE(mpi_handle, from_integer, (int integer)) \
    { \
        const mpi_handle handle = handle_from(integer); \
        return handle ? handle : THEIRS(from_integer)(integer); \
    }

CONVERSIONS(Request_c2f, Request_f2c)
CONVERSIONS(Request_toint, Request_fromint)
CONVERSIONS(Message_c2f, Message_f2c)
CONVERSIONS(Message_toint, Message_fromint)
/* clang-format on */
