/* The calls that host/rma makes on a peer of host/worker. */
#ifndef WEIR_RMA_CHANNEL_H
#define WEIR_RMA_CHANNEL_H

#include "host/wire/rma.h"
#include "host/worker/connect.h"

_Static_assert((int)RMA_FIRST_TYPE == WIRE_FIRST_RMA, "host/worker hands these types over");
_Static_assert(SHORT_KEY_BITS + SIGNAL_SHIFT == IMMEDIATE_SHIFT, "a signal fills an immediate");

/* An error comes with its text. */
static inline int channel_connect(struct peer *peer)
{
    return LIKELY(peer->headers.connection) ? WEIR_OK : peer_connect(peer);
}

/* Either side may have opened it. False again once the peer has ended. */
static inline bool channel_is_open(const struct peer *peer)
{
    return peer->control.connection;
}

/* Sends a message now, or a copy later, or nothing if the channel is not open. */
static inline void channel_post_with(struct peer *peer, const union rma_header *header,
                                     const void *payload, size_t length, unsigned flags)
{
    const union wire_header wire = {header->raw};
    worker_post(peer->worker, &peer->control, &wire, payload, length, flags);
}

/* Wakes the peer's service thread if the message is left waiting. */
static inline void channel_post(struct peer *peer, const union rma_header *header,
                                const void *payload, size_t length)
{
    channel_post_with(peer, header, payload, length, TRANSPORT_URGENT);
}

static inline bool channel_has_backlog(const struct peer *peer)
{
    return peer->control.first;
}

static inline void channel_submit(struct peer *peer, struct transport_operation *operation)
{
    peer->connection->transport->ops->submit(peer->connection, operation);
}

/* Whether the local side of a transport operation must be registered too. */
static inline bool channel_pins(const struct peer *peer)
{
    return peer->connection->transport->pins;
}

static inline struct memory_domain *channel_memory(const struct peer *peer)
{
    return peer->path->memory;
}

/* Ends a peer that has sent something impossible. */
static inline void channel_reject(struct peer *peer, const char *what)
{
    peer_reject(peer, what);
}

/* Breaks the endpoint: without this memory, something that was promised is lost. */
static inline void channel_out_of_memory(struct peer *peer, const char *reason)
{
    worker_break(peer->worker, WEIR_ENOMEM, reason);
}

/* Why a peer has ended. An endpoint that breaks ends them all, through no fault of theirs. */
static inline const char *channel_end_reason(const struct peer *peer)
{
    if (peer->worker->status && peer->worker->status == peer->status)
        return peer->worker->reason;
    return peer->reason ? peer->reason : weir_strerror(peer->status);
}

#endif
