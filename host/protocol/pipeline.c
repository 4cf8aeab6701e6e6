/*
 * The receiver answers an RTS with a CTS (clear to send), and the sender packs the payload into
 * messages, which the receiver unpacks while the next are on their way. That needs no registration
 * and takes any buffer, so it always works; but both sides have to poll.
 */
#include "host/protocol/receiving.h"
#include "host/protocol/sending.h"

enum { PIECES_PER_ROUND = 16 }; /* and then we unpack, so that an exchange keeps both sides busy */

static bool ask(struct request *receive, const struct wire_rts *rts)
{
    (void)rts;
    receive_clear_to_send(receive);
    return true;
}

const struct protocol pipeline_protocol = {.fetch = ask};

static int stream(struct outgoing *item, struct outbox *outbox)
{
    struct request *send = (struct request *)item;
    struct worker *worker = send->peer->worker;
    if (worker->in_service && buffer_generic(&send->buffer))
        return OUTGOING_GIVES_WAY;
    for (int pieces = 0; send->offset < send->length; pieces++) {
        const size_t length = smaller(TRANSPORT_MAX_PAYLOAD, send->length - send->offset);
        const union wire_header header = {
            .type = WIRE_DATA, .id = send->other, .tag = send->offset, .data = send->serial};
        const int status = pieces < PIECES_PER_ROUND
                               ? send_piece(send, outbox->connection, &header, length)
                               : WEIR_EAGAIN;
        if (status)
            return pieces ? OUTGOING_UNFINISHED : status;
        if (!(send->marks & REQUEST_RACING))
            worker->counters.staged_bytes += length;
    }
    if (send->marks & REQUEST_LAST)
        send_finish(send, WEIR_OK);
    else
        send->state = REQUEST_UNMATCHED; /* until the next CTS */
    return WEIR_OK;
}

void pipeline_on_cts(struct peer *peer, const union wire_header *header)
{
    static const struct outgoing_kind kind = {stream, send_drop};
    struct requests *requests = &peer->worker->requests;
    struct request *idle = request_find(requests, header->id, REQUEST_UNMATCHED);
    struct request *send = idle ? idle : request_find(requests, header->id, REQUEST_STREAMING);
    if (!send || send->peer != peer || header->data > send->message_length ||
        header->data < send->offset) {
        peer_reject(peer, "a request for data that is not on offer");
        return;
    }
    send->other = (uint32_t)header->tag;
    send->serial = (uint32_t)(header->tag >> 32);
    send->length = header->data;
    send->marks |= (header->flags & WIRE_LAST ? REQUEST_LAST : 0) |
                   (header->flags & WIRE_BY_CHOICE ? REQUEST_RACING : 0);
    if (idle) {
        send->state = REQUEST_STREAMING;
        send->outgoing.kind = &kind;
        outbox_append(&peer->payloads, &send->outgoing);
    }
}

void pipeline_on_data(struct peer *peer, const union wire_header *header, const void *payload,
                      size_t length)
{
    struct requests *requests = &peer->worker->requests;
    struct request *waiting = request_find(requests, header->id, REQUEST_FETCHING);
    struct request *receive =
        waiting ? waiting : request_find(requests, header->id, REQUEST_MOVING);
    if (!receive || receive->operation != WEIR_RECEIVE || receive->serial != header->data)
        return; /* it has lost a race */
    if (receive->peer != peer || !(receive->marks & REQUEST_RENDEZVOUS) ||
        header->tag != receive->offset || length > receive_window(receive) - receive->offset) {
        peer_reject(peer, "data that was not asked for");
        return;
    }
    receive_store(receive, payload, length);
    if (waiting && receive->offset == receive->length)
        receive_finish(receive);
}
