/* The endpoints that this one knows, their connections, and what happens when they end. */
#ifndef WEIR_TRANSFER_PEER_H
#define WEIR_TRANSFER_PEER_H

#include "host/transfer/address.h"
#include "host/transfer/credits.h"
#include "host/transfer/outbox.h"

struct transfer;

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

struct peer {
    /* Sending. */
    struct outbox
        heads; /* to its engine; the connection is NULL before first use and after the end */
    struct connection *near; /* that connection, if it is shared memory to the peer itself */
    int64_t credits;
    /* Receiving. */
    uint64_t identity;
    weir_peer index;
    struct assembly assembly;
    struct credit_account account;
    enum credit_state credit_state;

    struct transfer *transfer;
    struct connection *connection; /* to its host */
    struct outbox control;         /* on that connection */
    struct path *path;
    int status; /* not zero once it has ended */
    char *reason;
    bool addressed, settled;
    bool mentioned; /* in a warning about a long wait */
    struct peer *next_ended;
    /* For peer_lose(). */
    int loss;
    char *loss_reason;
    uint64_t lost_at, loss_round;
    bool at_daemon; /* our daemon may still hold messages from it */

    /* For assist.c. */
    bool assisting, assist_fresh;
    uint32_t assist_polls, assist_generation;
    struct peer *next_assisting;

    struct route *route;        /* if its engine is in a daemon */
    struct peer_tuples *tuples; /* if its path has slots */
    void *rma;                  /* host/rma's own */
    uint8_t address[WEIR_ADDRESS_SIZE];
};

int peer_add(struct transfer *transfer, const void *bytes, struct peer **result);
struct peer *peer_find(struct transfer *transfer, uint64_t identity);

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

/* Opens the connections, unless they are open. Returns the peer's status if it has ended. */
int peer_connect(struct peer *peer);

void peer_on_address(struct peer *peer, const void *bytes, size_t length);

/* Safe in a handler. transfer_progress() then fails whatever depends on the peer. */
__attribute__((cold, format(printf, 3, 4))) void peer_end(struct peer *peer, int status,
                                                          const char *format, ...);

/*
 * The same, for news of a peer's end. Where a daemon carries part of its traffic, the news may have
 * overtaken its last messages, so it ends a moment after that daemon has next answered.
 */
void peer_lose(struct peer *peer, int status, const char *reason);
void peers_tick(struct transfer *transfer, uint64_t now);

/* Ends a peer that has sent something impossible. */
__attribute__((cold)) void peer_reject(struct peer *peer, const char *what);

/* Sets the error text of an ended peer, and returns its status. */
int peer_error(const struct peer *peer);

/* The transport's handlers. */
void peer_accepted(void *context, struct connection *connection);
void peer_ended(void *context, struct connection *connection, int status, const char *reason);

int peers_settle(struct transfer *transfer);
void peers_destroy(struct transfer *transfer);

#endif
