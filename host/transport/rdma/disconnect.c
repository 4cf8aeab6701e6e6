/* A connection's end. */
#include <sched.h>
#include <stdio.h>

#include "host/transport/rdma/parts.h"

/* The most that ended() waits for the last arrivals, and for the peer to say it has stopped. */
#define LAST_WORD_WAIT SECOND
/* A server cannot let one client that has vanished hold up the others. */
#define SERVER_HANDOVER_WAIT (100 * MILLISECOND)
/* Longer than a card takes to give up on a request. */
#define QUIET_WAIT (20 * SECOND)

/* Work on a shared link cannot be stopped without harm to the other members. */
static bool must_wait_for_link(const struct rdma_peer *peer)
{
    return peer->link && rdma_link_is_shared(peer->link) && (peer->operations || peer->probing);
}

static void stop(struct rdma_peer *peer)
{
    struct rdma *rdma = peer->rdma;
    if (peer->link)
        rdma_link_leave(peer);
    if (peer->responder && peer->responder->target && !rdma->profile.domain)
        rdma_halt_queue_pair(peer->responder->target);
    peer->stage = RDMA_STOPPED;
    peer->stopped_at = now_ns();
    peer->attempts = 0;
    if (peer->peer_stopped)
        rdma_tell(peer, WIRE_CLOSED);
    else
        rdma_repeat(peer, peer->stopped_at);
}

/* A shared target serves others on this node too, so the peer is first asked to stop by itself. */
static bool responder_is_live(const struct rdma_peer *peer)
{
    return peer->responder && peer->rdma->profile.domain && !peer->peer_stopped;
}

static void shut_responder(struct rdma_peer *peer)
{
    if (responder_is_live(peer) && !peer->rdma->closing)
        rdma_halt_queue_pair(peer->responder->target);
}

static bool awaits_last_word(const struct rdma_peer *peer)
{
    uint64_t fin = rdma_fin_of(peer);
    bool arrivals_due = fin && rdma_before(peer->consumed, (uint32_t)fin);
    return (arrivals_due || responder_is_live(peer)) &&
           now_ns() - peer->stopped_at < LAST_WORD_WAIT;
}

static void report_end(struct rdma_peer *peer)
{
    struct rdma *rdma = peer->rdma;
    char address[RDMA_ADDRESS_TEXT_SIZE];
    char reason[ERROR_TEXT_SIZE + RDMA_CAUSE_SIZE];
    rdma_route_text(&peer->route, address);
    snprintf(reason, sizeof reason, "the connection from %s (%s) to %s (%s) ended: %s", rdma->host,
             rdma->port.device, *peer->host ? peer->host : "a silent host", address, peer->cause);
    rdma->handlers.ended(rdma->context, &peer->connection, peer->status, reason);
}

int rdma_peer_finish(struct rdma_peer *peer)
{
    int done = 0;
    if (peer->stage == RDMA_STOPPING) {
        /* Operations that did complete are reported so. */
        done += rdma_drain_completions(peer->rdma);
        if (must_wait_for_link(peer))
            return done;
        stop(peer);
        done++;
    }
    if (peer->stage == RDMA_STOPPED && (peer->released || !awaits_last_word(peer))) {
        shut_responder(peer);
        done += rdma_drain_arrivals(peer->rdma) + rdma_slots_poll(peer->rdma);
        done += rdma_fail_backlog(peer) + 1;
        rdma_responders_close(peer->rdma, &peer->responder);
        rdma_slots_forget(peer);
        peer->stage = RDMA_ENDED;
        if (!peer->released)
            report_end(peer);
    }
    return done + (peer->stage == RDMA_ENDED ? rdma_fail_backlog(peer) : 0);
}

static bool is_leaving(const struct rdma_peer *peer)
{
    return peer->stage == RDMA_LEAVING;
}

/*
 * Waits inside disconnect(), where no handler but done() may run. Other peers may be waiting for
 * this end in the same way, so they are answered.
 */
static void wait_while(struct rdma_peer *peer, bool (*condition)(const struct rdma_peer *peer),
                       uint64_t wait)
{
    struct rdma *rdma = peer->rdma;
    rdma->not_accepting = true;
    for (uint64_t now = now_ns(), deadline = now + wait; now < deadline && condition(peer);
         now = now_ns()) {
        if (is_leaving(peer) && peer->linked)
            rdma_resume(peer);
        else if (is_leaving(peer) && !peer->link)
            rdma_offer(peer);
        if (peer->repeat_at && now >= peer->repeat_at)
            rdma_repeat(peer, now);
        const uint32_t operations = peer->operations;
        if (!rdma_drain_completions(rdma) && !rdma_handshake_poll(rdma))
            sched_yield();
        if (peer->operations < operations)
            deadline = now_ns() + wait;
        for (struct rdma_peer *other = LIST_FIRST(&rdma->busy); other;
             other = LIST_NEXT(other, busy_sibling))
            if (other->stage == RDMA_STOPPING && !must_wait_for_link(other))
                stop(other);
    }
    rdma->not_accepting = false;
}

void rdma_peer_abandon(struct rdma_peer *peer, const char *cause)
{
    if (is_leaving(peer) && rdma_has_messages_under_way(peer))
        log_line(WEIR_LOG_WARNING,
                 "closing a connection to %s, which has not taken the last messages", peer->host);
    rdma_peer_fail(peer, WEIR_ECLOSED, "%s", cause);
}

static void stop_now(struct rdma_peer *peer)
{
    rdma_peer_abandon(peer, "it has closed the connection");
    wait_while(peer, must_wait_for_link, QUIET_WAIT);
    if (must_wait_for_link(peer))
        rdma_link_time_out(peer->link);
    if (peer->stage == RDMA_STOPPING)
        stop(peer);
}

void rdma_peer_release(struct rdma_peer *peer)
{
    peer->released = true;
    if (peer->stage == RDMA_OPEN)
        peer->stage = RDMA_LEAVING;
    peer->wake_at = 0;
    rdma_peer_refresh(peer);
    rdma_slots_forget(peer);
    if (!peer->linked && !peer->replay)
        rdma_peer_fail(peer, WEIR_ECLOSED, "it has closed the connection");
    rdma_make_blocked(peer);
}

/* On return the peer's card cannot reach this end's memory through this connection. */
void rdma_peer_disconnect(struct connection *connection)
{
    struct rdma_peer *peer = rdma_peer_of(connection);
    rdma_peer_release(peer);
    wait_while(peer, is_leaving, peer->rdma->isolate ? SERVER_HANDOVER_WAIT : RDMA_HANDOVER_WAIT);
    stop_now(peer);
    rdma_fail_backlog(peer);
    wait_while(peer, responder_is_live, LAST_WORD_WAIT);
    shut_responder(peer);
}
