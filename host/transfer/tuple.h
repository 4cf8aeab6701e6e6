/*
 * TupleQ over a transport that has slots: a published receive is filled by its sender, with no
 * copy, no handshake and no call on this side. The rules are in engine/publisher.h and
 * host/match/adverts.h; this is the traffic.
 */
#ifndef WEIR_TRANSFER_TUPLE_H
#define WEIR_TRANSFER_TUPLE_H

#include "host/match/adverts.h"
#include "host/transfer/transfer.h"
#include "host/transfer/tuple_wire.h"

/* A receive's slot. */
struct tuple {
    struct publication publication; /* with an engine in this process */
    struct transport_slot *slot;
    struct request *receive;
    bool recalled;

    /* Once its message is here, and until the ordinary ones before it are. */
    bool landed;
    union wire_header header;
    size_t length;
    struct message *message; /* if it came past the slot */
    struct tuple *next_landed;
};

struct peer_tuples {
    struct adverts adverts;       /* its receives that we may fill */
    uint32_t told;                /* the adverts that its engine knows we have read */
    struct subscriber subscriber; /* ours that it may fill */
    struct tuple *landed;
};

/* tuple_receive.c */

static inline bool tuple_is_wanted(const struct transfer *transfer, const struct request *receive)
{
    return receive->length >= transfer->publish_from && receive->peer && receive->peer->tuples &&
           !receive->peer->status && !receive->peer->loss && !(receive->flags & WEIR_UNTAGGED);
}

/* Gives a receive a slot, unless it has one. False if there is none to be had. */
bool tuple_open(struct request *receive);
/* For a receive that an engine in this process has just listed. */
void tuple_publish(struct transfer *transfer, struct request *receive,
                   const struct match_entry *key);
/* False unless the receive is published, in which case its sender decides how it ends. */
bool tuple_withdraw(struct transfer *transfer, struct request *receive);
/* The receive is no longer posted. */
void tuple_close(struct request *receive);
/* A tagged head from this peer has arrived, and has been matched or listed. */
void tuple_count_head(struct peer *peer);

void tuple_on_message(struct peer *peer, const union wire_header *header, const void *payload,
                      size_t length);
void tuple_on_filled(void *context, struct transport_slot *slot,
                     const struct transport_header *header, size_t length);

/* tuple_send.c */

/* Returns 1 if an advert took the message, 0 if it may now leave as a head, or an error. */
int tuple_send(struct request *send, struct connection *heads);
bool tuple_on_engine_message(struct peer *peer, const union wire_header *header,
                             const void *payload, size_t length);

#endif
