/*
 * One lcore's part of the daemon: its transports, their clients, and those clients' engines. Only
 * that lcore touches it. A message is checked, matched and passed on within the transport's
 * handler.
 *
 * What a client has no room for waits in its outbox. Until that is empty, messages for that client
 * wait in their senders' inboxes, which credits bound. So a client that does not read holds up only
 * those that have its key.
 */
#ifndef WEIR_DPU_SERVICE_H
#define WEIR_DPU_SERVICE_H

#include <sys/queue.h>

#include "dpu/queue.h"
#include "dpu/quotas.h"
#include "dpu/relay.h"
#include "engine/publisher.h"
#include "host/base/base.h"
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
    struct client *sender; /* NULL once it is gone */
    struct client *receiver;
    uint64_t identity;   /* the sender's */
    uint32_t id, source; /* the sender's name for it, and the receiver's */
    uint32_t expected;   /* bytes that WIRE_MORE must still bring */
    uint32_t relays;
    int status; /* why the sender is gone */
    LIST_ENTRY(route) of_sender;
    LIST_ENTRY(route) of_receiver; /* in its `sources` or `departed` */
    struct subscriber subscriber;
};
LIST_HEAD(routes, route);

/* A payload that the daemon is able to move. */
struct move {
    uint64_t from, to, length;
    uint32_t from_key, to_key;
    uint32_t send, receive;
};

/* A buffer on its way: read from the sender, and then written to the receiver. */
struct chunk {
    struct transport_operation operation;
    struct service *service;
    struct relay *relay;
    uint64_t to, due;
    STAILQ_ENTRY(chunk) link;
};
STAILQ_HEAD(chunks, chunk);

TAILQ_HEAD(clients, client);

/* Of a client whose engine runs here. */
struct attachment {
    struct endpoint *endpoint;
    struct room *room; /* for collectives, once it has had one */
    size_t bytes;      /* of its user's memory */
    LIST_ENTRY(attachment) sibling;
    bool publishes;
    uint32_t last_source;
    struct clients waiters; /* senders, until the outbox is empty */
    /* Routes to it: live ones, and those whose sender is gone, which it has yet to hear. */
    struct routes sources, departed;
    struct relays unread;
    uint32_t chunks;
    uint32_t payloads; /* of its matches, that the daemon is moving */
};

struct client {
    struct service *service;
    struct transport *transport;
    struct connection *connection; /* NULL once it is disconnected */
    struct attachment *attachment;
    struct route *last_route; /* that it has used */
    uint64_t identity;
    int status; /* not zero once it has ended or been dropped: it is sent nothing more */
    bool admitted, greeted, active;
    bool is_sibling; /* another lcore or daemon: see siblings.h */
    bool ignored;    /* its inbox no longer counts */

    uint32_t unreturned; /* of its credits */
    uint32_t earned;     /* the part of that which has been acted on */
    struct queue inbox, outbox;
    struct user *payer; /* for those two, while they hold anything */
    uint32_t paid;      /* bytes */
    bool credit_waits;  /* in the outbox */
    bool pinged, dropped;
    uint64_t round; /* of its last ping */
    uint32_t silent_seconds, blocked_seconds, stranger_seconds;

    int verdict; /* of one that has been dropped, with the reason until that has been sent */
    char *last_word;

    struct user *user; /* NULL for a stranger */
    bool is_guest;     /* it is charged to the user of the first endpoint that it sent to */
    struct routes routes;
    uint32_t route_count;
    struct client *awaited; /* the receiver among whose waiters it is */
    TAILQ_ENTRY(client) among_waiters, among_active, sibling;
    uint32_t relays; /* from it or to it */
    struct direct_client direct;
    char host[ADDRESS_HOST_SIZE];
};

/* What the health check shows, summed over the lcores. */
#define SERVICE_COUNTS(X)                                                                          \
    X(clients)                                                                                     \
    X(endpoints)                                                                                   \
    X(routes)                                                                                      \
    X(matched)                                                                                     \
    X(forwarded)                                                                                   \
    X(published)                                                                                   \
    X(relayed)                                                                                     \
    X(relayed_bytes)                                                                               \
    X(direct_moves)                                                                                \
    X(direct_bytes)                                                                                \
    X(aliases)                                                                                     \
    X(alias_failures)                                                                              \
    X(schedules)                                                                                   \
    X(dpu_collectives)                                                                             \
    X(refused_collectives)                                                                         \
    X(refused)                                                                                     \
    X(dropped)

struct service_counts {
#define DECLARE(name) uint64_t name;
    SERVICE_COUNTS(DECLARE)
#undef DECLARE
};

enum { REMEMBERED_DEATHS = 4096 };

struct service {
    const struct options *options;
    struct quotas *quotas;
    struct transport *transports[PATHS];
    uint64_t now, next_check;
    uint64_t (*clock)(void); /* read only to apply a delay; now_ns() unless the caller sets it */
    /*
     * A delay on the way out is applied on the way in, with that one. Every output follows from an
     * input, so no client can tell the difference.
     */
    uint64_t round_trip;
    bool draining;
    int pings; /* in this turn */
    struct service_counts counts;
    uint64_t attaches; /* asked for, since the start */

    struct clients present, active;
    LIST_HEAD(, attachment) attachments;
    struct client *served;     /* the waiter whose turn has come */
    struct connection *strays; /* to disconnect, for lack of memory; chained through `owner` */
    struct index identities;

    LIST_HEAD(, plan) runs;
    uint64_t next_review; /* of those */

    struct index route_ids, route_pairs;
    /* The last endpoints that ended without closing: a table of why, and a ring in their order. */
    struct index dead;
    uint64_t deaths, dead_order[REMEMBERED_DEATHS];

    char *buffers;
    struct transport_region *regions[PATHS];
    struct chunks free_chunks, delayed_chunks;
    struct chunk chunks[CHUNKS];
    struct matched_payload *spare_payload;
    struct direct *direct;
    char no_network[REASON_SIZE], no_direct[REASON_SIZE]; /* why there is none */
};

/*
 * service.c. The caller opens the transports with these handlers, and the service as context. Time
 * comes from the caller too. So one thread can drive any number of services, repeatably, after one
 * arena_start().
 */
extern const struct transport_handlers service_handlers;

int service_open(struct service *service, struct quotas *quotas);
/* The service owns the transport from here on, even after an error. */
int service_add_transport(struct service *service, enum path_kind kind,
                          struct transport *transport);
/* Returns zero if there was nothing to do. */
int service_turn(struct service *service, uint64_t now);
/* The transports' timers and its own. Call it between turns, at least once a second. */
void service_tick(struct service *service, uint64_t now);
/* Why one of its transports can no longer be used, or NULL. */
const char *service_failure(const struct service *service);
void service_depths(const struct service *service, uint64_t *posted, uint64_t *unexpected);
/* Gives the remaining clients their last word, which is this reason. */
void service_close(struct service *service, const char *reason);

/* turn.c. Does what can be done for it now, and keeps it active if there is more. Returns the
 * steps. */
int client_attend(struct client *client);

/*
 * commands.c. Checks a message and acts on it. False if nothing was done, and the client has joined
 * the waiters of a receiver.
 */
bool command_execute(struct client *client, const union wire_header *header, const void *payload,
                     size_t length);

/* outcomes.c */

/* Sends a LINK_MATCH for an RTS and a receive that both have keys, and then moves the payload. */
void outcome_match(struct route *route, const union wire_header *header, const struct move *move);
/* Sends what waits in the outbox, as far as there is room. Returns the number. */
int outcomes_flush(struct client *client);

/* routes.c */
void routes_close(struct service *service);
/* WEIR_ELIMIT, with a text for the sender, if there is no room for one more. */
int route_create(struct client *sender, uint32_t id, struct client *receiver,
                 struct route **result);
struct route *route_find(struct client *sender, uint32_t id);
struct route *route_between(uint64_t sender, const struct client *receiver);
void routes_lose_sender(struct client *sender);
/* The relays must be done with the receiver. */
void routes_lose_receiver(struct client *receiver);
/* Why no route can lead to this identity. One that is unknown is taken to have closed. */
int routes_explain_absence(const struct service *service, uint64_t identity, const char **reason);
/* Once the receiver has been told that the sender is gone. */
void route_finish(struct route *route);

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
