#include "queue_entries.h"

#include <stdlib.h>

enum { FIRST_CAPACITY = 2 * BATCH, KEPT_CAPACITY = 4096 };

static bool resize(struct completion_queue *queue, size_t capacity)
{
    ASSERT(queue->count <= capacity && (capacity & (capacity - 1)) == 0);
    struct queued *ring = reallocarray(NULL, capacity, sizeof *ring);
    if (!ring)
        return false;
    for (size_t i = 0; i < queue->count; i++)
        ring[i] = *queued_at(queue, i);
    free(queue->ring);
    queue->ring = ring;
    queue->capacity = capacity;
    queue->first = 0;
    return true;
}

bool queue_grow(struct completion_queue *queue)
{
    return resize(queue, larger(2 * queue->capacity, FIRST_CAPACITY));
}

void queue_drop_first(struct completion_queue *queue)
{
    ASSERT(queue->count > 0);
    queue->first++;
    queue->count--;
    if (UNLIKELY(queue->capacity > KEPT_CAPACITY) && queue->count < queue->capacity / 4)
        resize(queue, queue->capacity / 2);
}
