/*
 * The lock of a part. A rank that has the control block mapped takes it there. For any other, the
 * owner is a proxy: it stands in the same queue, and looks again whenever it is nudged.
 */
#include "host/rma/team_window.h"

/* How often a waiter looks for the dead, and lets a proxy see whether it may pass a writer. */
#define REVIEW_NS (10 * MILLISECOND)

static void tell(const struct member *member, enum rma_type type, uint8_t form)
{
    union rma_header header = member_header(member, type);
    header.form = form;
    channel_post(member->peer, &header, NULL, 0);
}

/* One that has ended with a claim that keeps `rank` out. A connection is how an end is noticed. */
static const struct member *dead_rival(struct weir_window *window, struct rma_control *control,
                                       uint32_t rank)
{
    for (uint32_t other = 0; other < window->ranks; other++) {
        const struct member *rival = &window->members[other];
        if (other != window->rank && control_conflicts(control, rank, other) &&
            channel_connect(rival->peer) && rival->peer->status &&
            control_conflicts(control, rank, other))
            return rival;
    }
    return NULL;
}

/* The proxy's side. */

static void answer(struct member *asker, const struct member *dead)
{
    const uint32_t rank = dead ? member_rank(dead) : 0;
    union rma_header header = member_header(asker, RMA_GRANT);
    header.form = dead ? REFUSED_TORN : ACCEPTED;
    channel_post(asker->peer, &header, &rank, dead ? sizeof rank : 0);
}

static void stop_asking(struct member *asker, enum proxy_state state)
{
    ring_remove(&asker->lock.among_askers);
    atomic_fetch_sub(&asker->window->control->proxies, 1);
    asker->lock.proxy = state;
}

static bool try_for(struct member *asker)
{
    if (!control_take_turn(asker->window->control, member_rank(asker)))
        return false;
    stop_asking(asker, PROXY_HOLDING);
    answer(asker, NULL);
    return true;
}

static void review_askers(struct weir_window *window)
{
    while (!ring_is_empty(&window->askers) &&
           try_for(CONTAINER_OF(window->askers.next, struct member, lock.among_askers))) {
    }
}

static void release_for(struct member *asker)
{
    if (asker->lock.proxy == PROXY_ASKING)
        stop_asking(asker, PROXY_IDLE);
    asker->lock.proxy = PROXY_IDLE;
    control_release(asker->window->control, member_rank(asker));
    review_askers(asker->window);
}

static void ask_for(struct member *asker, bool exclusive)
{
    struct weir_window *window = asker->window;
    if (control_ask(window->control, member_rank(asker), exclusive)) {
        asker->lock.proxy = PROXY_HOLDING;
        answer(asker, NULL);
        return;
    }
    asker->lock.proxy = PROXY_ASKING;
    ring_append(&window->askers, &asker->lock.among_askers);
    atomic_fetch_add(&window->control->proxies, 1); /* before the look, so no release is missed */
    review_askers(window);
}

static void on_nudge(struct member *sender)
{
    struct weir_window *window = sender->window;
    review_askers(window);
    if (sender->lock.proxy != PROXY_ASKING || try_for(sender))
        return;
    const struct member *dead = dead_rival(window, window->control, member_rank(sender));
    if (dead) {
        answer(sender, dead);
        release_for(sender);
    }
}

void lock_on_ended(struct member *member)
{
    if (member->lock.proxy == PROXY_ASKING)
        release_for(member);
}

/* The origin's side. */

static void on_grant(struct member *target, uint8_t refusal, const void *payload, size_t length)
{
    struct member_lock *lock = &target->lock;
    if (lock->state != LOCK_ASKED)
        return;
    lock->state = refusal ? LOCK_REFUSED : LOCK_HELD;
    lock->dead = UINT32_MAX;
    if (length == sizeof lock->dead)
        memcpy(&lock->dead, payload, length);
}

ASIDE void lock_on_message(struct weir_window *window, struct peer *peer,
                           const union rma_header *header, const void *payload, size_t length)
{
    struct member *sender = window && window->flavor ? window_sender(window, peer, header) : NULL;
    if (!sender) {
        union rma_header refusal = rma_answer(header, RMA_GRANT, 0);
        refusal.form = REFUSED_KEY;
        if (header->type == RMA_LOCK || header->type == RMA_NUDGE)
            channel_post(peer, &refusal, NULL, 0);
    } else if (header->type == RMA_GRANT) {
        on_grant(sender, header->form, payload, length);
    } else if (header->type == RMA_NUDGE) {
        on_nudge(sender);
    } else if ((header->type == RMA_LOCK) != (sender->lock.proxy == PROXY_IDLE)) {
        if (header->type == RMA_LOCK)
            channel_reject(peer, "a request for a lock that it has");
    } else if (header->type == RMA_LOCK) {
        ask_for(sender, header->form);
    } else {
        release_for(sender);
    }
}

void lock_release(struct member *member)
{
    struct weir_window *window = member->window;
    const bool claimed = member->lock.state == LOCK_ASKED || member->lock.state == LOCK_HELD;
    member->lock.state = LOCK_NONE;
    if (!claimed)
        return;
    if (!member->control) {
        tell(member, RMA_UNLOCK, 0);
    } else if (UNLIKELY(control_release(member->control, window->rank))) {
        if (member->control == window->control)
            review_askers(window);
        else if (!channel_connect(member->peer))
            tell(member, RMA_NUDGE, 0);
    }
}

static int refuse(struct member *member, const struct member *dead)
{
    lock_release(member);
    if (!dead)
        return FAIL(WEIR_EACCESS, "%s has freed the window; close it on all ranks together",
                    member_name(member).text);
    return FAIL(WEIR_EPEER, "the lock on the window of %s cannot be had: %s has ended with it",
                member_name(member).text, member_name(dead).text);
}

ASIDE static int await_turn(struct member *member)
{
    struct weir_window *window = member->window;
    struct member_lock *lock = &member->lock;
    if (lock->state == LOCK_REFUSED)
        return refuse(member, lock->dead < window->ranks ? &window->members[lock->dead] : NULL);
    if (member->control && control_take_turn(member->control, window->rank)) {
        lock->state = LOCK_HELD;
        return WEIR_OK;
    }
    if (member->peer->status) {
        lock_release(member);
        return peer_error(member->peer);
    }
    const uint64_t now = now_ns();
    if (!lock->next_review)
        lock->next_review = now + REVIEW_NS;
    if (now < lock->next_review)
        return WEIR_EAGAIN;
    lock->next_review = now + REVIEW_NS;
    if (!member->control) {
        if (!channel_has_backlog(member->peer))
            tell(member, RMA_NUDGE, 0);
        return WEIR_EAGAIN;
    }
    if (member->control != window->control)
        channel_connect(member->peer); /* its end would strand the claims of its proxies */
    if (atomic_load(&member->control->closed))
        return refuse(member, NULL);
    const struct member *dead = dead_rival(window, member->control, window->rank);
    return dead ? refuse(member, dead) : WEIR_EAGAIN;
}

int lock_acquire(struct member *member)
{
    struct member_lock *lock = &member->lock;
    if (lock->state == LOCK_NONE && member->control) {
        const bool held = control_ask(member->control, member->window->rank, lock->exclusive);
        lock->state = held ? LOCK_HELD : LOCK_ASKED;
        lock->next_review = 0;
    } else if (lock->state == LOCK_NONE) {
        const int status = channel_connect(member->peer);
        if (status)
            return status;
        tell(member, RMA_LOCK, lock->exclusive);
        lock->state = LOCK_ASKED;
        lock->next_review = 0;
    }
    return lock->state == LOCK_HELD || lock->state == LOCK_ASSUMED ? WEIR_OK : await_turn(member);
}
