/* Everything that poll() and tick() do beyond the two completion queues. */
#include <string.h>
#include <unistd.h>

#include "host/transport/rdma/parts.h"

enum { QUIET_POLLS = 64, PROBES = 16 /* of each of two kinds, in one sweep */ };

/* Each takes the firmware up to a millisecond, and a whole job may end at once. */
enum { ENDINGS_PER_POLL = 32 };

static bool is_settled(const struct rdma_peer *peer)
{
    if (peer->stage == RDMA_ENDED)
        return peer->peer_stopped && !peer->backlog;
    /* The sweep repeats these hellos, so that a peer which never answers costs no poll anything. */
    if (peer->stage == RDMA_OPEN && peer->overdue)
        return !rdma_is_blocked(peer);
    return peer->ready && !peer->wake_at && !peer->probe_due && !rdma_is_blocked(peer);
}

static int advance(struct rdma_peer *peer)
{
    if (peer->link && peer->link->refusal && !rdma_drain_completions(peer->rdma))
        rdma_peer_fail(peer, WEIR_ESYSTEM, "the card takes no more work (%s)",
                       strerror(peer->link->refusal));
    if (peer->stage >= RDMA_STOPPING)
        return rdma_peer_finish(peer);
    if (peer->linked)
        return rdma_resume(peer);
    return !peer->link && rdma_offer(peer);
}

/* Handlers may add peers to the front of the list, but only this function takes one off. */
static int attend_peers(struct rdma *rdma)
{
    int done = 0, endings = 0;
    for (struct rdma_peer *peer = LIST_FIRST(&rdma->busy), *next; peer; peer = next) {
        const enum rdma_stage stage = peer->stage;
        if (stage < RDMA_STOPPING || stage == RDMA_ENDED || endings < ENDINGS_PER_POLL)
            done += advance(peer);
        endings += stage >= RDMA_STOPPING && peer->stage != stage;
        next = LIST_NEXT(peer, busy_sibling);
        if (!is_settled(peer)) {
            rdma_make_blocked(peer);
        } else if (peer->released) {
            rdma_peer_destroy(peer);
        } else {
            peer->busy = false;
            LIST_REMOVE(peer, busy_sibling);
        }
    }
    return done;
}

/* Frees what was kept only because the completion queues might still speak of it. */
static int tidy(struct rdma *rdma)
{
    const uint64_t before = now_ns();
    int done = rdma_drain_completions(rdma) + rdma_drain_arrivals(rdma);
    int reaped = rdma_links_reap(rdma, before, ENDINGS_PER_POLL);
    for (struct rdma_peer *peer = LIST_FIRST(&rdma->peers); rdma->has_old_responders && peer;
         peer = LIST_NEXT(peer, sibling))
        if (peer->responder)
            rdma_responders_close(rdma, &peer->responder->older);
    rdma->has_old_responders = false;
    reaped += rdma_responders_reap(rdma, before, ENDINGS_PER_POLL - reaped);
    rdma->tidy_due = reaped == ENDINGS_PER_POLL;
    return done + rdma->tidy_due;
}

int rdma_attend(struct rdma *rdma)
{
    int done = 0;
    if (--rdma->datagram_countdown < 0) {
        done += rdma_handshake_poll(rdma);
        rdma->datagram_countdown = done ? 0 : QUIET_POLLS / 8;
    }
    done += rdma_deliver_aside(rdma);
    done += rdma_slots_poll(rdma) + attend_peers(rdma);
    if (rdma->tidy_due)
        done += tidy(rdma);
    if (done || !LIST_EMPTY(&rdma->busy) || rdma_slots_listening(rdma)) {
        rdma->countdown = 0;
    } else {
        rdma->countdown = QUIET_POLLS;
        rdma->datagram_countdown = 0;
    }
    return done;
}

struct budget {
    unsigned awaited, idle;
};

/*
 * The card itself watches a peer that has work under way. Of the others, one that has just fallen
 * silent is the likeliest to be awaited: it is probed ever more seldom. All take turns besides.
 */
static void consider_probe(struct rdma_peer *peer, struct budget *budget)
{
    const uint32_t round = peer->rdma->probe_round;
    const bool awaited = peer->silence && !(peer->silence & (peer->silence - 1));
    if (awaited && budget->awaited)
        budget->awaited--;
    else if (peer->silence && peer->probed_in != round && budget->idle)
        budget->idle--;
    else
        return;
    peer->probed_in = round;
    rdma_ask_for_probe(peer);
}

static void sweep_peer(struct rdma_peer *peer, uint64_t now, struct budget *budget)
{
    if (!peer->busy && peer->overdue)
        rdma_repeat(peer, now);
    if (peer->ready && peer->used == peer->used_at_sweep && !peer->backlog && !peer->refused &&
        !peer->notices) {
        rdma_release_credits(peer);
        peer->used_at_sweep = peer->used;
    }
    if (peer->consumed != peer->consumed_at_sweep)
        peer->silence = 0;
    else
        peer->silence = peer->used != peer->used_at_sweep ? 1 : peer->silence + 1;
    if (peer->ready)
        consider_probe(peer, budget);
    peer->used_at_sweep = peer->used;
    peer->consumed_at_sweep = peer->consumed;
}

static void sweep(struct rdma *rdma, uint64_t now)
{
    struct budget budget = {PROBES, PROBES};
    for (struct rdma_peer *peer = LIST_FIRST(&rdma->peers); peer; peer = LIST_NEXT(peer, sibling)) {
        rdma->has_old_responders |= peer->responder && peer->responder->older;
        if (peer->stage == RDMA_OPEN)
            sweep_peer(peer, now, &budget);
        if (peer->stage < RDMA_STOPPING)
            rdma_check_stall(peer);
    }
    rdma->probe_round += budget.idle != 0;
    rdma->tidy_due |= !LIST_EMPTY(&rdma->dead_links) || rdma->halted || rdma->has_old_responders;
    rdma->cannot_pin = false;
    rdma_lookups_reap(rdma, false);
}

static void attend_soon(struct rdma *rdma)
{
    rdma->countdown = 0;
    rdma->datagram_countdown = 0;
}

void rdma_tick(struct transport *transport, uint64_t now)
{
    struct rdma *rdma = rdma_of(transport);
    bool blocked = false;
    rdma_health_tick(rdma, now);
    for (struct rdma_peer *peer = LIST_FIRST(&rdma->busy); peer;
         peer = LIST_NEXT(peer, busy_sibling)) {
        if (peer->repeat_at && now >= peer->repeat_at && !peer->peer_stopped)
            rdma_repeat(peer, now);
        rdma_watch_tick(peer, now);
        blocked |= rdma_is_blocked(peer);
    }
    if (rdma->alarm_at && !rdma->transport.failure &&
        now + TRANSPORT_PATIENCE_NS / 2 > rdma->alarm_at)
        rdma_set_alarm(rdma, blocked ? now + TRANSPORT_PATIENCE_NS : 0);
    if (now >= rdma->sweep_at) {
        rdma->sweep_at = now + RDMA_SWEEP_INTERVAL;
        sweep(rdma, now);
    }
    attend_soon(rdma);
}

void rdma_rearm(struct transport *transport)
{
    struct rdma *rdma = rdma_of(transport);
    uint64_t expirations;
    if (read(rdma->alarm_fd, &expirations, sizeof expirations) > 0)
        rdma->alarm_at = 0;
    rdma_datagrams_rearm(rdma);
    rdma_read_events(rdma);
    attend_soon(rdma);
}
