/* A connection to a weir-dpu, and the routes on it to the endpoints whose engines it runs. */
#ifndef WEIR_TRANSFER_LINK_H
#define WEIR_TRANSFER_LINK_H

#include "host/transfer/link_wire.h"
#include "host/transfer/peer.h"

/* Looks like a connection, so that sending knows nothing of daemons. It names itself in each id. */
struct route {
    struct connection connection;
    struct link *link;
    uint32_t id; /* zero for the link's own messages, which keep their ids */
};

struct link {
    struct transfer *transfer;
    struct path *path;
    struct connection *connection; /* NULL once it has been dropped */
    struct route own;
    struct outbox outbox; /* on `own` */
    uint32_t window;
    uint32_t unopened; /* of the window: what comes back once the daemon has opened every route */
    uint32_t unanswered_pings;
    bool mentioned;           /* in a warning about its silence */
    uint64_t asked, answered; /* rounds */
    int status;
    char *reason;
    struct link *next;
};

struct links {
    struct link *first;
    struct hashed *identities; /* of daemons, to their links */
    uint64_t next_ping;
    uint64_t round; /* raising it pings every daemon at the next tick */
};

/* Finds or starts the link to a daemon. */
int link_open(struct transfer *transfer, struct path *path, const struct transport_contact *daemon,
              struct link **result);

/* Directs the peer's heads to the daemon that runs its engine. */
int route_open(struct peer *peer, const struct transport_contact *daemon);

/* For a connection that no peer owns. */
void link_on_message(struct transfer *transfer, struct connection *connection,
                     const union wire_header *header, const void *payload, size_t length);
void link_on_immediate(struct transfer *transfer, struct connection *connection,
                       enum immediate_kind kind, uint32_t index);
void link_on_ended(struct transfer *transfer, struct connection *connection, int status,
                   const char *cause);

/* Safe in a handler. Whatever depends on the daemon ends with it. */
__attribute__((cold)) void link_fail(struct link *link, int status, const char *cause);

/* Sets the error text of a failed link, and returns its status. */
int link_error(const struct link *link);

/* Not in a handler. */
void link_disconnect(struct link *link);

/* Whether a living daemon has yet to answer a round. One that has, has been at work since. */
static inline bool link_is_behind(const struct link *link, uint64_t round)
{
    return !link->status && link->answered < round;
}

/* Whether some receiver may not yet have been told that its daemon has messages from us. */
bool links_are_opening(const struct links *links);

void links_tick(struct transfer *transfer, uint64_t now);
void links_destroy(struct transfer *transfer);

#endif
