/*
 * Which peers poll() must look at.
 *
 * A peer cannot see that this end has work which waits for its processor. So whenever there is such
 * work, an alarm makes this end's own wake_fd readable, unless ticks keep putting it off.
 */
#include <sys/timerfd.h>

#include "host/transport/rdma/parts.h"

void rdma_set_alarm(struct rdma *rdma, uint64_t at)
{
    struct itimerspec time = {.it_value = {(time_t)(at / SECOND), (long)(at % SECOND)}};
    timerfd_settime(rdma->alarm_fd, TFD_TIMER_ABSTIME, &time, NULL);
    rdma->alarm_at = at;
}

static bool awaits_fin(const struct rdma_peer *peer)
{
    return peer->stage == RDMA_LEAVING && peer->linked;
}

bool rdma_is_blocked(const struct rdma_peer *peer)
{
    if (peer->stage >= RDMA_STOPPING)
        return peer->stage != RDMA_ENDED || peer->backlog;
    if (!peer->linked)
        return !peer->link && peer->their_token;
    return peer->backlog || peer->notices || peer->refused || peer->replay ||
           rdma_owes_credits(peer) || awaits_fin(peer);
}

void rdma_make_busy(struct rdma_peer *peer)
{
    peer->rdma->countdown = 0;
    if (peer->busy)
        return;
    peer->busy = true;
    LIST_INSERT_HEAD(&peer->rdma->busy, peer, busy_sibling);
}

void rdma_make_blocked(struct rdma_peer *peer)
{
    rdma_make_busy(peer);
    if (!peer->rdma->alarm_at && rdma_is_blocked(peer))
        rdma_set_alarm(peer->rdma, now_ns() + TRANSPORT_PATIENCE_NS);
}
