/* What the protocols do with a send. */
#ifndef WEIR_PROTOCOL_SENDING_H
#define WEIR_PROTOCOL_SENDING_H

#include "host/protocol/protocol.h"

static inline union wire_header send_header(enum wire_type type, uint32_t flags, size_t length,
                                            uint64_t tag, uint64_t data)
{
    const unsigned stream = (flags & WEIR_UNTAGGED ? WIRE_UNTAGGED : 0) |
                            (flags & REQUEST_FOR_TEAM ? WIRE_FOR_TEAM : 0);
    return wire_header_of(type, stream, length, tag, data);
}

static inline bool send_may_be_eager(const struct worker *worker, const struct peer *peer,
                                     size_t length, uint32_t flags)
{
    return length <= worker->eager_limit && !(flags & WEIR_SYNCHRONOUS) &&
           peer->credits >= (int64_t)eager_cost(length);
}

static inline void send_count_eager(struct worker *worker, struct peer *peer, size_t length)
{
    peer->credits -= (int64_t)eager_cost(length);
    worker->counters.sent_eager++;
}

/* Tells the peer's protocols that a message's header has left. */
static inline void send_announce(const struct request *send, const union wire_header *header)
{
    FOR_EACH_PROTOCOL (each, send->peer)
        if ((*each)->sent)
            (*each)->sent(send, header);
}

/* Sends the next `length` bytes of the buffer in one message, packing them on the way. */
int send_piece(struct request *send, struct connection *connection, const union wire_header *header,
               size_t length);

/* Gives the send a key, unless it has one. False if that cannot be done now. */
bool send_register(struct request *send);
struct wire_rts send_describe(struct request *send);
/* Its RTS has left. */
void send_await_match(struct request *send);

/*
 * The send goes on from a copy, so that it needs the caller's buffer no more. The caller's
 * completion comes now if `at_once`, and otherwise when the copy has gone.
 */
int send_detach(struct request *send, bool at_once);

static inline bool send_is_detached(const struct request *send)
{
    return send->marks & REQUEST_DETACHED;
}

void send_finish(struct request *send, int status);
/* For a struct outgoing_kind. */
void send_drop(struct outgoing *send, int status);

#endif
