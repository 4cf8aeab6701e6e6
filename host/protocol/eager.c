/* A short message travels with its header, in pieces, for as long as the sender has credits. */
#include "host/protocol/receiving.h"
#include "host/protocol/sending.h"

enum { PIECE = 4096 }; /* the receiver copies one piece out while we copy the next in */

_Static_assert((int)PIECE >= WEIR_INJECT_SIZE, "an injected message is one piece");

bool eager_send_at_once(struct peer *peer, const void *buffer, size_t length, uint64_t tag,
                        uint64_t data, uint32_t flags)
{
    const union wire_header header = send_header(WIRE_EAGER, flags, length, tag, data);
    const struct protocol *first = peer->protocols[0];
    const bool is_first = first == &eager_protocol;
    if (!is_first && !(first && first->lets_pass && first->lets_pass(peer, &header, length)))
        return false;
    if (UNLIKELY(!peer->headers.connection || peer->headers.first || length > PIECE ||
                 !send_may_be_eager(peer->worker, peer, length, flags) ||
                 connection_send(peer->headers.connection, &header, buffer, length, 0)))
        return false;
    send_count_eager(peer->worker, peer, length);
    if (!is_first)
        first->passed(peer, &header);
    return true;
}

static int send_pieces(struct request *send)
{
    struct peer *peer = send->peer;
    const size_t piece = send->length > 4 * PIECE ? TRANSPORT_MAX_PAYLOAD : PIECE;
    do {
        const union wire_header header =
            send_header(send->offset ? WIRE_MORE : WIRE_EAGER, send->flags, send->length, send->tag,
                        send->data);
        const int status = send_piece(send, peer->headers.connection, &header,
                                      smaller(piece, send->length - send->offset));
        if (status)
            return status;
        if (header.type == WIRE_EAGER) {
            send_count_eager(peer->worker, peer, send->length);
            send_announce(send, &header);
        }
    } while (send->offset < send->length);
    send_finish(send, WEIR_OK);
    return WEIR_OK;
}

static int try_to_send(struct request *send)
{
    struct peer *peer = send->peer;
    if (send->offset || send_may_be_eager(peer->worker, peer, send->length, send->flags))
        return send_pieces(send);
    const bool is_short =
        send->length <= peer->worker->eager_limit && !(send->flags & WEIR_SYNCHRONOUS);
    return is_short && credits_await(peer) ? WEIR_EAGAIN : PROTOCOL_DECLINED;
}

const struct protocol eager_protocol = {.send = try_to_send};

void eager_receive(struct request *receive, const void *payload, size_t arrived)
{
    struct peer *peer = receive->peer;
    receive_store(receive, payload, arrived);
    if (LIKELY(arrived == receive->message_length)) {
        receive_finish(receive);
    } else if (peer->status) {
        request_fail(&peer->worker->requests, receive, peer->status, peer->reason);
    } else {
        receive->state = REQUEST_FILLING;
        peer->assembly =
            (struct assembly){receive, NULL, (uint32_t)arrived, (uint32_t)receive->message_length};
    }
}

void eager_on_more(struct peer *peer, const void *payload, size_t length)
{
    struct assembly *assembly = &peer->assembly;
    struct request *receive = assembly->request;
    if (!length || length > assembly->length - assembly->offset) {
        peer_reject(peer, "a piece of no message");
        return;
    }
    if (receive) {
        receive_store(receive, payload, length);
    } else if (assembly->message) {
        memcpy(assembly->message->payload + assembly->offset, payload, length);
        assembly->message->arrived += (uint32_t)length;
    }
    assembly->offset += (uint32_t)length;
    if (assembly->offset < assembly->length)
        return;
    *assembly = (struct assembly){0};
    if (receive)
        receive_finish(receive);
}
