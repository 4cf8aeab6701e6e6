/*
 * The fence. A signal follows the puts to each rank that was written to, and a reduce-scatter in
 * log2(ranks) rounds tells each rank how many signals to expect. Two ranks need no count: each
 * always signals the other.
 *
 * A rank can leave the count while a put between two others is still in flight. A message of the
 * next epoch then waits at its target (window_hold). A transport operation cannot, so where there
 * are such operations, an epoch with puts ends in a barrier.
 */
#include <stdio.h>

#include "host/rma/window.h"

enum { NEWS = RMA_RAISED | RMA_WROTE };

static void count_message(struct weir_window *window, const struct member *member)
{
    window_transfer(window)->counters.fence_messages++;
    if (UNLIKELY(channel_has_backlog(member->peer)))
        window->fence.backlogged = window->ranks;
}

ASIDE static void send_immediate(struct member *member, bool raised)
{
    const uint32_t signal = short_key(member->key) << SIGNAL_SHIFT | (raised ? SIGNAL_RAISED : 0) |
                            (member->window->epoch & SIGNAL_ODD);
    if (!hoses_signal(member, immediate_of(IMMEDIATE_RMA, signal)))
        window_fail(member->window, WEIR_ENOMEM, "out of memory for a signal to %s",
                    member_name(member).text);
}

static inline void send_signal(struct member *member, bool raised)
{
    struct weir_window *window = member->window;
    if (member->direct)
        send_immediate(member, raised);
    else
        member_send_kept(member, RMA_LAST | (raised ? RMA_RAISED : 0));
    member->written = member->unconfirmed = false;
    count_message(window, member);
}

ASIDE static void signal_the_written(struct weir_window *window)
{
    for (uint32_t i = 0; i < window->written_count; i++) {
        const uint32_t rank = window->written[i];
        send_signal(&window->members[rank], false);
        window->fence.tallies[(rank + window->ranks - window->rank) % window->ranks]++;
    }
}

static void send_signals(struct weir_window *window)
{
    struct fence *fence = &window->fence;
    const bool raised = fence->flags & WEIR_RAISE;
    fence->news[window->epoch & 1] |=
        (raised ? RMA_RAISED : 0) | (window->written_count ? RMA_WROTE : 0);
    if (window->ranks == 2) {
        send_signal(&window->members[!window->rank], raised);
        fence->tallies[0] = 1;
    } else {
        signal_the_written(window);
    }
    window->written_count = 0;
}

static void send_to_round(struct member *member, union rma_header header, const void *payload,
                          size_t length)
{
    channel_post(member->peer, &header, payload, length);
    count_message(member->window, member);
}

/* A tally travels by the bits of its distance, from the lowest. Zeros are not sent. */
static void send_round(struct weir_window *window, enum rma_type type, uint32_t step)
{
    struct fence *fence = &window->fence;
    struct member *member = member_at(window, step);
    struct rma_tally tallies[TRANSPORT_MAX_PAYLOAD / sizeof(struct rma_tally)];
    size_t count = 0;
    union rma_header header = member_header(member, type);
    header.epoch = fence->epoch;
    header.form = (uint8_t)__builtin_ctz(step);
    for (uint64_t far = step; type == RMA_COUNT && far < window->ranks; far += 2 * (uint64_t)step) {
        if (!fence->tallies[far])
            continue;
        if (count == COUNT_OF(tallies)) {
            send_to_round(member, header, tallies, sizeof tallies);
            count = 0;
        }
        tallies[count++] = (struct rma_tally){(uint32_t)far - step, fence->tallies[far]};
        fence->tallies[far] = 0;
    }
    header.flags |= RMA_LAST | fence->news[fence->epoch & 1];
    send_to_round(member, header, count ? tallies : NULL, count * sizeof *tallies);
}

static void watch_sender(const struct member *member)
{
    if (UNLIKELY(member->peer->status))
        window_fail_by(member);
}

/* True once every round is over. */
ASIDE static bool run_rounds(struct weir_window *window, enum rma_type type, uint32_t *heard)
{
    struct fence *fence = &window->fence;
    for (uint32_t step = 1; step < window->ranks; step *= 2) {
        if (!(fence->sent & step))
            send_round(window, type, step);
        fence->sent |= step;
        if (!(*heard & step)) {
            watch_sender(member_at(window, window->ranks - step));
            return false;
        }
    }
    fence->sent = *heard = 0;
    return true;
}

/* Others may be behind if they have puts to collect, or if this rank did not wait for them. */
static void open_epoch(struct weir_window *window, bool others_may_be_behind)
{
    window->epoch++;
    window->held_outdated = true;
    if (!window->control)
        return;
    atomic_store_explicit(&window->control->epoch, window->epoch, memory_order_release);
    if (!others_may_be_behind || window->networked)
        return;
    window->settled = 0;
    if (ring_is_empty(&window->unsettled))
        ring_append(&window->region.rma->unsettled, &window->unsettled);
}

static void collect(struct weir_window *window)
{
    struct fence *fence = &window->fence;
    const unsigned parity = window->epoch & 1;
    if (fence->signals[parity] < fence->tallies[0]) {
        if (window->ranks == 2)
            watch_sender(&window->members[!window->rank]);
        return;
    }
    if (window->pending)
        return;
    ASSERT(!window->blocking && !window->written_count && fence->epoch == window->epoch);
    const bool wrote = fence->news[parity] & RMA_WROTE;
    /* In a team's window, a lock may follow any fence. */
    const bool closes = window->networked && window->ranks > 2 && wrote &&
                        (window->flavor || !(fence->flags & WEIR_NOSUCCEED));
    fence->result = fence->news[parity] & RMA_RAISED ? WEIR_FENCE_RAISED : WEIR_FENCE_DONE;
    fence->signals[parity] = fence->tallies[0] = fence->news[parity] = 0;
    fence->lead = 0;
    fence->phase = closes ? FENCE_CLOSING : FENCE_ENDED;
    open_epoch(window, wrote);
}

void fence_advance(struct weir_window *window)
{
    struct fence *fence = &window->fence;
    if (window_has_failed(window, fence->epoch))
        return;
    if (fence->phase == FENCE_DRAINING && !window->blocking) {
        send_signals(window);
        fence->phase = window->ranks == 2 ? FENCE_COLLECTING : FENCE_COUNTING;
    }
    if (fence->phase == FENCE_COUNTING && run_rounds(window, RMA_COUNT, &fence->counted))
        fence->phase = FENCE_COLLECTING;
    if (fence->phase == FENCE_COLLECTING)
        collect(window);
    if (fence->phase == FENCE_CLOSING && run_rounds(window, RMA_BARRIER, &fence->closed))
        fence->phase = FENCE_ENDED;
}

struct member *fence_awaited(struct weir_window *window)
{
    const struct fence *fence = &window->fence;
    if (fence->phase == FENCE_COUNTING || fence->phase == FENCE_CLOSING) {
        const uint32_t last_step = UINT32_C(1) << (31 - __builtin_clz(fence->sent | 1));
        return member_at(window, window->ranks - last_step);
    }
    if (fence->phase == FENCE_ENDED && fence->backlogged)
        return &window->members[fence->backlogged - 1];
    return fence->phase == FENCE_COLLECTING && window->ranks == 2 ? member_at(window, 1) : NULL;
}

/* Keeps the first that fails, and the cause. */
static int connect_member(struct member *member, int earlier, struct member **failed, char *cause)
{
    const int status = channel_connect(member->peer);
    if (earlier || !status)
        return earlier;
    *failed = member;
    snprintf(cause, ERROR_TEXT_SIZE, "%s", weir_last_error());
    return status;
}

/*
 * Also to those that we only hear from: that is how their end is noticed. It goes on after a
 * failure, so that as many as possible can be told the cause.
 */
ASIDE static void connect_neighbours(struct weir_window *window)
{
    char cause[ERROR_TEXT_SIZE];
    struct member *failed = NULL;
    int status = WEIR_OK;
    window->fence.connected = true;
    for (uint32_t step = 1; step < window->ranks; step *= 2) {
        status = connect_member(member_at(window, step), status, &failed, cause);
        status = connect_member(member_at(window, window->ranks - step), status, &failed, cause);
    }
    if (status && failed->peer->status)
        window_fail_by(failed);
    else if (status)
        window_fail(window, status, "cannot connect to %s: %s", member_name(failed).text, cause);
}

/* Accesses that were flushed are over, and need no signal. */
ASIDE static int check_nothing_precedes(struct weir_window *window, uint32_t flags)
{
    bool unfinished = window->pending;
    for (uint32_t i = 0; i < window->written_count; i++)
        unfinished |= window->members[window->written[i]].unconfirmed;
    if (unfinished || flags & WEIR_RAISE)
        return FAIL(WEIR_EINVAL, "a fence with WEIR_NOPRECEDE cannot %s; leave the flag out",
                    unfinished ? "complete the accesses that precede it" : "take WEIR_RAISE");
    while (window->written_count)
        window->members[window->written[--window->written_count]].written = false;
    return WEIR_OK;
}

int fence_begin(struct weir_window *window, uint32_t flags)
{
    struct fence *fence = &window->fence;
    int status = window_check_idle(window);
    if (UNLIKELY(status))
        return status;
    if (UNLIKELY(flags & ~(WEIR_NOPRECEDE | WEIR_NOSUCCEED | WEIR_RAISE)))
        return FAIL(WEIR_EINVAL, "a fence does not take the flags %#x", flags);
    if (flags & WEIR_NOPRECEDE && (status = check_nothing_precedes(window, flags)))
        return status;
    fence->flags = flags;
    fence->epoch = window->epoch;
    window->shut = flags & WEIR_NOSUCCEED;
    if (flags & WEIR_NOPRECEDE &&
        (window->shut || (!window->networked && fence->lead + 1 < LONGEST_LEAD))) {
        fence->result = WEIR_FENCE_DONE;
        fence->phase = FENCE_ENDED;
        if (!window->shut) {
            fence->lead++;
            open_epoch(window, true);
        }
        return WEIR_OK;
    }
    if (UNLIKELY(!fence->connected))
        connect_neighbours(window);
    window->region.waiting_since = 0;
    fence->phase = FENCE_DRAINING;
    fence_advance(window);
    return WEIR_OK;
}

/* The caller may close its endpoint next, which would drop what has not left. */
ASIDE static bool all_has_left(struct weir_window *window)
{
    for (uint32_t *count = &window->fence.backlogged; *count; --*count)
        if (channel_has_backlog(window->members[*count - 1].peer))
            return false;
    return true;
}

int fence_test(struct weir_window *window)
{
    struct fence *fence = &window->fence;
    if (fence->phase == FENCE_ENDED) {
        if (UNLIKELY(fence->backlogged) && !all_has_left(window))
            return 0;
        fence->phase = FENCE_IDLE;
        window_transfer(window)->counters.fences++;
        return UNLIKELY(window->status) ? window_take_error(window) : fence->result;
    }
    if (UNLIKELY(fence->phase == FENCE_IDLE))
        return FAIL(WEIR_EINVAL, "no fence is under way; call weir_fence_begin() first");
    if (!window_has_failed(window, fence->epoch) || window->pending)
        return 0;
    fence->phase = FENCE_IDLE;
    window->status = WEIR_OK; /* accesses that failed are likely a consequence */
    return failure_error(window);
}

static void on_signal(struct weir_window *window, unsigned parity, bool raised)
{
    window->fence.signals[parity]++;
    window->fence.news[parity] |= raised ? RMA_RAISED : 0;
}

struct weir_window *fence_on_immediate(struct rma *rma, struct peer *peer, uint32_t value)
{
    const uint32_t key = value >> SIGNAL_SHIFT;
    const struct weir_region *region = region_at(rma, key);
    if (!region || !region->window || region->retired || short_key(region->key) != key) {
        failure_answer_gone(peer, key, RMA_SHORT_KEY);
        return NULL;
    }
    if (region->window->failure.status)
        failure_answer(region->window, peer);
    on_signal(region->window, value & SIGNAL_ODD, value & SIGNAL_RAISED);
    return region->window;
}

static bool add_tallies(struct weir_window *window, const char *payload, size_t length)
{
    struct rma_tally tally;
    for (size_t at = 0; at + sizeof tally <= length; at += sizeof tally) {
        memcpy(&tally, payload + at, sizeof tally);
        if (tally.distance >= window->ranks)
            return false;
        window->fence.tallies[tally.distance] += tally.signals;
    }
    return true;
}

ASIDE static void on_round(struct weir_window *window, struct peer *peer,
                           const union rma_header *header, const void *payload, size_t length)
{
    struct fence *fence = &window->fence;
    const uint32_t step = UINT32_C(1) << header->form % 32;
    if (step >= window->ranks || member_at(window, window->ranks - step)->peer != peer ||
        !add_tallies(window, payload, length)) {
        channel_reject(peer, "a fence that does not fit the window's group");
        return;
    }
    if (header->type == RMA_BARRIER) {
        fence->closed |= step;
    } else if (header->flags & RMA_LAST) {
        fence->counted |= step;
        fence->news[header->epoch & 1] |= header->flags & NEWS;
    }
}

void fence_on_message(struct weir_window *window, struct peer *peer, const union rma_header *header,
                      const void *payload, size_t length)
{
    char *place;
    if (UNLIKELY(!window)) {
        failure_answer_gone(peer, header->key, 0);
        return;
    }
    if (header->flags & RMA_LAST && window_has_failed(window, header->epoch))
        failure_answer(window, peer);
    if (header->type != RMA_PUT) {
        on_round(window, peer, header, payload, length);
    } else if (UNLIKELY(region_locate(&window->region, header->offset, length, 0, &place))) {
        window_fail(window, WEIR_EACCESS,
                    "a put lies outside the window; every rank must join the same descriptors");
        failure_answer(window, peer);
    } else {
        copy_bytes(place, payload, length);
        if (header->flags & RMA_LAST)
            on_signal(window, header->epoch & 1, header->flags & RMA_RAISED);
    }
}
