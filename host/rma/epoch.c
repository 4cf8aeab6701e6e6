/*
 * The epochs of a team's window: which calls they allow, and when an access may start. Starting an
 * epoch waits for as little as it can. The first access to each rank waits for the rest.
 */
#include "host/rma/team_window.h"

static int out_of_turn(const char *call, const char *why)
{
    return FAIL(WEIR_ESYNC, "%s does not fit the window's epochs: %s", call, why);
}

/* Why no other epoch of access can start, or NULL. */
static inline const char *obstacle(const struct weir_window *window)
{
    static const char *const texts[] = {
        [ACCESS_FENCE] = "accesses have been made since the last fence; end them with another",
        [ACCESS_START] = "an epoch has been started; complete it first",
        [ACCESS_LOCK] = "a rank is locked; unlock it first",
        [ACCESS_LOCK_ALL] = "all ranks are locked; unlock them first"};
    const struct epochs *epochs = &window->epochs;
    if (UNLIKELY(window->fence.phase != FENCE_IDLE))
        return "a fence is under way; end it first";
    return epochs->access == ACCESS_FENCE && !epochs->accessed ? NULL : texts[epochs->access];
}

static inline void enter_epoch(struct weir_window *window, enum access_epoch access)
{
    window->epochs.access = access;
    window->epochs.accessed = false;
    window->epochs.serial++;
}

/* The error of a rank that will never do what is awaited, or else WEIR_EAGAIN. */
static int await(struct member *member)
{
    const int status = channel_connect(member->peer);
    if (!status && member->departed)
        return FAIL(WEIR_EACCESS, "%s has freed the window; close it on all ranks together",
                    member_name(member).text);
    return status ? status : WEIR_EAGAIN;
}

/* A store cannot be held back as a message is, so it waits until its target has left the fence. */
static int await_fence(struct member *member)
{
    const struct weir_window *window = member->window;
    if (!epoch_follows(window->epoch,
                       atomic_load_explicit(&member->control->epoch, memory_order_acquire)))
        return WEIR_OK;
    return window_has_failed(window, (uint8_t)(window->epoch - 1)) ? failure_error(window)
                                                                   : await(member);
}

/*
 * A rank leaves a fence before its puts have landed. An access under a lock could overtake them,
 * also through another window over the same memory, so it first lets all such fences end.
 */
static bool settle(struct rma *rma)
{
    while (!ring_is_empty(&rma->unsettled)) {
        struct weir_window *window =
            CONTAINER_OF(rma->unsettled.next, struct weir_window, unsettled);
        for (; window->settled < window->ranks; window->settled++) {
            struct member *member = &window->members[window->settled];
            if (member->control && await_fence(member) == WEIR_EAGAIN)
                return false;
        }
        ring_remove(&window->unsettled);
        ring_init(&window->unsettled);
    }
    return true;
}

static bool is_locked(const struct member *member)
{
    return member->window->epochs.access == ACCESS_LOCK_ALL || member->lock.wanted;
}

static int admit_passively(struct member *member)
{
    if (member->lock.state == LOCK_NONE && member->window->epochs.unchecked)
        member->lock.state = LOCK_ASSUMED;
    return settle(member->window->region.rma) ? lock_acquire(member) : WEIR_EAGAIN;
}

ASIDE static int admit_otherwise(struct member *member)
{
    if (member->targeted)
        return !member->posts                       ? await(member)
               : settle(member->window->region.rma) ? WEIR_OK
                                                    : WEIR_EAGAIN;
    if (is_locked(member))
        return admit_passively(member);
    return FAIL(WEIR_ESYNC, "no epoch allows an access to %s; first fence, lock it, or start one",
                member_name(member).text);
}

int epoch_admit(struct member *member)
{
    struct weir_window *window = member->window;
    int status = WEIR_OK;
    if (UNLIKELY(window->fence.phase != FENCE_IDLE))
        return out_of_turn("an access", obstacle(window));
    if (window->epochs.access != ACCESS_FENCE)
        status = admit_otherwise(member);
    else if (member->reach == REACH_MAPPED)
        status = await_fence(member);
    if (LIKELY(!status)) {
        member->admitted = window->epochs.serial;
        window->epochs.accessed = true;
    }
    return status;
}

int epoch_check_closed(const struct weir_window *window, const char *call)
{
    const char *why = window->epochs.exposed ? "it has been posted; wait first" : obstacle(window);
    return why ? out_of_turn(call, why) : WEIR_OK;
}

int epoch_fence(struct weir_window *window, uint32_t *flags)
{
    const struct epochs *epochs = &window->epochs;
    if (UNLIKELY(*flags & ~(WEIR_NOPRECEDE | WEIR_NOSUCCEED | WEIR_RAISE) ||
                 (*flags & WEIR_NOPRECEDE && *flags & WEIR_RAISE)))
        return FAIL(WEIR_EINVAL, "a fence does not take the flags %#x", *flags);
    if (epochs->access != ACCESS_FENCE || epochs->exposed || *flags & WEIR_NOPRECEDE ||
        window->fence.phase != FENCE_IDLE) {
        const int status = epoch_check_closed(
            window, *flags & WEIR_NOPRECEDE ? "a fence that claims to end no epoch" : "a fence");
        if (status)
            return status;
    }
    /* Loads and stores cannot be made to wait, so the fence does. */
    if (window->flavor == WEIR_SHARED)
        *flags &= ~WEIR_NOPRECEDE;
    enter_epoch(window, *flags & WEIR_NOSUCCEED ? ACCESS_NONE : ACCESS_FENCE);
    return WEIR_OK;
}

int epoch_lock(struct weir_window *window, uint32_t rank, uint32_t flags)
{
    struct epochs *epochs = &window->epochs;
    const bool all = rank == WEIR_ALL_RANKS;
    if (UNLIKELY(flags & ~(all ? WEIR_NOCHECK : WEIR_NOCHECK | WEIR_EXCLUSIVE)))
        return FAIL(WEIR_EINVAL, "this lock does not take the flags %#x", flags);
    const int status = all ? WEIR_OK : window_check_rank(window, rank);
    if (UNLIKELY(status))
        return status;
    if (all || epochs->access != ACCESS_LOCK) {
        const char *why = obstacle(window);
        if (UNLIKELY(why))
            return out_of_turn("a lock", why);
        enter_epoch(window, all ? ACCESS_LOCK_ALL : ACCESS_LOCK);
    }
    epochs->unchecked = all && flags & WEIR_NOCHECK;
    if (all)
        return WEIR_OK;
    struct member_lock *lock = &window->members[rank].lock;
    if (UNLIKELY(lock->wanted))
        return out_of_turn("a lock", "that rank is locked already; unlock it first");
    lock->wanted = true;
    lock->exclusive = flags & WEIR_EXCLUSIVE;
    lock->state = flags & WEIR_NOCHECK ? LOCK_ASSUMED : LOCK_NONE;
    epochs->locks++;
    return WEIR_OK;
}

/* Of all ranks, those on other nodes are locked only when they are accessed. */
int epoch_await_lock(struct weir_window *window, uint32_t rank, uint32_t *next)
{
    int status = WEIR_OK;
    if (rank != WEIR_ALL_RANKS)
        status = lock_acquire(&window->members[rank]);
    for (; rank == WEIR_ALL_RANKS && !window->epochs.unchecked && *next < window->ranks; ++*next)
        if (window->members[*next].control && (status = lock_acquire(&window->members[*next])))
            break;
    if (UNLIKELY(status && status != WEIR_EAGAIN))
        epoch_unlock(window, rank);
    return status;
}

int epoch_check_locked(const struct weir_window *window, uint32_t rank, const char *call)
{
    const uint8_t access = window->epochs.access;
    const int status = rank == WEIR_ALL_RANKS ? WEIR_OK : window_check_rank(window, rank);
    if (LIKELY(status || access == ACCESS_LOCK_ALL ||
               (access == ACCESS_LOCK &&
                (rank == WEIR_ALL_RANKS || window->members[rank].lock.wanted))))
        return status;
    return out_of_turn(call, "its target is not locked; lock it first");
}

int epoch_check_unlock(const struct weir_window *window, uint32_t rank)
{
    const int status = epoch_check_locked(window, rank, "an unlock");
    if (UNLIKELY(!status && (rank == WEIR_ALL_RANKS) != (window->epochs.access == ACCESS_LOCK_ALL)))
        return out_of_turn("an unlock", "unlock ranks as they were locked, singly or all at once");
    return status;
}

static void unlock(struct member *member)
{
    lock_release(member);
    member->lock.wanted = member->lock.exclusive = false;
    member->admitted = 0;
}

void epoch_unlock(struct weir_window *window, uint32_t rank)
{
    if (rank != WEIR_ALL_RANKS) {
        unlock(&window->members[rank]);
        if (--window->epochs.locks)
            return;
    }
    for (uint32_t each = 0; rank == WEIR_ALL_RANKS && each < window->ranks; each++)
        unlock(&window->members[each]);
    enter_epoch(window, ACCESS_NONE);
}

static int check_group(struct weir_window *window, const uint32_t *ranks, uint32_t count)
{
    int status = count && !ranks ? FAIL(WEIR_EINVAL, "the list of %u ranks is NULL", count) : 0;
    uint32_t listed = 0;
    while (!status && listed < count && !(status = window_check_rank(window, ranks[listed]))) {
        if (window->members[ranks[listed]].listed)
            status = FAIL(WEIR_EINVAL, "rank %u is listed twice; list each once", ranks[listed]);
        else
            window->members[ranks[listed++]].listed = true;
    }
    while (listed)
        window->members[ranks[--listed]].listed = false;
    return status;
}

void epoch_on_message(struct member *sender, const union rma_header *header)
{
    if (header->type == RMA_POST)
        sender->posts++;
    else
        sender->completions++;
}

/* Nobody need be woken: the receiver looks for it when it has to. */
static int notify(struct member *member, enum rma_type type)
{
    const union rma_header header = member_header(member, type);
    if (member_rank(member) == member->window->rank) {
        epoch_on_message(member, &header);
        return WEIR_OK;
    }
    const int status = channel_connect(member->peer);
    if (!status)
        channel_post_with(member->peer, &header, NULL, 0, 0);
    return status;
}

int epoch_post(struct weir_window *window, const uint32_t *ranks, uint32_t count)
{
    struct epochs *epochs = &window->epochs;
    if (epochs->exposed)
        return out_of_turn("a post", "it has been posted already; wait first");
    if ((epochs->access == ACCESS_FENCE || window->fence.phase != FENCE_IDLE) && obstacle(window))
        return out_of_turn("a post", obstacle(window));
    const int status = check_group(window, ranks, count);
    if (status)
        return status;
    if (epochs->access == ACCESS_FENCE)
        enter_epoch(window, ACCESS_NONE);
    epochs->exposed = true;
    epochs->origin_count = count;
    for (uint32_t i = 0; i < count; i++) {
        epochs->origins[i] = ranks[i];
        notify(&window->members[ranks[i]], RMA_POST); /* the wait meets any error again */
    }
    return WEIR_OK;
}

int epoch_start(struct weir_window *window, const uint32_t *ranks, uint32_t count)
{
    struct epochs *epochs = &window->epochs;
    const char *why = obstacle(window);
    const int status = why ? out_of_turn("a start", why) : check_group(window, ranks, count);
    if (status)
        return status;
    enter_epoch(window, ACCESS_START);
    epochs->target_count = count;
    for (uint32_t i = 0; i < count; i++) {
        epochs->targets[i] = ranks[i];
        window->members[ranks[i]].targeted = true;
    }
    return WEIR_OK;
}

static int complete_at(struct member *member)
{
    if (member->pending)
        return WEIR_EAGAIN;
    if (!member->posts)
        return await(member);
    member->posts--;
    return notify(member, RMA_COMPLETE);
}

/* In any order: a target that posts late must not keep the others waiting. */
int epoch_complete(struct weir_window *window)
{
    struct epochs *epochs = &window->epochs;
    if (epochs->access != ACCESS_START)
        return out_of_turn("a complete", "no epoch has been started");
    for (uint32_t i = epochs->target_count; i-- > 0;) {
        struct member *member = &window->members[epochs->targets[i]];
        const int result = complete_at(member);
        if (result == WEIR_EAGAIN)
            continue;
        if (result)
            member_note_error(member, result, weir_last_error());
        member->targeted = false;
        epochs->targets[i] = epochs->targets[--epochs->target_count];
    }
    if (epochs->target_count)
        return WEIR_EAGAIN;
    enter_epoch(window, ACCESS_NONE);
    return window_take_error(window);
}

/* Even after an error it waits for the origins that live, since they may still touch the part. */
int epoch_wait(struct weir_window *window)
{
    struct epochs *epochs = &window->epochs;
    if (!epochs->exposed)
        return out_of_turn("a wait or test", "the window has not been posted");
    for (; epochs->origin_count; epochs->origin_count--) {
        struct member *member = &window->members[epochs->origins[epochs->origin_count - 1]];
        const int status = member->completions ? WEIR_OK : await(member);
        if (status == WEIR_EAGAIN)
            return status;
        if (status)
            epochs->absent = member;
        else
            member->completions--;
    }
    struct member *absent = epochs->absent;
    epochs->absent = NULL;
    epochs->exposed = false;
    const int status = absent ? await(absent) : WEIR_OK;
    if (status == WEIR_EAGAIN)
        return FAIL(WEIR_EUNREACHABLE, "%s could not be reached in time for the epoch",
                    member_name(absent).text);
    return status;
}
