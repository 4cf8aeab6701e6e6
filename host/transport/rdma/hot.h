/*
 * The common cases of send(), submit() and poll(). Each data path compiles them with its own
 * functions, so that they run without an indirect call.
 */
#ifndef WEIR_TRANSPORT_RDMA_HOT_H
#define WEIR_TRANSPORT_RDMA_HOT_H

#include "host/transport/rdma/completion.h"

enum { RDMA_POLL_BATCH = 16 };

typedef uint16_t rdma_post_function(struct rdma_link *link, const struct rdma_work *work);
typedef bool rdma_completion_function(struct rdma *rdma, struct rdma_completion *completion);
typedef bool rdma_arrival_function(struct rdma *rdma, struct rdma_arrival *arrival);

RDMA_INLINE int rdma_send_with(rdma_post_function *post, struct connection *connection,
                               const struct transport_header *header, const void *payload,
                               size_t length, unsigned flags)
{
    struct rdma_peer *peer = rdma_peer_of(connection);
    struct rdma_link *link = peer->link;
    if (UNLIKELY(length >= peer->short_below || flags & TRANSPORT_URGENT ||
                 !rdma_before(peer->used + peer->notices, peer->limit) ||
                 !rdma_link_has_room(link)))
        return rdma_send(connection, header, payload, length, flags);
    const struct wire_message message = rdma_message_for(peer, WIRE_MESSAGE, header);
    const bool signalled = !rdma_may_go_unsignalled(link);
    struct rdma_work work = {
        .opcode = IBV_WR_SEND,
        .flags = IBV_SEND_INLINE | (signalled ? IBV_SEND_SIGNALED : 0),
        .queue = peer->profile.queue,
        .count = length ? 2 : 1,
        .pieces = {rdma_piece(&message, sizeof message, 0), rdma_piece(payload, length, 0)},
    };
    link->unsignalled = signalled ? 0 : link->unsignalled + 1;
    peer->used++;
    peer->granted = message.limit;
    peer->hungry = false;
    struct rdma_record *record = rdma_link_append(link);
    *record = (struct rdma_record){peer, .purpose = RDMA_FOR_MESSAGE};
    record->position = post(link, &work);
    return WEIR_OK;
}

RDMA_INLINE void rdma_submit_with(rdma_post_function *post, struct connection *connection,
                                  struct transport_operation *operation)
{
    struct rdma_peer *peer = rdma_peer_of(connection);
    struct rdma_link *link = peer->link;
    size_t length = operation->length;
    if (operation->kind != TRANSPORT_WRITE || operation->flags ||
        length - 1 >= peer->direct_limit || !rdma_link_has_room(link)) {
        rdma_submit(peer, operation);
        return;
    }
    struct rdma_work work = {
        .opcode = IBV_WR_RDMA_WRITE,
        .flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED,
        .queue = peer->profile.queue,
        .key = operation->key,
        .remote = operation->remote,
        .count = 1,
        .pieces = {rdma_piece(operation->local, length, 0)},
    };
    peer->operations++;
    struct rdma_record *record = rdma_link_append(link);
    *record = (struct rdma_record){peer, operation, .purpose = RDMA_FOR_OPERATION};
    record->position = post(link, &work);
}

RDMA_INLINE int rdma_poll_with(rdma_arrival_function *next_arrival,
                               rdma_completion_function *next_completion,
                               struct transport *transport)
{
    struct rdma *rdma = rdma_of(transport);
    int done = 0;
    for (struct rdma_arrival arrival; done < RDMA_POLL_BATCH && next_arrival(rdma, &arrival);
         done++)
        rdma_deliver(rdma, &arrival);
    for (struct rdma_completion completion;
         rdma->work && done < 2 * RDMA_POLL_BATCH && next_completion(rdma, &completion); done++)
        rdma_complete(rdma, completion);
    if (UNLIKELY(--rdma->countdown < 0))
        done += rdma_attend(rdma);
    return done;
}

#endif
