/*
 * The beginning and the end of every other message. An RTS goes ahead, and the payload waits in
 * the sender's buffer until some protocol fetches it.
 */
#include "host/protocol/receiving.h"
#include "host/protocol/sending.h"

static int send_rts(struct request *send)
{
    struct peer *peer = send->peer;
    const bool is_buffered = send->flags & WEIR_BUFFERED && !(send->flags & WEIR_SYNCHRONOUS) &&
                             send->length <= larger(peer->worker->eager_limit, WEIR_INJECT_SIZE);
    if (send->flags & WEIR_INJECT && !send_is_detached(send))
        return WEIR_EAGAIN; /* it comes back with a copy */
    /* Without memory for the copy, it waits for its match. */
    if (is_buffered && !send_is_detached(send) && !send->region)
        send_detach(send, true);
    const union wire_header header = send_header(WIRE_RTS, send->flags, 0, send->tag, send->data);
    const struct wire_rts rts = send_describe(send);
    const int status =
        connection_send(peer->headers.connection, &header, &rts, sizeof rts, TRANSPORT_URGENT);
    if (!status) {
        send_await_match(send);
        send_announce(send, &header);
    }
    return status;
}

static bool fetch_nothing(struct request *receive, const struct wire_rts *rts)
{
    (void)rts;
    if (receive->length)
        return false;
    receive_finish_and_tell(receive);
    return true;
}

const struct protocol rendezvous_protocol = {.send = send_rts, .fetch = fetch_nothing};

void rendezvous_on_fin(struct peer *peer, const union wire_header *header)
{
    const bool racing = header->flags & WIRE_BY_CHOICE;
    struct request *send = request_find(&peer->worker->requests, header->id,
                                        racing ? REQUEST_STREAMING : REQUEST_UNMATCHED);
    if (!send || send->peer != peer || (racing && send->serial != header->tag)) {
        /* A sender that wins the race has finished by itself. */
        if (!racing)
            peer_reject(peer, "the end of a message that was not under way");
        return;
    }
    if (racing)
        outbox_remove(&peer->payloads, &send->outgoing);
    send_finish(send, header->flags & WIRE_REFUSED ? WEIR_ECLOSED : WEIR_OK);
}

void rendezvous_on_immediate(struct peer *peer, enum immediate_kind kind, uint32_t index)
{
    struct request *request =
        request_find(&peer->worker->requests, index,
                     kind == IMMEDIATE_SENT ? REQUEST_UNMATCHED : REQUEST_FETCHING);
    if (!request || request->peer != peer)
        peer_reject(peer, "the end of a transfer that was not under way");
    else if (kind == IMMEDIATE_SENT)
        send_finish(request, WEIR_OK);
    else
        receive_finish(request);
}
