/* The calls that synchronise a window. */
#include "host/core/one_sided.h"
#include "host/rma/checked.h"

/* These fences order memory between processes, which ThreadSanitizer does not follow anyway. */
#if defined(__SANITIZE_THREAD__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wtsan"
#endif

/* A program may spin on a window with calls that never wait, for something that needs progress. */
enum {
    UNHINDERED_CALLS_PER_TURN = 128,
    SYNCS_COUNT_AS = 8 /* since that is how most of them spin */
};

ASIDE static void let_others_on(weir_window *window)
{
    window->region.waiting_since = 0;
    window->turns = TURNS_PER_HOOK - 1;
    take_turn(&window->region, "a flush", WEIR_ALL_RANKS);
}

static inline int leave_after_sync(weir_window *window, int status)
{
    if (UNLIKELY(++window->unhindered_calls % UNHINDERED_CALLS_PER_TURN == 0) && !status)
        let_others_on(window);
    return leave_window(window, status);
}

static inline bool is_flushed(const weir_window *window, uint32_t rank, bool locally)
{
    if (rank == WEIR_ALL_RANKS)
        return window->pending == (locally ? window->copied : 0);
    return window->members[rank].pending == (locally ? window->members[rank].copied : 0);
}

ASIDE static void await_flush(weir_window *window, uint32_t rank, bool locally)
{
    for (window->region.waiting_since = 0; !is_flushed(window, rank, locally);)
        take_turn(&window->region, "a flush", rank);
}

static inline int flush_under_lock(weir_window *window, uint32_t rank, bool locally)
{
    if (UNLIKELY(window->pending))
        await_flush(window, rank, locally);
    return UNLIKELY(window->status) ? window_take_error(window) : WEIR_OK;
}

/* No later load may pass a put that was a store. A shared window is also stored to by its user. */
static inline void order_accesses(weir_window *window)
{
    if (window->stored || window->flavor == WEIR_SHARED)
        atomic_thread_fence(memory_order_seq_cst);
    else
        atomic_thread_fence(memory_order_acq_rel);
    window->stored = false;
}

FLAT int weir_flush(weir_window *window, uint32_t rank)
{
    int status = enter_window(window);
    if (UNLIKELY(status))
        return status;
    if (!window->flavor)
        return leave_window(window, flush(window, rank));
    if (LIKELY(!(status = epoch_check_locked(window, rank, "a flush"))))
        status = flush_under_lock(window, rank, false);
    order_accesses(window);
    return leave_after_sync(window, status);
}

FLAT int weir_flush_local(weir_window *window, uint32_t rank)
{
    int status = enter_team_window(window);
    if (UNLIKELY(status))
        return status;
    if (LIKELY(!(status = epoch_check_locked(window, rank, "a flush"))))
        status = flush_under_lock(window, rank, true);
    atomic_thread_fence(memory_order_acquire); /* no later access may pass a get that was a load */
    return leave_after_sync(window, status);
}

int weir_window_sync(weir_window *window)
{
    const int status = enter_team_window(window);
    if (UNLIKELY(status))
        return status;
    atomic_thread_fence(memory_order_seq_cst);
    window->unhindered_calls |= SYNCS_COUNT_AS - 1;
    return leave_after_sync(window, window_note_sync(window, WEIR_OK));
}

int weir_lock(weir_window *window, uint32_t rank, uint32_t flags)
{
    uint32_t next = 0;
    int status = enter_team_window(window);
    if (UNLIKELY(status))
        return status;
    if (LIKELY(!(status = epoch_lock(window, rank, flags))))
        status = epoch_await_lock(window, rank, &next);
    AWAIT(status, window, "a lock", rank, epoch_await_lock(window, rank, &next));
    return leave_window(window, rank == window->rank || rank == WEIR_ALL_RANKS
                                    ? window_note_sync(window, status)
                                    : status);
}

int weir_unlock(weir_window *window, uint32_t rank)
{
    int status = enter_team_window(window);
    if (UNLIKELY(status))
        return status;
    if (UNLIKELY(status = epoch_check_unlock(window, rank)))
        return leave_window(window, status);
    status = flush_under_lock(window, rank, false);
    order_accesses(window);
    epoch_unlock(window, rank);
    return leave_after_sync(window, status);
}

static int begin_fence(weir_window *window, uint32_t flags)
{
    const int status = window->flavor ? epoch_fence(window, &flags) : WEIR_OK;
    window->turns = 0;
    return UNLIKELY(status) ? status : rma_fence_begin(window, flags);
}

int weir_fence(weir_window *window, uint32_t flags)
{
    int status = enter_window(window);
    if (UNLIKELY(status))
        return status;
    status = begin_fence(window, flags);
    return leave_window(window, status ? status : window_note_sync(window, end_fence(window)));
}

int weir_fence_begin(weir_window *window, uint32_t flags)
{
    const int status = enter_window(window);
    return status ? status : leave_window(window, begin_fence(window, flags));
}

int weir_fence_test(weir_window *window)
{
    int result = enter_window(window);
    if (UNLIKELY(result))
        return result;
    if ((result = fence_test(window)))
        return leave_window(window, window_note_sync(window, result));
    const bool worked = endpoint_progress(window->region.endpoint);
    return leave_idly(&window->region, "a fence", WEIR_ALL_RANKS, fence_test(window), worked);
}

int weir_fence_end(weir_window *window)
{
    const int status = enter_window(window);
    return status ? status : leave_window(window, window_note_sync(window, end_fence(window)));
}

static int enter_with_no_flags(weir_window *window, uint32_t flags)
{
    return flags ? FAIL(WEIR_EINVAL, "this call takes no flags, and was given %#x", flags)
                 : enter_team_window(window);
}

int weir_window_post(weir_window *window, const uint32_t *ranks, uint32_t count, uint32_t flags)
{
    const int status = enter_with_no_flags(window, flags);
    return status ? status : leave_window(window, epoch_post(window, ranks, count));
}

int weir_window_start(weir_window *window, const uint32_t *ranks, uint32_t count, uint32_t flags)
{
    const int status = enter_with_no_flags(window, flags);
    return status ? status : leave_window(window, epoch_start(window, ranks, count));
}

static uint32_t last_of(const uint32_t *ranks, uint32_t count)
{
    return count ? ranks[count - 1] : WEIR_ALL_RANKS;
}

int weir_window_complete(weir_window *window)
{
    int status = enter_team_window(window);
    if (status)
        return status;
    status = epoch_complete(window);
    AWAIT(status, window, "a complete",
          last_of(window->epochs.targets, window->epochs.target_count), epoch_complete(window));
    return leave_window(window, status);
}

int weir_window_wait(weir_window *window)
{
    int status = enter_team_window(window);
    if (status)
        return status;
    status = epoch_wait(window);
    AWAIT(status, window, "a wait", last_of(window->epochs.origins, window->epochs.origin_count),
          epoch_wait(window));
    return leave_window(window, window_note_sync(window, status));
}

int weir_window_test(weir_window *window)
{
    int status = enter_team_window(window);
    if (status)
        return status;
    if ((status = epoch_wait(window)) == WEIR_EAGAIN) {
        window->region.waiting_since = 0;
        take_turn(&window->region, "a test", WEIR_ALL_RANKS);
        status = epoch_wait(window);
    }
    window_note_sync(window, status);
    return leave_window(window, status == WEIR_EAGAIN ? 0 : status ? status : 1);
}
