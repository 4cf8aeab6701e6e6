/* Everything that the RDMA transports put on the wire. Numbers are little-endian. */
#ifndef WEIR_TRANSPORT_RDMA_WIRE_H
#define WEIR_TRANSPORT_RDMA_WIRE_H

#include <assert.h>
#include <stdatomic.h>
#include <string.h>

#include "host/transport/transport.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the structs below are the wire format");

enum {
    WIRE_MAGIC = 0x72696557, /* "Weir" */
    WIRE_VERSION = 2,
    WIRE_QUEUE_KEY = 0x57656972, /* the Q_Key of every datagram queue pair */
    WIRE_NUMBER_MASK = 0xffffff, /* queue numbers and packet sequence numbers have 24 bits */
    WIRE_MOST_CREDITS = 64,      /* credits that a sender may hold at once */
    WIRE_NAMESPACES = 64,
    WIRE_HOST_SIZE = 60,
    WIRE_CAUSE_SIZE = 140,
};

enum wire_fabric { WIRE_INFINIBAND = 1, WIRE_ROCE = 2 };

/* The route of a transport_contact. */
struct wire_route {
    uint8_t fabric : 2;
    uint8_t namespace_tag : 6; /* equal in one network namespace, and seldom in two */
    uint8_t queue[3];          /* the datagram queue pair */
    /* The GID. On InfiniBand the LID replaces its first two bytes, which a fabric has in common. */
    uint8_t address[16];
};

static inline bool wire_same_port(const struct wire_route *route, const struct wire_route *other)
{
    return memcmp(route->address, other->address, sizeof route->address) == 0;
}

enum wire_datagram_kind {
    WIRE_MISMATCH, /* the answer to a datagram of another version */
    WIRE_HELLO,
    WIRE_CLOSE,  /* the sender has ended the connection, and touches no more memory */
    WIRE_CLOSED, /* the answer to that, with the same promise */
    WIRE_WAKE,
    WIRE_INQUIRY, /* has this neighbour of yours gone? */
    WIRE_GONE,    /* the answer to that, if it has */
};

/* Begins every datagram. This layout and WIRE_MISMATCH stay the same in all versions. */
struct wire_envelope {
    uint32_t magic;
    uint16_t version;
    uint16_t kind;
    uint64_t from, to;             /* identities */
    uint32_t from_token, to_token; /* each end's random name for the connection; zero if unknown */
    struct wire_route route;       /* the sender's */
    char host[WIRE_HOST_SIZE];
};

/* What one end needs to know of the other. It does not change while the connection lasts. */
struct wire_profile {
    uint64_t domain; /* a secret of the endpoints of one port that share an XRC domain; or zero */
    uint64_t mailbox;
    uint32_t mailbox_key;
    uint32_t queue; /* the XRC receive queue */
    uint32_t max_transfer;
    uint8_t xrc;
    uint8_t mtu;   /* an enum ibv_mtu */
    uint8_t reads; /* reads and atomics that it serves at once */
    uint8_t reserved;
};

/* "Let this queue pair of mine send to you." */
struct wire_offer {
    uint32_t round; /* counts the offers of a connection; zero: none is open */
    uint32_t queue_pair;
    uint32_t sequence; /* its first packet's number */
    uint32_t target;   /* the XRC queue pair on your node that it is joined to, or zero */
};

struct wire_answer {
    uint32_t round;
    uint32_t target; /* zero: the offer's target is gone, so offer another queue pair */
};

/* The sender's whole state, so that losing or repeating one does no harm. */
struct wire_hello {
    struct wire_profile profile;
    struct wire_offer offer;
    struct wire_answer answer;
    uint32_t limit;
    uint32_t serial; /* of its mailbox */
};

struct wire_inquiry {
    uint64_t identity;
    uint32_t token; /* the asker's for that connection */
    struct wire_route route;
};

struct wire_close {
    int32_t status;
    char cause[WIRE_CAUSE_SIZE];
};

struct wire_datagram {
    struct wire_envelope envelope;
    union {
        struct wire_hello hello;
        struct wire_close close;
        struct wire_inquiry inquiry;
    };
};

enum wire_message_kind {
    WIRE_MESSAGE,
    WIRE_FILL,   /* into a slot's own queue, followed by the data */
    WIRE_FILLED, /* followed by a wire_filled: the data was written before */
    /* These need no credit, so two peers that have none cannot block each other. */
    WIRE_CREDITS, /* only carries its limit */
    WIRE_RELEASE, /* gives back as many credits as the header's first word says */
    WIRE_FIN,     /* the sender has disconnected, and this is the last of its work */
};

/* Begins everything that is sent on a connection. */
struct wire_message {
    uint32_t limit; /* the receiver may have used this many credits in all */
    uint16_t token; /* the low half of the receiver's */
    uint8_t kind;
    uint8_t hungry; /* the sender has had to wait for credits */
    struct transport_header header;
};

struct wire_filled {
    uint64_t length;
    uint32_t slot;
    uint32_t reserved;
};

/*
 * What each end of a connection lets the other's card read: the first two fields. They stand alone
 * and order no other memory, so access is relaxed.
 */
struct wire_mailbox {
    _Atomic uint32_t consumed; /* the credits whose arrivals were delivered */
    _Atomic uint32_t serial;   /* random; another once the connection is forgotten */
    _Atomic uint32_t their_consumed, their_serial; /* where this end's reads land */
};

static_assert(sizeof(struct wire_route) == TRANSPORT_ROUTE_SIZE, "route");
static_assert(sizeof(struct wire_envelope) == 112, "envelope");
static_assert(offsetof(struct wire_envelope, route) == 32, "envelope");
static_assert(sizeof(struct wire_profile) == 32 && sizeof(struct wire_hello) == 64, "hello");
static_assert(sizeof(struct wire_datagram) == 256, "a datagram fits the smallest MTU");
static_assert(sizeof(struct wire_message) == 32 && sizeof(struct wire_filled) == 16, "message");
static_assert(sizeof(struct wire_mailbox) == 16, "mailbox");

#endif
