#include "tests/simulation/inside.h"

#include "host/core/endpoint.h"

struct messenger *inside_messenger(weir_endpoint *endpoint)
{
    return &endpoint->messenger;
}

bool inside_serve(weir_endpoint *endpoint)
{
    struct messenger *messenger = &endpoint->messenger;
    messenger->worker.in_service = true;
    endpoint_tick(endpoint);
    const bool moved = messenger_progress(messenger);
    messenger->worker.in_service = false;
    messenger_leave(messenger);
    return moved;
}
