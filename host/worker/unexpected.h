/* The records of messages that have arrived before their receives. */
#ifndef WEIR_WORKER_UNEXPECTED_H
#define WEIR_WORKER_UNEXPECTED_H

#include <sys/queue.h>

#include "host/worker/peer.h"

struct message {
    LIST_ENTRY(message) link;
    struct peer *peer;
    uint64_t tag, data, length;
    uint32_t arrived; /* bytes of an eager payload */
    bool eager, is_tagged;
    _Alignas(8) char payload[]; /* a struct wire_rts, unless it is eager */
};

LIST_HEAD(unexpected, message);

/* NULL, and the endpoint breaks, if memory has run out. */
struct message *message_create(struct peer *peer, const union wire_header *header,
                               const void *payload, size_t length);
void message_free(struct message *message);
void unexpected_destroy(struct unexpected *unexpected);

static inline struct message *message_of_cookie(uint64_t cookie)
{
    return (struct message *)(uintptr_t)cookie;
}

#endif
