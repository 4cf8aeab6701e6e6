/*
 * Moves bytes from one client to another in one step: the daemon reads them from the sender
 * straight into an alias of the receiver's buffer, or copies between two aliases. docs/internals.md
 * has the design.
 */
#ifndef WEIR_DPU_DIRECT_H
#define WEIR_DPU_DIRECT_H

#include <sys/queue.h>

#include "host/wire/alias.h"

struct client;
struct service;

/* Memory of a client, by the key of its region. */
struct client_bytes {
    struct client *client;
    uint64_t address;
    uint32_t key;
    bool detoured; /* the key came another way than its exports, so an alias of it may be stale */
};

struct direct_move {
    /* Runs once, within direct_poll(). If not `moved`, any part of the target may have been
     * written. */
    void (*done)(struct direct_move *move, bool moved);
    struct client_bytes from, to;
    uint64_t length;

    /* direct.c's. */
    struct import *source, *target; /* the former may be NULL */
    struct client_lane *lane;       /* that has its work */
    uint64_t moved;
    size_t piece; /* under way; zero for the read-back */
    unsigned flushes;
    STAILQ_ENTRY(direct_move) link;
};
STAILQ_HEAD(direct_moves, direct_move);

/* A client's part. All zero at first. */
struct direct_client {
    LIST_HEAD(, import) imports;
    struct client_lane *lane, *loop;
    uint32_t objects;                      /* imports and lanes, until they have been destroyed */
    uint8_t alias_failures, lane_failures; /* in a row */
};

/* Without alias keys `service->direct` stays NULL, and `service->no_direct` says why. */
void direct_set_up(struct service *service, struct transport *transport);
/* After the last client, and before the transport. */
void direct_tear_down(struct service *service);

void direct_greet(struct client *client);
/* For ALIAS_EXPORT, ALIAS_REVOKE and ALIAS_ANSWER. False if no correct client sends this. */
bool direct_on_message(struct client *client, const union wire_header *header, const void *payload,
                       size_t length);
/* For a client that has ended. False until nothing of it is left here. */
bool direct_let_go(struct client *client);

/* False if the target has no alias, and nothing was done. Both clients must outlast the move. */
bool direct_submit(struct direct_move *move);
/* Returns the steps. */
int direct_poll(struct service *service);
/* Once a second. */
void direct_check(struct client *client);

#endif
