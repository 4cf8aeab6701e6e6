#include "host/message/published.h"

#include <stdlib.h>

#include "host/protocol/movement.h"
#include "host/protocol/receiving.h"

bool published_open(struct request *receive)
{
    struct peer *peer = receive->peer;
    if (receive->marks & REQUEST_HAS_SLOT)
        return true;
    if (!receive->length || !peer->connection ||
        (!receive->region &&
         !movement_register(receive, peer->path, TRANSPORT_LOCAL_WRITE | TRANSPORT_REMOTE_WRITE)))
        return false;
    struct published *published = calloc(1, sizeof *published);
    if (!published || peer->path->transport->ops->open_slot(peer->connection, receive->region,
                                                            receive->buffer.base, receive->length,
                                                            &published->slot)) {
        free(published);
        request_release_region(receive);
        return false;
    }
    published->slot->owner = published;
    published->receive = receive;
    receive->publication = published;
    receive->marks |= REQUEST_HAS_SLOT;
    return true;
}

/* Without a card an advert is a system call, so they grow rare while none is used. */
static bool is_worth_an_advert(const struct peer *peer)
{
    enum { FIRST_TRIES = 8, LATER_TRY_EVERY = 32 };
    struct subscription *subscription = peer->subscription;
    return peer->path->transport->pins || subscription->subscriber.oldest ||
           ++subscription->unfilled <= FIRST_TRIES || subscription->unfilled % LATER_TRY_EVERY == 0;
}

ASIDE void published_advertise(struct publisher *publisher, struct request *receive)
{
    struct peer *peer = receive->peer;
    struct subscriber *subscriber = &peer->subscription->subscriber;
    const struct match_entry key = posted_key(receive);
    if (!publisher_may_publish(publisher, &key) || !is_worth_an_advert(peer) ||
        !published_open(receive))
        return;
    struct published *published = receive->publication;
    published->publication.key = key;
    published->publication.name = receive->index;
    publisher_publish(publisher, subscriber, &published->publication);
    const union wire_header header = {.type = TUPLE_ADVERT, .tag = key.tag, .data = key.ignore};
    const struct wire_advert advert = {
        (uintptr_t)receive->buffer.base, receive->length,  receive->region->key,
        published->slot->name,           subscriber->seen, receive->index};
    worker_post(peer->worker, &peer->control, &header, &advert, sizeof advert, 0);
}

void published_recall(struct request *receive)
{
    const union wire_header header = {.type = TUPLE_RECALL, .tag = receive->index};
    if (!receive->publication->recalled)
        worker_post(receive->peer->worker, &receive->peer->control, &header, NULL, 0,
                    TRANSPORT_URGENT);
    receive->publication->recalled = true;
}

/*
 * A receive completes only after the ordinary messages that were sent before its own. Otherwise a
 * probe could miss a message that the application knows to have arrived.
 */
static void complete_landed(struct matching *matching, struct peer *peer)
{
    struct worker *worker = peer->worker;
    for (struct published *each = LIST_FIRST(&peer->subscription->landed), *next; each;
         each = next) {
        next = LIST_NEXT(each, link);
        if ((int32_t)(peer->subscription->subscriber.seen - each->header.id) < 0)
            continue;
        struct request *receive = each->receive;
        const union wire_header header = each->header;
        const size_t length = each->message ? each->message->length : each->length;
        if (!matching->ops->retire(matching, receive))
            return;
        worker->counters.matched_tuple++;
        trace_arrival(worker->trace, peer->identity, header.tag, length);
        if (each->message) {
            posted_meet_message(receive, each->message, false);
        } else {
            worker->counters.background_received_bytes += peer->path->transport->pins ? length : 0;
            posted_conceal(worker, receive);
            receive_bind(receive, peer, header.tag, header.data, length);
            receive_finish(receive);
        }
    }
}

static void land(struct matching *matching, struct published *published,
                 const union wire_header *header)
{
    struct peer *peer = published->receive->peer;
    struct published *last = LIST_FIRST(&peer->subscription->landed);
    while (last && LIST_NEXT(last, link))
        last = LIST_NEXT(last, link);
    if (last)
        LIST_INSERT_AFTER(last, published, link);
    else
        LIST_INSERT_HEAD(&peer->subscription->landed, published, link);
    published->landed = true;
    published->header = *header;
    complete_landed(matching, peer);
}

ASIDE void published_count_header(struct matching *matching, struct peer *peer)
{
    const uint32_t seen = ++peer->subscription->subscriber.seen;
    if (seen % TUPLE_SEEN_INTERVAL == 0 && matching->counts_for_tuples)
        worker_post(peer->worker, &peer->control,
                    &(union wire_header){.type = TUPLE_SEEN, .tag = seen}, NULL, 0, 0);
    complete_landed(matching, peer);
}

void published_on_filled(struct matching *matching, struct transport_slot *slot,
                         const union wire_header *header, size_t length)
{
    struct published *published = slot->owner;
    if (matching->worker->status || published->landed)
        return;
    published->length = length;
    published->receive->peer->subscription->unfilled = 0;
    land(matching, published, header);
}

/* The receive with a slot that this peer names, unless its message is here already. */
static struct published *named(const struct peer *peer, uint64_t index)
{
    const struct request *receive = request_find(&peer->worker->requests, index, REQUEST_POSTED);
    return receive && receive->peer == peer && receive->marks & REQUEST_HAS_SLOT &&
                   !receive->publication->landed
               ? receive->publication
               : NULL;
}

static bool on_bypass(struct matching *matching, struct peer *peer, const union wire_header *header,
                      const struct wire_bypass *bypass, size_t length)
{
    struct published *published = length < sizeof *bypass ? NULL : named(peer, bypass->receive);
    if (!published)
        return false;
    length -= sizeof *bypass;
    union wire_header plain = *header;
    plain.type = header->type == TUPLE_EAGER ? WIRE_EAGER : WIRE_RTS;
    plain.length = (uint16_t)length;
    if (plain.type == WIRE_RTS && length != sizeof(struct wire_rts))
        return false;
    if ((published->message = message_create(peer, &plain, bypass + 1, length)))
        land(matching, published, header);
    return true;
}

bool published_on_message(struct matching *matching, struct peer *peer,
                          const union wire_header *header, const void *payload, size_t length)
{
    if (header->type == TUPLE_EAGER || header->type == TUPLE_RTS)
        return on_bypass(matching, peer, header, payload, length);
    if (header->type == TUPLE_KNOWN && peer->subscription && matching->ops->unlist) {
        matching->ops->unlist(matching, peer, (uint32_t)header->tag);
        return true;
    }
    struct published *published = header->type == TUPLE_RETURNED ? named(peer, header->tag) : NULL;
    if (!published || !published->recalled)
        return false;
    if (matching->ops->retire(matching, published->receive))
        posted_withdrawn(matching, published->receive);
    return true;
}
