#include "multi_receive.h"

#include <stdlib.h>

/* It stays in the endpoint's list until it is closed and its last message has landed. */
struct multi_buffer {
    struct multi_buffer *next, **link;
    char *free;
    size_t room, least_room;
    size_t landing; /* messages that have a place, and no completion yet */
    bool shared, closed;
    weir_peer peer;
    uint32_t flags;
    void *context;
};

int multi_receive_post(struct endpoint *endpoint, weir_peer peer, void *memory, size_t size,
                       uint32_t flags, void *context)
{
    struct multi_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer)
        return errors_out_of_memory("a receive");
    *buffer = (struct multi_buffer){.free = memory,
                                    .room = size,
                                    .least_room = larger(endpoint->least_multi_room, 1),
                                    .shared = flags & STATE_MULTI,
                                    .peer = peer,
                                    .flags = (flags & ~(WEIR_QUIET | WEIR_UNTAGGED)) | STATE_MULTI,
                                    .context = context};
    buffer->link = endpoint->multi_buffers ? endpoint->multi_end : &endpoint->multi_buffers;
    *buffer->link = buffer;
    endpoint->multi_end = &buffer->next;
    return 0;
}

/* Returns 1 if a message was placed, 0 if none is waiting, or a WEIR_E* code. */
static int place_next(struct endpoint *endpoint, struct multi_buffer *buffer)
{
    struct weir_completion found;
    found.size = sizeof found;
    int status = weir_probe(endpoint->weir, buffer->peer, 0, 0,
                            WEIR_CLAIM | WEIR_UNTAGGED | WEIR_NO_PROGRESS | WEIR_PATIENT, &found);
    if (status <= 0)
        return status;
    size_t length = smaller(found.message_length, buffer->room);
    status = weir_receive_claimed(endpoint->weir, found.message, buffer->free, length,
                                  buffer->flags, buffer);
    if (status < 0)
        return status;
    buffer->landing++;
    buffer->free += length;
    buffer->room -= length;
    buffer->closed = !buffer->shared || buffer->room < buffer->least_room;
    return 1;
}

int multi_receive_fill(struct endpoint *endpoint)
{
    int placed = 0;
    for (struct multi_buffer *buffer = endpoint->multi_buffers; buffer; buffer = buffer->next) {
        int status = 0;
        while (!buffer->closed && (status = place_next(endpoint, buffer)) > 0)
            placed++;
        if (status < 0)
            return errors_of_call(status);
        if (!buffer->closed && buffer->peer == endpoint->anyone)
            break;
    }
    return placed;
}

bool multi_receive_finish(struct endpoint *endpoint, struct weir_completion *completion)
{
    struct multi_buffer *buffer = completion->context;
    completion->context = buffer->context;
    ASSERT(buffer->landing > 0);
    if (--buffer->landing > 0 || !buffer->closed)
        return false;
    *buffer->link = buffer->next;
    if (buffer->next)
        buffer->next->link = buffer->link;
    else
        endpoint->multi_end = buffer->link;
    bool shared = buffer->shared;
    free(buffer);
    return shared;
}

bool multi_receive_cancel(struct endpoint *endpoint, void *context,
                          struct weir_completion *completion)
{
    struct multi_buffer *buffer = endpoint->multi_buffers;
    while (buffer && (buffer->closed || buffer->context != context))
        buffer = buffer->next;
    if (!buffer)
        return false;
    /* The cancellation counts as one more message, so whichever comes last releases the buffer. */
    buffer->closed = true;
    buffer->landing++;
    *completion = (struct weir_completion){
        .status = WEIR_ECANCELLED, .flags = buffer->flags, .context = buffer, .peer = NO_PEER};
    return true;
}

void multi_receive_free(struct endpoint *endpoint)
{
    while (endpoint->multi_buffers) {
        struct multi_buffer *buffer = endpoint->multi_buffers;
        endpoint->multi_buffers = buffer->next;
        free(buffer);
    }
}
