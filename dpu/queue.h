/* Messages that must wait, in their order. An empty queue holds no memory. */
#ifndef WEIR_DPU_QUEUE_H
#define WEIR_DPU_QUEUE_H

#include "host/wire/link.h"

struct record {
    union wire_header header;
    uint64_t due;
    uint32_t length;
    uint32_t flags; /* the transport's */
    char payload[];
};

_Static_assert(sizeof(struct record) <= LINK_OVERHEAD, "a message pays for its record");

struct queue {
    struct queue_block *first, *last;
    uint32_t count;
    uint32_t bytes; /* of its blocks */
};

/* The caller fills in `due` and `flags`. NULL without memory. Other records stay where they are. */
struct record *queue_append(struct queue *queue, const union wire_header *header,
                            const void *payload, size_t length);
/* Both are for a queue that is not empty. */
const struct record *queue_first(const struct queue *queue);
void queue_remove(struct queue *queue);
void queue_clear(struct queue *queue);

#endif
