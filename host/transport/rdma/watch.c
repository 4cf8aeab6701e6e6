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

bool rdma_probe(struct rdma_peer *peer)
{
    struct rdma_work work = {
        .opcode = IBV_WR_RDMA_READ,
        .queue = peer->profile.queue,
        .key = peer->profile.mailbox_key,
        .remote = peer->profile.mailbox + offsetof(struct wire_mailbox, consumed),
        .count = 1,
        .pieces = {rdma_piece(peer->mailbox.memory + offsetof(struct wire_mailbox, probed),
                              sizeof(uint32_t), peer->mailbox.registration->lkey)},
    };
    peer->probing = rdma_post(peer, &work, RDMA_FOR_PROBE, NULL);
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

void rdma_probe_returned(struct rdma_peer *peer)
{
    peer->probing = false;
    if (!peer->probe_may_wake)
        return;
    peer->probe_may_wake = false;
    uint32_t consumed = atomic_load_explicit(&rdma_mailbox(peer)->probed, memory_order_relaxed);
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

bool rdma_has_messages_under_way(const struct rdma_peer *peer)
{
    const struct rdma_link *link = peer->link;
    for (const struct rdma_replay *replay = peer->replay; replay; replay = replay->next)
        if (replay->record.purpose == RDMA_FOR_MESSAGE)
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
    bool all = true;
    for (struct rdma_peer *peer = LIST_FIRST(&rdma_of(transport)->peers); peer;
         peer = LIST_NEXT(peer, sibling)) {
        if (peer->stage == RDMA_OPEN && rdma_has_messages_under_way(peer)) {
            rdma_ask_for_probe(peer);
            all = false;
        }
    }
    return all;
}
