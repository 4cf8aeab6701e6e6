/* Completion queues. Entries normally go from Weir straight to the reader; the rest wait here. */
#ifndef WEIR_OFI_COMPLETION_QUEUE_H
#define WEIR_OFI_COMPLETION_QUEUE_H

#include "provider.h"

struct queued {
    struct fi_cq_tagged_entry entry;
    fi_addr_t source;
    size_t overflow; /* the bytes that truncation cut off */
    char *reason;    /* a copy, since the entry may outlive its endpoint; may be NULL */
    int error;       /* zero, or a positive FI_E* code */
    int status;      /* the same in Weir's terms */
};

struct completion_queue {
    struct fid_cq handle;
    struct domain *domain;
    struct endpoint *direct;       /* the only endpoint, if it has no other queue */
    size_t count, first, capacity; /* of the ring; the capacity is a power of two */
    struct queued *ring;
    size_t entry_size; /* every format is a prefix of the tagged one */
    bool has_threshold;
    atomic_bool signalled; /* only a wake-up: it orders nothing */
    char *last_reason;     /* lent to the caller of fi_cq_readerr() until its next call */
};

int queue_open(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **result,
               void *context);

/* To be called when an endpoint that is bound to the queue is enabled or closed. */
void queue_review(struct completion_queue *queue);

bool queue_grow(struct completion_queue *queue);

/* Makes room for `entries` more, at most 2 * BATCH. Returns false if out of memory. */
static inline bool queue_reserve(struct completion_queue *queue, size_t entries)
{
    return LIKELY(queue->count + entries <= queue->capacity) || queue_grow(queue);
}

static inline struct queued *queue_append(struct completion_queue *queue)
{
    ASSERT(queue->count < queue->capacity);
    return &queue->ring[(queue->first + queue->count++) & (queue->capacity - 1)];
}

#endif
