/*
 * The top of the folder. It joins host/worker, hands what arrives to the part that it is for, and
 * moves each window on afterwards. The parts below only count what has happened.
 */
#include <stdlib.h>

#include "host/base/random.h"
#include "host/rma/rma.h"

static bool awaits_its_epoch(uint8_t type)
{
    return type != RMA_TERMS && type != RMA_MOVED && type != RMA_RETIRE && type != RMA_RETIRED &&
           type != RMA_GRANT && type != RMA_NUDGE;
}

/* NULL if the key is wrong, or retired: then only the answers to RMA_RETIRE still get through. */
static struct weir_region *addressee(const struct rma *rma, const union rma_header *header)
{
    struct weir_region *region = region_at(rma, header->key);
    if (!region || region->key != header->key || !region->window != !(header->flags & RMA_WINDOW))
        return NULL;
    return region->retired && header->type != RMA_RETIRED ? NULL : region;
}

ASIDE static void dispatch_other(struct rma *rma, struct weir_region *region, struct peer *peer,
                                 const union rma_header *header, const void *payload, size_t length)
{
    struct weir_window *window = region ? region->window : NULL;
    struct member *sender;
    switch (header->type) {
    case RMA_REPLY:
        access_on_reply(rma, peer, header, payload, length);
        break;
    case RMA_ASK:
    case RMA_MOVE:
    case RMA_RETIRED:
        buckets_on_message(window, peer, header, payload, length);
        break;
    case RMA_TERMS:
    case RMA_MOVED:
    case RMA_RETIRE:
        hoses_on_message(window, peer, header, payload, length);
        break;
    case RMA_PIECE:
        remote_serve(window, peer, header, payload, length);
        break;
    case RMA_LOCK:
    case RMA_GRANT:
    case RMA_UNLOCK:
    case RMA_NUDGE:
        lock_on_message(window, peer, header, payload, length);
        break;
    case RMA_POST:
    case RMA_COMPLETE:
        if ((sender = window_sender(window, peer, header)))
            epoch_on_message(sender, header);
        break;
    default:
        serve_request(region, peer, header, payload, length);
    }
}

/* Returns the window whose fence may now go further, if any. */
static inline struct weir_window *dispatch(struct rma *rma, struct peer *peer,
                                           const union rma_header *header, const void *payload,
                                           size_t length)
{
    struct weir_region *region = addressee(rma, header);
    struct weir_window *window = region ? region->window : NULL;
    if (window && UNLIKELY(window_is_behind(window, header->epoch)) &&
        awaits_its_epoch(header->type)) {
        if (window_hold(window, peer, header, payload, length))
            return NULL;
        region = NULL;
        window = NULL;
    }
    if (header->type == RMA_PUT || header->type == RMA_COUNT || header->type == RMA_BARRIER) {
        fence_on_message(window, peer, header, payload, length);
        return window;
    }
    dispatch_other(rma, region, peer, header, payload, length);
    return NULL;
}

/*
 * Those that are still early are held again. None can end an epoch, since the next fence has not
 * begun, so each peer's order is kept.
 */
ASIDE static void replay(struct weir_window *window)
{
    for (struct held_message *held = window_take_held(window), *next; held; held = next) {
        next = held->next;
        /* What a peer sent before it closed still counts, but it can get no reply. */
        if (!held->peer->status || held->header.type == RMA_PUT || held->header.type == RMA_COUNT)
            dispatch(window->region.rma, held->peer, &held->header, held->payload, held->length);
        free(held);
    }
}

/* Must run before the next message is dispatched, which would otherwise overtake those held. */
static inline void release_held(struct weir_window *window)
{
    if (UNLIKELY(window->held) && window->held_outdated)
        replay(window);
}

static inline void advance(struct weir_window *window)
{
    fence_advance(window);
    release_held(window);
}

static void stop_polling(struct weir_window *window)
{
    ring_remove(&window->polled);
    ring_init(&window->polled);
}

static int poll_windows(struct task *task)
{
    struct rma *rma = CONTAINER_OF(task, struct rma, polling);
    int count = 0;
    for (struct ring *link = rma->polled.next, *next; link != &rma->polled; link = next) {
        next = link->next;
        struct weir_window *window = CONTAINER_OF(link, struct weir_window, polled);
        const uint8_t phase = window->fence.phase;
        advance(window);
        count += window->fence.phase != phase;
        if (!fence_is_running(window))
            stop_polling(window);
    }
    if (!ring_is_empty(&rma->polled))
        task_schedule(&rma->worker->tasks, task);
    return count;
}

/* Messages move a fence on as they arrive. The end of this rank's own operations is polled for. */
FLAT int rma_fence_begin(struct weir_window *window, uint32_t flags)
{
    const int status = fence_begin(window, flags);
    release_held(window);
    if (UNLIKELY(window->pending || window->networked) && fence_is_running(window)) {
        struct rma *rma = window->region.rma;
        ring_move_to_end(&rma->polled, &window->polled);
        rma->polling.run = poll_windows;
        task_schedule(&rma->worker->tasks, &rma->polling);
    }
    return status;
}

int rma_window_join(struct weir_window *window, const void *descriptors, uint32_t ranks)
{
    const int status = window_join(window, descriptors, ranks);
    release_held(window);
    return status;
}

int rma_opening_join(struct weir_window *window, const struct rma_part *parts, uint32_t ranks)
{
    const int status = opening_join(window, parts, ranks);
    release_held(window);
    return status;
}

bool rma_window_retire(struct weir_window *window)
{
    if (window->epochs.access == ACCESS_LOCK || window->epochs.access == ACCESS_LOCK_ALL)
        epoch_unlock(window, WEIR_ALL_RANKS);
    const bool retired = window_retire(window);
    release_held(window);
    return retired;
}

void rma_window_destroy(struct weir_window *window)
{
    window->region.retired = true;
    replay(window);
    stop_polling(window);
    window_destroy(window);
}

static void take_failure(struct member *sender, const union rma_header *header, const void *payload,
                         size_t length)
{
    failure_on_message(sender, header, payload, length);
    release_held(sender->window);
}

/* An answer cannot name the window that it is for, only the sender's. */
ASIDE static void on_failure(struct rma *rma, struct peer *peer, const union rma_header *header,
                             const void *payload, size_t length)
{
    struct member *sender = NULL;
    if (header->key) {
        const struct weir_region *region = addressee(rma, header);
        if (region && (sender = window_sender(region->window, peer, header)))
            take_failure(sender, header, payload, length);
        return;
    }
    while ((sender = next_membership(peer, sender)))
        if ((header->flags & RMA_SHORT_KEY ? short_key(sender->key) : sender->key) ==
            header->offset)
            take_failure(sender, header, payload, length);
}

/* The context is NULL until the first call or message. */
static struct rma *heard_by(void *context, struct peer *peer)
{
    struct rma *rma = LIKELY(context) ? context : rma_of(peer->worker);
    if (!rma)
        channel_out_of_memory(peer, weir_last_error());
    return rma;
}

FLAT static void on_message(void *context, struct peer *peer, const union wire_header *wire,
                            const void *payload, size_t length)
{
    struct rma *rma = heard_by(context, peer);
    const union rma_header header = {wire->raw};
    struct weir_window *window;
    if (UNLIKELY(!rma))
        return;
    if (UNLIKELY(header.type == RMA_FAILURE))
        on_failure(rma, peer, &header, payload, length);
    else if ((window = dispatch(rma, peer, &header, payload, length)))
        advance(window);
}

static void on_immediate(void *context, struct peer *peer, uint32_t value)
{
    struct rma *rma = heard_by(context, peer);
    struct weir_window *window = rma ? fence_on_immediate(rma, peer, value) : NULL;
    if (window)
        advance(window);
}

static void on_peer_ended(void *context, struct peer *peer)
{
    (void)context;
    accesses_fail(peer);
    for (struct member *member = NULL; (member = next_membership(peer, member));) {
        lock_on_ended(member);
        member_ended(member);
        advance(member->window);
    }
}

static void destroy(void *context)
{
    struct rma *rma = context;
    for (uint32_t id = 0; id < rma->regions.count; id++) {
        struct weir_region *region = id_table_find(&rma->regions, id);
        if (region && region->window)
            rma_window_destroy(region->window);
        else
            free(region);
    }
    ASSERT(!rma->accesses.used && ring_is_empty(&rma->polled));
    for (struct rma_peer *state; (state = rma->peers); free(state)) {
        rma->peers = state->next;
        mappings_destroy(&state->mappings);
    }
    arenas_destroy(&rma->arenas);
    id_table_destroy(&rma->regions);
    id_table_destroy(&rma->accesses);
    task_cancel(&rma->polling);
    free(rma);
}

void rma_listen(struct worker *worker)
{
    worker->rma.message = on_message;
    worker->rma.immediate = on_immediate;
}

ASIDE struct rma *rma_of(struct worker *worker)
{
    if (LIKELY(worker->rma.context))
        return worker->rma.context;
    struct rma *rma = calloc(1, sizeof *rma);
    if (!rma) {
        error_describe("out of memory for one-sided access");
        return NULL;
    }
    rma->worker = worker;
    ring_init(&rma->polled);
    ring_init(&rma->unsettled);
    ring_init(&rma->arenas);
    /* A key that was meant for another endpoint should not fit here. 2^43 serials remain. */
    rma->serial = random_word() >> (REGION_ID_BITS + 1);
    worker->rma =
        (struct worker_client){.peer_ended = on_peer_ended, .destroy = destroy, .context = rma};
    rma_listen(worker);
    return rma;
}
