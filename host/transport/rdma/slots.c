/* Slots. Without XRC a slot is only a name, which the sender cites after writing to the buffer. */
#include <sched.h>
#include <stdlib.h>

#include "host/transport/rdma/slot_queues.h"

#define DRAIN_WAIT (200 * MILLISECOND)

/* Without XRC a name is an index plus a multiple of MOST_SLOTS, so that an old one is noticed. */
enum { DEFAULT_SLOTS = 128, MOST_SLOTS = 4096 };

int rdma_slots_open(struct rdma *rdma, int count)
{
    size_t wanted = smaller(count < 0 ? DEFAULT_SLOTS : count, MOST_SLOTS);
    if (rdma->xrc)
        wanted = smaller(wanted, smaller(rdma->port.limits.max_srq - 1, rdma_deepest_queue(rdma)));
    struct rdma_slots *slots = calloc(1, sizeof *slots + wanted * sizeof *slots->all);
    if (!slots)
        return FAIL(WEIR_ENOMEM, "out of memory for %zu slots", wanted);
    TAILQ_INIT(&slots->free);
    TAILQ_INIT(&slots->landed);
    slots->count = wanted;
    for (uint32_t index = 0; index < wanted; index++) {
        slots->all[index].visible.name = index - 2U * MOST_SLOTS; /* soon to wrap */
        TAILQ_INSERT_TAIL(&slots->free, &slots->all[index], sibling);
    }
    rdma->slots = slots;
    return WEIR_OK;
}

void rdma_slots_close(struct rdma *rdma)
{
    if (rdma->slots)
        rdma_slot_queues_close(rdma->slots);
    free(rdma->slots);
}

static bool is_recycling(const struct rdma_slots *slots)
{
    for (unsigned index = 0; index < slots->count; index++)
        if (slots->all[index].stage == RDMA_SLOT_CLOSED)
            return true;
    return false;
}

/* A drain takes the card a microsecond or so, which is worth waiting for. */
static struct rdma_slot *first_free(struct rdma *rdma)
{
    struct rdma_slots *slots = rdma->slots;
    if (TAILQ_EMPTY(&slots->free) && slots->draining) {
        uint64_t deadline = now_ns() + DRAIN_WAIT;
        while (TAILQ_EMPTY(&slots->free) && is_recycling(slots) && now_ns() < deadline)
            if (!rdma_slots_harvest(rdma))
                sched_yield();
    }
    return TAILQ_FIRST(&slots->free);
}

int rdma_slot_open(struct connection *connection, const struct transport_region *region,
                   void *buffer, size_t length, struct transport_slot **slot)
{
    struct rdma_peer *peer = rdma_peer_of(connection);
    struct rdma *rdma = peer->rdma;
    size_t longest = peer->their_token ? peer->profile.max_transfer : rdma->profile.max_transfer;
    if (rdma->xrc && length > longest - sizeof(struct wire_message))
        return FAIL(WEIR_ELIMIT, "a slot of %zu bytes is more than one transfer can fill", length);
    if (length && !region)
        return FAIL(WEIR_EINVAL, "a slot's buffer needs a region");
    struct rdma_slot *chosen = first_free(rdma);
    if (!chosen)
        return FAIL(WEIR_ELIMIT, "all %u slots are in use", rdma->slots->count);
    if (rdma->xrc) {
        int status =
            rdma_slot_arm(rdma, chosen, rdma_piece(buffer, length, length ? region->local_key : 0));
        if (status)
            return status;
        rdma->countdown = 0;
    } else {
        chosen->visible.name += MOST_SLOTS;
    }
    ASSERT(chosen->stage == RDMA_SLOT_FREE);
    TAILQ_REMOVE(&rdma->slots->free, chosen, sibling);
    chosen->visible.owner = NULL;
    chosen->peer = peer->stage == RDMA_ENDED ? NULL : peer;
    peer->silence = 0; /* it is awaited */
    chosen->length = length;
    chosen->stage = RDMA_SLOT_OPEN;
    *slot = &chosen->visible;
    return WEIR_OK;
}

void rdma_slot_close(struct transport *transport, struct transport_slot *slot)
{
    struct rdma *rdma = rdma_of(transport);
    struct rdma_slot *own = CONTAINER_OF(slot, struct rdma_slot, visible);
    ASSERT(own->stage != RDMA_SLOT_FREE && own->stage != RDMA_SLOT_CLOSED);
    if (own->armed)
        rdma_slots_harvest(rdma);
    if (own->stage == RDMA_SLOT_LANDED)
        TAILQ_REMOVE(&rdma->slots->landed, own, sibling);
    own->stage = RDMA_SLOT_CLOSED;
    own->peer = NULL;
    if (own->armed)
        rdma_slot_disarm(rdma, own);
    rdma_slot_recycle(rdma->slots, own);
}

bool rdma_slots_listening(const struct rdma *rdma)
{
    return rdma->slots->armed || rdma->slots->draining || !TAILQ_EMPTY(&rdma->slots->landed);
}

int rdma_slots_poll(struct rdma *rdma)
{
    struct rdma_slots *slots = rdma->slots;
    int done = slots->armed || slots->draining ? rdma_slots_harvest(rdma) : 0;
    /* A fill may be the answer to an operation, whose completion is in another queue. */
    if (!TAILQ_EMPTY(&slots->landed))
        done += rdma_drain_completions(rdma);
    for (unsigned left = slots->count; left && !TAILQ_EMPTY(&slots->landed); left--, done++) {
        struct rdma_slot *slot = TAILQ_FIRST(&slots->landed);
        TAILQ_REMOVE(&slots->landed, slot, sibling);
        slot->stage = RDMA_SLOT_SPENT;
        /* The handler may close the slot and open it again. */
        struct transport_header header = rdma_slot_header(slots, slot)->header;
        if (slot->peer)
            rdma->handlers.filled(rdma->context, &slot->visible, &header, slot->length);
    }
    return done;
}

void rdma_slot_written(struct rdma_peer *peer, const struct transport_header *header,
                       const struct wire_filled *filled)
{
    struct rdma *rdma = peer->rdma;
    uint32_t index = filled->slot % MOST_SLOTS;
    struct rdma_slot *slot = index < rdma->slots->count ? &rdma->slots->all[index] : NULL;
    if (rdma->xrc || !slot || slot->stage != RDMA_SLOT_OPEN || slot->peer != peer ||
        slot->visible.name != filled->slot || filled->length > slot->length) {
        rdma_peer_fail(peer, WEIR_EPEER, "the peer overfilled a slot, or filled one not its own");
        return;
    }
    slot->stage = RDMA_SLOT_SPENT;
    rdma->handlers.filled(rdma->context, &slot->visible, header, filled->length);
}

void rdma_slots_forget(struct rdma_peer *peer)
{
    struct rdma_slots *slots = peer->rdma->slots;
    for (unsigned index = 0; index < slots->count; index++)
        if (slots->all[index].peer == peer)
            slots->all[index].peer = NULL;
}
