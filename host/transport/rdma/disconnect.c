/* A connection's end. */
#include <sched.h>
#include <stdio.h>

#include "host/transport/rdma/parts.h"

/* The most that ended() waits for the peer to say that it has stopped. */
#define LAST_WORD_WAIT SECOND
/* A server cannot let one client that has vanished hold up the others. */
#define SERVER_HANDOVER_WAIT (100 * MILLISECOND)
#define SERVER_QUIET_WAIT (3 * SECOND)
/* By then the peer may be waiting for this end's receive queue, as this end is for the peer's. */
#define ASIDE_WAIT (10 * MILLISECOND)

/* Work on a shared link cannot be stopped without harm to the other members. */
static bool must_wait_for_link(const struct rdma_peer *peer)
{
    return peer->link && rdma_link_is_shared(peer->link) && peer->operations;
}

static void stop(struct rdma_peer *peer)
{
    struct rdma *rdma = peer->rdma;
    if (peer->link)
        rdma_link_leave(peer);
    if (!rdma->profile.domain)
        rdma_responder_halt(peer->responder);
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
        rdma_responder_halt(peer->responder);
}

static bool awaits_last_word(const struct rdma_peer *peer)
{
    return responder_is_live(peer) && now_ns() - peer->stopped_at < LAST_WORD_WAIT;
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
        /* Operations that did complete are reported so, and a FIN explains those that did not. */
        done += rdma_drain_completions(peer->rdma) + rdma_drain_arrivals(peer->rdma);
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
 * A peer's card says when it has died, and so does the kernel of this host. With no link to its
 * node, nothing else is sure to.
 */
bool rdma_is_owed_messages(struct rdma_peer *peer)
{
    if (peer->rdma->isolate || !is_leaving(peer) || !rdma_has_messages_under_way(peer))
        return false;
    const struct rdma_link *link = peer->linked ? peer->link : rdma_link_find(peer);
    if (!peer->seen_here && !(link && link->target))
        return false;
    if (!peer->overdue)
        log_line(WEIR_LOG_WARNING,
                 "%s is closing, and waits for a process on %s to take the last messages: it may "
                 "be stopped",
                 peer->rdma->host, peer->host);
    peer->overdue = true;
    return true;
}

/* Each other peer's arrivals wait for poll(), but it must not wait for this end's queue. */
static void attend_to_others(struct rdma *rdma, uint64_t waited, uint64_t now)
{
    rdma_health_tick(rdma, now);
    if (waited > ASIDE_WAIT)
        rdma_set_arrivals_aside(rdma);
    for (struct rdma_peer *other = LIST_FIRST(&rdma->busy); other;
         other = LIST_NEXT(other, busy_sibling))
        if (other->stage == RDMA_STOPPING && !must_wait_for_link(other))
            stop(other);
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
    const uint64_t began = now_ns();
    uint64_t deadline = began + wait, check_at = began;
    for (uint64_t now = began; condition(peer); now = now_ns()) {
        if (now >= deadline && !rdma_is_owed_messages(peer))
            break;
        if (now >= check_at && is_leaving(peer)) {
            check_at = now + RDMA_SWEEP_INTERVAL;
            rdma_check_stall(peer);
        }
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
        attend_to_others(rdma, now - began, now);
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
    /* A card may take four times as long as it was told to give up on a request. */
    wait_while(peer, must_wait_for_link,
               peer->rdma->isolate ? SERVER_QUIET_WAIT : 5 * peer->rdma->port.outage);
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
