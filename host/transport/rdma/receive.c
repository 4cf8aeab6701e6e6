/*
 * The shared receive queue, and credits. The queue has a buffer for each credit of each peer, so
 * no request ever finds it empty. Every peer has a few credits; busy ones borrow more from a shared
 * pool, and give them back when they fall silent.
 */
#include <string.h>

#include "host/transport/rdma/parts.h"

enum {
    LEAST_CREDITS = 2,
    RESTING_CREDITS = 8,
    SHARED_CREDITS = 192,
    HELD_BACK = 1, /* by the data path */
};

int rdma_add_slab(struct rdma *rdma)
{
    uint32_t count = smaller(RDMA_SLAB_BUFFERS, rdma->most_buffers - rdma->buffers);
    if (!count)
        return FAIL(WEIR_ELIMIT, "%s has no receive buffers for more than %u connections",
                    rdma->port.device, (rdma->promised - rdma->borrowed) / LEAST_CREDITS);
    int status = rdma_block_open(rdma, (size_t)count * RDMA_BUFFER_SIZE, 0,
                                 &rdma->slabs[rdma->buffers / RDMA_SLAB_BUFFERS]);
    for (; !status && count; count--)
        rdma->path->add_buffer(rdma, rdma->buffers++);
    return status;
}

static int promise(struct rdma_peer *peer, uint32_t credits)
{
    struct rdma *rdma = peer->rdma;
    while (rdma->promised + credits + HELD_BACK > rdma->buffers) {
        int status = rdma_add_slab(rdma);
        if (status)
            return status;
    }
    rdma->promised += credits;
    peer->credits += credits;
    ASSERT(peer->credits <= WIRE_MOST_CREDITS);
    return WEIR_OK;
}

static void borrow(struct rdma_peer *peer, uint32_t credits, uint32_t most)
{
    struct rdma *rdma = peer->rdma;
    if (rdma->borrowed + credits <= most && promise(peer, credits) == WEIR_OK)
        rdma->borrowed += credits;
}

static void repay(struct rdma_peer *peer, uint32_t credits)
{
    ASSERT(credits <= peer->credits - LEAST_CREDITS && credits <= peer->rdma->borrowed);
    peer->credits -= credits;
    peer->rdma->promised -= credits;
    peer->rdma->borrowed -= credits;
}

int rdma_credits_open(struct rdma_peer *peer)
{
    int status = promise(peer, LEAST_CREDITS);
    if (!status)
        borrow(peer, RESTING_CREDITS - LEAST_CREDITS, SHARED_CREDITS / 2);
    peer->granted = peer->credits;
    return status;
}

void rdma_credits_close(struct rdma_peer *peer)
{
    if (!peer->credits)
        return;
    repay(peer, peer->credits - LEAST_CREDITS);
    peer->rdma->promised -= LEAST_CREDITS;
    peer->credits = 0;
}

/* A write needs no credit itself, so two peers that have none cannot block each other. */
bool rdma_grant_credits(struct rdma_peer *peer)
{
    uint32_t limit = peer->consumed + peer->credits;
    if (!rdma_write_mailbox(peer, offsetof(struct wire_mailbox, limit), &limit, sizeof limit,
                            RDMA_FOR_CREDITS))
        return false;
    peer->granted = limit;
    return true;
}

void rdma_release_credits(struct rdma_peer *peer)
{
    rdma_read_limit(peer);
    uint32_t credits = peer->limit - peer->used;
    if (credits <= 2 * RESTING_CREDITS)
        return;
    struct transport_header header = {{credits - RESTING_CREDITS}};
    if (rdma_post_message(peer, WIRE_RELEASE, &header, NULL, 0, NULL))
        peer->used += 1 + credits - RESTING_CREDITS;
}

static void deliver_message(struct rdma_peer *peer, const struct wire_message *message,
                            size_t length)
{
    struct rdma *rdma = peer->rdma;
    if (rdma_before(peer->limit, message->limit))
        peer->limit = message->limit;
    if (UNLIKELY(message->hungry))
        borrow(peer, smaller(peer->credits, WIRE_MOST_CREDITS - peer->credits), SHARED_CREDITS);

    if (LIKELY(message->kind == WIRE_MESSAGE && length <= TRANSPORT_MAX_PAYLOAD)) {
        rdma->handlers.message(rdma->context, &peer->connection, &message->header, message + 1,
                               length);
    } else if (message->kind == WIRE_FILLED && length == sizeof(struct wire_filled)) {
        rdma_slot_written(peer, &message->header, (const struct wire_filled *)(message + 1));
    } else if (message->kind == WIRE_RELEASE &&
               message->header.word[0] <= peer->credits - LEAST_CREDITS) {
        peer->consumed += message->header.word[0];
        repay(peer, message->header.word[0]);
    } else {
        rdma_peer_fail(peer, WEIR_EPEER, "the peer sent a malformed message");
    }
}

/* Returns whether the arrival used one of the peer's credits. */
static bool dispatch(struct rdma_peer *peer, const struct rdma_arrival *arrival)
{
    struct rdma *rdma = peer->rdma;
    struct ibv_sge buffer = rdma_buffer(rdma, arrival->buffer);
    const struct wire_message *message = rdma_piece_address(&buffer);
    if (UNLIKELY(arrival->status != IBV_WC_SUCCESS)) {
        rdma_peer_fail(peer, WEIR_EPEER, "the card refused what the peer sent (%s)",
                       ibv_wc_status_str(arrival->status));
        return false;
    }
    if (arrival->is_immediate) {
        rdma->handlers.immediate(rdma->context, &peer->connection, arrival->immediate);
        return true;
    }
    if (UNLIKELY(arrival->length < sizeof *message)) {
        rdma_peer_fail(peer, WEIR_EPEER, "the peer sent a message without a header");
        return false;
    }
    /* An earlier connection may have used the same XRC queue pair. */
    if (UNLIKELY(message->token != (uint16_t)peer->token))
        return false;
    deliver_message(peer, message, arrival->length - sizeof *message);
    return true;
}

void rdma_deliver(struct rdma *rdma, const struct rdma_arrival *arrival)
{
    /* This may be the answer to an operation, whose completion is in the other queue. */
    if (rdma->work)
        rdma_drain_completions(rdma);
    struct rdma_entry *entry = rdma_map_find(&rdma->responders_by_number, arrival->queue_pair);
    struct rdma_peer *peer = entry ? CONTAINER_OF(entry, struct rdma_responder, entry)->peer : NULL;
    bool counted = peer && !peer->released && dispatch(peer, arrival);
    /* The buffer goes back before its credit can. */
    rdma->path->return_buffer(rdma, arrival->buffer);
    if (!counted)
        return;
    atomic_store_explicit(&rdma_mailbox(peer)->consumed, ++peer->consumed, memory_order_relaxed);
    if (rdma_owes_credits(peer) && !(peer->ready && rdma_grant_credits(peer)))
        rdma_make_blocked(peer);
}

int rdma_drain_arrivals(struct rdma *rdma)
{
    uint32_t done = 0;
    for (struct rdma_arrival arrival;
         done < rdma->buffers && rdma->path->next_arrival(rdma, &arrival); done++)
        rdma_deliver(rdma, &arrival);
    return (int)done;
}
