/* The transport between processes of one user on one node. */
#ifndef WEIR_TRANSPORT_SHM_H
#define WEIR_TRANSPORT_SHM_H

#include "host/buffer/span.h"
#include "host/transport/transport.h"

struct shm_config {
    bool single_copy;       /* try cross-memory attach */
    size_t exported_bytes;  /* zeroed memory for the caller, which every connected peer can reach */
    uint64_t *staged_bytes; /* counts what is copied in its place; may be NULL */
};

int shm_transport_open(const struct transport_config *config, const struct shm_config *shm,
                       struct transport **result);

/* Equal for processes that can share memory. */
uint32_t shm_node(void);
/* As transport_sharing's lives(). */
bool shm_process_lives(uint32_t liveness);

/*
 * Copies now, to or from any address of the peer, which the caller answers for. Both layouts lie
 * here. WEIR_EACCESS for bad memory; WEIR_EUNREACHABLE if it is not allowed, or the peer is gone,
 * and nothing there has changed; WEIR_ESYSTEM, with errno, if something has.
 */
int shm_reach(struct connection *base, bool outward, struct span here, struct span there,
              size_t length);

/*
 * Short cuts for small messages, which a caller inlines. Each leaves what it cannot do at once to
 * send() and poll().
 */

/* False if the message does not fit one cell, or there is no room. */
bool shm_send_small(struct connection *base, const struct transport_header *header,
                    const void *payload, size_t length);

/* As send(), with no flags. */
int shm_send(struct connection *base, const struct transport_header *header, const void *payload,
             size_t length);

struct shm_message {
    const struct transport_header *header;
    const void *payload;
    size_t length;
};

/*
 * Counts as a poll. Returns 1 and the first busy connection that has a message, 0 if poll() would
 * find nothing, and otherwise -1. If it may linger, it prepares for the next send to a peer, or
 * waits some 100 ns for the answer to the last.
 */
int shm_glance(struct transport *base, bool may_linger, struct connection **found);
/* Makes such a connection the first that a glance or a poll reads. */
void shm_read_first(struct connection *base);

/*
 * The next message, which stays until shm_consume(). `earlier`: those taken in this glance. False
 * too if an operation's end may have to be reported first.
 */
bool shm_peek(struct connection *base, unsigned earlier, struct shm_message *message);
/* The header of what lies this far behind the next message, or NULL: for fetching ahead. */
const struct transport_header *shm_header_ahead(struct connection *base, unsigned distance);
/* For a reader that expects this many messages behind the next: sends for their first lines. */
void shm_fetch_burst(struct connection *base, const struct shm_message *next, size_t count);
void shm_consume(struct connection *base, size_t length);

/* For work that processes share, with no operation and no message: room.c. */

enum { SHM_ROOM_BYTES = 1 << 20 };

/* Zeroed at first, and mapped on first use. NULL if that fails. */
void *shm_room(struct transport *base);
/* A peer's, until the disconnect. NULL too unless this process may copy to and from that one. */
void *shm_peer_room(struct connection *base);

/*
 * Copies now, to or from an address under one of the peer's keys. WEIR_ECLOSED if the key is dead
 * or the peer is gone, WEIR_EACCESS for bad memory, and WEIR_ESYSTEM if the system refuses.
 */
int shm_copy(struct connection *base, bool outward, void *local, uint32_t key, uint64_t address,
             size_t length);

/* Whether the peer has found that cache lines are slow to cross between us. */
bool shm_is_distant(const struct connection *base);
/* Whether this side has. It is for a large transfer, and now and then looks again. */
bool shm_would_stream(struct connection *base);

/* Until one has, any peer's shm_wake_if_asked() makes our wake_fd readable. It may be missed. */
void shm_ask_to_be_woken(struct transport *base, bool wanted);
void shm_wake_if_asked(struct connection *base);

/* As shm_peek(), on any connection, after looking for the message up to `looks` times. */
bool shm_expect(struct connection *base, unsigned looks, struct shm_message *message);

#endif
