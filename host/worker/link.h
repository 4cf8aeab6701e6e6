/* A connection to a weir-dpu, and the routes on it to the endpoints whose engines it runs. */
#ifndef WEIR_WORKER_LINK_H
#define WEIR_WORKER_LINK_H

#include "host/base/error.h"
#include "host/wire/link.h"
#include "host/worker/peer.h"

/* Looks like a connection, so that sending knows nothing of daemons. It names itself in each id. */
struct route {
    struct connection connection;
    struct link *link;
    uint32_t id; /* zero for the link's own messages, which keep their ids */
};

/* aliasing.c's. */
struct aliasing {
    struct exporter *exporter;
    unsigned reader; /* counted from one; zero unless the daemon is on this card */
    bool copies, refused, mentioned;
};

struct link {
    struct worker *worker;
    struct path *path;
    struct connection *connection; /* NULL once it has been dropped */
    struct connection *near;       /* the same while it works, if that is shared memory */
    struct route own;
    struct outbox outbox; /* on `own` */
    uint32_t credits;
    uint32_t unopened; /* of the credits: what comes back once the daemon has opened every route */
    uint32_t unanswered_pings;
    bool may_rest;
    bool mentioned;           /* in a warning about its silence */
    uint64_t asked, answered; /* rounds */
    int status;
    char *reason;
    /* If it is to run our engine: the daemon has taken us, or why not. */
    bool attached;
    int refusal;
    char refusal_reason[ERROR_TEXT_SIZE];
    struct aliasing aliasing;
    struct link *next;
};

struct links {
    struct link *first;
    struct link *engine;       /* to the daemon that runs ours, if any */
    bool losing;               /* some peer is between peer_lose() and its end */
    struct hashed *identities; /* of daemons, to their links */
    bool exports;              /* the setting alias_keys */
    unsigned readers;
    uint64_t next_ping;
    uint64_t round; /* raising it pings every daemon at the next tick */
};

/* Finds or starts the link to a daemon. */
int link_open(struct worker *worker, struct path *path, const struct transport_contact *daemon,
              struct link **result);

/* Directs the peer's headers to the daemon that runs its engine. */
int route_open(struct peer *peer, const struct transport_contact *daemon);

/* A short cut, as shm_send_small(), for a header whose id is set. */
bool link_send_small(struct link *link, const union wire_header *header, const void *payload,
                     size_t length);
/* The same on any transport. */
bool link_send_now(struct link *link, const union wire_header *header, const void *payload,
                   size_t length);

/* For a connection that no peer owns. NULL if it is no link's either. */
struct link *link_of(struct worker *worker, const struct connection *connection);
/* The living peer that a route leads to, or NULL. */
struct peer *link_peer(const struct link *link, uint32_t id);
/* False if the message is not about the link itself. */
bool link_on_message(struct link *link, const union wire_header *header, const void *payload,
                     size_t length);
void link_on_credit(struct link *link, const union wire_header *header);
void link_on_ended(struct link *link, int status, const char *cause);

/* Safe in a handler. Whatever depends on the daemon ends with it. */
__attribute__((cold)) void link_fail(struct link *link, int status, const char *cause);

/* Sets the error text of a failed link, and returns its status. */
int link_error(const struct link *link);

/* Not in a handler. */
void link_disconnect(struct link *link);

/* Whether some receiver may not yet have been told that its daemon has messages from us. */
bool links_are_opening(const struct links *links);

void links_tick(struct worker *worker, uint64_t now);
void links_destroy(struct worker *worker);

#endif
