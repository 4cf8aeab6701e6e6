/* TupleQ's messages. Where one passes through weir-dpu, its `id` is the route, as in a header. */
#ifndef WEIR_WIRE_TUPLE_H
#define WEIR_WIRE_TUPLE_H

#include "host/wire/messages.h"

enum tuple_type {
    /* From the engine to a sender, in order. */
    TUPLE_ADVERT = WIRE_FIRST_TUPLE, /* tag; data: the ignore mask; a struct wire_advert */
    TUPLE_RECALL,                    /* tag: the receive. Urgent */
    TUPLE_SEEN,                      /* tag: the tagged headers that have reached the engine */

    /* From a sender to the engine, in order with its headers. */
    TUPLE_KNOWN,    /* tag: the adverts that it has read */
    TUPLE_RETURNED, /* tag: the recalled receive, which it will not use */

    /*
     * From a sender to the host, for a message that has matched an advert. Its `id` counts the
     * tagged headers that were sent before it. It carries the tag and the data.
     */
    TUPLE_FILL,  /* the header in a slot */
    TUPLE_EAGER, /* past the slot: a struct wire_bypass, and then the payload */
    TUPLE_RTS,   /* past the slot: a struct wire_bypass, and then a struct wire_rts */
};

/* On a path that has slots, the engine sends TUPLE_SEEN after this many tagged headers. */
enum { TUPLE_SEEN_INTERVAL = 64 };

struct wire_advert {
    uint64_t address, length;
    uint32_t key, slot;
    uint32_t seen;
    uint32_t receive;
};

struct wire_bypass {
    uint64_t receive;
};

_Static_assert(sizeof(struct wire_advert) == 32 && sizeof(struct wire_bypass) == 8, "layout");

#endif
