/*
 * Everything that poll() and tick() do beyond the two completion queues.
 *
 * A peer cannot see that this end has work which waits for its processor. So whenever there is such
 * work, an alarm makes this end's own wake_fd readable, unless ticks keep putting it off.
 */
#include <sys/timerfd.h>
#include <unistd.h>

#include "host/transport/rdma/hot.h"

#define SWEEP_INTERVAL (500 * MILLISECOND)
/* By then the card has flushed a dead link, and its number may be used again. */
#define MOURNING (100 * MILLISECOND)

enum { QUIET_POLLS = 64 };

static void set_alarm(struct rdma *rdma, uint64_t at)
{
    struct itimerspec time = {.it_value = {(time_t)(at / SECOND), (long)(at % SECOND)}};
    timerfd_settime(rdma->alarm_fd, TFD_TIMER_ABSTIME, &time, NULL);
    rdma->alarm_at = at;
}

static bool awaits_farewell(const struct rdma_peer *peer)
{
    return peer->stage == RDMA_LEAVING && peer->linked;
}

/* Whether it waits for something that raises no interrupt. */
static bool is_blocked(const struct rdma_peer *peer)
{
    if (peer->stage >= RDMA_STOPPING)
        return peer->stage != RDMA_ENDED || peer->backlog;
    if (!peer->linked)
        return !peer->link && peer->their_token;
    return peer->backlog || peer->refused || peer->replay || rdma_owes_credits(peer) ||
           awaits_farewell(peer);
}

static bool is_settled(const struct rdma_peer *peer)
{
    if (peer->stage == RDMA_ENDED)
        return peer->peer_stopped && !peer->backlog;
    return peer->ready && !peer->wake_at && !peer->probe_due && !is_blocked(peer);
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
    if (!peer->rdma->alarm_at && is_blocked(peer))
        set_alarm(peer->rdma, now_ns() + TRANSPORT_PATIENCE_NS);
}

int rdma_drain_completions(struct rdma *rdma)
{
    int done = 0;
    for (struct rdma_completion completion;
         done < RDMA_MOST_WORK && rdma->path->next_completion(rdma, &completion); done++)
        rdma_complete(rdma, completion);
    return done;
}

int rdma_drain_arrivals(struct rdma *rdma)
{
    uint32_t done = 0;
    for (struct rdma_arrival arrival;
         done < rdma->buffers && rdma->path->next_arrival(rdma, &arrival); done++)
        rdma_deliver(rdma, &arrival);
    return (int)done;
}

static int advance(struct rdma_peer *peer)
{
    if (peer->link && peer->link->refusal && !rdma_drain_completions(peer->rdma))
        rdma_peer_fail(peer, WEIR_ESYSTEM, "the card takes no more work (error %d)",
                       peer->link->refusal);
    if (peer->stage >= RDMA_STOPPING)
        return rdma_peer_finish(peer);
    if (peer->linked)
        return rdma_resume(peer);
    return !peer->link && rdma_offer(peer);
}

/* Handlers may add peers to the front of the list, but only this function takes one off. */
static int attend_peers(struct rdma *rdma)
{
    int done = 0;
    for (struct rdma_peer *peer = LIST_FIRST(&rdma->busy), *next; peer; peer = next) {
        done += advance(peer);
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
    uint64_t dead_before = now_ns() - MOURNING;
    int done = rdma_drain_completions(rdma) + rdma_drain_arrivals(rdma);
    rdma_links_bury(rdma, dead_before);
    for (struct rdma_peer *peer = LIST_FIRST(&rdma->peers); peer; peer = LIST_NEXT(peer, sibling))
        if (peer->inlet)
            rdma_inlets_close(rdma, &peer->inlet->older);
    rdma->tidy_due = false;
    return done;
}

int rdma_attend(struct rdma *rdma)
{
    int done = 0;
    if (--rdma->datagram_countdown < 0) {
        done += rdma_datagrams_poll(rdma);
        rdma->datagram_countdown = done ? 0 : QUIET_POLLS / 8;
    }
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

static void attend_soon(struct rdma *rdma)
{
    rdma->countdown = 0;
    rdma->datagram_countdown = 0;
}

void rdma_tick(struct transport *transport, uint64_t now)
{
    struct rdma *rdma = rdma_of(transport);
    bool blocked = false;
    for (struct rdma_peer *peer = LIST_FIRST(&rdma->busy); peer;
         peer = LIST_NEXT(peer, busy_sibling)) {
        if (peer->repeat_at && now >= peer->repeat_at && !peer->peer_stopped)
            rdma_repeat(peer, now);
        rdma_watch_tick(peer, now);
        blocked |= is_blocked(peer);
    }
    if (rdma->alarm_at && now + TRANSPORT_PATIENCE_NS / 2 > rdma->alarm_at)
        set_alarm(rdma, blocked ? now + TRANSPORT_PATIENCE_NS : 0);
    if (now >= rdma->sweep_at) {
        rdma->sweep_at = now + SWEEP_INTERVAL;
        rdma_sweep(rdma);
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
    attend_soon(rdma);
}
