/* Responders: the queue pairs through which peers reach this end. */
#include <stdlib.h>

#include "host/transport/rdma/parts.h"

/* A target speaks for one sender, so no two connections may claim it. */
static struct ibv_qp *hold_target(struct rdma *rdma, const struct wire_offer *offer)
{
    if (!rdma->profile.domain || rdma_map_find(&rdma->responders_by_number, offer->target))
        return NULL;
    return rdma_hold_target(rdma, offer->target, offer->queue_pair);
}

static int make_target(struct rdma_peer *peer, const struct wire_offer *offer,
                       struct ibv_qp **target)
{
    struct rdma *rdma = peer->rdma;
    *target = offer->target ? hold_target(rdma, offer) : rdma_create_target(rdma);
    if (offer->target ||
        (*target && rdma_join_queue_pair(rdma, *target, &peer->route, &peer->profile, offer, 0)))
        return WEIR_OK;
    int status = rdma_port_error(&rdma->port, "connect an XRC queue pair");
    if (*target)
        ibv_destroy_qp(*target);
    return status;
}

/* An RC queue pair is link and responder at once. */
static int join_link(struct rdma_peer *peer, const struct wire_offer *offer)
{
    struct rdma_link *link = peer->link;
    ASSERT(link);
    if (!rdma_join_queue_pair(peer->rdma, link->queue_pair, &peer->route, &peer->profile, offer,
                              link->sequence))
        return rdma_port_error(&peer->rdma->port, "connect a queue pair");
    link->target = offer->queue_pair;
    return WEIR_OK;
}

int rdma_responder_open(struct rdma_peer *peer, const struct wire_offer *offer, uint32_t *target)
{
    struct rdma *rdma = peer->rdma;
    struct rdma_responder *responder = calloc(1, sizeof *responder);
    if (!responder)
        return FAIL(WEIR_ENOMEM, "out of memory for a connection");
    int status = rdma->xrc ? make_target(peer, offer, &responder->target) : join_link(peer, offer);
    if (status || (rdma->xrc && !responder->target)) {
        free(responder);
        return status;
    }
    *target = (rdma->xrc ? responder->target : peer->link->queue_pair)->qp_num;
    responder->peer = peer;
    responder->borrowed = rdma->xrc && offer->target;
    responder->older = peer->responder;
    peer->responder = responder;
    rdma_map_add(&rdma->responders_by_number, &responder->entry, *target);
    return WEIR_OK;
}

void rdma_responders_close(struct rdma *rdma, struct rdma_responder **responders)
{
    while (*responders) {
        struct rdma_responder *responder = *responders;
        *responders = responder->older;
        rdma_map_remove(&rdma->responders_by_number, &responder->entry);
        if (responder->borrowed)
            rdma_release_target(responder->target);
        else if (responder->target)
            ibv_destroy_qp(responder->target);
        free(responder);
    }
}
