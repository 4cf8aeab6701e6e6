/* The calls that synchronise windows. */
#include <stdlib.h>

#include "host/adapters/layer/window.h"

enum {
    ALL_MODES = MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE |
                MPI_MODE_NOSUCCEED,
    EVERY_RANK = INT32_MIN, /* beside MPI's ranks */
};

/* MPI_MODE_NOPRECEDE stays here: programs give it where it is not true, and libraries forgive. */
static inline int fence(const struct window *window, int modes)
{
    if (UNLIKELY(modes & ~ALL_MODES))
        return window_raise(window, MPI_ERR_ASSERT);
    return window_result(window,
                         weir_fence(window->weir, modes & MPI_MODE_NOSUCCEED ? WEIR_NOSUCCEED : 0));
}

static inline bool has_rank(const struct window *window, int rank)
{
    return (uint32_t)rank < window->comm->size || rank == EVERY_RANK;
}

static inline uint32_t rank_of(int rank)
{
    return rank == EVERY_RANK ? WEIR_ALL_RANKS : (uint32_t)rank;
}

static int without_target(const struct window *window, int rank)
{
    return rank == MPI_PROC_NULL ? MPI_SUCCESS : window_raise(window, MPI_ERR_RANK);
}

static inline int lock(const struct window *window, int kind, int rank, int modes)
{
    if (UNLIKELY(kind != MPI_LOCK_EXCLUSIVE && kind != MPI_LOCK_SHARED))
        return window_raise(window, MPI_ERR_LOCKTYPE);
    if (UNLIKELY(modes & ~ALL_MODES))
        return window_raise(window, MPI_ERR_ASSERT);
    if (UNLIKELY(!has_rank(window, rank)))
        return without_target(window, rank);
    const uint32_t flags = (kind == MPI_LOCK_EXCLUSIVE ? WEIR_EXCLUSIVE : 0) |
                           (modes & MPI_MODE_NOCHECK ? WEIR_NOCHECK : 0);
    return window_result(window, weir_lock(window->weir, rank_of(rank), flags));
}

/* An unlock or a flush. */
static inline int finish(const struct window *window, int (*call)(weir_window *, uint32_t),
                         int rank)
{
    if (UNLIKELY(!has_rank(window, rank)))
        return without_target(window, rank);
    const int status = call(window->weir, rank_of(rank));
    return call != weir_unlock && window_forgives(window, status) ? MPI_SUCCESS
                                                                  : window_result(window, status);
}

typedef int group_call(weir_window *, const uint32_t *, uint32_t, uint32_t);

/* A post or a start. */
static int open_towards(const struct window *window, group_call *call, MPI_Group group, int modes)
{
    enum { FEW = 32 };
    int count, few[2 * FEW];
    if (modes & ~ALL_MODES)
        return window_raise(window, MPI_ERR_ASSERT);
    if (group == MPI_GROUP_NULL || library.Group_size(group, &count) != MPI_SUCCESS)
        return window_raise(window, MPI_ERR_GROUP);
    int *theirs = count <= FEW ? few : calloc((size_t)count, 2 * sizeof *theirs);
    if (!theirs)
        return window_raise(window, error_out_of_memory("the group of an epoch"));
    int *ours = theirs + count;
    for (int i = 0; i < count; i++)
        theirs[i] = i;
    int code = count ? library.Group_translate_ranks(group, count, theirs, window->group, ours) : 0;
    if (!code)
        code = window_result(window, call(window->weir, (uint32_t *)ours, (uint32_t)count, 0));
    if (theirs != few)
        free(theirs);
    return code;
}

static int test(const struct window *window, int *flag)
{
    const int status = weir_window_test(window->weir);
    *flag = status > 0;
    if (!status)
        library_idle(NULL);
    return window_result(window, status);
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own */
#define EPOCH(name, parameters, arguments, served) \
    FLAT ENTRY(name, parameters) \
    { \
        const struct window *window = window_find(win); \
        return LIKELY(window) ? (served) : THEIRS(name) arguments; \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

EPOCH(Win_fence, (int modes, MPI_Win win), (modes, win), fence(window, modes))
EPOCH(Win_lock, (int kind, int rank, int modes, MPI_Win win), (kind, rank, modes, win),
      lock(window, kind, rank, modes))
EPOCH(Win_lock_all, (int modes, MPI_Win win), (modes, win),
      lock(window, MPI_LOCK_SHARED, EVERY_RANK, modes))
EPOCH(Win_unlock, (int rank, MPI_Win win), (rank, win), finish(window, weir_unlock, rank))
EPOCH(Win_unlock_all, (MPI_Win win), (win), finish(window, weir_unlock, EVERY_RANK))
EPOCH(Win_flush, (int rank, MPI_Win win), (rank, win), finish(window, weir_flush, rank))
EPOCH(Win_flush_all, (MPI_Win win), (win), finish(window, weir_flush, EVERY_RANK))
EPOCH(Win_flush_local, (int rank, MPI_Win win), (rank, win), finish(window, weir_flush_local, rank))
EPOCH(Win_flush_local_all, (MPI_Win win), (win), finish(window, weir_flush_local, EVERY_RANK))
EPOCH(Win_sync, (MPI_Win win), (win), window_result(window, weir_window_sync(window->weir)))
EPOCH(Win_post, (MPI_Group group, int modes, MPI_Win win), (group, modes, win),
      open_towards(window, weir_window_post, group, modes))
EPOCH(Win_start, (MPI_Group group, int modes, MPI_Win win), (group, modes, win),
      open_towards(window, weir_window_start, group, modes))
EPOCH(Win_complete, (MPI_Win win), (win), window_result(window, weir_window_complete(window->weir)))
EPOCH(Win_wait, (MPI_Win win), (win), window_result(window, weir_window_wait(window->weir)))
EPOCH(Win_test, (MPI_Win win, int *flag), (win, flag),
      flag ? test(window, flag) : window_raise(window, MPI_ERR_ARG))
/* clang-format on */
