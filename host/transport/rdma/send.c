/* Posting work on a link, and sending messages within the peer's credits. */
#include <stdlib.h>
#include <string.h>

#include "host/transport/rdma/hot.h"

/* One slow link leaves buffers for the others. */
enum { LINK_BUFFERS = RDMA_SEND_BUFFERS / 2 };

static char *send_buffer(const struct rdma *rdma, uint8_t buffer)
{
    return rdma->send_buffers.memory + (size_t)(buffer - 1) * RDMA_BUFFER_SIZE;
}

void rdma_free_send_buffer(struct rdma *rdma, uint8_t buffer)
{
    rdma->free_buffers[rdma->free_count++] = buffer;
}

static bool has_buffer(const struct rdma_link *link)
{
    return link->rdma->free_count && link->buffers < LINK_BUFFERS;
}

/*
 * Moves the first `count` pieces to a send buffer, which takes their place. The pieces after them
 * are the caller's registered memory.
 */
static uint8_t stage(struct rdma_link *link, struct rdma_work *work, int count)
{
    struct rdma *rdma = link->rdma;
    uint8_t buffer = rdma->free_buffers[--rdma->free_count];
    char *memory = send_buffer(rdma, buffer);
    size_t length = 0;
    for (int index = 0; index < count; index++) {
        memcpy(memory + length, rdma_piece_address(&work->pieces[index]),
               work->pieces[index].length);
        length += work->pieces[index].length;
    }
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
    int staged = pieces_to_stage(link, work, purpose);
    if (!rdma_link_has_room(link) || (staged && !has_buffer(link)))
        return false;
    uint8_t buffer = staged ? stage(link, work, staged) : 0;
    if (purpose == RDMA_FOR_MESSAGE && !buffer && may_go_unsignalled(link)) {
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

void rdma_retire(struct rdma_link *link, const struct rdma_record *record)
{
    struct rdma_peer *peer = record->peer;
    struct transport_operation *operation = record->operation;
    if (record->purpose == RDMA_FOR_ATOMIC)
        memcpy(&operation->result, send_buffer(link->rdma, record->buffer), sizeof(uint64_t));
    if (record->buffer) {
        rdma_free_send_buffer(link->rdma, record->buffer);
        link->buffers--;
    }
    if (!peer)
        return;
    if (record->purpose == RDMA_FOR_PROBE) {
        rdma_probe_returned(peer);
    } else if (record->purpose == RDMA_FOR_FAREWELL) {
        rdma_peer_fail(peer, WEIR_ECLOSED, "it has closed the connection");
    } else if (record->purpose <= RDMA_FOR_ATOMIC) {
        peer->operations--;
        if (operation)
            operation->done(operation, WEIR_OK);
    }
}

/* While messages bring the credits, the mailbox falls behind: so far that it may seem to be ahead.
 */
void rdma_read_limit(struct rdma_peer *peer)
{
    uint32_t limit = atomic_load_explicit(&rdma_mailbox(peer)->limit, memory_order_relaxed);
    if (rdma_before(peer->limit, limit) && limit - peer->used <= WIRE_LARGEST_WINDOW)
        peer->limit = limit;
}

bool rdma_has_credit(struct rdma_peer *peer)
{
    if (LIKELY(rdma_before(peer->used, peer->limit)))
        return true;
    rdma_read_limit(peer);
    if (rdma_before(peer->used, peer->limit))
        return true;
    peer->hungry = true;
    rdma_watch(peer);
    return false;
}

void rdma_use_credit(struct rdma_peer *peer, unsigned flags)
{
    peer->used++;
    if (flags & TRANSPORT_URGENT)
        rdma_watch(peer);
}

struct wire_message rdma_message_for(struct rdma_peer *peer, enum wire_message_kind kind,
                                     const struct transport_header *header)
{
    return (struct wire_message){peer->consumed + peer->window, (uint16_t)peer->their_token, kind,
                                 peer->hungry, *header};
}

bool rdma_post_message(struct rdma_peer *peer, enum wire_message_kind kind,
                       const struct transport_header *header, const void *payload, size_t length,
                       struct transport_operation *operation)
{
    if (!rdma_has_credit(peer))
        return false;
    struct wire_message message = rdma_message_for(peer, kind, header);
    struct rdma_work work = {
        .opcode = IBV_WR_SEND,
        .flags = IBV_SEND_INLINE,
        .queue = peer->profile.queue,
        .count = length ? 2 : 1,
        .pieces = {rdma_piece(&message, sizeof message, 0), rdma_piece(payload, length, 0)},
    };
    if (!rdma_post(peer, &work, operation ? RDMA_FOR_OPERATION : RDMA_FOR_MESSAGE, operation))
        return false;
    peer->granted = message.limit;
    peer->hungry = false;
    return true;
}

int rdma_send(struct connection *connection, const struct transport_header *header,
              const void *payload, size_t length, unsigned flags)
{
    struct rdma_peer *peer = rdma_peer_of(connection);
    if (UNLIKELY(length > TRANSPORT_MAX_PAYLOAD))
        rdma_peer_fail(peer, WEIR_EINVAL, "a message of %zu bytes is too long", length);
    if (LIKELY(peer->ready) &&
        rdma_post_message(peer, WIRE_MESSAGE, header, payload, length, NULL)) {
        rdma_use_credit(peer, flags);
        return WEIR_OK;
    }
    if (peer->status)
        return peer->status;
    peer->refused = true;
    rdma_make_blocked(peer);
    return WEIR_EAGAIN;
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

static int post_replay(struct rdma_peer *peer)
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

static bool post_farewell(struct rdma_peer *peer)
{
    uint64_t farewell = WIRE_FAREWELL | peer->used;
    peer->farewell_posted = rdma_write_mailbox(peer, offsetof(struct wire_mailbox, farewell),
                                               &farewell, sizeof farewell, RDMA_FOR_FAREWELL);
    return peer->farewell_posted;
}

int rdma_resume(struct rdma_peer *peer)
{
    int done = peer->replay ? post_replay(peer) : 0;
    if (peer->stage == RDMA_LEAVING && !peer->replay && !peer->farewell_posted)
        done += post_farewell(peer);
    if (!peer->ready)
        return done;
    if (rdma_owes_credits(peer))
        done += rdma_grant_credits(peer);
    if (peer->probe_due)
        done += rdma_probe(peer);
    if (peer->backlog)
        done += rdma_post_backlog(peer);
    if (peer->refused && peer->ready && rdma_has_credit(peer) && rdma_link_has_room(peer->link) &&
        has_buffer(peer->link)) {
        peer->refused = false;
        done++;
    }
    return done;
}
