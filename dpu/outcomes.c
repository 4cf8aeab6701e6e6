/* Sends on what an endpoint's engine has decided. */
#include "dpu/client.h"

static unsigned flags_of(const struct outcome *outcome)
{
    return outcome->urgent ? TRANSPORT_URGENT : 0;
}

static bool send_match(struct client *client, const struct outcome *outcome)
{
    struct route *route = outcome->move.length ? route_between(outcome->sender, client) : NULL;
    const bool relays = route && relay_is_possible(route);
    union wire_header header = outcome->header;
    header.flags |= relays ? LINK_RELAYING : 0;
    if (!client_send(client, &header, NULL, 0, relays ? 0 : flags_of(outcome)))
        return false;
    if (relays)
        relay_start(route, &outcome->move);
    return true;
}

static bool send_gone(struct client *client, const struct outcome *outcome)
{
    struct route *route = route_between(outcome->sender, client);
    union wire_header header = outcome->header;
    ASSERT(route && !route->sender);
    header.id = route_source(route);
    if (route->relays || !client_send(client, &header, NULL, 0, 0))
        return false;
    route_finish(client, route);
    return true;
}

static bool send_to_sender(struct client *client, const struct outcome *outcome)
{
    const struct route *route = route_between(outcome->sender, client);
    union wire_header header = outcome->header;
    if (!route || !route->sender)
        return true;
    header.id = route->id;
    return client_send(route->sender, &header, &outcome->advert,
                       header.type == TUPLE_ADVERT ? sizeof outcome->advert : 0, flags_of(outcome));
}

static bool send_outcome(struct client *client, const struct outcome *outcome)
{
    switch (outcome->header.type) {
    case LINK_MATCH:
        return send_match(client, outcome);
    case LINK_GONE:
        return send_gone(client, outcome);
    case LINK_REFUSED:
        client_drop(client, WEIR_EPEER,
                    "this client posted a receive beyond its capacity, or with an impossible id or "
                    "stamp");
        return true;
    case TUPLE_ADVERT:
    case TUPLE_RECALL:
    case TUPLE_SEEN:
        return send_to_sender(client, outcome);
    default:
        return client_send(client, &outcome->header, NULL, 0, flags_of(outcome));
    }
}

int outcomes_deliver(struct client *client)
{
    struct attachment *attachment = client->attachment;
    struct service_counts *counts = &client->service->counts;
    struct outcome *outcome = &attachment->outcome;
    int count = 0;
    for (; count < 4 * BURST && !client->status; count++) {
        if (!attachment->has_outcome && !endpoint_next_outcome(attachment->endpoint, outcome))
            break;
        if ((attachment->has_outcome = !send_outcome(client, outcome)))
            break;
        counts->matched += outcome->header.type == LINK_MATCH;
        counts->forwarded += outcome->header.type == LINK_FORWARD;
        counts->published += outcome->header.type == LINK_PUBLISHED;
    }
    return count;
}
