#include "host/protocol/movement.h"

#include <stdlib.h>

/* The kernel pins each block by itself, and the other side has to copy the layout first. */
enum { LEAST_BLOCK = 256, MOST_NODES = 1024 };

bool movement_is_possible(const struct request *request, const struct path *path)
{
    if (LIKELY(!request->buffer.shape))
        return true;
    const struct weir_layout *layout = buffer_layout(&request->buffer);
    return layout && layout->mean_block >= LEAST_BLOCK && layout->node_count <= MOST_NODES &&
           transport_capabilities(path->transport) & TRANSPORT_CAN_SCATTER;
}

bool movement_register(struct request *request, struct path *path, unsigned access)
{
    request->domain = path->memory;
    if (!movement_is_possible(request, path) ||
        memory_acquire(path->memory, request->buffer.base, request->length, access,
                       &request->region))
        request->region = NULL;
    else if (request->buffer.shape)
        path->transport->ops->set_layout(path->transport, request->region,
                                         buffer_layout(&request->buffer));
    return request->region != NULL;
}

struct movement *movement_create(struct request *request, enum transport_kind kind, size_t length,
                                 uint64_t address, uint32_t key,
                                 void (*done)(struct transport_operation *operation, int status))
{
    const struct transport *transport = request->peer->path->transport;
    struct movement *movement = malloc(sizeof *movement);
    if (!movement)
        return NULL;
    movement->request = request;
    movement->operation = (struct transport_operation){
        .done = done,
        .kind = kind,
        .flags = transport->tries && kind != TRANSPORT_FILL ? TRANSPORT_TRY : 0,
        .local = request->buffer.base,
        .layout = buffer_layout(&request->buffer),
        .region = transport->pins && length ? request->region : NULL,
        .length = length,
        .remote = address,
        .key = key,
    };
    return movement;
}

void movement_submit(struct movement *movement)
{
    struct peer *peer = movement->request->peer;
    movement->request->state = REQUEST_MOVING;
    peer->path->transport->ops->submit(peer->connection, &movement->operation);
}

struct request *movement_end(struct transport_operation *operation)
{
    struct request *request = ((struct movement *)operation)->request;
    ASSERT(request->state == REQUEST_MOVING);
    request->state = request->operation == WEIR_RECEIVE ? REQUEST_FETCHING : REQUEST_UNMATCHED;
    free(operation);
    return request;
}
