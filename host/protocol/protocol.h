/*
 * A protocol is a table of operations, and each peer gets a list of protocols when it connects.
 * A send, or the payload of a matched RTS (request to send), goes to the first that takes it.
 * Protocols never call each other: what they share is in sending.h, receiving.h and movement.h.
 */
#ifndef WEIR_PROTOCOL_PROTOCOL_H
#define WEIR_PROTOCOL_PROTOCOL_H

#include "host/worker/worker.h"

enum { PROTOCOL_DECLINED = 16 };

/* Each may be NULL. */
struct protocol {
    /* Makes its state for a new peer; false without memory. The peer's end frees it. */
    bool (*open)(struct peer *peer);
    void (*close)(struct peer *peer);
    /* As the send of a struct outgoing in the peer's `headers`, or PROTOCOL_DECLINED. */
    int (*send)(struct request *send);
    /* Some protocol has sent this message's header. */
    void (*sent)(const struct request *send, const union wire_header *header);
    /* False if it leaves the payload to the next. */
    bool (*fetch)(struct request *receive, const struct wire_rts *rts);
    /*
     * For a protocol that comes before the eager one: whether it would decline this message
     * and have nothing to send first; and that such a message has left with no request.
     */
    bool (*lets_pass)(const struct peer *peer, const union wire_header *header, size_t length);
    void (*passed)(struct peer *peer, const union wire_header *header);
};

extern const struct protocol eager_protocol, get_protocol, pipeline_protocol, put_protocol,
    race_protocol, rendezvous_protocol, tuple_protocol;

#define FOR_EACH_PROTOCOL(each, peer)                                                              \
    for (const struct protocol *const *(each) = (peer)->protocols; *(each); (each)++)

/* table.c */
void protocols_open(struct peer *peer);
void protocols_close(struct peer *peer);

/* Offers the payload to the protocols that follow `previous`, or to all if that is NULL. */
static inline void protocols_fetch(struct request *receive, const struct wire_rts *rts,
                                   const struct protocol *previous)
{
    FOR_EACH_PROTOCOL (each, receive->peer) {
        if (previous)
            previous = *each == previous ? NULL : previous;
        else if ((*each)->fetch && (*each)->fetch(receive, rts))
            return;
    }
    ASSERT(!"the last protocol takes every payload");
}

/* eager.c */

/* Sends a contiguous message of one piece with no request, if it may leave now. */
bool eager_send_at_once(struct peer *peer, const void *buffer, size_t length, uint64_t tag,
                        uint64_t data, uint32_t flags);
/* For a receive that is bound to its message, of which `arrived` bytes are here. */
void eager_receive(struct request *receive, const void *payload, size_t arrived);
void eager_on_more(struct peer *peer, const void *payload, size_t length);

/* rendezvous.c */
void rendezvous_on_fin(struct peer *peer, const union wire_header *header);
void rendezvous_on_immediate(struct peer *peer, enum immediate_kind kind, uint32_t index);

/* pipeline.c */
void pipeline_on_cts(struct peer *peer, const union wire_header *header);
void pipeline_on_data(struct peer *peer, const union wire_header *header, const void *payload,
                      size_t length);

/* put.c */
void put_on_given_up(struct peer *peer, const union wire_header *header, const void *payload,
                     size_t length);

/* tuple.c. False if no correct engine sends this. */
bool tuple_on_engine_message(struct peer *peer, const union wire_header *header,
                             const void *payload, size_t length);

#endif
