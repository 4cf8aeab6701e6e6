/*
 * What clients and weir-dpu say to each other. A client is one endpoint's connection to one lcore.
 * On it the client may attach, so that the daemon runs its engine, and may open routes, to send to
 * endpoints that have attached. The version is WIRE_VERSION.
 */
#ifndef WEIR_WIRE_LINK_H
#define WEIR_WIRE_LINK_H

#include "host/wire/tuple.h"

enum link_type {
    /* These two have the same form in every version. */
    LINK_HELLO = WIRE_FIRST_LINK, /* a client's first message. tag: the version; its host's name */
    LINK_REFUSED, /* the daemon's answer to HELLO or ATTACH, or its last word before it drops the
                     client. tag: the negated WEIR_E* status; the reason, as text without a zero */

    /* From a client. */
    LINK_ATTACH, /* tag, data: the capacities, posted and unexpected, or LINK_DEFAULT_CAPACITY;
                    a struct wire_ticket. It comes before any route */
    LINK_OPEN,   /* id: a new route, never zero; tag: the receiver's identity, which is the key to
                    it; the sender's address. Headers, WIRE_MORE, TUPLE_KNOWN and TUPLE_RETURNED
                    then carry the route as their id */
    LINK_POST,   /* id: the host's name for the receive; tag; data: the ignore mask; flags; a
                    struct wire_post, or WIRE_SHORT_POST bytes of one that has no key */
    LINK_SYNC,   /* tag: the id of a receive to cancel, or NO_RECEIVE */
    LINK_RETIRE, /* tag: the id of a receive that has ended past the engine. It ignores epochs,
                    and the receive may be unknown */
    LINK_PING, /* once a second unless it may rest, at no cost in credits. tag: the client's round.
                  Answered at once by a LINK_CREDIT */

    /* To any client. */
    LINK_CREDIT, /* tag: the credits that come back, in bytes; data: the last ping's round.
                    Urgent */
    LINK_CLOSED, /* id: a route whose receiver is unknown or gone; the rest as LINK_REFUSED */

    /*
     * To a client that has attached, in order. An eager message that matches on arrival comes with
     * its match. The daemon passes every other header, and WIRE_MORE, on at once with the source as
     * its id, and the host keeps the payloads. Those headers that are tagged are numbered from one,
     * and events follow the header that they name.
     */
    LINK_ATTACHED,  /* tag, data: the capacities */
    LINK_INTRODUCE, /* id: a new source, counted from one; the address of that sender */
    LINK_GONE,      /* id: a source that will send no more; tag: the negated WEIR_E* status. No
                       relay from it is under way, and its headers have all been reported */
    LINK_MATCH,   /* tag: the receive's id; data: the header's number; flags; id as in a forward */
    LINK_FORWARD, /* data: the header's number; id: an RTL table's cycles since the last report */
    LINK_BOUNCE,  /* tag: the receive's id, here and below */
    LINK_SYNCED,
    LINK_PUBLISHED,
    LINK_CANCELLED,
    LINK_DELIVER, /* a whole eager message and its match: see link_delivery(); the payload */
    LINK_BEGIN,   /* the same in general. id: the host's name for the receive; tag, data, length; a
                     struct wire_begin. All of the payload follows, as WIRE_MORE */
    LINK_WAKE,    /* means nothing, but is urgent */
};

enum link_flags {
    LINK_EPOCH = 1,    /* of a post */
    LINK_HAS_SLOT = 2, /* of a post: it may be published */
    LINK_RESTFUL =
        1, /* of credits: no client is dropped for silence, so an idle one need not ping */
    LINK_ON_POST = 1, /* of a match: the header had been waiting */
    /*
     * Of a match: RTS and receive both have keys, and the daemon moves as much as fits. It ends
     * with IMMEDIATE_SENT for the RTS's `send`, and, after this message, IMMEDIATE_RECEIVED for
     * the host's name of the receive.
     */
    LINK_RELAYING = 2,
};

#define LINK_DEFAULT_CAPACITY UINT64_MAX

struct wire_post {
    uint64_t id, source, stamp;
    uint64_t address, length;
    uint32_t key; /* zero if the daemon may not write to the buffer */
    uint32_t slot;
};

enum { WIRE_SHORT_POST = offsetof(struct wire_post, address) };

struct wire_ticket {
    uint64_t secret; /* from the control socket */
    uint32_t uid;    /* counts only where that socket could not tell */
    uint32_t reserved;
};

struct wire_begin {
    uint32_t source;
    uint32_t cycles; /* as in a forward */
};

_Static_assert(sizeof(struct wire_post) == 48 && sizeof(struct wire_ticket) == 16, "layout");

/* The source takes the place of the flags and the length. `id` is the host's name for the receive.
 */
enum { LINK_MOST_SOURCE = (1 << 24) - 1 };

static inline union wire_header link_delivery(uint32_t source, uint32_t receive, uint64_t tag,
                                              uint64_t data)
{
    return (union wire_header){
        .raw = {{LINK_DELIVER | (uint64_t)source << 8 | (uint64_t)receive << 32, tag, data}}};
}

static inline uint32_t link_delivery_source(const union wire_header *header)
{
    return (uint32_t)header->raw.word[0] >> 8;
}

/* A client has at most this much in the daemon's hands, which has room for all of it. */
enum { LINK_MOST_CREDITS = 128 * 1024, LINK_OVERHEAD = 64 };

static inline uint32_t link_cost(size_t payload_length)
{
    return LINK_OVERHEAD + (((uint32_t)payload_length + 7) & ~UINT32_C(7));
}

#endif
