/* The endpoints that this one knows, and how they end. */
#ifndef WEIR_WORKER_PEER_H
#define WEIR_WORKER_PEER_H

#include "host/wire/address.h"
#include "host/worker/credits.h"
#include "host/worker/outbox.h"

struct worker;

struct path {
    struct transport *transport; /* NULL if this endpoint has none of the kind */
    struct memory_domain *memory;
    bool disconnected; /* all its connections at once */
};

static inline void path_disconnect(const struct path *path, struct connection *connection)
{
    if (connection && !path->disconnected)
        path->transport->ops->disconnect(connection);
}

/* Where the rest of an eager payload goes: to a receive, or to an unexpected message. */
struct assembly {
    struct request *request;
    struct message *message;
    uint32_t offset, length;
};

enum { MOST_PROTOCOLS = 7 };

struct peer {
    /* Sending. */
    struct outbox headers;   /* to its engine; no connection before first use and after the end */
    struct connection *near; /* that connection, if it is shared memory to the peer itself */
    int64_t credits;
    struct worker *worker;
    /* Receiving. */
    uint64_t identity;
    weir_peer index;
    int status; /* not zero once it has ended */
    struct assembly assembly;
    struct credit_account account;

    struct connection *connection; /* to its host */
    struct outbox control;         /* on that connection */
    struct outbox payloads;        /* likewise, so that no answer waits behind them */
    struct path *path;
    struct route *route; /* if its engine is in a daemon */
    enum credit_state credit_state;
    uint32_t rendezvous_sends; /* under way */
    uint32_t pieces;           /* counts its messages that are no headers; wraps */

    const struct protocol *protocols[MOST_PROTOCOLS + 1]; /* ends with NULL */
    /* Each is the own of one protocol, of host/message/published.c, or of host/rma. */
    struct put_state *put;
    struct race_state *race;
    struct tuple_state *tuple;
    struct subscription *subscription;
    void *rma;

    char *reason, *refusal;
    struct task ending;
    bool addressed, settled;
    bool mentioned; /* in a warning about a long wait */
    /* For peer_lose(). */
    int loss;
    char *loss_reason;
    uint64_t lost_at, loss_round;
    bool at_daemon; /* our daemon may still hold messages from it */
    uint8_t address[WEIR_ADDRESS_SIZE];
};

/* The peer with this identity, which may be new. NULL without memory. */
struct peer *peer_with(struct worker *worker, uint64_t identity);
/* Its host is "?" until it is known. */
struct address peer_address(const struct peer *peer);
bool peer_is_of_our_job(const struct peer *peer);

/* Such as "rank 3 on host north", for messages. */
struct peer_name {
    char text[ADDRESS_HOST_SIZE + 48];
};

struct peer_name peer_name(const struct peer *peer);

/* Whether it has ended, and nothing says that it died. */
static inline bool peer_has_left(const struct peer *peer)
{
    return peer->status == WEIR_ECLOSED || peer->status == WEIR_EUNREACHABLE;
}

/* Safe in a handler. Its task `ending` then fails whatever depends on the peer. */
__attribute__((cold, format(printf, 3, 4))) void peer_end(struct peer *peer, int status,
                                                          const char *format, ...);

/*
 * The same, for news of a peer's end. Where a daemon carries part of its traffic, the news may have
 * overtaken its last messages, so it ends a moment after that daemon has next answered.
 */
void peer_lose(struct peer *peer, int status, const char *reason);
void peers_tick(struct worker *worker, uint64_t now);

/* Ends a peer that has sent something impossible. */
__attribute__((cold)) void peer_reject(struct peer *peer, const char *what);

/* The reason for a send that a living peer has refused. */
__attribute__((cold)) const char *peer_refusal(struct peer *peer);

/* Sets the error text of an ended peer, and returns its status. */
int peer_error(const struct peer *peer);

/* For a fault after which order or delivery cannot be promised: it ends every peer. */
__attribute__((cold)) void worker_break(struct worker *worker, int status, const char *reason);

void peers_destroy(struct worker *worker);

#endif
