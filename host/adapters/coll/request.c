#include "host/adapters/coll/request.h"

#include <stdlib.h>

/* Open MPI takes every collective's request for one of these. Debian lacks part of its header. */
OBJ_CLASS_DECLARATION(ompi_coll_base_nbc_request_t);

#define START_FLAGS (TO_HANDLER | WEIR_MAY_END)

/* The program holds one reference, and a collective under way another. */
struct collective {
    struct handler handler;
    struct stages stages;
    weir_plan *plan;
    int32_t references;
    ompi_request_t base; /* the rest of that class follows */
};

/* The last request to end, ready for the next call. */
static void *_Atomic spare;

static struct collective *swap_spare(struct collective *request)
{
    if (pml.threaded)
        return atomic_exchange(&spare, request);
    struct collective *other = atomic_load_explicit(&spare, memory_order_relaxed);
    atomic_store_explicit(&spare, request, memory_order_relaxed);
    return other;
}

static void destroy(struct collective *request)
{
    if (request) {
        OBJ_DESTRUCT(&request->base);
        free(request);
    }
}

void collective_drop_spare(void)
{
    destroy(swap_spare(NULL));
}

static void release(struct collective *request)
{
    if (OPAL_THREAD_ADD_FETCH32(&request->references, -1))
        return;
    if (request->plan)
        weir_plan_free(request->plan);
    stages_close(request->stages);
    /* Open MPI frees a failed request before it looks for the communicator's error handler. */
    ompi_communicator_t *communicator = request->base.req_mpi_object.comm;
    if (LIKELY(!request->base.req_status.MPI_ERROR) ||
        ((opal_object_t *)communicator)->obj_reference_count > 1)
        OBJ_RELEASE(communicator);
    OMPI_REQUEST_FINI(&request->base)
    /* Open MPI may have left something in one of which it has replaced a function. */
    const ompi_request_t *handle = &request->base;
    destroy(LIKELY(!handle->req_persistent && !handle->req_complete_cb) ? swap_spare(request)
                                                                        : request);
}

FLAT static int free_request(ompi_request_t **handle)
{
    struct collective *request = CONTAINER_OF(*handle, struct collective, base);
    *handle = MPI_REQUEST_NULL;
    release(request);
    return OMPI_SUCCESS;
}

static void begin(struct collective *request)
{
    request->base.req_complete = REQUEST_PENDING;
    request->base.req_state = OMPI_REQUEST_ACTIVE;
    request->base.req_status.MPI_ERROR = MPI_SUCCESS;
    OPAL_THREAD_ADD_FETCH32(&request->references, 1);
    stages_fill(request->stages);
}

static void end(struct collective *request, int code)
{
    /* Open MPI gives the failure of any other type to the error handler of MPI_COMM_WORLD. */
    if (UNLIKELY(code))
        request->base.req_type = OMPI_REQUEST_PML;
    else
        stages_drain(request->stages);
    request->base.req_status.MPI_ERROR = code;
    opal_atomic_wmb(); /* pairs with the barrier that ends ompi_request_wait_completion() */
    ompi_request_complete(&request->base, true);
    release(request);
}

FLAT static void complete(struct handler *handler, const struct weir_completion *completion)
{
    end(CONTAINER_OF(handler, struct collective, handler),
        LIKELY(!completion->status) ? MPI_SUCCESS : error_of_completion(completion));
}

/* Open MPI drops an error that is returned here, so the request reports it. */
static int start_plans(size_t count, ompi_request_t **handles)
{
    for (size_t i = 0; i < count; i++) {
        struct collective *request = CONTAINER_OF(handles[i], struct collective, base);
        if (!REQUEST_COMPLETE(handles[i]))
            return MPI_ERR_REQUEST;
        begin(request);
        const int status = LIKELY(request->plan)
                               ? weir_plan_start(request->plan, START_FLAGS, &request->handler)
                               : WEIR_ENDED;
        if (status)
            end(request, LIKELY(status == WEIR_ENDED) ? MPI_SUCCESS : error_of_call(status));
    }
    return OMPI_SUCCESS;
}

ASIDE static struct collective *allocate(void)
{
    struct collective *request = malloc(offsetof(struct collective, base) +
                                        OBJ_CLASS(ompi_coll_base_nbc_request_t)->cls_sizeof);
    if (!request)
        return NULL;
    OBJ_CONSTRUCT(&request->base, ompi_coll_base_nbc_request_t);
    request->base.req_status = ompi_status_empty;
    request->base.req_start = start_plans;
    request->base.req_free = free_request;
    request->base.req_cancel = error_of_cancel;
    request->handler.complete = complete;
    request->plan = NULL;
    return request;
}

static struct collective *create(struct module *module, struct stages stages, bool persistent)
{
    struct collective *request = persistent ? NULL : swap_spare(NULL);
    if (UNLIKELY(!request && !(request = allocate()))) {
        stages_close(stages);
        return NULL;
    }
    ompi_request_t *handle = &request->base;
    OMPI_REQUEST_INIT(handle, persistent)
    handle->req_type = OMPI_REQUEST_COLL;
    handle->req_mpi_object.comm = module->communicator;
    OBJ_RETAIN(module->communicator);
    request->stages = stages;
    request->references = 1;
    return request;
}

static int hand_over(struct collective *request, int status, ompi_request_t **result)
{
    if (LIKELY(!status)) {
        *result = &request->base;
        return MPI_SUCCESS;
    }
    const int code = error_of_call(status);
    request->references = 1;
    release(request);
    return code;
}

int collective_start(struct module *module, weir_team *team,
                     const struct weir_collective *collective, struct stages stages,
                     ompi_request_t **result)
{
    struct collective *request = create(module, stages, false);
    if (UNLIKELY(!request))
        return error_out_of_memory("a request");
    begin(request);
    const int status = weir_collective_start(team, collective, START_FLAGS, &request->handler);
    if (status != WEIR_ENDED)
        return hand_over(request, status, result);
    *result = &request->base;
    end(request, MPI_SUCCESS);
    return MPI_SUCCESS;
}

int collective_prepare(struct module *module, weir_team *team,
                       const struct weir_collective *collective, struct stages stages,
                       ompi_request_t **result)
{
    struct collective *request = create(module, stages, true);
    if (!request)
        return error_out_of_memory("a request");
    return hand_over(request, weir_plan_create(team, collective, &request->plan), result);
}

int collective_prepare_nothing(struct module *module, ompi_request_t **result)
{
    struct collective *request = create(module, (struct stages){0}, true);
    return request ? hand_over(request, WEIR_OK, result) : error_out_of_memory("a request");
}
