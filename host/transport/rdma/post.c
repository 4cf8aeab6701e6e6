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
        rdma_may_go_unsignalled(link)) {
        link->unsignalled++;
    } else {
        work->flags |= IBV_SEND_SIGNALED;
        link->unsignalled = 0;
    }
    peer->operations += purpose <= RDMA_FOR_ATOMIC;
    peer->notices += purpose == RDMA_FOR_NOTICE;
    uint16_t position = peer->rdma->path->post(link, work);
    *rdma_link_append(link) = (struct rdma_record){peer, operation, position, purpose, buffer};
    return true;
}

bool rdma_post_control(struct rdma_peer *peer, enum wire_message_kind kind, uint64_t value,
                       enum rdma_purpose purpose)
{
    const struct wire_message message =
        rdma_message_for(peer, kind, &(struct transport_header){{value}});
    struct rdma_work work = {
        .opcode = IBV_WR_SEND,
        .flags = IBV_SEND_INLINE,
        .queue = peer->profile.queue,
        .count = 1,
        .pieces = {rdma_piece(&message, sizeof message, 0)},
    };
    if (!rdma_post(peer, &work, purpose, NULL))
        return false;
    peer->granted = message.limit;
    peer->hungry = false;
    return true;
}

static void post_immediate(struct rdma_peer *peer, uint32_t immediate)
{
    struct rdma_work work = {
        .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
        .queue = peer->profile.queue,
        .immediate = immediate,
        .key = peer->profile.mailbox_key,
        .remote = peer->profile.mailbox,
    };
    ASSERT(rdma_link_has_room(peer->link));
    rdma_post(peer, &work, RDMA_FOR_MESSAGE, NULL);
}

void rdma_post_notice(struct rdma_peer *peer, uint32_t immediate)
{
    if (!peer->replay) {
        post_immediate(peer, immediate);
        return;
    }
    /* Earlier immediates may be among the work that awaits replay. */
    struct rdma_replay **end = &peer->replay;
    while (*end)
        end = &(*end)->next;
    if ((*end = malloc(sizeof **end)))
        **end = (struct rdma_replay){.record = {peer, .purpose = RDMA_FOR_MESSAGE},
                                     .is_notice = true,
                                     .immediate = immediate};
    else
        rdma_peer_fail(peer, WEIR_ENOMEM, "out of memory while replacing a queue pair");
}

int rdma_post_replay(struct rdma_peer *peer)
{
    struct rdma_link *link = peer->link;
    int done = 0;
    for (; peer->replay && rdma_link_has_room(link); done++) {
        struct rdma_replay *replay = peer->replay;
        peer->replay = replay->next;
        if (replay->is_notice) {
            post_immediate(peer, replay->immediate);
        } else {
            replay->record.position = peer->rdma->path->post_saved(link, replay->saved);
            link->buffers += replay->record.buffer != 0;
            *rdma_link_append(link) = replay->record;
        }
        free(replay);
    }
    rdma_peer_refresh(peer);
    return done;
}
