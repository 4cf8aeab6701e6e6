/* The one-sided calls: each checks its arguments, and hands over to host/rma. */
#include <stdlib.h>

#include "host/core/endpoint.h"
#include "host/rma/rma.h"

enum { ACCESS_FLAGS = WEIR_QUIET | WEIR_ORDERED | WEIR_USER_FLAGS };

static int check_flags(uint32_t flags, uint32_t allowed)
{
    if (UNLIKELY(flags & ~allowed))
        return FAIL(WEIR_EINVAL,
                    "this call does not take the flags %#x; weir_rma.h lists those it does",
                    flags & ~allowed);
    return WEIR_OK;
}

/* Enters an endpoint that is in working order. After an error the caller is outside. */
static int enter(weir_endpoint *endpoint, uint32_t flags, uint32_t allowed, struct rma **rma)
{
    int status = check_flags(flags, allowed);
    if (UNLIKELY(status || (status = endpoint_enter(endpoint))))
        return status;
    if (UNLIKELY(endpoint->messenger.worker.status))
        return endpoint_leave(endpoint, worker_error(&endpoint->messenger.worker));
    *rma = rma_of(&endpoint->messenger.worker);
    return *rma ? WEIR_OK : endpoint_leave(endpoint, WEIR_ENOMEM);
}

static inline int enter_window(weir_window *window)
{
    if (UNLIKELY(!window))
        return FAIL(WEIR_EINVAL, "the window is NULL; pass what weir_window_create() gave");
    return endpoint_enter(window->region.endpoint);
}

static inline int leave_window(weir_window *window, int result)
{
    return endpoint_leave(window->region.endpoint, result);
}

/* Leaves, and gives up the core if there has long been nothing to do. */
static inline int leave_idly(weir_region *region, const char *call, uint32_t rank, int result,
                             bool worked)
{
    weir_endpoint *endpoint = region->endpoint;
    if (LIKELY(!idle_should_yield(&endpoint->idle, worked || result)))
        return endpoint_leave(endpoint, result);
    if (region->window)
        window_note_wait(region->window, call, rank);
    else
        region_note_wait(region);
    endpoint_leave(endpoint, result);
    idle_yield(&endpoint->idle);
    return result;
}

/* One round of a wait. Other threads get their turn, and the caller is inside again. */
static inline void take_turn(weir_region *region, const char *call, uint32_t rank)
{
    leave_idly(region, call, rank, 0, endpoint_progress(region->endpoint));
    gate_enter(&region->endpoint->gate);
}

int weir_region_open(weir_endpoint *endpoint, void *base, size_t length, uint32_t flags,
                     weir_region **result, uint64_t *key)
{
    if (!result || !key)
        return FAIL(WEIR_EINVAL, "weir_region_open() needs places to put the region and its key");
    struct rma *rma = NULL;
    int status = enter(endpoint, flags, WEIR_READABLE | WEIR_WRITABLE | WEIR_BY_ADDRESS, &rma);
    if (status)
        return status;
    weir_region *region = malloc(sizeof *region);
    status = region ? region_open(rma, region, base, length, flags)
                    : FAIL(WEIR_ENOMEM, "out of memory for a region");
    if (status) {
        free(region);
    } else {
        region->endpoint = endpoint;
        *result = region;
        *key = region->key;
    }
    return endpoint_leave(endpoint, status);
}

int weir_region_close(weir_region *region)
{
    if (!region)
        return FAIL(WEIR_EINVAL, "the region is NULL; pass what weir_region_open() gave");
    weir_endpoint *endpoint = region->endpoint;
    const int status = endpoint_enter(endpoint);
    if (status)
        return status;
    region->retired = true;
    while (region->moving)
        take_turn(region, NULL, WEIR_ALL_RANKS);
    region_close(region);
    free(region);
    return endpoint_leave(endpoint, WEIR_OK);
}

static int access_region(weir_endpoint *endpoint, weir_peer peer, struct access *model,
                         uint32_t flags, void *context)
{
    const bool injects = model->type == RMA_WRITE && flags & WEIR_INJECT;
    if (injects && model->length > WEIR_INJECT_SIZE)
        return FAIL(WEIR_EINVAL, "WEIR_INJECT takes at most %d bytes", WEIR_INJECT_SIZE);
    if (!model->buffer && model->length && model->type < RMA_ATOMIC)
        return FAIL(WEIR_EINVAL, "the buffer is NULL, and its length is %zu", model->length);
    struct rma *rma = NULL;
    const int status = enter(endpoint, flags, ACCESS_FLAGS | (injects ? WEIR_INJECT : 0), &rma);
    if (status)
        return status;
    if (peer >= endpoint->messenger.worker.peer_count)
        return endpoint_leave(
            endpoint,
            FAIL(WEIR_EINVAL, "there is no peer %u; pass what weir_peer_add() gave", peer));
    model->peer = endpoint->messenger.worker.peers[peer];
    return endpoint_leave(endpoint, access_start(rma, model, flags, context));
}

int weir_write(weir_endpoint *endpoint, weir_peer peer, uint64_t key, uint64_t offset,
               const void *buffer, size_t length, uint32_t flags, void *context)
{
    struct access model = {.type = RMA_WRITE,
                           .key = key,
                           .offset = offset,
                           .buffer = (char *)buffer,
                           .length = length};
    return access_region(endpoint, peer, &model, flags, context);
}

int weir_read(weir_endpoint *endpoint, weir_peer peer, uint64_t key, uint64_t offset, void *buffer,
              size_t length, uint32_t flags, void *context)
{
    struct access model = {
        .type = RMA_READ, .key = key, .offset = offset, .buffer = buffer, .length = length};
    return access_region(endpoint, peer, &model, flags, context);
}

int weir_atomic(weir_endpoint *endpoint, weir_peer peer, uint64_t key, uint64_t offset,
                const struct weir_atomic_request *atomic, uint32_t flags, void *context)
{
    char operands[2 * WEIR_ATOMIC_SIZE];
    size_t bytes = 0;
    const int status = atomic_check(atomic, &bytes);
    if (status)
        return status;
    struct access model = access_atomic(atomic, bytes, operands);
    model.key = key;
    model.offset = offset;
    return access_region(endpoint, peer, &model, flags, context);
}

static int make_window(weir_endpoint *endpoint, void **base, size_t length, uint32_t flags,
                       bool allocate, weir_window **window)
{
    if (!base || !window)
        return FAIL(WEIR_EINVAL, "the call needs a place to put the %s",
                    window ? "address" : "window");
    struct rma *rma = NULL;
    int status = enter(endpoint, flags, 0, &rma);
    if (status)
        return status;
    status =
        allocate ? window_allocate(rma, length, window) : window_create(rma, *base, length, window);
    if (!status) {
        (*window)->region.endpoint = endpoint;
        *base = (*window)->region.base;
    }
    return endpoint_leave(endpoint, status);
}

int weir_window_create(weir_endpoint *endpoint, void *base, size_t length, uint32_t flags,
                       weir_window **window)
{
    return make_window(endpoint, &base, length, flags, false, window);
}

int weir_window_allocate(weir_endpoint *endpoint, size_t length, uint32_t flags, void **base,
                         weir_window **window)
{
    return make_window(endpoint, base, length, flags, true, window);
}

int weir_window_describe(weir_window *window, void *descriptor)
{
    if (!descriptor)
        return FAIL(WEIR_EINVAL, "weir_window_describe() needs %d bytes to write to",
                    WEIR_DESCRIPTOR_SIZE);
    const int status = enter_window(window);
    if (status)
        return status;
    window_describe(window, descriptor);
    return leave_window(window, WEIR_OK);
}

int weir_window_join(weir_window *window, const void *descriptors, uint32_t ranks)
{
    const int status = enter_window(window);
    return status ? status : leave_window(window, rma_window_join(window, descriptors, ranks));
}

static int flush(weir_window *window, uint32_t rank)
{
    int status = window_flush_begin(window, rank);
    while (!status && !(status = window_flush_test(window, rank)))
        take_turn(&window->region, "a flush", rank);
    return status < 0 ? status : WEIR_OK;
}

int weir_window_free(weir_window *window)
{
    int status = enter_window(window);
    if (status)
        return status;
    weir_endpoint *endpoint = window->region.endpoint;
    if (window->ranks)
        status = flush(window, WEIR_ALL_RANKS);
    while (!rma_window_retire(window))
        take_turn(&window->region, "freeing a window", WEIR_ALL_RANKS);
    rma_window_destroy(window);
    return endpoint_leave(endpoint, status);
}

int weir_put(weir_window *window, uint32_t rank, uint64_t offset, const void *buffer, size_t length)
{
    const int status = enter_window(window);
    return status ? status : leave_window(window, window_put(window, rank, offset, buffer, length));
}

int weir_get(weir_window *window, uint32_t rank, uint64_t offset, void *buffer, size_t length)
{
    const int status = enter_window(window);
    return status ? status : leave_window(window, window_get(window, rank, offset, buffer, length));
}

int weir_accumulate(weir_window *window, uint32_t rank, uint64_t offset,
                    const struct weir_atomic_request *atomic)
{
    const int status = enter_window(window);
    return status ? status : leave_window(window, window_accumulate(window, rank, offset, atomic));
}

int weir_flush(weir_window *window, uint32_t rank)
{
    const int status = enter_window(window);
    return status ? status : leave_window(window, flush(window, rank));
}

static inline int end_fence(weir_window *window)
{
    int result;
    while (!(result = fence_test(window)))
        take_turn(&window->region, "a fence", WEIR_ALL_RANKS);
    return result;
}

int weir_fence(weir_window *window, uint32_t flags)
{
    int status = enter_window(window);
    if (UNLIKELY(status))
        return status;
    status = rma_fence_begin(window, flags);
    return leave_window(window, status ? status : end_fence(window));
}

int weir_fence_begin(weir_window *window, uint32_t flags)
{
    const int status = enter_window(window);
    return status ? status : leave_window(window, rma_fence_begin(window, flags));
}

int weir_fence_test(weir_window *window)
{
    int result = enter_window(window);
    if (UNLIKELY(result))
        return result;
    if ((result = fence_test(window)))
        return leave_window(window, result);
    const bool worked = endpoint_progress(window->region.endpoint);
    return leave_idly(&window->region, "a fence", WEIR_ALL_RANKS, fence_test(window), worked);
}

int weir_fence_end(weir_window *window)
{
    const int status = enter_window(window);
    return status ? status : leave_window(window, end_fence(window));
}
