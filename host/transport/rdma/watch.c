/*
 * Probes: a read of how much the peer has consumed. Its card answers whatever the process is doing,
 * so one probe tells both whether the peer lives and whether it must be woken.
 */
#include "host/transport/rdma/parts.h"

#define LONGEST_WAKE_DELAY (128 * MILLISECOND)

static void begin_watch(struct rdma_peer *peer)
{
    peer->watched = peer->urgent;
    peer->wake_delay = TRANSPORT_PATIENCE_NS;
    peer->wake_at = now_ns() + peer->wake_delay;
}

void rdma_watch(struct rdma_peer *peer)
{
    peer->urgent = peer->used;
    if (peer->wake_at)
        return;
    begin_watch(peer);
    rdma_make_busy(peer);
}

bool rdma_read_mailbox(struct rdma_peer *peer, enum rdma_purpose purpose)
{
    const size_t half = offsetof(struct wire_mailbox, their_consumed);
    struct rdma_work work = {
        .opcode = IBV_WR_RDMA_READ,
        .queue = peer->profile.queue,
        .key = peer->profile.mailbox_key,
        .remote = peer->profile.mailbox,
        .count = 1,
        .pieces = {rdma_piece((char *)peer->mailbox + half, half, peer->mailbox_keys->lkey)},
    };
    return rdma_post(peer, &work, purpose, NULL);
}

bool rdma_probe(struct rdma_peer *peer)
{
    peer->probing = rdma_read_mailbox(peer, RDMA_FOR_PROBE);
    peer->probe_due = !peer->probing;
    return peer->probing;
}

void rdma_ask_for_probe(struct rdma_peer *peer)
{
    if (peer->ready && !peer->probing && !rdma_probe(peer))
        rdma_make_busy(peer);
}

void rdma_watch_tick(struct rdma_peer *peer, uint64_t now)
{
    if (!peer->wake_at || now < peer->wake_at || peer->probing)
        return;
    peer->probe_may_wake = true;
    rdma_ask_for_probe(peer);
}

/* A late probe of the mailbox's last owner may have landed there, so one finding is not enough. */
static bool is_still_known(struct rdma_peer *peer)
{
    const bool known = atomic_load_explicit(&peer->mailbox->their_serial, memory_order_relaxed) ==
                       peer->their_serial;
    if (!known && peer->doubted) {
        rdma_peer_fail(peer, WEIR_EPEER, "the peer has died, or has dropped the connection");
    } else if (!known) {
        peer->probe_due = true;
        rdma_make_busy(peer);
    }
    peer->doubted = !known;
    return known;
}

void rdma_probe_returned(struct rdma_peer *peer)
{
    peer->probing = peer->stalled = false;
    if (!is_still_known(peer) || !peer->probe_may_wake)
        return;
    peer->probe_may_wake = false;
    uint32_t consumed = atomic_load_explicit(&peer->mailbox->their_consumed, memory_order_relaxed);
    if (rdma_before(consumed, peer->watched)) {
        rdma_tell(peer, WIRE_WAKE);
        peer->wake_delay = smaller(2 * peer->wake_delay, LONGEST_WAKE_DELAY);
        peer->wake_at = now_ns() + peer->wake_delay;
    } else if (rdma_before(consumed, peer->urgent)) {
        begin_watch(peer);
    } else {
        peer->wake_at = 0;
    }
}

/* Its receive queue may be empty. If it is dead and was on this host, the card need not find out.
 */
void rdma_check_stall(struct rdma_peer *peer)
{
    const bool waits =
        peer->linked && (peer->probing || peer->probe_due || peer->stage == RDMA_LEAVING);
    if (waits && peer->stalled) {
        if (peer->seen_here && rdma_presence(peer->rdma, &peer->route) == RDMA_ABSENT)
            rdma_peer_fail(peer, WEIR_EPEER, "the peer has died");
        else
            rdma_tell(peer, WIRE_WAKE);
    }
    peer->stalled = waits;
}

static bool awaits_replay(const struct rdma_peer *peer)
{
    for (const struct rdma_replay *replay = peer->replay; replay; replay = replay->next)
        if (replay->record.purpose == RDMA_FOR_MESSAGE)
            return true;
    return false;
}

bool rdma_has_messages_under_way(const struct rdma_peer *peer)
{
    const struct rdma_link *link = peer->link;
    if (awaits_replay(peer))
        return true;
    if (!link)
        return false;
    for (uint32_t count = link->retired; count != link->posted; count++) {
        const struct rdma_record *record = &link->records[count % RDMA_LINK_DEPTH];
        if (record->peer == peer && record->purpose == RDMA_FOR_MESSAGE)
            return true;
    }
    return false;
}

/* Small messages have no completion of their own: a probe behind them brings one. */
bool rdma_handed_over(struct transport *transport)
{
    const struct rdma *rdma = rdma_of(transport);
    bool all = true;
    for (struct rdma_peer *peer = LIST_FIRST(&rdma->peers); peer; peer = LIST_NEXT(peer, sibling))
        all &= peer->stage != RDMA_OPEN || !awaits_replay(peer);
    for (struct rdma_link *link = LIST_FIRST(&rdma->links); link; link = LIST_NEXT(link, sibling)) {
        for (uint32_t count = link->retired; count != link->posted; count++) {
            const struct rdma_record *record = &link->records[count % RDMA_LINK_DEPTH];
            if (record->purpose != RDMA_FOR_MESSAGE || !record->peer ||
                record->peer->stage != RDMA_OPEN)
                continue;
            rdma_ask_for_probe(record->peer);
            all = false;
        }
    }
    return all;
}
