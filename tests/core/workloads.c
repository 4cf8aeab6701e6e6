#include "tests/core/workloads.h"

#include <string.h>

#include "tests/core/trade.h"

static bool trade_once(struct rank *rank, size_t depth)
{
    static struct trade trade;
    trade = (struct trade){.rank = rank, .depth = depth};
    if (trade_open_both(&trade))
        trade_round(&trade, 0, ANY_RANK);
    trade_close(&trade);
    return trade.status;
}

bool trade_messages(struct rank *rank, struct notices *notices)
{
    (void)notices;
    return trade_once(rank, 0);
}

/* Enough messages to fill a ring, and to make the pool of requests and the host's lists grow. */
bool trade_deeply(struct rank *rank, struct notices *notices)
{
    (void)notices;
    return trade_once(rank, 170);
}

/* What a rank exposes: the other reads `given`, and writes the rest. */
struct exposed {
    uint8_t small[40], medium[3000], large[200000], given[100000];
    uint64_t sum;
};

struct sharing {
    struct trade trade;
    weir_window *window;
    struct exposed *in_window, in_region, source, fetched;
};

static void fill(struct exposed *exposed, uint64_t data)
{
    pattern_fill(exposed->small, sizeof exposed->small, data);
    pattern_fill(exposed->medium, sizeof exposed->medium, data);
    pattern_fill(exposed->large, sizeof exposed->large, data);
}

static void check(const struct exposed *exposed, uint64_t data)
{
    pattern_check(exposed->small, sizeof exposed->small, data);
    pattern_check(exposed->medium, sizeof exposed->medium, data);
    pattern_check(exposed->large, sizeof exposed->large, data);
}

#define PART(object, field) offsetof(struct exposed, field), (object).field, sizeof((object).field)
#define TRY(call) trade_succeeds(&sharing->trade, call)

static const uint64_t ONE = 1;
static const struct weir_atomic_request ADD_ONE = {
    sizeof ADD_ONE, WEIR_SUM, WEIR_UINT64, 1, &ONE, 0, 0};

static bool expose(struct sharing *sharing, struct notices *notices)
{
    const struct rank *rank = sharing->trade.rank;
    weir_region *region;
    if (!TRY(weir_window_allocate(rank->endpoint, sizeof(struct exposed), 0,
                                  (void **)&sharing->in_window, &sharing->window)))
        return false;
    pattern_fill(sharing->in_window->given, sizeof sharing->in_window->given, rank->index);
    pattern_fill(sharing->in_region.given, sizeof sharing->in_region.given, rank->index + 2);
    return TRY(weir_window_describe(sharing->window, notices->descriptors[rank->index])) &&
           TRY(weir_region_open(rank->endpoint, &sharing->in_region, sizeof(struct exposed),
                                WEIR_READABLE | WEIR_WRITABLE, &region,
                                &notices->keys[rank->index]));
}

static bool run_epoch(struct sharing *sharing, uint64_t epoch)
{
    weir_window *window = sharing->window;
    const uint32_t other = !sharing->trade.rank->index;
    fill(&sharing->source, epoch);
    memset(&sharing->fetched, 0, sizeof sharing->fetched);
    if (!TRY(weir_fence(window, 0)) ||
        !TRY(weir_put(window, other, PART(sharing->source, small))) ||
        !TRY(weir_put(window, other, PART(sharing->source, medium))) ||
        !TRY(weir_put(window, other, PART(sharing->source, large))) ||
        !TRY(weir_get(window, other, PART(sharing->fetched, given))) ||
        !TRY(weir_accumulate(window, other, offsetof(struct exposed, sum), &ADD_ONE)) ||
        (epoch % 2 && !TRY(weir_flush(window, other))) || !TRY(weir_fence(window, 0)))
        return false;
    check(sharing->in_window, epoch);
    CHECK_EQUAL(sharing->in_window->sum, epoch + 1);
    pattern_check(sharing->fetched.given, sizeof sharing->fetched.given, other);
    return true;
}

static bool access_region(struct sharing *sharing, uint64_t key)
{
    const struct rank *rank = sharing->trade.rank;
    weir_endpoint *endpoint = rank->endpoint;
    const weir_peer peer = rank->peers[!rank->index];
    fill(&sharing->source, key);
    if (!TRY(weir_write(endpoint, peer, key, PART(sharing->source, small), WEIR_INJECT, NULL)) ||
        !TRY(weir_write(endpoint, peer, key, PART(sharing->source, medium), 0, NULL)) ||
        !TRY(weir_write(endpoint, peer, key, PART(sharing->source, large), 0, NULL)) ||
        !TRY(weir_atomic(endpoint, peer, key, offsetof(struct exposed, sum), &ADD_ONE, 0, NULL)) ||
        !TRY(weir_read(endpoint, peer, key, 0, &sharing->fetched, sizeof sharing->fetched,
                       WEIR_ORDERED, NULL)) ||
        !trade_complete(&sharing->trade, 5))
        return false;
    check(&sharing->fetched, key);
    CHECK_EQUAL(sharing->fetched.sum, 1);
    pattern_check(sharing->fetched.given, sizeof sharing->fetched.given, !rank->index + 2);
    return true;
}

bool share_memory(struct rank *rank, struct notices *notices)
{
    static struct sharing state, *sharing = &state;
    sharing->trade = (struct trade){.rank = rank};
    notices->ready[rank->index] = trade_open_both(&sharing->trade) && expose(sharing, notices);
    meet_idly(rank);
    if (notices->ready[0] && notices->ready[1] &&
        access_region(sharing, notices->keys[!rank->index]) &&
        TRY(weir_window_join(sharing->window, notices->descriptors, 2)) && run_epoch(sharing, 0) &&
        run_epoch(sharing, 1) && TRY(weir_fence(sharing->window, WEIR_NOSUCCEED)))
        TRY(weir_window_free(sharing->window));
    trade_close(&sharing->trade);
    return sharing->trade.status;
}
