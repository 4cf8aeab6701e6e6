/* The outbox, and the match that starts a move. */
#include "dpu/client.h"

/* The payload of such a match in the outbox. Its route may end before it leaves. */
struct deferred_move {
    uint64_t sender;
    struct move move;
};

/* The host must have the match before the move's immediate, so the choice is made as it leaves. */
static bool try_match(struct client *client, struct route *route, union wire_header header,
                      const struct move *move)
{
    const bool relays = route && relay_is_possible(route);
    header.flags |= relays ? LINK_RELAYING : 0;
    if (!client_transmit(client, &header, NULL, 0, relays ? 0 : TRANSPORT_URGENT))
        return false;
    if (relays) {
        relay_start(route, move);
        client_activate(client);
    }
    return true;
}

void outcome_match(struct route *route, const union wire_header *header, const struct move *move)
{
    struct client *client = route->receiver;
    const struct deferred_move deferred = {route->identity, *move};
    if (client->status || client->outbox.count || !try_match(client, route, *header, move))
        client_queue(client, header, &deferred, sizeof deferred, 0);
}

static bool try_record(struct client *client, const struct record *record)
{
    const struct deferred_move *deferred = (const struct deferred_move *)record->payload;
    if (record->header.type == LINK_MATCH && record->length)
        return try_match(client, route_between(deferred->sender, client), record->header,
                         &deferred->move);
    return client_transmit(client, &record->header, record->payload, record->length, record->flags);
}

int outcomes_flush(struct client *client)
{
    int count = 0;
    for (; client->outbox.count && !client->status && count < 4 * BURST; count++) {
        const struct record *record = queue_first(&client->outbox);
        if (!try_record(client, record))
            break;
        client->credit_waits &= record->header.type != LINK_CREDIT;
        client->blocked_seconds = 0;
        queue_remove(&client->outbox);
    }
    return count;
}
