/* Routes: finding them, and telling each side when the other has gone. */
#include <rte_hash.h>

#include "dpu/arena.h"
#include "dpu/client.h"

/* A client, with its id for a route or with the identity of a sender to it. */
struct route_key {
    uint64_t client, name;
};

int routes_open(struct service *service)
{
    const size_t count = options_all_routes(service->options), clients = service->options->clients;
    if (!(service->routes = arena_map(count * sizeof *service->routes)) ||
        !(service->route_ids = arena_hash("routes", count, sizeof(struct route_key))) ||
        !(service->route_pairs = arena_hash("pairs", count, sizeof(struct route_key))) ||
        !(service->dead = arena_hash("dead endpoints", clients, sizeof(uint64_t))) ||
        !(service->dead_order = arena_map(clients * sizeof(uint64_t))))
        return WEIR_ENOMEM;
    return WEIR_OK;
}

void routes_close(struct service *service)
{
    ASSERT(!service->counts.routes);
    arena_unmap(service->dead_order, service->options->clients * sizeof(uint64_t));
    rte_hash_free(service->dead);
    rte_hash_free(service->route_pairs);
    rte_hash_free(service->route_ids);
    arena_unmap(service->routes, options_all_routes(service->options) * sizeof *service->routes);
}

static struct route *find(const struct rte_hash *hash, const struct client *client, uint64_t name)
{
    void *route;
    return rte_hash_lookup_data(hash, &(struct route_key){(uintptr_t)client, name}, &route) < 0
               ? NULL
               : route;
}

static void erase(const struct rte_hash *hash, const struct client *client, uint64_t name)
{
    __attribute__((unused)) const int place =
        rte_hash_del_key(hash, &(struct route_key){(uintptr_t)client, name});
    ASSERT(place >= 0);
}

/* The tables have a place for every route, and chain what a bucket cannot hold. */
static void enter(const struct rte_hash *hash, const struct client *client, uint64_t name,
                  struct route *route)
{
    ASSERT(!find(hash, client, name));
    __attribute__((unused)) const int status =
        rte_hash_add_key_data(hash, &(struct route_key){(uintptr_t)client, name}, route);
    ASSERT(status == 0);
}

struct route *route_by_id(const struct client *sender, uint32_t id)
{
    return find(sender->service->route_ids, sender, id);
}

struct route *route_between(uint64_t sender, const struct client *receiver)
{
    return find(receiver->service->route_pairs, receiver, sender);
}

uint32_t route_source(const struct route *route)
{
    return (uint32_t)(route - route->receiver->service->routes) + 1;
}

struct subscriber *route_subscriber(struct route *route)
{
    return route->receiver->attachment->publishes ? &route->subscriber : NULL;
}

struct route *route_create(struct client *sender, uint32_t id, struct client *receiver)
{
    struct service *service = sender->service;
    struct route *route = LIST_FIRST(&service->free_routes);
    if (route)
        LIST_REMOVE(route, of_sender);
    else if (service->untouched_route < options_all_routes(service->options))
        route = &service->routes[service->untouched_route++];
    else
        return NULL;
    *route = (struct route){
        .sender = sender, .receiver = receiver, .identity = sender->identity, .id = id};
    enter(service->route_ids, sender, id, route);
    enter(service->route_pairs, receiver, sender->identity, route);
    LIST_INSERT_HEAD(&sender->routes, route, of_sender);
    LIST_INSERT_HEAD(&receiver->attachment->sources, route, of_receiver);
    sender->route_count++;
    service->counts.routes++;
    return route;
}

static void release(struct service *service, struct route *route)
{
    ASSERT(!route->relays && service->counts.routes);
    LIST_INSERT_HEAD(&service->free_routes, route, of_sender);
    service->counts.routes--;
}

static void release_closed(struct client *sender, struct route *route)
{
    LIST_REMOVE(route, of_sender);
    sender->route_count--;
    release(sender->service, route);
}

static void leave_receiver(const struct client *receiver, struct route *route)
{
    erase(receiver->service->route_pairs, receiver, route->identity);
    LIST_REMOVE(route, of_receiver);
    route->receiver = NULL;
}

void route_finish(const struct client *receiver, struct route *route)
{
    leave_receiver(receiver, route);
    release(receiver->service, route);
}

void routes_lose_sender(struct client *sender)
{
    for (struct route *route; (route = LIST_FIRST(&sender->closed));)
        release_closed(sender, route);
    for (struct route *route; (route = LIST_FIRST(&sender->routes));) {
        erase(sender->service->route_ids, sender, route->id);
        LIST_REMOVE(route, of_sender);
        LIST_REMOVE(route, of_receiver);
        LIST_INSERT_HEAD(&route->receiver->attachment->departed, route, of_receiver);
        route->sender = NULL;
        route->status = sender->status;
        client_activate(route->receiver);
    }
}

static void remember_end(const struct client *receiver)
{
    struct service *service = receiver->service;
    rte_hash_del_key(service->dead, &receiver->identity);
    if (receiver->status == WEIR_ECLOSED)
        return;
    uint64_t *oldest = &service->dead_order[service->deaths++ % service->options->clients];
    rte_hash_del_key(service->dead, oldest);
    *oldest = receiver->identity;
    rte_hash_add_key_data(service->dead, oldest, receiver->dropped ? service : NULL);
}

static int explain(int status, bool dropped, const char **reason)
{
    *reason = status == WEIR_ECLOSED ? "it has closed its endpoint"
              : dropped              ? "it has been dropped; see the daemon's log"
                                     : "it has died, or its link to the daemon has failed";
    return status == WEIR_ECLOSED ? WEIR_ECLOSED : WEIR_EPEER;
}

int routes_explain_absence(const struct service *service, uint64_t identity, const char **reason)
{
    void *found;
    if (rte_hash_lookup_data(service->identities, &identity, &found) >= 0) {
        const struct client *client = found;
        if (client->attachment)
            return explain(client->status, client->dropped, reason);
    }
    if (rte_hash_lookup_data(service->dead, &identity, &found) >= 0)
        return explain(WEIR_EPEER, found != NULL, reason);
    return explain(WEIR_ECLOSED, false, reason);
}

void routes_lose_receiver(struct client *receiver)
{
    struct attachment *attachment = receiver->attachment;
    remember_end(receiver);
    for (struct route *route; (route = LIST_FIRST(&attachment->departed));)
        route_finish(receiver, route);
    for (struct route *route; (route = LIST_FIRST(&attachment->announced));)
        route_finish(receiver, route);
    for (struct route *route; (route = LIST_FIRST(&attachment->sources));) {
        leave_receiver(receiver, route);
        erase(receiver->service->route_ids, route->sender, route->id);
        LIST_REMOVE(route, of_sender);
        LIST_INSERT_HEAD(&route->sender->closed, route, of_sender);
        route->status = receiver->status;
        route->dropped = receiver->dropped;
        client_activate(route->sender);
    }
}

static int announce_closed(struct client *client)
{
    int count = 0;
    for (struct route *route; (route = LIST_FIRST(&client->closed)) && client_flush(client);) {
        const char *reason;
        const int status = explain(route->status, route->dropped, &reason);
        client_refuse(client, LINK_CLOSED, route->id, status, reason);
        release_closed(client, route);
        count++;
    }
    return count;
}

/* Through the shard, so that the news follows every event about that sender's messages. */
static int announce_departed(struct client *client)
{
    struct attachment *attachment = client->attachment;
    int count = 0;
    for (struct route *route;
         (route = LIST_FIRST(&attachment->departed)) && attachment_has_room(attachment); count++) {
        LIST_REMOVE(route, of_receiver);
        LIST_INSERT_HEAD(&attachment->announced, route, of_receiver);
        client_submit(client, &(struct work){
                                  .subscriber = route_subscriber(route),
                                  .header = {.type = LINK_GONE, .tag = (uint64_t)-route->status},
                                  .sender = route->identity,
                              });
    }
    return count;
}

int routes_announce(struct client *client)
{
    return announce_closed(client) +
           (client->attachment && !client->status ? announce_departed(client) : 0);
}
