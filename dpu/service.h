/*
 * The front: clients, their routes, and everything that crosses a transport. One lcore runs it.
 *
 * Nothing is queued for output. A message that cannot leave stays where it is, in its sender's
 * inbox or its endpoint's ring, and is tried again. So memory is fixed, and a client that does not
 * read holds up only those that have its key.
 */
#ifndef WEIR_DPU_SERVICE_H
#define WEIR_DPU_SERVICE_H

#include <sys/queue.h>

#include "dpu/inbox.h"
#include "dpu/options.h"
#include "dpu/shards.h"
#include "host/base/error.h"
#include "host/wire/address.h"

enum {
    REASON_SIZE = 384,
    BURST = 64, /* of one client's messages in a turn */
    RELAYS_PER_ENDPOINT = 128,
    CHUNKS = 32,
};

/* From a sender to an endpoint. It lasts until both have been told of its end, or are gone. */
struct route {
    struct client *sender, *receiver; /* NULL once that one is gone */
    uint64_t identity;                /* the sender's */
    uint32_t id;                      /* the sender's name for it */
    uint32_t expected;                /* bytes that WIRE_MORE must still bring */
    uint32_t relays;
    int status;                    /* why one side is gone */
    bool dropped;                  /* the receiver was, and did not die */
    LIST_ENTRY(route) of_sender;   /* in its `routes` or `closed`; or free */
    LIST_ENTRY(route) of_receiver; /* in its `sources`, `departed` or `announced` */
    _Alignas(CACHE_LINE) struct subscriber subscriber; /* the shard's */
};
LIST_HEAD(routes, route);

struct relay {
    struct route *route;
    struct move move; /* what has yet to be read */
    uint32_t chunks;
    bool failed;
    STAILQ_ENTRY(relay) link;
};
STAILQ_HEAD(relays, relay);

/* A buffer on its way: read from the sender, and then written to the receiver. */
struct chunk {
    struct transport_operation operation;
    struct service *service;
    struct relay *relay;
    uint64_t to, due;
    STAILQ_ENTRY(chunk) link;
};
STAILQ_HEAD(chunks, chunk);

/* What the front keeps for a client that has attached. */
struct attachment {
    struct endpoint *endpoint;
    struct shard *shard;
    bool publishes;
    bool has_outcome; /* one that has left the ring, and could not be sent */
    struct outcome outcome;
    /* Routes to it: live ones, those whose sender is gone, and those that the shard knows it of. */
    struct routes sources, departed, announced;
    struct relays unread, free_relays;
    uint32_t chunks;
    struct relay relays[RELAYS_PER_ENDPOINT];
};

struct client {
    struct service *service;
    struct transport *transport;
    struct connection *connection; /* NULL once it is disconnected */
    uint64_t identity;
    int status; /* not zero once it has ended or been dropped: it is sent nothing more */
    bool admitted, greeted, active;

    struct inbox inbox;
    uint32_t unreturned; /* of its credits */
    uint32_t earned;     /* the part of that which has been acted on */
    bool pinged;
    uint64_t round; /* of its last ping */
    uint32_t silent_seconds, blocked_seconds;
    bool blocked; /* the last send found no room */
    bool dropped;

    /* One message that goes ahead of all others. */
    bool has_reply;
    union wire_header reply;
    size_t reply_length;
    char reply_payload[REASON_SIZE];

    struct attachment *attachment;
    struct routes routes, closed; /* from it; it has yet to hear of the closed ones */
    uint32_t route_count;
    STAILQ_ENTRY(client) link; /* active, or free */
    LIST_ENTRY(client) sibling;
    char host[ADDRESS_HOST_SIZE];
};
STAILQ_HEAD(clients, client);

/* What the health check shows. */
struct service_counts {
    uint64_t clients, endpoints, routes;
    uint64_t matched, forwarded, published, relayed, relayed_bytes, refused, dropped;
};

struct service {
    const struct options *options;
    struct transport *transports[PATHS];
    uint64_t now, next_check;
    uint64_t (*clock)(void); /* read only to apply a delay; now_ns() unless the caller sets it */
    /*
     * A delay on the way out is applied on the way in, with that one. Every output follows from an
     * input, so no client can tell the difference.
     */
    uint64_t round_trip;
    bool draining;
    bool pinged; /* in this turn */
    struct service_counts counts;

    struct client *clients;
    uint32_t client_records, untouched_client;
    LIST_HEAD(, client) present;
    struct clients active, free_clients;
    struct connection *strays; /* to disconnect, for lack of a record; chained through `owner` */
    struct rte_hash *identities;
    char *inboxes;

    struct route *routes;
    size_t untouched_route;
    struct routes free_routes;
    struct rte_hash *route_ids, *route_pairs;
    /* The last --clients endpoints that ended without closing: a ring in their order, and a table
     * whose data is not NULL for those that were dropped. */
    struct rte_hash *dead;
    uint64_t *dead_order, deaths;

    char *buffers;
    struct transport_region *regions[PATHS];
    struct chunks free_chunks, delayed_chunks;
    struct chunk chunks[CHUNKS];
};

/*
 * service.c. The caller opens the transports with these handlers, and the service as context. Time
 * comes from the caller too, and without shards_start() the engines run within service_turn(). So
 * one thread can drive any number of services, repeatably, after one arena_start().
 */
extern const struct transport_handlers service_handlers;

int service_open(struct service *service, const struct options *options);
/* The service owns the transport from here on, even after an error. */
int service_add_transport(struct service *service, enum path_kind kind,
                          struct transport *transport);
/* Returns zero if there was nothing to do. */
int service_turn(struct service *service, uint64_t now);
/* The transports' timers and its own. Call it between turns, at least once a second. */
void service_tick(struct service *service, uint64_t now);
void service_depths(const struct service *service, uint64_t *posted, uint64_t *unexpected);
/* Gives the remaining clients their last word. */
void service_close(struct service *service);

/* turn.c. Does what can be done for it now, and keeps it active if there is more. Returns the
 * steps. */
int client_attend(struct client *client);

/* commands.c. Checks a message and acts on it. False if it must wait, and nothing was done. */
bool command_execute(struct client *client, const struct record *record);

/* outcomes.c. Returns the number that were sent. */
int outcomes_deliver(struct client *client);

/* routes.c */
int routes_open(struct service *service);
void routes_close(struct service *service);
/* NULL if the daemon has no room for one more. */
struct route *route_create(struct client *sender, uint32_t id, struct client *receiver);
struct route *route_by_id(const struct client *sender, uint32_t id);
struct route *route_between(uint64_t sender, const struct client *receiver);
/* The receiver's name for the sender. */
uint32_t route_source(const struct route *route);
struct subscriber *route_subscriber(struct route *route);
void routes_lose_sender(struct client *sender);
/* The shard and the relays must be done with the receiver. */
void routes_lose_receiver(struct client *receiver);
/* Why no route can lead to this identity. One that is unknown is taken to have closed. */
int routes_explain_absence(const struct service *service, uint64_t identity, const char **reason);
/* Passes on the news of both. Returns the steps. */
int routes_announce(struct client *client);
/* Once the receiver has been told that the sender is gone. */
void route_finish(const struct client *receiver, struct route *route);

/* relay.c */
int relay_open(struct service *service);
int relay_register(struct service *service, enum path_kind kind);
/* After the transports have closed. */
void relay_close(struct service *service);
bool relay_is_possible(const struct route *route);
void relay_start(struct route *route, const struct move *move);
/* Both return the steps. */
int relay_read(struct client *receiver);
int relay_write_delayed(struct service *service);

#endif
