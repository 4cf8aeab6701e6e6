/*
 * Arrivals, and credits, which keep one peer from filling the receive queue. Every peer has a few,
 * with no buffers behind them. Busy ones borrow more, which do have buffers, and give them back
 * when they fall silent.
 */
#include <stdlib.h>
#include <string.h>

#include "host/transport/rdma/parts.h"

/* An arrival that has left the card's queue, and that no handler has seen. */
struct rdma_aside {
    STAILQ_ENTRY(rdma_aside) sibling;
    struct rdma_arrival arrival;
    _Alignas(struct wire_message) char bytes[];
};

static void borrow(struct rdma_peer *peer)
{
    struct rdma *rdma = peer->rdma;
    const uint32_t credits = smaller(peer->credits, WIRE_MOST_CREDITS - peer->credits);
    const uint32_t wanted = RDMA_LEAST_BUFFERS + rdma->borrowed + credits;
    if (wanted > rdma->most_buffers || !rdma_buffers_grow(rdma, wanted))
        return;
    rdma->borrowed += credits;
    peer->credits += credits;
}

/* Down to those that have been granted and are yet to be used. */
static void repay(struct rdma_peer *peer, uint32_t outstanding)
{
    const uint32_t kept = larger(outstanding, RDMA_RESTING_CREDITS);
    ASSERT(kept <= peer->credits && peer->credits - kept <= peer->rdma->borrowed);
    peer->rdma->borrowed -= peer->credits - kept;
    peer->credits = kept;
}

void rdma_credits_close(struct rdma_peer *peer)
{
    repay(peer, 0);
}

bool rdma_grant_credits(struct rdma_peer *peer)
{
    return rdma_post_control(peer, WIRE_CREDITS, 0, RDMA_FOR_CREDITS);
}

void rdma_release_credits(struct rdma_peer *peer)
{
    const bool has_surplus = rdma_before(peer->used + RDMA_RESTING_CREDITS, peer->limit);
    const uint32_t surplus = has_surplus ? peer->limit - peer->used - RDMA_RESTING_CREDITS : 0;
    if (!surplus && !peer->borrows)
        return;
    peer->hungry = false;
    if (!rdma_post_control(peer, WIRE_RELEASE, surplus, RDMA_FOR_CREDITS))
        return;
    peer->used += surplus;
    peer->borrows = false;
}

static void count_consumed(struct rdma_peer *peer, uint32_t credits)
{
    peer->consumed += credits;
    atomic_store_explicit(&peer->mailbox->consumed, peer->consumed, memory_order_relaxed);
}

static bool take_release(struct rdma_peer *peer, uint64_t surplus)
{
    const uint32_t outstanding =
        rdma_before(peer->consumed, peer->granted) ? peer->granted - peer->consumed : 0;
    if (surplus > outstanding)
        return false;
    count_consumed(peer, (uint32_t)surplus);
    repay(peer, outstanding - (uint32_t)surplus);
    return true;
}

/* Returns whether the message used one of the peer's credits. */
static bool deliver_message(struct rdma_peer *peer, const struct wire_message *message,
                            size_t length)
{
    struct rdma *rdma = peer->rdma;
    if (rdma_before(peer->limit, message->limit))
        peer->limit = message->limit;
    if (UNLIKELY(message->hungry))
        borrow(peer);

    if (LIKELY(message->kind == WIRE_MESSAGE && length <= TRANSPORT_MAX_PAYLOAD)) {
        rdma->handlers.message(rdma->context, &peer->connection, &message->header, message + 1,
                               length);
        return true;
    }
    if (message->kind == WIRE_FILLED && length == sizeof(struct wire_filled)) {
        rdma_slot_written(peer, &message->header, (const struct wire_filled *)(message + 1));
        return true;
    }
    if (message->kind != WIRE_CREDITS &&
        !(message->kind == WIRE_RELEASE && take_release(peer, message->header.word[0])))
        rdma_peer_fail(peer, WEIR_EPEER, "the peer sent a malformed message");
    return false;
}

/* Likewise. */
static bool dispatch(struct rdma_peer *peer, const struct rdma_arrival *arrival,
                     const struct wire_message *message)
{
    struct rdma *rdma = peer->rdma;
    if (UNLIKELY(arrival->status != IBV_WC_SUCCESS)) {
        rdma_peer_fail(peer, WEIR_EPEER, "the card refused what the peer sent (%s)",
                       ibv_wc_status_str(arrival->status));
        return false;
    }
    if (arrival->is_immediate) {
        if (LIKELY(!peer->released))
            rdma->handlers.immediate(rdma->context, &peer->connection, arrival->immediate);
        return !peer->released;
    }
    if (UNLIKELY(arrival->length < sizeof *message)) {
        rdma_peer_fail(peer, WEIR_EPEER, "the peer sent a message without a header");
        return false;
    }
    /* An earlier connection may have used the same XRC queue pair. */
    if (UNLIKELY(message->token != (uint16_t)peer->token))
        return false;
    if (UNLIKELY(message->kind == WIRE_FIN)) {
        rdma_peer_has_left(peer);
        return false;
    }
    return !peer->released && deliver_message(peer, message, arrival->length - sizeof *message);
}

RDMA_INLINE void deliver(struct rdma *rdma, const struct rdma_arrival *arrival, const void *bytes,
                         bool in_buffer)
{
    /* This may be the answer to an operation, whose completion is in the other queue. */
    if (rdma->work)
        rdma_drain_completions(rdma);
    struct rdma_entry *entry = rdma_map_find(&rdma->responders_by_number, arrival->queue_pair);
    struct rdma_peer *peer = entry ? CONTAINER_OF(entry, struct rdma_responder, entry)->peer : NULL;
    rdma->delivering = true;
    const bool counted = peer && dispatch(peer, arrival, bytes);
    rdma->delivering = false;
    /* The buffer goes back before its credit can. */
    if (in_buffer)
        rdma->path->return_buffer(rdma, arrival->buffer);
    if (counted)
        count_consumed(peer, 1);
    if (peer && UNLIKELY(rdma_owes_credits(peer)) && !(peer->ready && rdma_grant_credits(peer)))
        rdma_make_blocked(peer);
}

int rdma_deliver_aside(struct rdma *rdma)
{
    int done = 0;
    for (struct rdma_aside *aside; (aside = STAILQ_FIRST(&rdma->aside)); done++) {
        STAILQ_REMOVE_HEAD(&rdma->aside, sibling);
        deliver(rdma, &aside->arrival, aside->bytes, false);
        free(aside);
    }
    return done;
}

void rdma_deliver(struct rdma *rdma, const struct rdma_arrival *arrival)
{
    if (UNLIKELY(!STAILQ_EMPTY(&rdma->aside)))
        rdma_deliver_aside(rdma);
    const struct ibv_sge buffer = rdma_buffer(rdma, arrival->buffer);
    deliver(rdma, arrival, rdma_piece_address(&buffer), true);
}

int rdma_drain_arrivals(struct rdma *rdma)
{
    const int earlier = rdma_deliver_aside(rdma);
    uint32_t done = 0;
    for (struct rdma_arrival arrival;
         done < rdma->buffers && rdma->path->next_arrival(rdma, &arrival); done++)
        rdma_deliver(rdma, &arrival);
    return earlier + (int)done;
}

void rdma_set_arrivals_aside(struct rdma *rdma)
{
    for (uint32_t done = 0; done < rdma->buffers; done++) {
        /* An arrival cannot be put back, so its room is found first. */
        struct rdma_aside *aside = malloc(sizeof *aside + RDMA_BUFFER_SIZE);
        if (!aside || !rdma->path->next_arrival(rdma, &aside->arrival)) {
            free(aside);
            return;
        }
        const struct rdma_arrival *arrival = &aside->arrival;
        const struct ibv_sge buffer = rdma_buffer(rdma, arrival->buffer);
        const size_t length =
            arrival->status || arrival->is_immediate ? 0 : smaller(arrival->length, buffer.length);
        memcpy(aside->bytes, rdma_piece_address(&buffer), length);
        rdma->path->return_buffer(rdma, arrival->buffer);
        struct rdma_aside *trimmed = realloc(aside, sizeof *aside + length);
        aside = trimmed ? trimmed : aside;
        STAILQ_INSERT_TAIL(&rdma->aside, aside, sibling);
        rdma->countdown = 0;
    }
}
