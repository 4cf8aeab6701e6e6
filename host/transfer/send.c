/* Sending: eagerly while the receiver's credits last, and otherwise by an offer. */
#include <stdlib.h>

#include "host/base/copy.h"
#include "host/transfer/transfer.h"
#include "host/transfer/tuple.h"

enum {
    PIECE = 4096,             /* the receiver copies one piece out while we copy the next in */
    MOST_KEYED_OFFERS = 4096, /* leaves the other keys for receives and windows */
    MOST_QUEUED_INJECTS = 4096,
    MOST_INJECTED_BYTES = 64 << 20,
};

_Static_assert((int)PIECE >= WEIR_INJECT_SIZE, "an injected message is one piece");

static inline union wire_header head_of(enum wire_type type, uint32_t flags, size_t length,
                                        uint64_t tag, uint64_t data)
{
    return wire_head(type, flags & WEIR_UNTAGGED ? WIRE_UNTAGGED : 0, length, tag, data);
}

void send_finish(struct request *request, int status)
{
    struct transfer *transfer = request->peer->transfer;
    ASSERT(transfer->sends);
    transfer->sends--;
    if (request->owns_buffer) {
        transfer->injected_bytes -= eager_cost(request->message_length);
        transfer->heap_bytes -= eager_cost(request->message_length);
    }
    if (request->region)
        transfer->keyed_offers--;
    request->length = request->message_length;
    if (status)
        request_fail(&transfer->requests, request, status,
                     request->peer->status
                         ? request->peer->reason
                         : "the peer is closing, and will never receive this message");
    else
        request_succeed(&transfer->requests, request);
}

static inline bool crosses_adverts(const struct request *request)
{
    return request->peer->tuples && !(request->flags & WEIR_UNTAGGED);
}

static inline void log_head(const struct request *request)
{
    if (crosses_adverts(request))
        adverts_log(&request->peer->tuples->adverts, request->tag);
}

static int send_pieces(struct request *request, struct connection *connection)
{
    const size_t piece = request->length > 4 * PIECE ? TRANSPORT_MAX_PAYLOAD : PIECE;
    do {
        const size_t size = smaller(piece, request->length - request->offset);
        const union wire_header header =
            head_of(request->offset ? WIRE_MORE : WIRE_EAGER, request->flags, request->length,
                    request->tag, request->data);
        const int status = connection_send(
            connection, &header, size ? request->buffer + request->offset : NULL, size, 0);
        if (status)
            return status;
        if (!request->offset) {
            send_count_eager(request->peer->transfer, request->peer, request->length);
            log_head(request);
        }
        request->offset += size;
    } while (request->offset < request->length);
    send_finish(request, WEIR_OK);
    return WEIR_OK;
}

bool send_register(struct request *request)
{
    struct transfer *transfer = request->peer->transfer;
    if (!request->region && transfer->keyed_offers < MOST_KEYED_OFFERS)
        transfer->keyed_offers +=
            request_register(request, request->peer->path, TRANSPORT_REMOTE_READ);
    return request->region != NULL;
}

struct wire_offer send_prepare_offer(struct request *request)
{
    /* Pinning is not worth it for a small payload; without a key, the receiver asks for it. */
    const size_t small = request->peer->path->transport->pins ? TRANSPORT_MAX_PAYLOAD : 0;
    const bool keyed = request->length > small && send_register(request);
    return (struct wire_offer){request->length, (uintptr_t)request->buffer,
                               keyed ? request->region->key : 0, request->index};
}

void send_offered(struct request *request)
{
    request->state = REQUEST_OFFERED;
    request->peer->transfer->counters.sent_rendezvous++;
}

static int send_offer(struct request *request, struct connection *connection)
{
    const union wire_header header =
        head_of(WIRE_OFFER, request->flags, 0, request->tag, request->data);
    const struct wire_offer offer = send_prepare_offer(request);
    const int status = connection_send(connection, &header, &offer, sizeof offer, TRANSPORT_URGENT);
    if (status)
        return status;
    log_head(request);
    send_offered(request);
    assist_offered(request->peer->transfer, request->peer);
    return WEIR_OK;
}

static inline void describe(struct request *request, struct peer *peer, const void *buffer,
                            size_t length, uint64_t tag, uint64_t data, uint32_t flags,
                            void *context)
{
    request->operation = WEIR_SEND;
    request->flags = flags;
    request->context = context;
    request->buffer = (char *)buffer;
    request->length = request->message_length = length;
    request->tag = tag;
    request->data = data;
    request->peer = peer;
}

static int keep_copy(struct transfer *transfer, struct request *request)
{
    char *copy = malloc(request->length + 1);
    if (!copy)
        return FAIL(WEIR_ENOMEM, "out of memory for a copy of an injected message");
    copy_bytes(copy, request->buffer, request->length);
    request->buffer = copy;
    request->owns_buffer = true;
    transfer->injected_bytes += eager_cost(request->length);
    transfer_count_heap(transfer, eager_cost(request->length));
    return WEIR_OK;
}

/* The send completes, and goes on as an injected one. Without memory, it waits for its match. */
static void complete_early(struct transfer *transfer, struct request *send)
{
    struct request *done = request_new(&transfer->requests);
    if (!done)
        return;
    describe(done, send->peer, send->buffer, send->length, send->tag, send->data, send->flags,
             send->context);
    if (keep_copy(transfer, send)) {
        request_free(&transfer->requests, done);
        return;
    }
    send->flags |= WEIR_INJECT;
    request_succeed(&transfer->requests, done);
}

static int send_letter(struct letter *letter, struct outbox *outbox)
{
    struct request *request = (struct request *)letter;
    if (!outbox->connection)
        return request->peer->status;
    if (!request->offset && crosses_adverts(request)) {
        const int taken = tuple_send(request, outbox->connection);
        if (taken)
            return taken < 0 ? taken : WEIR_OK;
    }
    if (request->offset ||
        send_may_be_eager(request->peer->transfer, request->peer, request->length, request->flags))
        return send_pieces(request, outbox->connection);
    struct transfer *transfer = request->peer->transfer;
    if (request->flags & WEIR_SYNCHRONOUS)
        return send_offer(request, outbox->connection);
    if (request->length <= transfer->eager_limit && credits_await(request->peer))
        return WEIR_EAGAIN;
    if ((request->flags & (WEIR_BUFFERED | WEIR_INJECT)) == WEIR_BUFFERED &&
        request->length <= larger(transfer->eager_limit, WEIR_INJECT_SIZE))
        complete_early(transfer, request);
    return outbox->connection ? send_offer(request, outbox->connection) : request->peer->status;
}

static void drop_letter(struct letter *letter, int status)
{
    send_finish((struct request *)letter, status);
}

static bool has_too_many_copies(const struct transfer *transfer, const struct peer *peer)
{
    return peer->heads.count >= MOST_QUEUED_INJECTS ||
           transfer->injected_bytes >= MOST_INJECTED_BYTES;
}

ASIDE static int send_slowly(struct transfer *transfer, struct peer *peer, const void *buffer,
                             size_t length, uint64_t tag, uint64_t data, uint32_t flags,
                             void *context)
{
    static const struct letter_kind kind = {send_letter, drop_letter};
    /*
     * Credits come back in messages, which a program that only sends would never read.
     */
    if (length <= transfer->eager_limit && peer->credits < EAGER_CREDITS / 2)
        transfer_progress(transfer);
    else if (peer->tuples && !peer->status) /* for adverts */
        peer->path->transport->ops->poll(peer->path->transport);
    int status = peer_connect(peer);
    if (status)
        return status;
    struct request *request = request_new(&transfer->requests);
    if (!request)
        return WEIR_ENOMEM;
    describe(request, peer, buffer, length, tag, data, flags, context);
    request->offset = 0;
    request->state = REQUEST_QUEUED;
    request->letter.kind = &kind;
    transfer->sends++;

    outbox_flush(&peer->heads);
    const bool is_next = !peer->heads.first;
    /* An injected payload may leave from the caller's buffer, but not wait in it. */
    if (is_next && (!(flags & WEIR_INJECT) || send_may_be_eager(transfer, peer, length, flags)) &&
        send_letter(&request->letter, &peer->heads) == WEIR_OK)
        return WEIR_OK;
    if (flags & WEIR_INJECT &&
        (status =
             has_too_many_copies(transfer, peer) ? WEIR_EAGAIN : keep_copy(transfer, request))) {
        transfer->sends--;
        request_free(&transfer->requests, request);
        return status;
    }
    outbox_append(&peer->heads, &request->letter);
    if (is_next && flags & WEIR_INJECT)
        outbox_flush(&peer->heads);
    return WEIR_OK;
}

int transfer_send(struct transfer *transfer, struct peer *peer, const void *buffer, size_t length,
                  uint64_t tag, uint64_t data, uint32_t flags, void *context)
{
    struct connection *connection = peer->heads.connection;
    const bool reported = !(flags & (WEIR_INJECT | WEIR_QUIET));
    if (UNLIKELY(!connection || peer->heads.first || peer->tuples || length > PIECE ||
                 !send_may_be_eager(transfer, peer, length, flags) ||
                 (reported && !transfer->requests.free)))
        return send_slowly(transfer, peer, buffer, length, tag, data, flags, context);

    const union wire_header header = head_of(WIRE_EAGER, flags, length, tag, data);
    if (UNLIKELY(connection_send(connection, &header, buffer, length, 0)))
        return send_slowly(transfer, peer, buffer, length, tag, data, flags, context);
    send_count_eager(transfer, peer, length);
    if (reported) {
        struct request *request = request_new(&transfer->requests);
        describe(request, peer, buffer, length, tag, data, flags, context);
        request_enqueue(&transfer->requests, request);
    }
    return WEIR_OK;
}
