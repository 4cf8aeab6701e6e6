/*
 * TupleQ at the receiver: the slots of published receives, and what lands in them or comes past
 * them. The rules are in engine/publisher.h; host/protocol/tuple.c is the sender's side.
 */
#ifndef WEIR_MESSAGE_PUBLISHED_H
#define WEIR_MESSAGE_PUBLISHED_H

#include "host/message/posted.h"

/* Of a peer whose transport has slots. */
struct subscription {
    struct subscriber subscriber;
    LIST_HEAD(, published) landed;
    uint32_t unfilled; /* runs of receives that could have been published, since the last fill */
};

static inline bool published_is_wanted(const struct matching *matching,
                                       const struct request *receive)
{
    const struct peer *peer = receive->peer;
    return peer && peer->subscription && receive->length >= matching->worker->publish_from &&
           !peer->status && !peer->loss && !receive->buffer.shape && matching->is_tagged;
}

/* Gives a receive a slot, unless it has one. False if there is none to be had. */
bool published_open(struct request *receive);
/* For a receive that an engine in this process has just listed. */
void published_advertise(struct publisher *publisher, struct request *receive);
/* Asks its sender to give it back. */
void published_recall(struct request *receive);

/* A tagged header from this peer has arrived, and has been matched or listed. */
void published_count_header(struct matching *matching, struct peer *peer);
void published_on_filled(struct matching *matching, struct transport_slot *slot,
                         const union wire_header *header, size_t length);
/* False if no correct sender sends this. */
bool published_on_message(struct matching *matching, struct peer *peer,
                          const union wire_header *header, const void *payload, size_t length);

#endif
