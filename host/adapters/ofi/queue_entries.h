/* The entries that wait in a completion queue. */
#ifndef WEIR_OFI_QUEUE_ENTRIES_H
#define WEIR_OFI_QUEUE_ENTRIES_H

#include "provider.h"

/* The most completions that are taken from Weir at once. */
enum { BATCH = 32 };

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

static inline struct queued *queued_at(const struct completion_queue *queue, size_t position)
{
    return &queue->ring[(queue->first + position) & (queue->capacity - 1)];
}

void queue_drop_first(struct completion_queue *queue);

#endif
