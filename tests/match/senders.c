/* The senders, and both ends of their wires: ordinary messages, and TupleQ. */
#include "tests/match/world.h"

static void to_engine(struct sender *sender, struct packet packet)
{
    if (sender->known_told != sender->adverts.known)
        wire_put(&sender->up, (struct packet){PACKET_KNOWN, .count = sender->adverts.known});
    sender->known_told = sender->adverts.known;
    wire_put(&sender->up, packet);
}

void sender_send(struct world *world, struct sender *sender, uint64_t tag)
{
    const int number = world->message_count++;
    const uint64_t source = 1 + (uint64_t)(sender - world->senders);
    world->messages[number] =
        (struct message){{tag, 0, source, (uint64_t)number}, sender->last_head, NOTHING, NOTHING};
    struct advert *advert = adverts_match(&sender->adverts, tag);
    if (advert) {
        wire_put(&sender->fills, (struct packet){PACKET_FILL, (int)advert->name, number,
                                                 .count = sender->adverts.sent});
        wire_put(&sender->up, (struct packet){PACKET_GHOST, .message = number});
        adverts_drop(&sender->adverts, advert);
        return;
    }
    DEMAND(world, adverts_reserve(&sender->adverts) == 0);
    to_engine(sender, (struct packet){PACKET_HEAD, NOTHING, .message = number});
    adverts_log(&sender->adverts, tag);
    sender->last_head = number;
}

bool sender_to_engine(struct world *world, struct sender *sender)
{
    struct packet packet;
    if (!wire_take(&sender->up, &packet))
        return false;
    if (packet.kind == PACKET_GHOST) {
        world_arrived(world, packet.message);
    } else if (packet.kind == PACKET_KNOWN) {
        publisher_known(&world->publisher, &sender->subscriber, packet.count);
    } else if (packet.kind == PACKET_RETURNED) {
        struct call *receive = &world->calls[packet.call];
        DEMAND(world,
               publisher_find(&sender->subscriber, (uint32_t)packet.call) == &receive->publication);
        publisher_end(&world->publisher, &receive->publication);
        world->placement->returned(world, receive);
        world->coverage->returned++;
    } else {
        world->placement->arrive(world, &packet);
        if (++sender->subscriber.seen % 16 == 0)
            wire_put(&sender->down, (struct packet){PACKET_SEEN, .count = sender->subscriber.seen});
    }
    return true;
}

bool sender_from_engine(struct world *world, struct sender *sender)
{
    struct packet packet;
    if (!wire_take(&sender->down, &packet))
        return false;
    if (packet.kind == PACKET_RECALL) {
        struct advert *advert = adverts_named(&sender->adverts, (uint32_t)packet.call);
        if (!advert)
            return true;
        adverts_drop(&sender->adverts, advert);
        to_engine(sender, (struct packet){PACKET_RETURNED, .call = packet.call});
        return true;
    }
    DEMAND(world, adverts_seen(&sender->adverts, packet.count));
    if (packet.kind == PACKET_ADVERT) {
        const struct match_entry *key = &world->calls[packet.call].key;
        const struct advert advert = {NULL, key->tag, key->ignore, .name = (uint32_t)packet.call};
        DEMAND(world, adverts_read(&sender->adverts, &advert) == 0);
    }
    return true;
}

bool sender_to_slot(struct world *world, struct sender *sender)
{
    struct packet fill;
    if (sender->fills.first == sender->fills.end)
        return false;
    const uint32_t sent = wire_at(&sender->fills, sender->fills.first)->count;
    if ((int32_t)(sender->subscriber.seen - sent) < 0 || !wire_take(&sender->fills, &fill))
        return false;
    struct call *receive = &world->calls[fill.call];
    world_end(world, receive, fill.message);
    world->placement->filled(world, receive);
    world->coverage->filled++;
    return true;
}

bool try_to_publish(struct world *world, struct call *receive, const struct match_entry *key)
{
    /* The publisher must refuse a wildcard itself, so one is offered to the first sender. */
    struct sender *sender = key->source ? sender_of(world, key) : world->senders;
    const int number = (int)(receive - world->calls);
    if (!sender->has_slots || world_below(world, 8) >= world->slot_odds)
        return false;
    receive->publication = (struct publication){.key = *key, .name = (uint32_t)number};
    if (!publisher_publish(&world->publisher, &sender->subscriber, &receive->publication))
        return false;
    wire_put(&sender->down,
             (struct packet){PACKET_ADVERT, number, .count = sender->subscriber.seen});
    return true;
}

bool try_to_recall(struct world *world, struct call *receive)
{
    if (!receive->publication.subscriber)
        return false;
    struct sender *sender =
        CONTAINER_OF(receive->publication.subscriber, struct sender, subscriber);
    wire_put(&sender->down, (struct packet){PACKET_RECALL, .call = (int)(receive - world->calls)});
    return true;
}

void note_engine_match(struct world *world, struct call *receive)
{
    if (!receive->publication.subscriber)
        return;
    publisher_matched(&receive->publication);
    world->coverage->crossed++;
}
