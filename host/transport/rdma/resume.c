/* Posts what has been waiting for room on a link, or for credits. */
#include "host/transport/rdma/parts.h"

static bool post_fin(struct rdma_peer *peer)
{
    peer->fin_posted = rdma_post_control(peer, WIRE_FIN, 0, RDMA_FOR_FIN);
    return peer->fin_posted;
}

int rdma_resume(struct rdma_peer *peer)
{
    int done = peer->replay ? rdma_post_replay(peer) : 0;
    if (peer->stage == RDMA_LEAVING && !peer->replay && !peer->notices && !peer->fin_posted)
        done += post_fin(peer);
    if (!peer->ready)
        return done;
    if (rdma_owes_credits(peer))
        done += rdma_grant_credits(peer);
    if (peer->probe_due)
        done += rdma_probe(peer);
    if (peer->backlog)
        done += rdma_post_backlog(peer);
    if (peer->refused && peer->ready && rdma_has_credit(peer) && rdma_link_has_room(peer->link) &&
        rdma_link_has_buffer(peer->link)) {
        peer->refused = false;
        done++;
    }
    return done;
}
