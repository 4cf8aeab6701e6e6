/* Which protocols a peer gets, from what its transport can do. */
#include "host/protocol/protocol.h"

static const struct {
    const struct protocol *protocol;
    unsigned needs; /* enum transport_capability */
} PROTOCOLS[] = {
    {&tuple_protocol, TRANSPORT_CAN_FILL},
    {&eager_protocol, 0},
    {&rendezvous_protocol, 0},
    {&put_protocol, TRANSPORT_CAN_SHARE | TRANSPORT_CAN_TRY},
    {&race_protocol, TRANSPORT_CAN_TRY},
    {&get_protocol, 0},
    {&pipeline_protocol, 0},
};

_Static_assert(COUNT_OF(PROTOCOLS) <= MOST_PROTOCOLS, "a peer has room for every protocol");

void protocols_open(struct peer *peer)
{
    const unsigned capabilities = transport_capabilities(peer->path->transport);
    size_t count = 0;
    if (peer->identity != peer->worker->address.identity)
        COUNTER_AFTER(&peer->worker->counters, peers_shm, peer->path - peer->worker->paths)++;
    for (size_t i = 0; i < COUNT_OF(PROTOCOLS); i++) {
        const struct protocol *protocol = PROTOCOLS[i].protocol;
        if (PROTOCOLS[i].needs & ~capabilities)
            continue;
        if (protocol->open && !protocol->open(peer))
            worker_break(peer->worker, WEIR_ENOMEM, "out of memory for a new peer");
        else
            peer->protocols[count++] = protocol;
    }
}

void protocols_close(struct peer *peer)
{
    FOR_EACH_PROTOCOL (each, peer)
        if ((*each)->close)
            (*each)->close(peer);
    peer->protocols[0] = NULL;
}
