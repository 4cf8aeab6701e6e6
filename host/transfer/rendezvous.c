/*
 * Moving the payload of a matched offer. With keys it is one transport operation, whose immediate
 * ends the other side's request. Without, the receiver pulls it in pieces, which needs no
 * registration and so always works.
 */
#include <stdlib.h>
#include <string.h>

#include "host/transfer/transfer.h"

struct movement {
    struct transport_operation operation;
    struct request *request;
};

bool request_register(struct request *request, struct path *path, unsigned access)
{
    request->domain = path->memory;
    if (memory_acquire(path->memory, request->buffer, request->length, access, &request->region))
        request->region = NULL;
    return request->region != NULL;
}

static void moved(struct transport_operation *operation, int status)
{
    struct request *request = ((struct movement *)operation)->request;
    free(operation);
    if (!status && request->operation == WEIR_RECEIVE)
        request_received(&request->peer->transfer->requests, request);
    else if (!status)
        send_finish(request, WEIR_OK);
    else /* The connection is ending, and the peer's end will fail the request with the reason. */
        request->state = request->operation == WEIR_RECEIVE ? REQUEST_AWAITING : REQUEST_OFFERED;
}

struct transport_operation *movement_create(struct request *request, enum transport_kind kind,
                                            size_t length, uint64_t address, uint32_t key)
{
    struct movement *movement = malloc(sizeof *movement);
    if (!movement)
        return NULL;
    movement->request = request;
    movement->operation = (struct transport_operation){
        .done = moved,
        .kind = kind,
        .local = request->buffer,
        .region = request->peer->path->transport->pins && length ? request->region : NULL,
        .length = length,
        .remote = address,
        .key = key,
    };
    return &movement->operation;
}

void movement_submit(struct transport_operation *operation)
{
    struct request *request = ((struct movement *)operation)->request;
    request->state = REQUEST_MOVING;
    request->peer->path->transport->ops->submit(request->peer->connection, operation);
}

static bool move(struct request *request, enum transport_kind kind, size_t length, uint64_t address,
                 uint32_t key, uint32_t immediate)
{
    struct transport_operation *operation = movement_create(request, kind, length, address, key);
    if (!operation)
        return false;
    operation->flags = TRANSPORT_IMMEDIATE;
    operation->immediate = immediate;
    movement_submit(operation);
    return true;
}

static bool can_read_into(struct request *receive)
{
    struct path *path = receive->peer->path;
    if (!path->transport->pins || !receive->length ||
        (receive->region && receive->domain == path->memory))
        return true;
    request_release_memory(receive);
    return request_register(receive, path, TRANSPORT_LOCAL_WRITE);
}

ASIDE void rendezvous_accept(struct request *receive, const struct wire_offer *offer,
                             bool under_way)
{
    struct peer *peer = receive->peer;
    receive->state = REQUEST_AWAITING;
    receive->offset = 0;
    if (peer->settled)
        request_fail(&peer->transfer->requests, receive, peer->status, peer->reason);
    if (under_way || peer->status || !peer->connection)
        return;
    if ((offer->key || !receive->length) && can_read_into(receive) &&
        move(receive, TRANSPORT_READ, receive->length, offer->address, offer->key,
             immediate_of(IMMEDIATE_SENT, offer->send % (UINT32_C(1) << IMMEDIATE_SHIFT))))
        return;
    const union wire_header pull = {
        .type = WIRE_PULL, .id = offer->send, .tag = receive->index, .data = receive->length};
    transfer_post(peer->transfer, &peer->control, &pull, NULL, 0, TRANSPORT_URGENT);
}

bool rendezvous_push(struct request *send, uint32_t receive, uint64_t address, uint32_t key,
                     size_t capacity)
{
    return move(send, TRANSPORT_WRITE, smaller(send->length, capacity), address, key,
                immediate_of(IMMEDIATE_RECEIVED, receive));
}

void rendezvous_on_immediate(struct peer *peer, enum immediate_kind kind, uint32_t index)
{
    struct requests *requests = &peer->transfer->requests;
    struct request *request =
        request_find(requests, index, kind == IMMEDIATE_SENT ? REQUEST_OFFERED : REQUEST_AWAITING);
    if (!request || request->peer != peer)
        peer_reject(peer, "the end of a transfer that was not under way");
    else if (kind == IMMEDIATE_SENT)
        send_finish(request, WEIR_OK);
    else
        request_received(requests, request);
}

void rendezvous_on_refusal(struct peer *peer, const union wire_header *header)
{
    struct request *send = request_find(&peer->transfer->requests, header->id, REQUEST_OFFERED);
    if (send && send->peer == peer)
        send_finish(send, WEIR_ECLOSED);
    else
        peer_reject(peer, "a refusal of a message that was not offered");
}

static int send_data(struct letter *letter, struct outbox *outbox)
{
    struct request *send = (struct request *)letter;
    do {
        const size_t size = smaller(TRANSPORT_MAX_PAYLOAD, send->length - send->offset);
        const union wire_header header = {.type = WIRE_DATA, .id = send->hint, .tag = send->offset};
        const int status = connection_send(outbox->connection, &header,
                                           size ? send->buffer + send->offset : NULL, size, 0);
        if (status)
            return status;
        send->offset += size;
        send->peer->transfer->counters.staged_bytes += size;
    } while (send->offset < send->length);
    send_finish(send, WEIR_OK);
    return WEIR_OK;
}

static void drop_data(struct letter *letter, int status)
{
    send_finish((struct request *)letter, status);
}

void rendezvous_on_pull(struct peer *peer, const union wire_header *header)
{
    static const struct letter_kind kind = {send_data, drop_data};
    struct request *send = request_find(&peer->transfer->requests, header->id, REQUEST_OFFERED);
    if (!send || send->peer != peer || header->data > send->length) {
        peer_reject(peer, "a request for data that was not offered");
        return;
    }
    send->state = REQUEST_QUEUED;
    send->hint = (uint32_t)header->tag;
    send->length = header->data;
    send->letter.kind = &kind;
    outbox_append(&peer->control, &send->letter);
}

void rendezvous_on_data(struct peer *peer, const union wire_header *header, const void *payload,
                        size_t length)
{
    struct requests *requests = &peer->transfer->requests;
    struct request *receive = request_find(requests, header->id, REQUEST_AWAITING);
    if (!receive || receive->peer != peer || header->tag != receive->offset ||
        length > receive->length - receive->offset) {
        peer_reject(peer, "data that was not asked for");
        return;
    }
    if (length)
        memcpy(receive->buffer + receive->offset, payload, length);
    receive->offset += length;
    if (receive->offset == receive->length)
        request_received(requests, receive);
}
