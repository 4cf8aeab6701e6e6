/* Routes: finding them, and their end when one side has gone. */
#include <stdlib.h>

#include "dpu/client.h"

static const char CLOSED[] = "it has closed its endpoint";
static const char DROPPED[] = "it has been dropped; see the daemon's log";
static const char DIED[] = "it has died, or its link to the daemon has failed";

void routes_close(struct service *service)
{
    ASSERT(!service->counts.routes && !service->route_ids.count && !service->route_pairs.count);
    index_close(&service->dead, NULL);
    index_close(&service->route_pairs, NULL);
    index_close(&service->route_ids, NULL);
}

ASIDE struct route *route_find(struct client *sender, uint32_t id)
{
    return sender->last_route = index_find(&sender->service->route_ids, (uintptr_t)sender, id);
}

struct route *route_between(uint64_t sender, const struct client *receiver)
{
    return index_find(&receiver->service->route_pairs, (uintptr_t)receiver, sender);
}

static struct route *enter(struct client *sender, uint32_t id, struct client *receiver)
{
    struct service *service = sender->service;
    struct route *route = malloc(sizeof *route);
    if (route && index_add(&service->route_ids, (uintptr_t)sender, id, route)) {
        if (index_add(&service->route_pairs, (uintptr_t)receiver, sender->identity, route))
            return route;
        index_remove(&service->route_ids, (uintptr_t)sender, id);
    }
    free(route);
    return NULL;
}

int route_create(struct client *sender, uint32_t id, struct client *receiver, struct route **result)
{
    struct service *service = sender->service;
    struct attachment *attachment = receiver->attachment;
    if (sender->route_count == service->options->routes)
        return FAIL(WEIR_ELIMIT, "this client has used its quota of routes; raise its --routes");
    if (attachment->last_source == UINT32_MAX)
        return FAIL(WEIR_ELIMIT, "that endpoint has had all the senders that it can number");
    int status = sender->user ? WEIR_OK : quotas_adopt(service->quotas, receiver->user);
    if (!status && !sender->user) {
        sender->user = receiver->user;
        sender->is_guest = true;
    }
    if (status || (status = quotas_take(service->quotas, receiver->user, QUOTA_ROUTES, 1)))
        return status;
    struct route *route = *result = enter(sender, id, receiver);
    if (!route) {
        quotas_give(service->quotas, receiver->user, QUOTA_ROUTES, 1);
        return FAIL(WEIR_ELIMIT, "it has no memory for another route");
    }
    *route = (struct route){.sender = sender,
                            .receiver = receiver,
                            .identity = sender->identity,
                            .id = id,
                            .source = ++attachment->last_source};
    LIST_INSERT_HEAD(&sender->routes, route, of_sender);
    LIST_INSERT_HEAD(&attachment->sources, route, of_receiver);
    sender->route_count++;
    service->counts.routes++;
    return WEIR_OK;
}

static void leave_sender(struct client *sender, struct route *route)
{
    index_remove(&sender->service->route_ids, (uintptr_t)sender, route->id);
    LIST_REMOVE(route, of_sender);
    sender->route_count--;
    sender->last_route = NULL;
    route->sender = NULL;
}

void route_finish(struct route *route)
{
    const struct client *receiver = route->receiver;
    struct service *service = receiver->service;
    ASSERT(!route->sender && !route->relays && service->counts.routes);
    index_remove(&service->route_pairs, (uintptr_t)receiver, route->identity);
    LIST_REMOVE(route, of_receiver);
    quotas_give(service->quotas, receiver->user, QUOTA_ROUTES, 1);
    service->counts.routes--;
    free(route);
}

void routes_lose_sender(struct client *sender)
{
    for (struct route *route; (route = LIST_FIRST(&sender->routes));) {
        leave_sender(sender, route);
        LIST_REMOVE(route, of_receiver);
        LIST_INSERT_HEAD(&route->receiver->attachment->departed, route, of_receiver);
        route->status = sender->status;
        client_activate(route->receiver);
    }
}

static const char *reason_for(const struct client *receiver)
{
    return receiver->status == WEIR_ECLOSED ? CLOSED : receiver->dropped ? DROPPED : DIED;
}

static int status_for(const char *reason)
{
    return reason == CLOSED ? WEIR_ECLOSED : WEIR_EPEER;
}

static void remember_end(const struct client *receiver)
{
    struct service *service = receiver->service;
    index_remove(&service->dead, receiver->identity, 0);
    if (receiver->status == WEIR_ECLOSED)
        return;
    uint64_t *oldest = &service->dead_order[service->deaths++ % REMEMBERED_DEATHS];
    index_remove(&service->dead, *oldest, 0);
    *oldest = receiver->identity;
    index_add(&service->dead, *oldest, 0, (void *)reason_for(receiver));
}

int routes_explain_absence(const struct service *service, uint64_t identity, const char **reason)
{
    const struct client *client = index_find(&service->identities, identity, 0);
    if (client && client->attachment)
        *reason = reason_for(client);
    else if (!(*reason = index_find(&service->dead, identity, 0)))
        *reason = CLOSED;
    return status_for(*reason);
}

void routes_lose_receiver(struct client *receiver)
{
    struct attachment *attachment = receiver->attachment;
    const char *reason = reason_for(receiver);
    remember_end(receiver);
    for (struct route *route = LIST_FIRST(&attachment->departed), *next; route; route = next) {
        next = LIST_NEXT(route, of_receiver);
        route_finish(route);
    }
    for (struct route *route = LIST_FIRST(&attachment->sources), *next; route; route = next) {
        next = LIST_NEXT(route, of_receiver);
        client_refuse(route->sender, LINK_CLOSED, route->id, status_for(reason), reason);
        leave_sender(route->sender, route);
        route_finish(route);
    }
}
