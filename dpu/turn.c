/* One client's turn, and its end. */
#include <rte_hash.h>

#include "dpu/arena.h"
#include "dpu/client.h"

static int read_inbox(struct client *client)
{
    int count = 0;
    for (const struct record *record; count < BURST && (record = inbox_first(&client->inbox));) {
        if (record->due > client->service->now || !command_execute(client, record))
            break;
        count++;
        client->earned += link_cost(record->length);
        if (client->inbox.count) /* dropping a client empties its inbox */
            inbox_remove(&client->inbox, record);
    }
    return count;
}

/* A client that has run out has used well over a quarter. It may be asleep, with sends queued. */
static bool owes_credit(const struct client *client)
{
    return client->earned >= LINK_MOST_CREDITS / 4;
}

static void give_credit(struct client *client)
{
    const union wire_header credit = {
        .type = LINK_CREDIT, .tag = client->earned, .data = client->round};
    if ((!owes_credit(client) && !client->pinged) ||
        !client_send(client, &credit, NULL, 0, owes_credit(client) ? TRANSPORT_URGENT : 0))
        return;
    ASSERT(client->earned <= client->unreturned);
    client->unreturned -= client->earned;
    client->earned = 0;
    client->pinged = false;
}

static bool is_in_use(const struct attachment *attachment)
{
    return attachment && (endpoint_backlog(attachment->endpoint) || attachment->chunks ||
                          !STAILQ_EMPTY(&attachment->unread));
}

static void release(struct client *client)
{
    struct service *service = client->service;
    struct attachment *attachment = client->attachment;
    ASSERT(!client->connection && !client->inbox.count);
    ASSERT(LIST_EMPTY(&client->routes) && LIST_EMPTY(&client->closed));
    if (attachment) {
        routes_lose_receiver(client);
        shard_leave(attachment->shard);
        endpoint_destroy(attachment->endpoint);
        arena_free(attachment);
        service->counts.endpoints--;
    }
    if (client->admitted) {
        rte_hash_del_key(service->identities, &client->identity);
        service->counts.clients--;
    }
    inbox_trim(&client->inbox);
    LIST_REMOVE(client, sibling);
    *client = (struct client){0};
    STAILQ_INSERT_HEAD(&service->free_clients, client, link);
}

/* What it sent before its end is still delivered. Returns whether it is gone. */
static bool wind_up(struct client *client)
{
    if (client->has_reply)
        return false;
    if (client->connection)
        client->transport->ops->disconnect(client->connection);
    client->connection = NULL;
    if (client->inbox.count)
        return false;
    routes_lose_sender(client);
    if (is_in_use(client->attachment))
        return false;
    release(client);
    return true;
}

static bool has_more(const struct client *client)
{
    const struct attachment *attachment = client->attachment;
    return client->status || client->inbox.count || client->has_reply || client->pinged ||
           owes_credit(client) || !LIST_EMPTY(&client->closed) ||
           (attachment && (attachment->has_outcome || !LIST_EMPTY(&attachment->departed)));
}

int client_attend(struct client *client)
{
    ASSERT(client->active);
    client_flush(client);
    int steps = read_inbox(client) + routes_announce(client);
    /* Before the ring is read: work that finishes after that must keep the client active. */
    bool busy = is_in_use(client->attachment);
    if (client->attachment) {
        const int delivered = outcomes_deliver(client);
        steps += delivered + relay_read(client);
        busy |= delivered > 0;
    }
    give_credit(client);
    client_flush(client);
    if (client->status && wind_up(client))
        return steps + 1;
    client->active = false;
    if (busy || has_more(client))
        client_activate(client);
    return steps;
}
