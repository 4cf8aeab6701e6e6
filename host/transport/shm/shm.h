/* The transport between processes of one user on one node. */
#ifndef WEIR_TRANSPORT_SHM_H
#define WEIR_TRANSPORT_SHM_H

#include "host/transport/transport.h"

struct shm_config {
    bool single_copy;       /* try cross-memory attach */
    size_t annex_bytes;     /* zeroed memory for the caller, which every connected peer can reach */
    uint64_t *staged_bytes; /* counts what is copied in its place; may be NULL */
};

int shm_transport_open(const struct transport_config *config, const struct shm_config *shm,
                       struct transport **result);

/* Equal for processes that can share memory. */
uint32_t shm_node(void);

/* What shared memory offers beyond the interface, so that a sender can match its own messages. */

/* NULL if it has none. */
void *shm_annex(const struct transport *transport);

/* The peer's annex, or NULL if it is gone or has none. */
void *shm_peer_annex(struct connection *base);

/*
 * Shows `visit` the messages sent on this connection that the peer has not yet read, oldest first,
 * until it returns false. It may change the header. The caller must keep the peer from reading.
 */
void shm_revisit(struct connection *base,
                 bool (*visit)(void *context, struct transport_header *header, const void *payload),
                 void *context);

/* Whether the peer has read every message, as far as can be seen without a lock. */
bool shm_all_read(struct connection *base);

/* The memory behind one of the peer's keys. */
bool shm_describe(struct connection *connection, uint32_t key, uint64_t *address, size_t *length);

/* A number by which others can ask whether this process lives, and the question. */
uint32_t shm_pulse(const struct transport *transport);
bool shm_pulse_beats(uint32_t pulse);

#endif
