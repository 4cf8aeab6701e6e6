/* A connection's beginning and end. */
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/base/random.h"
#include "host/transport/rdma/parts.h"

/* The most that ended() waits for the last arrivals, and for the peer to say it has stopped. */
#define LAST_WORD_WAIT SECOND
/* A server cannot let one client that has vanished hold up the others. */
#define SERVER_HANDOVER_WAIT (100 * MILLISECOND)
/* Longer than a card takes to give up on a request. */
#define QUIET_WAIT (20 * SECOND)

struct rdma_peer *rdma_peer_find(struct rdma *rdma, uint64_t identity)
{
    /* The owner's is the newest. */
    struct rdma_entry *entry = rdma_map_find(&rdma->peers_by_identity, identity);
    struct rdma_peer *peer = entry ? CONTAINER_OF(entry, struct rdma_peer, entry) : NULL;
    return peer && !peer->released ? peer : NULL;
}

static int acquire_resources(struct rdma_peer *peer)
{
    struct rdma *rdma = peer->rdma;
    char address[RDMA_ADDRESS_TEXT_SIZE];
    rdma_route_text(&peer->route, address);
    if (peer->route.fabric != rdma->route.fabric)
        return FAIL(WEIR_EUNREACHABLE,
                    "%s (%s) and the peer at %s are not on the same kind of RDMA fabric: compare "
                    "`weir info` on both hosts",
                    rdma->host, rdma->port.device, address);
    peer->destination = rdma_destination_open(rdma, &peer->route);
    if (!peer->destination)
        return FAIL(WEIR_EUNREACHABLE,
                    "%s (%s) has no RDMA path to %s (%m): compare `weir info` on both hosts",
                    rdma->host, rdma->port.device, address);
    int status = rdma_block_open(rdma, sizeof(struct wire_mailbox),
                                 IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE, &peer->mailbox);
    return status ? status : rdma_window_open(peer);
}

int rdma_peer_create(struct rdma *rdma, uint64_t identity, const struct wire_route *route,
                     struct rdma_peer **created)
{
    struct rdma_peer *peer = calloc(1, sizeof *peer);
    if (!peer)
        return FAIL(WEIR_ENOMEM, "out of memory for a connection");
    peer->connection = (struct connection){.transport = &rdma->transport, .identity = identity};
    peer->rdma = rdma;
    peer->route = *route;
    peer->token = (uint32_t)random_word() | UINT32_C(1) << 31; /* never zero */
    rdma_map_add(&rdma->peers_by_identity, &peer->entry, identity);
    LIST_INSERT_HEAD(&rdma->peers, peer, sibling);
    int status = acquire_resources(peer);
    if (status) {
        rdma_peer_destroy(peer);
        return status;
    }
    rdma_make_busy(peer);
    *created = peer;
    return WEIR_OK;
}

void rdma_peer_destroy(struct rdma_peer *peer)
{
    struct rdma *rdma = peer->rdma;
    rdma_inlets_close(rdma, &peer->inlet);
    rdma_window_close(peer);
    rdma_block_close(&peer->mailbox);
    rdma_destination_release(peer->destination);
    rdma_map_remove(&rdma->peers_by_identity, &peer->entry);
    LIST_REMOVE(peer, sibling);
    if (peer->busy)
        LIST_REMOVE(peer, busy_sibling);
    free(peer);
}

int rdma_peer_connect(struct transport *transport, const struct transport_contact *contact,
                      struct connection **connection)
{
    struct rdma *rdma = rdma_of(transport);
    struct rdma_peer *peer = rdma_peer_find(rdma, contact->identity);
    if (!peer) {
        struct wire_route route;
        memcpy(&route, contact->route, sizeof route);
        int status = rdma_peer_create(rdma, contact->identity, &route, &peer);
        if (status)
            return status;
        if (!rdma_offer(peer) && !peer->status)
            rdma_repeat(peer, now_ns());
    }
    *connection = &peer->connection;
    return WEIR_OK;
}

void rdma_peer_refresh(struct rdma_peer *peer)
{
    peer->ready = peer->stage == RDMA_OPEN && peer->linked && !peer->replay;
    peer->direct_limit = peer->ready && !peer->backlog ? peer->link->inline_limit : 0;
}

static void drop_replay(struct rdma_peer *peer)
{
    struct rdma_replay *reversed = NULL;
    while (peer->replay) {
        struct rdma_replay *replay = peer->replay;
        peer->replay = replay->next;
        replay->next = reversed;
        reversed = replay;
    }
    while (reversed) {
        struct rdma_replay *replay = reversed;
        reversed = replay->next;
        rdma_take_back(peer->rdma, &replay->record);
        free(replay);
    }
}

static uint64_t farewell_of(const struct rdma_peer *peer)
{
    return atomic_load_explicit(&rdma_mailbox(peer)->farewell, memory_order_relaxed);
}

void rdma_peer_fail(struct rdma_peer *peer, int status, const char *format, ...)
{
    if (peer->stage >= RDMA_STOPPING)
        return;
    /* What fails after the peer's farewell fails because it has left. */
    if (farewell_of(peer)) {
        peer->status = WEIR_ECLOSED;
        peer->peer_stopped = true;
        snprintf(peer->cause, sizeof peer->cause, "the peer has closed it");
    } else {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(peer->cause, sizeof peer->cause, format, arguments);
        va_end(arguments);
        peer->status = status;
    }
    peer->stage = RDMA_STOPPING;
    peer->repeat_at = 0;
    peer->wake_at = 0;
    drop_replay(peer);
    rdma_peer_refresh(peer);
    rdma_make_blocked(peer);
}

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
    if (peer->inlet && peer->inlet->target && !rdma->profile.domain)
        rdma_halt_queue_pair(peer->inlet->target);
    peer->stage = RDMA_STOPPED;
    peer->stopped_at = now_ns();
    peer->attempts = 0;
    if (peer->peer_stopped)
        rdma_tell(peer, WIRE_CLOSED);
    else
        rdma_repeat(peer, peer->stopped_at);
}

/* A shared target serves others on this node too, so the peer is first asked to stop by itself. */
static bool inlet_is_live(const struct rdma_peer *peer)
{
    return peer->inlet && peer->rdma->profile.domain && !peer->peer_stopped;
}

static void shut_inlet(struct rdma_peer *peer)
{
    if (inlet_is_live(peer) && !peer->rdma->closing)
        rdma_halt_queue_pair(peer->inlet->target);
}

static bool awaits_last_word(const struct rdma_peer *peer)
{
    uint64_t farewell = farewell_of(peer);
    bool arrivals_due = farewell && rdma_before(peer->consumed, (uint32_t)farewell);
    return (arrivals_due || inlet_is_live(peer)) && now_ns() - peer->stopped_at < LAST_WORD_WAIT;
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
        shut_inlet(peer);
        done += rdma_drain_arrivals(peer->rdma) + rdma_slots_poll(peer->rdma);
        done += rdma_fail_backlog(peer) + 1;
        rdma_inlets_close(peer->rdma, &peer->inlet);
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
        if (!rdma_drain_completions(rdma) && !rdma_datagrams_poll(rdma))
            sched_yield();
        for (struct rdma_peer *other = LIST_FIRST(&rdma->busy); other;
             other = LIST_NEXT(other, busy_sibling))
            if (other->stage == RDMA_STOPPING && !must_wait_for_link(other))
                stop(other);
    }
    rdma->not_accepting = false;
}

static void stop_now(struct rdma_peer *peer)
{
    rdma_peer_fail(peer, WEIR_ECLOSED, "it has closed the connection");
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
    wait_while(peer, inlet_is_live, LAST_WORD_WAIT);
    shut_inlet(peer);
}
