/* Posting work on a link. */
#include <stdlib.h>
#include <string.h>

#include "host/transport/rdma/parts.h"

/*
 * Moves the first `count` pieces to a send buffer, which takes their place. The pieces after them
 * are the caller's registered memory.
 */
static uint8_t stage(struct rdma_link *link, struct rdma_work *work, int count)
{
    struct rdma *rdma = link->rdma;
    uint8_t buffer = rdma->free_buffers[--rdma->free_count];
    char *memory = rdma_send_buffer(rdma, buffer);
    size_t length = 0;
    for (int index = 0; index < count; index++) {
        memcpy(memory + length, rdma_piece_address(&work->pieces[index]),
               work->pieces[index].length);
        length += work->pieces[index].length;
    }
    ASSERT(length <= RDMA_BUFFER_SIZE);
    work->pieces[0] = rdma_piece(memory, length, rdma->send_buffers.registration->lkey);
    work->count -= count - 1;
    work->flags &= ~(unsigned)IBV_SEND_INLINE;
    link->buffers++;
    return buffer;
}

static int pieces_to_stage(const struct rdma_link *link, const struct rdma_work *work,
                           enum rdma_purpose purpose)
{
    /* The result of an atomic, and the header of a fill, lie in no region. */
    if (!(work->flags & IBV_SEND_INLINE))
        return purpose == RDMA_FOR_ATOMIC || work->opcode == IBV_WR_SEND;
    uint32_t length = work->pieces[0].length + (work->count > 1 ? work->pieces[1].length : 0);
    return length > link->inline_limit ? work->count : 0;
}

/* Work without a completion holds its place until later work has one, so it is rationed. */
static bool may_go_unsignalled(const struct rdma_link *link)
{
    return link->unsignalled < link->depth / 4 && link->rdma->work < RDMA_MOST_WORK / 2;
}

bool rdma_post(struct rdma_peer *peer, struct rdma_work *work, enum rdma_purpose purpose,
               struct transport_operation *operation)
{
    struct rdma_link *link = peer->link;
    ASSERT(peer->stage < RDMA_STOPPING && link->target);
    ASSERT(peer->linked || purpose == RDMA_FOR_CHECK);
    int staged = pieces_to_stage(link, work, purpose);
    if (!rdma_link_has_room(link) || (staged && !rdma_link_has_buffer(link)))
        return false;
    uint8_t buffer = staged ? stage(link, work, staged) : 0;
    if ((purpose == RDMA_FOR_MESSAGE || purpose == RDMA_FOR_CREDITS) && !buffer &&
        may_go_unsignalled(link)) {
        link->unsignalled++;
    } else {
        work->flags |= IBV_SEND_SIGNALED;
        link->unsignalled = 0;
    }
    peer->operations += purpose <= RDMA_FOR_ATOMIC;
    uint16_t position = peer->rdma->path->post(link, work);
    *rdma_link_append(link) = (struct rdma_record){peer, operation, position, purpose, buffer};
    return true;
}

bool rdma_write_mailbox(struct rdma_peer *peer, size_t offset, const void *value, size_t length,
                        enum rdma_purpose purpose)
{
    struct rdma_work work = {
        .opcode = IBV_WR_RDMA_WRITE,
        .flags = IBV_SEND_INLINE,
        .queue = peer->profile.queue,
        .key = peer->profile.mailbox_key,
        .remote = peer->profile.mailbox + offset,
        .count = 1,
        .pieces = {rdma_piece(value, length, 0)},
    };
    return rdma_post(peer, &work, purpose, NULL);
}

int rdma_post_replay(struct rdma_peer *peer)
{
    struct rdma_link *link = peer->link;
    int done = 0;
    for (; peer->replay && rdma_link_has_room(link); done++) {
        struct rdma_replay *replay = peer->replay;
        peer->replay = replay->next;
        replay->record.position = peer->rdma->path->post_saved(link, replay->saved);
        link->buffers += replay->record.buffer != 0;
        *rdma_link_append(link) = replay->record;
        free(replay);
    }
    rdma_peer_refresh(peer);
    return done;
}
