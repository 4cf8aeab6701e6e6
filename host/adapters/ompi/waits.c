#include "host/adapters/ompi/waits.h"

#include "host/adapters/ompi/progress.h"
#include "host/adapters/ompi/request.h"
#include "host/adapters/ompi/timing.h"
#include "host/adapters/ompi/turns.h"

enum { ROUNDS_PER_SEARCH = 1024 };

static ompi_request_fns_t usual;

static inline bool is_active(const ompi_request_t *request)
{
    return request->req_state != OMPI_REQUEST_INACTIVE;
}

static inline bool is_pending(const ompi_request_t *request)
{
    return !REQUEST_COMPLETE(request) && is_active(request);
}

static int wait_one(ompi_request_t **handle, ompi_status_public_t *status)
{
    ompi_request_t *request = *handle;
    if (is_pending(request)) {
        struct turn turn = turn_begin();
        request_set_awaited(request, true);
        while (is_pending(request))
            turn_progress(&turn);
        request_set_awaited(request, false);
        turn_end(&turn);
    }
    return usual.req_wait(handle, status);
}

static bool are_all_pending(size_t count, ompi_request_t **requests)
{
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        if (is_active(requests[i]) && REQUEST_COMPLETE(requests[i]))
            return false;
        any |= is_active(requests[i]);
    }
    return any;
}

static void await_first(size_t count, ompi_request_t **requests)
{
    struct turn turn = turn_begin();
    while (are_all_pending(count, requests))
        turn_progress(&turn);
    turn_end(&turn);
}

static int wait_any(size_t count, ompi_request_t **requests, int *index,
                    ompi_status_public_t *status)
{
    await_first(count, requests);
    return usual.req_wait_any(count, requests, index, status);
}

static int wait_some(size_t count, ompi_request_t **requests, int *completed, int *indices,
                     ompi_status_public_t *statuses)
{
    await_first(count, requests);
    return usual.req_wait_some(count, requests, completed, indices, statuses);
}

static bool has_any_failed(size_t count, ompi_request_t **requests)
{
    for (size_t i = 0; i < count; i++)
        if (is_active(requests[i]) && REQUEST_COMPLETE(requests[i]) &&
            requests[i]->req_status.MPI_ERROR != MPI_SUCCESS)
            return true;
    return false;
}

/* Waits for one of `requests`. False if another fails first, since this one may then never end. */
ASIDE static bool await_among(const ompi_request_t *request, size_t count,
                              ompi_request_t **requests)
{
    struct turn turn = turn_begin();
    for (size_t rounds = 0; is_pending(request); turn_progress(&turn)) {
        if (++rounds < ROUNDS_PER_SEARCH + count)
            continue;
        if (has_any_failed(count, requests))
            break;
        rounds = 0;
    }
    turn_end(&turn);
    return !is_pending(request);
}

/* Returns whether all have succeeded, and are the PML's own, or null. */
static inline bool await_all(size_t count, ompi_request_t **requests)
{
    bool plain = true;
    for (size_t i = 0; i < count; i++) {
        const ompi_request_t *request = requests[i];
        if (request == &ompi_request_empty)
            continue;
        if (is_pending(request) && !await_among(request, count, requests))
            return false;
        atomic_thread_fence(memory_order_acquire); /* pairs with the barrier before a completion */
        if (UNLIKELY(request->req_status.MPI_ERROR != MPI_SUCCESS) && is_active(request))
            return false;
        if (UNLIKELY(request->req_type != OMPI_REQUEST_PML) && request != MPI_REQUEST_NULL)
            plain = false;
    }
    return plain;
}

static void set_all_awaited(size_t count, ompi_request_t **requests, bool awaited)
{
    for (size_t i = 0; i < count; i++)
        request_set_awaited(requests[i], awaited);
}

/* Under MPI_THREAD_MULTIPLE, Open MPI's own hangs if one has failed before it begins to wait. */
ASIDE static int end_after_failure(size_t count, ompi_request_t **requests,
                                   ompi_status_public_t *statuses)
{
    for (size_t i = 0; i < count; i++) {
        ompi_status_public_t *status = statuses == MPI_STATUSES_IGNORE ? NULL : &statuses[i];
        const int code =
            is_pending(requests[i]) ? MPI_ERR_PENDING : usual.req_wait(&requests[i], status);
        if (status)
            status->MPI_ERROR = code;
    }
    return MPI_ERR_IN_STATUS;
}

FLAT static int wait_all(size_t count, ompi_request_t **requests, ompi_status_public_t *statuses)
{
    if (UNLIKELY(pml.threaded))
        set_all_awaited(count, requests, true);
    if (UNLIKELY(!await_all(count, requests))) {
        set_all_awaited(count, requests, false);
        return has_any_failed(count, requests) ? end_after_failure(count, requests, statuses)
                                               : usual.req_wait_all(count, requests, statuses);
    }
    for (size_t i = 0; statuses != MPI_STATUSES_IGNORE && i < count; i++)
        statuses[i] = is_active(requests[i]) ? requests[i]->req_status : ompi_status_empty;
    for (size_t i = 0; i < count; i++) {
        ompi_request_t *request = requests[i];
        if (request->req_persistent) {
            request->req_state = OMPI_REQUEST_INACTIVE;
            request_set_awaited(request, false);
            continue;
        }
        requests[i] = MPI_REQUEST_NULL;
        if (request->req_type == OMPI_REQUEST_PML)
            request_release((struct request *)request);
    }
    return OMPI_SUCCESS;
}

static inline bool is_own_and_pending(const ompi_request_t *request)
{
    return request->req_type == OMPI_REQUEST_PML && is_pending(request);
}

FLAT static int test_one(ompi_request_t **handle, int *completed, ompi_status_public_t *status)
{
    const ompi_request_t *request = *handle;
    if (is_own_and_pending(request)) {
        if (!progress_is_idle())
            progress_glance();
        if (!REQUEST_COMPLETE(request)) {
            *completed = false;
            return OMPI_SUCCESS;
        }
    }
    return usual.req_test(handle, completed, status);
}

void waits_install(void)
{
    if (usual.req_wait)
        return;
    usual = ompi_request_functions;
    ompi_request_functions.req_test = test_one;
    ompi_request_functions.req_wait_all = wait_all;
    if (pml.threaded) {
        ompi_request_functions.req_wait = wait_one;
        ompi_request_functions.req_wait_any = wait_any;
        ompi_request_functions.req_wait_some = wait_some;
    }
    timing_install_waits(&ompi_request_functions);
}

void waits_remove(void)
{
    if (usual.req_wait)
        ompi_request_functions = usual;
    usual.req_wait = NULL;
}
