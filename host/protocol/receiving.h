/* What the protocols do with a receive that has matched. */
#ifndef WEIR_PROTOCOL_RECEIVING_H
#define WEIR_PROTOCOL_RECEIVING_H

#include "host/protocol/protocol.h"

static inline void receive_bind(struct request *receive, struct peer *peer, uint64_t tag,
                                uint64_t data, size_t length)
{
    __builtin_prefetch(receive->context); /* whoever takes the completion starts there */
    receive->peer = peer;
    receive->tag = tag;
    receive->data = data;
    receive->message_length = length;
    receive->length = smaller(receive->length, length);
    receive->offset = 0;
}

/* For a bound receive. `under_way`: whoever made the match is moving the payload. */
void receive_rendezvous(struct request *receive, const struct wire_rts *rts, bool under_way);

/* The end of the bytes that the buffer can take now. */
static inline size_t receive_window(const struct request *receive)
{
    const struct generic *generic = buffer_generic(&receive->buffer);
    return generic ? smaller(receive->length, generic->unpacked + STAGING_BYTES) : receive->length;
}

/* Asks the sender for the payload, as far as the window reaches. */
void receive_clear_to_send(struct request *receive);

/* Stores the next bytes of the payload, as far as they fit. */
void receive_store(struct request *receive, const void *payload, size_t length);

/* All of the payload has been stored. */
void receive_finish(struct request *receive);

/* The same, where the sender does not know that yet. The receive ends once it has been told. */
void receive_finish_and_tell(struct request *receive);

#endif
