/* One client's turn, for all that could not be done at once; and its end. */
#include <stdlib.h>

#include "dpu/client.h"
#include "dpu/endpoint.h"
#include "dpu/hearing.h"
#include "dpu/plans.h"
#include "dpu/steps.h"

static int read_inbox(struct client *client)
{
    int count = 0;
    for (; count < BURST && client->inbox.count && !client->awaited && !client->ignored; count++) {
        const struct record *record = queue_first(&client->inbox);
        if (record->due > client->service->now ||
            !command_execute(client, &record->header, record->payload, record->length))
            break;
        client->earned += link_cost(record->length);
        queue_remove(&client->inbox);
    }
    return count;
}

/* In their order, and each for one burst: one that must wait again goes to the back. */
static int serve_waiters(struct client *receiver)
{
    struct service *service = receiver->service;
    int steps = 0;
    for (struct client *waiter; steps < 4 * BURST && !receiver->outbox.count &&
                                (waiter = TAILQ_FIRST(&receiver->attachment->waiters));) {
        client_stop_waiting(waiter);
        service->served = waiter;
        steps += 1 + read_inbox(waiter);
        service->served = NULL;
        client_activate(waiter);
    }
    return steps;
}

/* The news follows every event about that sender's messages, and the end of their moves. */
static int announce_departed(struct client *client)
{
    int count = 0;
    for (struct route *route = LIST_FIRST(&client->attachment->departed), *next;
         route && count < BURST; route = next) {
        next = LIST_NEXT(route, of_receiver);
        if (route->relays)
            continue;
        const union wire_header gone = {
            .type = LINK_GONE, .id = route->source, .tag = (uint64_t)-route->status};
        endpoint_lose_sender(route);
        client_send(client, &gone, NULL, 0, 0);
        route_finish(route);
        count++;
    }
    return count;
}

/*
 * While one grant is in the outbox there is no other, so credits also bound what a client's own
 * commands put there. One that has run out may be asleep, with sends queued.
 */
static void give_credit(struct client *client)
{
    const union wire_header credit = {.type = LINK_CREDIT,
                                      .flags = client->service->options->silence ? 0 : LINK_RESTFUL,
                                      .tag = client->earned,
                                      .data = client->round};
    if ((!client_is_owed_credit(client) && !client->pinged) || client->credit_waits)
        return;
    client_send(client, &credit, NULL, 0, client_is_owed_credit(client) ? TRANSPORT_URGENT : 0);
    ASSERT(client->earned <= client->unreturned);
    client->credit_waits = client->outbox.count;
    client->unreturned -= client->earned;
    client->earned = 0;
    client->pinged = false;
}

static bool is_in_use(const struct attachment *attachment)
{
    return attachment && (attachment->chunks || !STAILQ_EMPTY(&attachment->unread));
}

static void release(struct client *client)
{
    struct service *service = client->service;
    ASSERT(!client->connection && !client->inbox.count && !client->outbox.count);
    ASSERT(LIST_EMPTY(&client->routes) && !client->awaited && !client->last_word);
    client_settle(client);
    if (client->attachment) {
        plans_close(client);
        routes_lose_receiver(client);
        endpoint_detach(client);
    }
    if (client->is_sibling)
        hearing_lose_sibling(client);
    if (client->admitted) {
        index_remove(&service->identities, client->identity, 0);
        quotas_dismiss(service->quotas, client->user);
        service->counts.clients--;
    }
    TAILQ_REMOVE(&service->present, client, sibling);
    free(client);
}

/* What it sent before its end is still delivered. Returns whether it is gone. */
static bool wind_up(struct client *client)
{
    queue_clear(&client->outbox);
    if (client->ignored) {
        client_stop_waiting(client);
        queue_clear(&client->inbox);
    }
    if (!client_give_last_word(client))
        return false;
    if (client->connection)
        client->transport->ops->disconnect(client->connection);
    client->connection = NULL;
    const bool is_let_go = direct_let_go(client);
    if (client->inbox.count)
        return false;
    routes_lose_sender(client);
    if (!is_let_go || client->relays || steps_are_due(client) ||
        (client->attachment && !TAILQ_EMPTY(&client->attachment->waiters)))
        return false;
    release(client);
    return true;
}

/* A waiter gets its next turn from the receiver. */
static bool has_more(const struct client *client)
{
    const struct attachment *attachment = client->attachment;
    return ((client->status || client->inbox.count) && !client->awaited) || client->outbox.count ||
           steps_are_due(client) || is_in_use(attachment) ||
           (attachment &&
            (!LIST_EMPTY(&attachment->departed) || !TAILQ_EMPTY(&attachment->waiters)));
}

int client_attend(struct client *client)
{
    ASSERT(client->active);
    int steps = outcomes_flush(client);
    steps += read_inbox(client);
    give_credit(client);
    if (client->attachment) {
        steps += steps_attend(client);
        steps += relay_read(client);
        steps += announce_departed(client);
        steps += serve_waiters(client);
    }
    if (client->status && wind_up(client))
        return steps + 1;
    client_settle(client);
    client->active = false;
    if (has_more(client) || (client_is_owed_credit(client) && !client->status))
        client_activate(client);
    return steps;
}
