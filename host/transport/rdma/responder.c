/* Responders: the queue pairs through which peers reach this end. */
#include <stdlib.h>

#include "host/transport/rdma/parts.h"

/* A target speaks for one sender, so no two connections may claim it. */
static struct ibv_qp *hold_target(const struct rdma_peer *peer, const struct wire_offer *offer)
{
    struct rdma *rdma = peer->rdma;
    if (!rdma->profile.domain || rdma_map_find(&rdma->responders_by_number, offer->target))
        return NULL;
    return rdma_hold_target(rdma, offer->target, &peer->route, offer->queue_pair);
}

static int make_target(struct rdma_peer *peer, const struct wire_offer *offer,
                       struct ibv_qp **target)
{
    struct rdma *rdma = peer->rdma;
    *target = offer->target ? hold_target(peer, offer) : rdma_create_target(rdma);
    if (offer->target ||
        (*target && rdma_join_queue_pair(rdma, *target, &peer->route, &peer->profile, offer, 0)))
        return WEIR_OK;
    int status = rdma_join_error(rdma);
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
        return rdma_join_error(peer->rdma);
    link->target = offer->queue_pair;
    return WEIR_OK;
}

void rdma_responder_halt(struct rdma_responder *responder)
{
    if (!responder || !responder->target || responder->halted_at)
        return;
    rdma_halt_queue_pair(responder->target);
    responder->halted_at = now_ns();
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
    if (responder->target)
        responder->target->qp_context = &responder->flushed;
    /* The sender has given up its last link, perhaps in the middle of a message. */
    rdma_responder_halt(peer->responder);
    responder->older = peer->responder;
    peer->responder = responder;
    rdma_map_add(&rdma->responders_by_number, &responder->entry, *target);
    return WEIR_OK;
}

static void destroy(struct rdma_responder *responder)
{
    if (responder->borrowed)
        rdma_release_target(responder->target);
    else if (responder->target)
        ibv_destroy_qp(responder->target);
    free(responder);
}

void rdma_responders_close(struct rdma *rdma, struct rdma_responder **responders)
{
    while (*responders) {
        struct rdma_responder *responder = *responders;
        *responders = responder->older;
        rdma_map_remove(&rdma->responders_by_number, &responder->entry);
        if (responder->halted_at) {
            responder->older = rdma->halted;
            rdma->halted = responder;
            rdma->tidy_due |= responder->flushed;
        } else {
            destroy(responder);
        }
    }
}

int rdma_responders_reap(struct rdma *rdma, uint64_t time, int most)
{
    int count = 0;
    for (struct rdma_responder **place = &rdma->halted, *responder;
         (responder = *place) && count < most;) {
        if (responder->flushed || time > responder->halted_at + RDMA_FLUSH_WAIT) {
            *place = responder->older;
            destroy(responder);
            count++;
        } else {
            place = &responder->older;
        }
    }
    return count;
}
