/* TupleQ at the receiver: slots, adverts, and what lands. */
#include <stdlib.h>

#include "host/transfer/remote.h"
#include "host/transfer/tuple.h"

bool tuple_open(struct request *receive)
{
    struct peer *peer = receive->peer;
    if (receive->tuple)
        return true;
    if (!receive->length || !peer->connection ||
        (!receive->region &&
         !request_register(receive, peer->path, TRANSPORT_LOCAL_WRITE | TRANSPORT_REMOTE_WRITE)))
        return false;
    struct tuple *tuple = calloc(1, sizeof *tuple);
    if (!tuple ||
        peer->path->transport->ops->open_slot(peer->connection, receive->region, receive->buffer,
                                              receive->length, &tuple->slot)) {
        free(tuple);
        request_release_memory(receive);
        return false;
    }
    tuple->slot->owner = tuple;
    tuple->receive = receive;
    receive->tuple = tuple;
    return true;
}

ASIDE void tuple_publish(struct transfer *transfer, struct request *receive,
                         const struct match_entry *key)
{
    struct peer *peer = receive->peer;
    struct subscriber *subscriber = &peer->tuples->subscriber;
    if (!transfer->publisher.unpublished || !publisher_may_publish(&transfer->publisher, key) ||
        !tuple_open(receive))
        return;
    struct tuple *tuple = receive->tuple;
    tuple->publication.key = *key;
    tuple->publication.name = receive->index;
    publisher_publish(&transfer->publisher, subscriber, &tuple->publication);
    const union wire_header header = {.type = TUPLE_ADVERT, .tag = key->tag, .data = key->ignore};
    const struct wire_advert advert = {(uintptr_t)receive->buffer, receive->length,
                                       receive->region->key,       tuple->slot->name,
                                       subscriber->seen,           receive->index};
    transfer_post(transfer, &peer->control, &header, &advert, sizeof advert, 0);
}

void tuple_close(struct request *receive)
{
    struct tuple *tuple = receive->tuple;
    struct transport *transport = receive->peer->path->transport;
    if (tuple->publication.subscriber)
        publisher_matched(&tuple->publication);
    struct tuple **link = &receive->peer->tuples->landed;
    while (*link && *link != tuple)
        link = &(*link)->next_landed;
    if (*link)
        *link = tuple->next_landed;
    transport->ops->close_slot(transport, tuple->slot);
    free(tuple);
    receive->tuple = NULL;
}

/* Takes a published receive off the engine's books. False if the endpoint is broken. */
static bool retire(struct transfer *transfer, struct request *receive)
{
    if (transfer->remote) {
        spill_retire(&transfer->remote->spill, receive->hint);
        return true;
    }
    if (!assist_lock(transfer))
        return false;
    publisher_end(&transfer->publisher, &receive->tuple->publication);
    matcher_retire(&transfer->matcher);
    return true;
}

bool tuple_withdraw(struct transfer *transfer, struct request *receive)
{
    struct tuple *tuple = receive->tuple;
    if (receive->peer->settled) {
        /* Its sender is gone, and has been for long enough that no match is on its way. */
        if (transfer->remote && !spill_is_sent(&transfer->remote->spill, receive->hint))
            return false;
        if (retire(transfer, receive))
            receive_withdrawn(transfer, receive);
        return true;
    }
    if (transfer->remote)
        return false; /* the daemon recalls it */
    const union wire_header header = {.type = TUPLE_RECALL, .tag = receive->index};
    if (!tuple->recalled)
        transfer_post(transfer, &receive->peer->control, &header, NULL, 0, TRANSPORT_URGENT);
    tuple->recalled = true;
    return true;
}

/*
 * A receive completes only after the ordinary messages that were sent before its own. Otherwise a
 * probe could miss a message that the application knows to have arrived.
 */
static void complete_landed(struct peer *peer)
{
    struct transfer *transfer = peer->transfer;
    for (struct tuple **link = &peer->tuples->landed, *tuple; (tuple = *link);) {
        if ((int32_t)(peer->tuples->subscriber.seen - tuple->header.id) < 0) {
            link = &tuple->next_landed;
            continue;
        }
        struct request *receive = tuple->receive;
        if (!retire(transfer, receive))
            return;
        transfer->counters.matched_tuple++;
        trace_arrival(transfer->trace, peer->identity, tuple->header.tag,
                      tuple->message ? tuple->message->length : tuple->length);
        if (tuple->message) {
            message_deliver(transfer, tuple->message, receive, false);
        } else {
            receive_bind(transfer, receive, peer, tuple->header.tag, tuple->header.data,
                         tuple->length);
            request_received(&transfer->requests, receive);
        }
    }
}

static void land(struct tuple *tuple, const union wire_header *header)
{
    struct peer *peer = tuple->receive->peer;
    struct tuple **link = &peer->tuples->landed;
    while (*link)
        link = &(*link)->next_landed;
    *link = tuple;
    tuple->landed = true;
    tuple->header = *header;
    complete_landed(peer);
}

ASIDE void tuple_count_head(struct peer *peer)
{
    const uint32_t seen = ++peer->tuples->subscriber.seen;
    if (seen % TUPLE_SEEN_INTERVAL == 0 && !peer->transfer->remote)
        transfer_post(peer->transfer, &peer->control,
                      &(union wire_header){.type = TUPLE_SEEN, .tag = seen}, NULL, 0, 0);
    if (peer->tuples->landed)
        complete_landed(peer);
}

void tuple_on_filled(void *context, struct transport_slot *slot,
                     const struct transport_header *header, size_t length)
{
    struct tuple *tuple = slot->owner;
    const struct transfer *transfer = context;
    if (transfer->status || tuple->landed)
        return;
    tuple->length = length;
    land(tuple, (const union wire_header *)header);
}

/* The receive with a slot that this peer names, unless its message is here already. */
static struct tuple *tuple_named(const struct peer *peer, uint64_t index)
{
    const struct request *receive = request_find(&peer->transfer->requests, index, REQUEST_POSTED);
    return receive && receive->peer == peer && receive->tuple && !receive->tuple->landed
               ? receive->tuple
               : NULL;
}

static bool on_bypass(struct peer *peer, const union wire_header *header,
                      const struct wire_bypass *bypass, size_t length)
{
    struct tuple *tuple = length < sizeof *bypass ? NULL : tuple_named(peer, bypass->receive);
    if (!tuple)
        return false;
    length -= sizeof *bypass;
    union wire_header head = *header;
    head.type = header->type == TUPLE_EAGER ? WIRE_EAGER : WIRE_OFFER;
    head.length = (uint16_t)length;
    if (head.type == WIRE_OFFER && length != sizeof(struct wire_offer))
        return false;
    if ((tuple->message = message_create(peer->transfer, peer, &head, bypass + 1, length)))
        land(tuple, header);
    return true;
}

static bool on_sender_message(struct peer *peer, const union wire_header *header,
                              const void *payload, size_t length)
{
    struct transfer *transfer = peer->transfer;
    if (header->type == TUPLE_EAGER || header->type == TUPLE_OFFER)
        return on_bypass(peer, header, payload, length);
    if (!transfer->publisher.unpublished)
        return false;
    if (header->type == TUPLE_KNOWN) {
        if (assist_lock(transfer))
            publisher_known(&transfer->publisher, &peer->tuples->subscriber, (uint32_t)header->tag);
        return true;
    }
    struct tuple *tuple = header->type == TUPLE_RETURNED ? tuple_named(peer, header->tag) : NULL;
    if (!tuple || !tuple->recalled)
        return false;
    if (retire(transfer, tuple->receive))
        receive_withdrawn(transfer, tuple->receive);
    return true;
}

void tuple_on_message(struct peer *peer, const union wire_header *header, const void *payload,
                      size_t length)
{
    if (!peer->tuples ||
        !(header->type <= TUPLE_SEEN ? tuple_on_engine_message
                                     : on_sender_message)(peer, header, payload, length))
        peer_reject(peer, "an impossible message about a published receive");
}
