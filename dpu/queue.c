#include "dpu/queue.h"

#include <stdlib.h>

#include "host/base/base.h"
#include "host/base/copy.h"

/* Blocks double, so that one message takes little, and a long queue few allocations. */
enum { SMALLEST_BLOCK = 256, LARGEST_BLOCK = 32 * 1024 };

struct queue_block {
    struct queue_block *next;
    uint32_t read, write, size;
    _Alignas(struct record) char bytes[];
};

static uint32_t size_of(size_t length)
{
    return (uint32_t)(sizeof(struct record) + round_up(length, _Alignof(struct record)));
}

ASIDE static struct queue_block *add_block(struct queue *queue, uint32_t least)
{
    const size_t wish = queue->last ? 2 * (size_t)queue->last->size : SMALLEST_BLOCK;
    const size_t size = larger(least, smaller(wish, LARGEST_BLOCK));
    struct queue_block *block = malloc(sizeof *block + size);
    if (!block)
        return NULL;
    *block = (struct queue_block){.size = (uint32_t)size};
    queue->bytes += block->size;
    *(queue->last ? &queue->last->next : &queue->first) = block;
    return queue->last = block;
}

struct record *queue_append(struct queue *queue, const union wire_header *header,
                            const void *payload, size_t length)
{
    const uint32_t size = size_of(length);
    struct queue_block *block = queue->last;
    if ((!block || block->size - block->write < size) && !(block = add_block(queue, size)))
        return NULL;
    struct record *record = (struct record *)(block->bytes + block->write);
    record->header = *header;
    record->length = (uint32_t)length;
    copy_bytes(record->payload, payload, length);
    block->write += size;
    queue->count++;
    return record;
}

const struct record *queue_first(const struct queue *queue)
{
    ASSERT(queue->count);
    return (const struct record *)(queue->first->bytes + queue->first->read);
}

void queue_remove(struct queue *queue)
{
    struct queue_block *block = queue->first;
    block->read += size_of(queue_first(queue)->length);
    queue->count--;
    if (block->read < block->write)
        return;
    if (!(queue->first = block->next))
        queue->last = NULL;
    queue->bytes -= block->size;
    free(block);
}

void queue_clear(struct queue *queue)
{
    for (struct queue_block *block = queue->first, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    *queue = (struct queue){0};
}
