/* What endpoints say to each other. Every field is little-endian and naturally aligned. */
#ifndef WEIR_WIRE_MESSAGES_H
#define WEIR_WIRE_MESSAGES_H

#include "host/transport/transport.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the wire is little-endian");

enum { WIRE_VERSION = 2 };

enum wire_type {
    /* In the order of sending, to the receiver's engine. The first two are a message's header. */
    WIRE_EAGER = 1, /* tag, data, length; the payload, or its first piece */
    WIRE_RTS,  /* request to send. tag, data; a struct wire_rts. The payload waits at the sender */
    WIRE_MORE, /* the next piece of the last WIRE_EAGER */

    /* Between the hosts. */
    WIRE_CREDIT = 16,    /* tag: more bytes that may be sent eagerly */
    WIRE_CREDIT_REQUEST, /* a send waits for credits. Always answered */
    WIRE_ADDRESS,        /* the sender's address, ahead of its first header */
    WIRE_CTS,  /* id: the send; tag: a serial number, above the receive; data: the end of the bytes
                  to send */
    WIRE_DATA, /* id: the receive; tag: the offset; data: that serial number */
    WIRE_FIN,  /* id: a send that is over; tag: that serial number, if it is by choice */
    WIRE_GIVEN_UP, /* id: a receive that the sender could not write to after all; a struct wire_rts
                    */
    WIRE_TEAM_FAILED, /* tag: of the first collective that fails; data: the status; the cause */
    WIRE_WAKE,        /* means nothing, but is urgent */

    WIRE_FIRST_LINK = 32,     /* between a host and weir-dpu */
    WIRE_FIRST_TUPLE = 64,    /* TupleQ */
    WIRE_FIRST_SCHEDULE = 96, /* collectives in weir-dpu */
    WIRE_FIRST_RMA = 128,
};

enum wire_flags {
    WIRE_UNTAGGED = 1,
    WIRE_SENDER_WRITES = 2, /* of a matched RTS: the sender is already writing the payload */
    WIRE_DENIED = 4,        /* of credits: there is no memory for more, so go by rendezvous */
    WIRE_LAST = 8,          /* of a CTS: no other follows */
    WIRE_BY_CHOICE = 16,    /* of a CTS or a FIN: a read races with the pipeline */
    WIRE_REFUSED = 32,      /* of a FIN: the receiver is closing, and will never match it */
    WIRE_FOR_TEAM = 64,     /* beside WIRE_UNTAGGED: the stream of collectives */
};

union wire_header {
    struct transport_header raw;
    struct {
        uint8_t type, flags;
        uint16_t length;
        uint32_t id; /* in a header: the receive that the sender has matched it to, or zero */
        uint64_t tag, data;
    };
};

/* One store for the first word, which the transport loads at once. */
static inline union wire_header wire_header_of(enum wire_type type, uint64_t flags, size_t length,
                                               uint64_t tag, uint64_t data)
{
    return (union wire_header){.raw = {{type | flags << 8 | length << 16, tag, data}}};
}

struct wire_rts {
    uint64_t length, address;
    uint32_t key; /* zero: ask for the payload with WIRE_CTS */
    uint32_t send;
    uint32_t mean_block; /* zero unless the buffer is strided */
    uint32_t reserved;
};

static inline bool wire_is_header(const union wire_header *header)
{
    return header->type == WIRE_EAGER || header->type == WIRE_RTS;
}

/* Whether it is a message's header that can have a payload of this length. */
static inline bool wire_header_is_sound(const union wire_header *header, size_t length)
{
    return header->type == WIRE_EAGER
               ? length <= header->length
               : header->type == WIRE_RTS && length == sizeof(struct wire_rts);
}

static inline uint64_t wire_message_length(const union wire_header *header, const void *payload)
{
    return header->type == WIRE_EAGER ? header->length : ((const struct wire_rts *)payload)->length;
}

/* An immediate is its kind, above the index of a request. */
enum immediate_kind {
    IMMEDIATE_SENT,
    IMMEDIATE_RECEIVED,
    IMMEDIATE_RMA,
    IMMEDIATE_MOVED, /* from weir-dpu: received, and in one step */
};
enum { IMMEDIATE_SHIFT = 30 };

static inline uint32_t immediate_of(enum immediate_kind kind, uint32_t value)
{
    return (uint32_t)kind << IMMEDIATE_SHIFT | value;
}

/* An eager message costs its length and the size of its record, in credits. */
enum { EAGER_OVERHEAD = 128, EAGER_CREDITS = 256 * 1024, EAGER_MOST = 32 * 1024 };

_Static_assert(sizeof(union wire_header) == 24 && offsetof(union wire_header, tag) == 8, "layout");
_Static_assert(sizeof(struct wire_rts) == 32, "layout");

#endif
