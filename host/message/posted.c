#include "host/message/posted.h"

#include <stdlib.h>

#include "host/protocol/receiving.h"

void posted_set_hint(void *worker, uint64_t cookie, uint32_t hint)
{
    posted_of_cookie(worker, cookie)->hint = hint;
}

ASIDE static void close_slot(struct published *published)
{
    struct transport *transport = published->receive->peer->path->transport;
    if (published->publication.subscriber)
        publisher_matched(&published->publication);
    if (published->landed)
        LIST_REMOVE(published, link);
    transport->ops->close_slot(transport, published->slot);
    free(published);
}

void posted_conceal(struct worker *worker, struct request *receive)
{
    if (LIKELY(!receive->marks))
        return;
    worker->keyed_receives -= receive->marks & REQUEST_KEYED;
    if (receive->marks & REQUEST_HAS_SLOT)
        close_slot(receive->publication);
    receive->marks &= ~(REQUEST_KEYED | REQUEST_HAS_SLOT);
}

ASIDE void posted_meet_header(struct request *receive, struct peer *peer,
                              const union wire_header *header, const void *payload, size_t length)
{
    ASSERT(receive->state == REQUEST_POSTED && (!receive->peer || receive->peer == peer));
    const size_t total = wire_message_length(header, payload);
    posted_conceal(peer->worker, receive);
    receive_bind(receive, peer, header->tag, header->data, total);
    if (LIKELY(header->type == WIRE_EAGER)) {
        eager_receive(receive, payload, length);
        credits_return(peer, eager_cost(total));
    } else {
        const struct wire_rts rts = *(const struct wire_rts *)payload;
        receive_rendezvous(receive, &rts, header->flags & WIRE_SENDER_WRITES);
    }
}

void posted_meet_message(struct request *receive, struct message *message, bool under_way)
{
    ASSERT(receive->state == REQUEST_POSTED && (!receive->peer || receive->peer == message->peer));
    posted_conceal(message->peer->worker, receive);
    receive_bind(receive, message->peer, message->tag, message->data, message->length);
    if (message->eager)
        eager_receive(receive, message->payload, message->arrived);
    else
        receive_rendezvous(receive, (const struct wire_rts *)message->payload, under_way);
    message_free(message);
}

void posted_withdrawn(struct matching *matching, struct request *receive)
{
    ASSERT(receive->state == REQUEST_POSTED && receive->status);
    const struct match_entry key = posted_key(receive);
    trace_cancel(matching_trace(matching), &key, receive->trace_serial);
    posted_conceal(matching->worker, receive);
    receive->message_length = receive->data = 0;
    request_fail(&matching->worker->requests, receive, receive->status, receive->reason);
}
