/* What the calls of weir_rma.h share: the way in, and how they wait. */
#ifndef WEIR_CORE_ONE_SIDED_H
#define WEIR_CORE_ONE_SIDED_H

#include "host/core/endpoint.h"
#include "host/rma/rma.h"

enum { TURNS_PER_HOOK = 64 };

/* A field that this release lacks must be zero. */
static inline int check_struct(const void *structure, size_t own, const char *name)
{
    const size_t *size = structure;
    if (UNLIKELY(!size || *size < own))
        return FAIL(WEIR_EINVAL, "this call needs a struct %s that has its size set", name);
    for (size_t i = own; UNLIKELY(i < *size); i++)
        if (((const char *)size)[i])
            return FAIL(WEIR_EINVAL, "the struct %s has a field that Weir %s lacks; upgrade it",
                        name, weir_version());
    return WEIR_OK;
}

static inline int enter_window(weir_window *window)
{
    if (UNLIKELY(!window))
        return FAIL(WEIR_EINVAL, "the window is NULL; pass what the call that made it gave");
    return endpoint_enter(window->region.endpoint);
}

static inline int enter_team_window(weir_window *window)
{
    if (UNLIKELY(window && !window->flavor))
        return FAIL(WEIR_EFLAVOR, "this call needs a team's window; see weir_window_open()");
    return enter_window(window);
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
    weir_window *window = region->window;
    const bool hooked = window && window->idle && ++window->turns % TURNS_PER_HOOK == 0;
    leave_idly(region, call, rank, 0, endpoint_progress(region->endpoint));
    if (UNLIKELY(hooked))
        window->idle(window->idle_context);
    gate_enter(&region->endpoint->gate);
}

/* Repeats `step`, whose last result was `status`, for as long as it has to wait. */
#define AWAIT(status, window, call, rank, step)                                                    \
    for ((window)->region.waiting_since = 0; (status) == WEIR_EAGAIN; (status) = (step))           \
    take_turn(&(window)->region, call, rank)

static inline int flush(weir_window *window, uint32_t rank)
{
    int status = window_flush_begin(window, rank);
    while (!status && !(status = window_flush_test(window, rank)))
        take_turn(&window->region, "a flush", rank);
    return status < 0 ? status : WEIR_OK;
}

static inline int end_fence(weir_window *window)
{
    int result;
    while (!(result = fence_test(window)))
        take_turn(&window->region, "a fence", WEIR_ALL_RANKS);
    return result;
}

#endif
