/*
 * One endpoint's engine, as a shard runs it. The front hands it work that has been checked for
 * form, and takes the outcomes from its ring. It calls no transport and never waits.
 */
#ifndef WEIR_DPU_ENDPOINT_H
#define WEIR_DPU_ENDPOINT_H

#include <stdatomic.h>

#include "engine/protocol.h"
#include "engine/publisher.h"
#include "host/base/base.h"
#include "host/wire/link.h"

/* A header, a command, TUPLE_KNOWN or TUPLE_RETURNED as it came, or LINK_GONE for a sender. */
struct work {
    struct endpoint *endpoint;
    struct subscriber *subscriber; /* the sender's; NULL where nothing is published */
    union wire_header header;
    union {
        struct wire_post post;
        struct {
            uint64_t sender;
            struct wire_rts rts;
        };
    };
};

/* A payload that the daemon is able to move. */
struct move {
    uint64_t from, to, length;
    uint32_t from_key, to_key;
    uint32_t send, receive;
};

/*
 * A message for the endpoint's host or, if it is TupleQ's, for `sender`. LINK_REFUSED reports an
 * illegal command, and LINK_CREDIT serves only to wake the host.
 */
struct outcome {
    union wire_header header;
    uint64_t sender;
    bool urgent;
    union {
        struct wire_advert advert;
        struct move move; /* of a match; its length is zero if the hosts must do it */
    };
};

struct endpoint_config {
    uint32_t posted, unexpected;
    bool rtl, publishes;
};

/* What the shard tells the front. The depths are for display, and order nothing. */
struct endpoint_levels {
    /* Work done. It releases the outcomes, and the engine, to endpoint_backlog(). */
    _Alignas(CACHE_LINE) _Atomic uint32_t finished;
    _Atomic uint32_t posted, unexpected;
};

/* For the front. WEIR_ELIMIT if the daemon's memory is used up. */
int endpoint_create(const struct endpoint_config *config, struct endpoint **result);
/* Only without a backlog. */
void endpoint_destroy(struct endpoint *endpoint);

/* Whether the ring has room for all that one more piece of work may lead to. */
bool endpoint_has_room(const struct endpoint *endpoint);
void endpoint_count_work(struct endpoint *endpoint);
/* The work that has been counted and is not yet done. */
uint32_t endpoint_backlog(const struct endpoint *endpoint);
bool endpoint_next_outcome(struct endpoint *endpoint, struct outcome *outcome);
const struct endpoint_levels *endpoint_levels(const struct endpoint *endpoint);

/* For the shard. */
void endpoint_execute(const struct work *work);

#endif
