/*
 * TupleQ at the sender. A receive that has been published to us is ours to fill, with no copy, no
 * handshake and no call on the other side. A message that fits an advert must use it, whatever its
 * size. The rules are in engine/publisher.h and host/match/adverts.h; this is the traffic.
 */
#include <stdlib.h>

#include "host/match/adverts.h"
#include "host/protocol/movement.h"
#include "host/protocol/sending.h"
#include "host/wire/tuple.h"
#include "host/worker/connect.h"

struct tuple_state {
    struct adverts adverts;
    uint32_t told; /* the adverts that the peer's engine knows we have read */
};

static union wire_header header_of(const struct request *send, enum tuple_type type)
{
    return (union wire_header){
        .type = type, .id = send->peer->tuple->adverts.sent, .tag = send->tag, .data = send->data};
}

/* With no RTS, the payload follows. */
static int send_past_slot(struct request *send, const struct advert *advert,
                          const struct wire_rts *rts)
{
    struct {
        struct wire_bypass bypass;
        char body[WEIR_INJECT_SIZE];
    } payload;
    const union wire_header header = header_of(send, rts ? TUPLE_RTS : TUPLE_EAGER);
    payload.bypass.receive = advert->name;
    if (rts)
        memcpy(payload.body, rts, sizeof *rts);
    else
        buffer_pack(&send->buffer, 0, payload.body, send->length);
    return connection_send(send->peer->connection, &header, &payload,
                           sizeof payload.bypass + (rts ? sizeof *rts : send->length),
                           rts ? TRANSPORT_URGENT : 0);
}

static void filled(struct transport_operation *operation, int status)
{
    struct request *send = movement_end(operation);
    if (!status)
        send_finish(send, WEIR_OK);
}

static bool fill(struct request *send, const struct advert *advert)
{
    if (send->length > advert->length || send->buffer.shape ||
        (send->length > TRANSPORT_MAX_INLINE && !send_register(send)))
        return false;
    struct movement *movement =
        movement_create(send, TRANSPORT_FILL, send->length, advert->address, advert->key, filled);
    if (!movement)
        return false;
    movement->operation.slot = advert->slot;
    movement->operation.header = header_of(send, TUPLE_FILL).raw;
    movement_submit(movement);
    return true;
}

static int use(struct request *send, const struct advert *advert)
{
    struct peer *peer = send->peer;
    const size_t length = send->length;
    int status;
    /* It cannot go inline, and is too short to be worth pinning. */
    if ((send->buffer.shape ||
         (length > TRANSPORT_MAX_INLINE && length < peer->worker->publish_from)) &&
        length <= WEIR_INJECT_SIZE && send_may_be_eager(peer->worker, peer, length, send->flags)) {
        if (!(status = send_past_slot(send, advert, NULL))) {
            send_count_eager(peer->worker, peer, length);
            send_finish(send, WEIR_OK);
        }
        return status;
    }
    if (send->flags & WEIR_INJECT && !send_is_detached(send))
        return WEIR_EAGAIN; /* it comes back with a copy */
    if (fill(send, advert))
        return WEIR_OK;
    /* It will be truncated, or cannot be pinned. The receiver fetches it as after any RTS. */
    const struct wire_rts rts = send_describe(send);
    if (!(status = send_past_slot(send, advert, &rts)))
        send_await_match(send);
    return status;
}

static int try_to_send(struct request *send)
{
    struct peer *peer = send->peer;
    struct tuple_state *state = peer->tuple;
    if (send->offset || send->flags & WEIR_UNTAGGED)
        return PROTOCOL_DECLINED;
    struct advert *advert = adverts_match(&state->adverts, send->tag);
    int status;
    if (advert) {
        if (!(status = use(send, advert)))
            adverts_drop(&state->adverts, advert);
        return status;
    }
    if (state->told != state->adverts.known) {
        const union wire_header header = {.type = TUPLE_KNOWN, .tag = state->adverts.known};
        if ((status = connection_send(peer->headers.connection, &header, NULL, 0, TRANSPORT_MORE)))
            return status;
        state->told = state->adverts.known;
    }
    status = adverts_reserve(&state->adverts);
    return worker_survives(peer->worker, status) ? PROTOCOL_DECLINED : status;
}

/* A message that is too short for a slot gains nothing from an advert that is yet to be read. */
static bool lets_pass(const struct peer *peer, const union wire_header *header, size_t length)
{
    const struct adverts *adverts = &peer->tuple->adverts;
    if (header->flags & WIRE_UNTAGGED)
        return true;
    return length < peer->worker->publish_from && !adverts->oldest &&
           peer->tuple->told == adverts->known && adverts->sent - adverts->seen < adverts->log_size;
}

static void log_message(struct peer *peer, const union wire_header *header)
{
    if (!(header->flags & WIRE_UNTAGGED))
        adverts_log(&peer->tuple->adverts, header->tag);
}

static void on_sent(const struct request *send, const union wire_header *header)
{
    log_message(send->peer, header);
}

static bool open_state(struct peer *peer)
{
    return (peer->tuple = calloc(1, sizeof *peer->tuple)) != NULL;
}

static void close_state(struct peer *peer)
{
    adverts_destroy(&peer->tuple->adverts);
    free(peer->tuple);
}

const struct protocol tuple_protocol = {
    open_state, close_state, try_to_send, on_sent, .lets_pass = lets_pass, .passed = log_message};

static bool on_advert(struct peer *peer, const union wire_header *header,
                      const struct wire_advert *wire)
{
    struct adverts *adverts = &peer->tuple->adverts;
    const struct advert advert = {
        .tag = header->tag,
        .ignore = header->data,
        .name = wire->receive,
        .slot = wire->slot,
        .key = wire->key,
        .address = wire->address,
        .length = wire->length,
    };
    if (!adverts_seen(adverts, wire->seen))
        return false;
    worker_survives(peer->worker, adverts_read(adverts, &advert));
    return true;
}

static void on_recall(struct peer *peer, uint32_t name)
{
    struct advert *advert = adverts_named(&peer->tuple->adverts, name);
    if (!advert)
        return;
    adverts_drop(&peer->tuple->adverts, advert);
    const int status = peer_connect(peer);
    if (status)
        peer_end(peer, status, "%s", weir_last_error());
    else
        worker_post(peer->worker, &peer->headers,
                    &(union wire_header){.type = TUPLE_RETURNED, .tag = name}, NULL, 0, 0);
}

bool tuple_on_engine_message(struct peer *peer, const union wire_header *header,
                             const void *payload, size_t length)
{
    if (!peer->tuple)
        return false;
    if (header->type == TUPLE_ADVERT)
        return length == sizeof(struct wire_advert) && on_advert(peer, header, payload);
    if (header->type == TUPLE_SEEN)
        return adverts_seen(&peer->tuple->adverts, (uint32_t)header->tag);
    on_recall(peer, (uint32_t)header->tag);
    return true;
}
