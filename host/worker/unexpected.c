#include "host/worker/unexpected.h"

#include <stdlib.h>

#include "engine/hashed.h"
#include "host/worker/worker.h"

_Static_assert(sizeof(struct message) + sizeof(struct hashed_node) <= EAGER_OVERHEAD,
               "an eager message pays for its record");

static size_t heap_cost(const struct message *message)
{
    return eager_cost(message->eager ? message->length : 0);
}

struct message *message_create(struct peer *peer, const union wire_header *header,
                               const void *payload, size_t length)
{
    struct worker *worker = peer->worker;
    const bool eager = header->type == WIRE_EAGER;
    struct message *message = malloc(sizeof *message + (eager ? header->length : length));
    if (!message) {
        worker_break(worker, WEIR_ENOMEM,
                     "out of memory for an unexpected message; lower --unexpected-memory");
        return NULL;
    }
    message->peer = peer;
    message->tag = header->tag;
    message->data = header->data;
    message->length = wire_message_length(header, payload);
    message->arrived = (uint32_t)length;
    message->eager = eager;
    message->is_tagged = !(header->flags & WIRE_UNTAGGED);
    LIST_INSERT_HEAD(&worker->unexpected, message, link);
    copy_bytes(message->payload, payload, length);
    worker_count_heap(worker, heap_cost(message));
    if (eager && length < header->length)
        peer->assembly = (struct assembly){NULL, message, (uint32_t)length, header->length};
    if (eager)
        credits_withhold(peer, eager_cost(message->length));
    return message;
}

void message_free(struct message *message)
{
    struct peer *peer = message->peer;
    if (peer->assembly.message == message)
        peer->assembly.message = NULL;
    credits_release(peer, message->eager ? eager_cost(message->length) : 0);
    peer->worker->heap_bytes -= heap_cost(message);
    LIST_REMOVE(message, link);
    free(message);
}

void unexpected_destroy(struct unexpected *unexpected)
{
    for (struct message *message = LIST_FIRST(unexpected), *next; message; message = next) {
        next = LIST_NEXT(message, link);
        free(message);
    }
}
