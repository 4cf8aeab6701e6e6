/* The calls that open and close regions and windows, and the accesses to regions. */
#include <stdio.h>
#include <stdlib.h>
#include <weir_coll.h>

#include "host/collective/state.h"
#include "host/core/one_sided.h"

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

/* The caller is inside, and leaves. */
static int dispose(weir_window *window, int status)
{
    weir_endpoint *endpoint = window->region.endpoint;
    while (!rma_window_retire(window))
        take_turn(&window->region, "freeing a window", WEIR_ALL_RANKS);
    rma_window_destroy(window);
    return endpoint_leave(endpoint, status);
}

int weir_window_free(weir_window *window)
{
    const int status = enter_window(window);
    return status ? status : dispose(window, window->ranks ? flush(window, WEIR_ALL_RANKS) : 0);
}

struct opening {
    weir_team *team;
    weir_endpoint *endpoint;
    weir_window *window;
    struct rma_part own, *parts;
};

/* Tells all ranks how this one has fared, and returns what they make of it. It leaves meanwhile. */
static int confer(struct opening *opening, int status)
{
    char cause[ERROR_TEXT_SIZE];
    if (status)
        snprintf(cause, sizeof cause, "%s", weir_last_error());
    opening->own.status = (int16_t)status;
    const struct weir_collective gather = {
        .size = sizeof gather,
        .kind = WEIR_ALLGATHER,
        .input = {.base = &opening->own, .length = sizeof opening->own},
        .output = {.base = opening->parts, .length = sizeof opening->own}};
    endpoint_leave(opening->endpoint, 0);
    int verdict = weir_collective_run(opening->team, &gather);
    gate_enter(&opening->endpoint->gate);
    if (!verdict)
        verdict = opening_verdict(opening->parts, opening->team->rank, opening->team->ranks);
    return status ? FAIL(verdict, "%s", cause) : verdict;
}

static int open_together(struct opening *opening, const struct weir_window_options *options,
                         int status)
{
    const weir_team *team = opening->team;
    struct rma *rma = status ? NULL : rma_of(worker_of(team));
    if (!status)
        status = rma ? opening_begin(rma, options, team->peers, team->rank, team->ranks,
                                     &opening->window, &opening->own)
                     : WEIR_ENOMEM;
    weir_window *window = opening->window;
    if (window)
        window->region.endpoint = opening->endpoint;
    if ((status = confer(opening, status)) || !window) /* a rank with no window has a status */
        return status;
    status = rma_opening_join(window, opening->parts, team->ranks);
    if (window->flavor != WEIR_SHARED)
        return status;
    if (!status)
        status = opening_allocate_shared(window, opening->parts, &opening->own);
    if ((status = confer(opening, status)))
        return status;
    return confer(opening, opening_map_shared(window, opening->parts));
}

int weir_window_open(weir_team *team, const struct weir_window_options *options,
                     weir_window **window)
{
    if (!team)
        return FAIL(WEIR_EINVAL, "the team is NULL; pass what weir_team_create() gave");
    struct rma_part few[64];
    struct opening opening = {
        .team = team,
        .endpoint = CONTAINER_OF(team->collectives, weir_endpoint, collectives),
        .parts = team->ranks <= COUNT_OF(few) ? few : malloc(team->ranks * sizeof *few)};
    int status = opening.parts
                     ? endpoint_enter(opening.endpoint)
                     : FAIL(WEIR_ENOMEM, "out of memory for a window of %u ranks", team->ranks);
    if (!status) {
        status = window ? check_struct(options, sizeof *options, "weir_window_options")
                        : FAIL(WEIR_EINVAL, "the call needs a place to put the window");
        status = open_together(&opening, options, status);
        if (window && !status)
            *window = opening.window;
        else if (opening.window)
            rma_window_destroy(opening.window);
        endpoint_leave(opening.endpoint, 0);
    }
    if (opening.parts != few)
        free(opening.parts);
    return status;
}

int weir_window_close(weir_window *window)
{
    int status = enter_team_window(window);
    if (status)
        return status;
    uint32_t flags = WEIR_NOSUCCEED;
    if ((status = window->close_fences && window->epochs.access == ACCESS_FENCE
                      ? epoch_fence(window, &flags)
                      : epoch_check_closed(window, "closing it")))
        return leave_window(window, status);
    window->turns = 0;
    if (!(status = rma_fence_begin(window, WEIR_NOSUCCEED)))
        status = end_fence(window);
    window->agreed = status > 0;
    window_transfer(window)->counters.fences -= window->agreed; /* it counts the program's own */
    return dispose(window, status < 0 ? status : WEIR_OK);
}

int weir_window_query(weir_window *window, uint32_t rank, struct weir_window_part *part)
{
    if (!part || part->size < sizeof *part)
        return FAIL(WEIR_EINVAL, "pass a struct weir_window_part, with its size set");
    int status = enter_team_window(window);
    if (status)
        return status;
    if (rank == WEIR_ALL_RANKS) {
        for (rank = 0; rank < window->ranks && !window->members[rank].length;)
            rank++;
        rank = rank < window->ranks ? rank : 0;
    }
    if (!(status = window_check_rank(window, rank))) {
        const struct member *member = &window->members[rank];
        part->base = member->reach == REACH_MAPPED ? (void *)member->memory : NULL;
        part->length = member->length;
        part->unit = member->unit;
    }
    return leave_window(window, status);
}

static int change_attached(weir_window *window, const void *base, size_t length, bool attaches)
{
    int status = enter_team_window(window);
    if (status)
        return status;
    struct attached *attached = &window->members[window->rank].attached;
    if (window->flavor != WEIR_DYNAMIC)
        status = FAIL(WEIR_EFLAVOR, "only a dynamic window has memory attached; open one");
    else if (attaches)
        status = attached_add(attached, window->control, (uintptr_t)base, length);
    else
        status = attached_remove(attached, window->control, (uintptr_t)base);
    return leave_window(window, status);
}

int weir_window_attach(weir_window *window, void *base, size_t length)
{
    if (checker_is_present)
        checker_define(base, length);
    return change_attached(window, base, length, true);
}

int weir_window_detach(weir_window *window, const void *base)
{
    return change_attached(window, base, 0, false);
}
