/* Arrivals: straight into a posted receive, or else into a record that waits for one. */
#include <stdlib.h>

#include "host/base/copy.h"
#include "host/transfer/transfer.h"
#include "host/transfer/tuple.h"

_Static_assert(sizeof(struct message) + sizeof(struct hashed_node) <= EAGER_OVERHEAD,
               "an eager message pays for its record");

/* Copies the first `arrived` bytes of an eager payload, and directs the rest to the same place. */
static inline void start_filling(struct transfer *transfer, struct request *request,
                                 const void *payload, size_t arrived)
{
    copy_bytes(request->buffer, payload, smaller(arrived, request->length));
    if (LIKELY(arrived == request->message_length)) {
        request_received(&transfer->requests, request);
    } else if (request->peer->status) {
        request_fail(&transfer->requests, request, request->peer->status, request->peer->reason);
    } else {
        request->state = REQUEST_FILLING;
        request->peer->assembly =
            (struct assembly){request, NULL, (uint32_t)arrived, (uint32_t)request->message_length};
    }
}

static size_t heap_cost(const struct message *message)
{
    return eager_cost(message->eager ? message->length : 0);
}

struct message *message_create(struct transfer *transfer, struct peer *peer,
                               const union wire_header *header, const void *payload, size_t length)
{
    const bool eager = header->type == WIRE_EAGER;
    struct message *message = malloc(sizeof *message + (eager ? header->length : length));
    if (!message) {
        transfer_break(transfer, WEIR_ENOMEM,
                       "out of memory for an unexpected message; lower --unexpected-memory");
        return NULL;
    }
    *message = (struct message){
        .next = &transfer->messages,
        .previous = transfer->messages.previous,
        .peer = peer,
        .tag = header->tag,
        .data = header->data,
        .length = head_length(header, payload),
        .arrived = (uint32_t)length,
        .eager = eager,
    };
    message->previous->next = transfer->messages.previous = message;
    copy_bytes(message->payload, payload, length);
    transfer_count_heap(transfer, heap_cost(message));
    if (!eager)
        return message;

    if (length < header->length)
        peer->assembly = (struct assembly){NULL, message, (uint32_t)length, header->length};
    credits_withhold(peer, eager_cost(message->length));
    return message;
}

static void message_free(struct transfer *transfer, struct message *message)
{
    credits_release(message->peer, message->eager ? eager_cost(message->length) : 0);
    transfer->heap_bytes -= heap_cost(message);
    message->previous->next = message->next;
    message->next->previous = message->previous;
    free(message);
}

ASIDE void message_deliver(struct transfer *transfer, struct message *message,
                           struct request *request, bool under_way)
{
    receive_bind(transfer, request, message->peer, message->tag, message->data, message->length);
    if (message->eager)
        start_filling(transfer, request, message->payload, message->arrived);
    else
        rendezvous_accept(request, (const struct wire_offer *)message->payload, under_way);
    message_free(transfer, message);
}

void message_refuse(struct transfer *transfer, struct message *message)
{
    struct peer *peer = message->peer;
    if (peer->assembly.message == message)
        peer->assembly.message = NULL;
    if (!message->eager) {
        const union wire_header header = {
            .type = WIRE_REFUSE, .id = ((const struct wire_offer *)message->payload)->send};
        transfer_post(transfer, &peer->control, &header, NULL, 0, TRANSPORT_URGENT);
    }
    message_free(transfer, message);
}

ASIDE static void keep(struct transfer *transfer, struct matcher *matcher, struct peer *peer,
                       const union wire_header *header, const void *payload, size_t length)
{
    const struct message *message = message_create(transfer, peer, header, payload, length);
    if (!message)
        return;
    const struct match_entry entry = {header->tag, 0, peer->identity, (uintptr_t)message};
    const int status = matcher_keep(matcher, &entry);
    if (status)
        transfer_break(transfer, status, weir_last_error());
}

bool head_is_sound(struct peer *peer, const union wire_header *header, size_t length)
{
    const bool fits =
        header->type == WIRE_EAGER ? length <= header->length : length == sizeof(struct wire_offer);
    if (LIKELY(fits && !peer->assembly.length))
        return true;
    peer_reject(peer, "a message of an impossible length");
    return false;
}

ASIDE void arrive_eager(struct transfer *transfer, struct request *request, struct peer *peer,
                        const union wire_header *header, const void *payload, size_t length)
{
    const size_t total = header->length;
    receive_bind(transfer, request, peer, header->tag, header->data, total);
    start_filling(transfer, request, payload, length);
    credits_return(peer, eager_cost(total));
}

static inline void match_head(struct transfer *transfer, struct peer *peer,
                              const union wire_header *header, const void *payload, size_t length)
{
    /* Under the lock before anything else: until then, the sender may still mark the header. */
    if (UNLIKELY(!assist_lock(transfer) || !head_is_sound(peer, header, length)))
        return;
    if (is_traced(transfer, header->flags & WIRE_UNTAGGED))
        trace_arrival(transfer->trace, peer->identity, header->tag, head_length(header, payload));
    struct request *request;
    if (LIKELY(!header->id)) {
        struct matcher *matcher =
            header->flags & WIRE_UNTAGGED ? &transfer->untagged : &transfer->matcher;
        const struct match_entry entry = {header->tag, 0, peer->identity, 0};
        struct match_entry receive;
        if (!matcher_arrive(matcher, &entry, &receive)) {
            keep(transfer, matcher, peer, header, payload, length);
            return;
        }
        request = request_of_cookie(transfer, receive.cookie);
    } else if (!(request = assist_accept(transfer, peer, header->id))) {
        return;
    }

    if (LIKELY(header->type == WIRE_EAGER)) {
        arrive_eager(transfer, request, peer, header, payload, length);
    } else {
        const struct wire_offer offer = *(const struct wire_offer *)payload;
        receive_bind(transfer, request, peer, header->tag, header->data, offer.length);
        rendezvous_accept(request, &offer, header->flags & WIRE_SENDER_WRITES);
    }
}

void arrive_head(struct transfer *transfer, struct peer *peer, const union wire_header *header,
                 const void *payload, size_t length)
{
    match_head(transfer, peer, header, payload, length);
    if (UNLIKELY(peer->tuples) && !(header->flags & WIRE_UNTAGGED))
        tuple_count_head(peer);
}

void arrive_more(struct transfer *transfer, struct peer *peer, const void *payload, size_t length)
{
    struct assembly *assembly = &peer->assembly;
    struct request *request = assembly->request;
    if (!length || length > assembly->length - assembly->offset) {
        peer_reject(peer, "a piece of no message");
        return;
    }
    if (assembly->message) {
        memcpy(assembly->message->payload + assembly->offset, payload, length);
        assembly->message->arrived += (uint32_t)length;
    } else if (request && assembly->offset < request->length) {
        memcpy(request->buffer + assembly->offset, payload,
               smaller(length, request->length - assembly->offset));
    }
    assembly->offset += (uint32_t)length;
    if (assembly->offset < assembly->length)
        return;
    *assembly = (struct assembly){0};
    if (request)
        request_received(&transfer->requests, request);
}
