/* A team's window of each flavor, with an epoch of each kind. */
#include <string.h>
#include <weir_coll.h>

#include "tests/core/trade.h"
#include "tests/core/workloads.h"

enum { WORDS = 3000 };
enum epoch { FENCED, POSTED, LOCKED, EPOCHS };

struct windowing {
    struct trade trade;
    weir_team *team;
    weir_window *window;
    weir_layout *alternate;
    uint64_t part[WORDS], ones[WORDS / 2], old[WORDS / 2];
};

#define TRY(call) trade_succeeds(&work->trade, call)

/* The ranks are forked, so `part` has one address in both. */
static bool add_ones(struct windowing *work, uint32_t flavor, uint32_t other, uint32_t flags)
{
    const struct weir_transfer transfer = {.size = sizeof transfer,
                                           .kind = WEIR_ATOMIC,
                                           .operation = WEIR_SUM,
                                           .type = WEIR_UINT64,
                                           .flags = flags,
                                           .rank = other,
                                           .offset =
                                               flavor == WEIR_DYNAMIC ? (uintptr_t)work->part : 0,
                                           .length = sizeof work->ones,
                                           .origin = work->ones,
                                           .result = work->old,
                                           .target_layout = work->alternate};
    return TRY(weir_window_access(work->window, &transfer));
}

static bool run_epoch(struct windowing *work, uint32_t flavor, enum epoch epoch)
{
    weir_window *window = work->window;
    const uint32_t other = !work->trade.rank->index;
    if (epoch == FENCED)
        return TRY(weir_fence(window, 0)) && add_ones(work, flavor, other, 0) &&
               TRY(weir_fence(window, WEIR_NOSUCCEED));
    if (epoch == POSTED)
        return TRY(weir_window_post(window, &other, 1, 0)) &&
               TRY(weir_window_start(window, &other, 1, 0)) && add_ones(work, flavor, other, 0) &&
               TRY(weir_window_complete(window)) && TRY(weir_window_wait(window));
    return TRY(weir_lock(window, other, WEIR_EXCLUSIVE)) &&
           add_ones(work, flavor, other, WEIR_REQUEST) && trade_complete(&work->trade, 1) &&
           TRY(weir_unlock(window, other));
}

static bool use_flavor(struct windowing *work, uint32_t flavor)
{
    const struct weir_window_options options = {
        .size = sizeof options, .flavor = flavor, .base = work->part, .length = sizeof work->part};
    memset(work->part, 0, sizeof work->part);
    if (!TRY(weir_window_open(work->team, &options, &work->window)) ||
        (flavor == WEIR_DYNAMIC &&
         !TRY(weir_window_attach(work->window, work->part, sizeof work->part))))
        return false;
    for (enum epoch epoch = FENCED; epoch < EPOCHS; epoch++) {
        if (!run_epoch(work, flavor, epoch))
            return false;
        for (size_t i = 0; i < COUNT_OF(work->old); i++)
            CHECK_EQUAL(work->old[i], epoch);
    }
    return TRY(weir_window_close(work->window));
}

bool use_team_windows(struct rank *rank, struct notices *notices)
{
    static struct windowing state, *work = &state;
    const struct weir_team_options options = {.size = sizeof options, rank->peers, 2};
    const struct weir_layout_item item = {.size = sizeof item, .count = 1, .length = 8};
    (void)notices;
    work->trade = (struct trade){.rank = rank};
    work->alternate = NULL;
    for (size_t i = 0; i < COUNT_OF(work->ones); i++)
        work->ones[i] = 1;
    bool goes_on = trade_open_both(&work->trade) &&
                   TRY(weir_team_create(rank->endpoint, &options, &work->team)) &&
                   TRY(weir_layout_create(&item, 1, 16, &work->alternate));
    for (uint32_t flavor = WEIR_CREATED; goes_on && flavor <= WEIR_DYNAMIC; flavor++)
        goes_on = use_flavor(work, flavor);
    weir_layout_free(work->alternate);
    trade_close(&work->trade);
    return work->trade.status;
}
