/* The receiver reads the payload with one operation, whose immediate ends the send. */
#include "host/protocol/movement.h"
#include "host/protocol/receiving.h"

static void got(struct transport_operation *operation, int status)
{
    const struct wire_rts rts = ((struct movement *)operation)->rts;
    struct request *receive = movement_end(operation);
    if (!status)
        receive_finish(receive);
    else if (status == WEIR_EAGAIN)
        protocols_fetch(receive, &rts, &get_protocol);
}

static bool can_read_into(struct request *receive)
{
    struct path *path = receive->peer->path;
    if (!movement_is_possible(receive, path))
        return false;
    if (!path->transport->pins || (receive->region && receive->domain == path->memory))
        return true;
    request_release_region(receive);
    return movement_register(receive, path, TRANSPORT_LOCAL_WRITE);
}

static bool get(struct request *receive, const struct wire_rts *rts)
{
    const struct peer *peer = receive->peer;
    struct movement *movement =
        rts->key && !peer->connection->indirect && can_read_into(receive)
            ? movement_create(receive, TRANSPORT_READ, receive->length, rts->address, rts->key, got)
            : NULL;
    if (!movement)
        return false;
    movement->rts = *rts;
    /* In an exchange the sender has a payload of its own to fetch. */
    movement->operation.flags |=
        TRANSPORT_IMMEDIATE | (peer->rendezvous_sends ? TRANSPORT_WHOLE : 0);
    movement->operation.immediate =
        immediate_of(IMMEDIATE_SENT, rts->send % (UINT32_C(1) << IMMEDIATE_SHIFT));
    movement_submit(movement);
    return true;
}

const struct protocol get_protocol = {.fetch = get};
