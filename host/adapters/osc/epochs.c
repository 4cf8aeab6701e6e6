#include "host/adapters/osc/epochs.h"
#include "host/adapters/ompi/timing.h"

#include <stdlib.h>

enum { RANKS_ON_STACK = 64 };

static int fence(int modes, ompi_win_t *win)
{
    return window_result(
        weir_fence(window_of(win), (modes & MPI_MODE_NOPRECEDE ? WEIR_NOPRECEDE : 0) |
                                       (modes & MPI_MODE_NOSUCCEED ? WEIR_NOSUCCEED : 0)));
}

/* `ranks` has room for twice the group. */
static bool translate(ompi_group_t *group, ompi_win_t *win, int *ranks)
{
    const int count = ompi_group_size(group);
    int *own = group == win->w_group ? ranks : ranks + count;
    for (int i = 0; i < count; i++)
        own[i] = i;
    if (count && own != ranks)
        ompi_group_translate_ranks(group, count, own, win->w_group, ranks);
    for (int i = 0; i < count; i++) {
        if (ranks[i] >= 0)
            continue;
        plugin_log(WEIR_LOG_ERROR, "rank %d of an epoch's group is not in the window; leave it out",
                   i);
        return false;
    }
    return true;
}

static int with_group(ompi_group_t *group, ompi_win_t *win,
                      int (*call)(weir_window *, const uint32_t *, uint32_t, uint32_t))
{
    const size_t count = (size_t)ompi_group_size(group);
    int few[2 * RANKS_ON_STACK];
    int *ranks = count <= RANKS_ON_STACK ? few : malloc(2 * count * sizeof *ranks);
    if (!ranks)
        return error_out_of_memory("an epoch's group");
    const int code =
        translate(group, win, ranks)
            ? window_result(call(window_of(win), (const uint32_t *)ranks, (uint32_t)count, 0))
            : MPI_ERR_GROUP;
    if (ranks != few)
        free(ranks);
    return code;
}

static int post(ompi_group_t *group, int modes, ompi_win_t *win)
{
    (void)modes;
    return with_group(group, win, weir_window_post);
}

static int start(ompi_group_t *group, int modes, ompi_win_t *win)
{
    (void)modes;
    return with_group(group, win, weir_window_start);
}

static int complete(ompi_win_t *win)
{
    return window_result(weir_window_complete(window_of(win)));
}

static int await_exposure(ompi_win_t *win)
{
    return window_result(weir_window_wait(window_of(win)));
}

static int test_exposure(ompi_win_t *win, int *ended)
{
    const int result = weir_window_test(window_of(win));
    *ended = result > 0;
    return window_result(result);
}

/* Open MPI checks no flush's rank, and Weir would take -1 for all. */
static inline bool is_member(const ompi_win_t *win, int rank)
{
    return LIKELY((unsigned)rank < (unsigned)win->w_group->grp_proc_count);
}

static int result_for_stranger(int rank)
{
    return rank == MPI_PROC_NULL ? MPI_SUCCESS : MPI_ERR_RANK;
}

static inline uint32_t lock_flags(int modes)
{
    return modes & MPI_MODE_NOCHECK ? WEIR_NOCHECK : 0;
}

static int lock(int kind, int rank, int modes, ompi_win_t *win)
{
    const uint32_t flags = lock_flags(modes) | (kind == MPI_LOCK_EXCLUSIVE ? WEIR_EXCLUSIVE : 0);
    return is_member(win, rank) ? window_result(weir_lock(window_of(win), (uint32_t)rank, flags))
                                : result_for_stranger(rank);
}

static int lock_all(int modes, ompi_win_t *win)
{
    return window_result(weir_lock(window_of(win), WEIR_ALL_RANKS, lock_flags(modes)));
}

static inline int at_rank(int (*call)(weir_window *, uint32_t), int rank, ompi_win_t *win)
{
    return is_member(win, rank) ? window_result(call(window_of(win), (uint32_t)rank))
                                : result_for_stranger(rank);
}

static int unlock(int rank, ompi_win_t *win)
{
    return at_rank(weir_unlock, rank, win);
}

static int flush(int rank, ompi_win_t *win)
{
    return at_rank(weir_flush, rank, win);
}

static int flush_local(int rank, ompi_win_t *win)
{
    return at_rank(weir_flush_local, rank, win);
}

static int unlock_all(ompi_win_t *win)
{
    return window_result(weir_unlock(window_of(win), WEIR_ALL_RANKS));
}

static int flush_all(ompi_win_t *win)
{
    return window_result(weir_flush(window_of(win), WEIR_ALL_RANKS));
}

static int flush_local_all(ompi_win_t *win)
{
    return window_result(weir_flush_local(window_of(win), WEIR_ALL_RANKS));
}

static int synchronize(ompi_win_t *win)
{
    return window_result(weir_window_sync(window_of(win)));
}

void epochs_install(ompi_osc_base_module_t *entries)
{
    entries->osc_fence = fence;
    entries->osc_post = post;
    entries->osc_start = start;
    entries->osc_complete = complete;
    entries->osc_wait = await_exposure;
    entries->osc_test = test_exposure;
    entries->osc_lock = lock;
    entries->osc_lock_all = lock_all;
    entries->osc_unlock = unlock;
    entries->osc_unlock_all = unlock_all;
    entries->osc_flush = flush;
    entries->osc_flush_all = flush_all;
    entries->osc_flush_local = flush_local;
    entries->osc_flush_local_all = flush_local_all;
    entries->osc_sync = synchronize;
    timing_install_epochs(entries);
}
