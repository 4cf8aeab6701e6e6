/* A connection's readiness, and its failure. Nothing here touches the card. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/transport/rdma/parts.h"

void rdma_peer_refresh(struct rdma_peer *peer)
{
    peer->ready = peer->stage == RDMA_OPEN && peer->linked && !peer->replay;
    peer->direct_limit = peer->ready && !peer->backlog ? peer->link->inline_limit : 0;
    peer->short_below = peer->ready && peer->link->inline_limit >= sizeof(struct wire_message)
                            ? peer->link->inline_limit - sizeof(struct wire_message) + 1
                            : 0;
}

void rdma_take_back(struct rdma *rdma, const struct rdma_record *record)
{
    struct rdma_peer *peer = record->peer;
    if (record->buffer)
        rdma_free_send_buffer(rdma, record->buffer);
    if (!peer)
        return;
    peer->operations -= record->purpose <= RDMA_FOR_ATOMIC;
    peer->notices -= record->purpose == RDMA_FOR_NOTICE;
    if (record->purpose == RDMA_FOR_PROBE)
        peer->probing = false;
    if (!record->operation)
        return;
    if (!peer->backlog)
        peer->backlog_last = record->operation;
    record->operation->next = peer->backlog;
    peer->backlog = record->operation;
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

void rdma_peer_fail(struct rdma_peer *peer, int status, const char *format, ...)
{
    if (peer->stage >= RDMA_STOPPING)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(peer->cause, sizeof peer->cause, format, arguments);
    va_end(arguments);
    peer->status = status;
    peer->stage = RDMA_STOPPING;
    peer->repeat_at = 0;
    peer->wake_at = 0;
    drop_replay(peer);
    rdma_peer_refresh(peer);
    rdma_make_blocked(peer);
}

/* What has just failed did so because the peer has left. */
void rdma_peer_has_left(struct rdma_peer *peer)
{
    peer->peer_stopped = true;
    if (peer->stage > RDMA_STOPPING || peer->rdma->transport.failure)
        return;
    peer->stage = RDMA_OPEN;
    rdma_peer_fail(peer, WEIR_ECLOSED, "the peer has closed it");
}

int rdma_fail_backlog(struct rdma_peer *peer)
{
    int done = 0;
    for (; peer->backlog; done++) {
        struct transport_operation *operation = peer->backlog;
        peer->backlog = operation->next;
        operation->done(operation, peer->status ? peer->status : WEIR_ECLOSED);
    }
    return done;
}
