/* Sending messages within the peer's credits. */
#include "host/transport/rdma/parts.h"

bool rdma_has_credit(struct rdma_peer *peer)
{
    if (LIKELY(rdma_before(peer->used + peer->notices, peer->limit)))
        return true;
    peer->hungry = peer->borrows = true;
    rdma_watch(peer);
    return false;
}

void rdma_use_credit(struct rdma_peer *peer, unsigned flags)
{
    ASSERT(rdma_before(peer->used, peer->limit));
    peer->used++;
    if (flags & TRANSPORT_URGENT)
        rdma_watch(peer);
}

bool rdma_post_message(struct rdma_peer *peer, enum wire_message_kind kind,
                       const struct transport_header *header, const void *payload, size_t length,
                       struct transport_operation *operation)
{
    if (!rdma_has_credit(peer))
        return false;
    struct wire_message message = rdma_message_for(peer, kind, header);
    struct rdma_work work = {
        .opcode = IBV_WR_SEND,
        .flags = IBV_SEND_INLINE,
        .queue = peer->profile.queue,
        .count = length ? 2 : 1,
        .pieces = {rdma_piece(&message, sizeof message, 0), rdma_piece(payload, length, 0)},
    };
    if (!rdma_post(peer, &work, operation ? RDMA_FOR_OPERATION : RDMA_FOR_MESSAGE, operation))
        return false;
    peer->granted = message.limit;
    peer->hungry = false;
    return true;
}

int rdma_send(struct connection *connection, const struct transport_header *header,
              const void *payload, size_t length, unsigned flags)
{
    struct rdma_peer *peer = rdma_peer_of(connection);
    if (UNLIKELY(length > TRANSPORT_MAX_PAYLOAD))
        rdma_peer_fail(peer, WEIR_EINVAL, "a message of %zu bytes is too long", length);
    if (LIKELY(peer->ready) &&
        rdma_post_message(peer, WIRE_MESSAGE, header, payload, length, NULL)) {
        rdma_use_credit(peer, flags);
        return WEIR_OK;
    }
    if (peer->status)
        return peer->status;
    peer->refused = true;
    rdma_make_blocked(peer);
    return WEIR_EAGAIN;
}
