#include "host/protocol/sending.h"

#include <stdlib.h>

#include "host/protocol/movement.h"
#include "host/worker/aliasing.h"

enum { MOST_KEYED_SENDS = 4096 }; /* leaves the other keys for receives and windows */

static void pack_piece(void *context, void *to, size_t length)
{
    const struct request *send = context;
    buffer_pack(&send->buffer, send->offset, to, length);
}

ASIDE static int send_packed(struct request *send, struct connection *connection,
                             const union wire_header *header, size_t length, unsigned flags)
{
    const struct transport_ops *ops = connection->transport->ops;
    if (ops->send_packed)
        return ops->send_packed(connection, &header->raw, length, pack_piece, send);
    char packed[TRANSPORT_MAX_PAYLOAD];
    pack_piece(send, packed, length);
    return connection_send(connection, header, packed, length, flags);
}

int send_piece(struct request *send, struct connection *connection, const union wire_header *header,
               size_t length)
{
    ASSERT(length <= TRANSPORT_MAX_PAYLOAD && send->offset + length <= send->message_length);
    ASSERT(!buffer_generic(&send->buffer) || !send->peer->worker->in_service);
    const unsigned flags = send->offset + length < send->length ? TRANSPORT_MORE : 0;
    const int status =
        UNLIKELY(send->buffer.shape)
            ? send_packed(send, connection, header, length, flags)
            : connection_send(connection, header, length ? send->buffer.base + send->offset : NULL,
                              length, flags);
    if (!status)
        send->offset += length;
    return status;
}

bool send_register(struct request *send)
{
    struct worker *worker = send->peer->worker;
    if (!send->region && worker->keyed_sends < MOST_KEYED_SENDS)
        worker->keyed_sends += movement_register(send, send->peer->path, TRANSPORT_REMOTE_READ);
    return send->region != NULL;
}

struct wire_rts send_describe(struct request *send)
{
    /* Pinning is not worth it for a small payload, and a daemon follows no layout. */
    const struct peer *peer = send->peer;
    const struct weir_layout *layout = buffer_layout(&send->buffer);
    const size_t small = peer->path->transport->pins ? peer->worker->pin_above : 0;
    const bool keyed = send->length > small && !(layout && peer->route) && send_register(send);
    if (keyed && peer->route && !(send->flags & WEIR_UNTAGGED))
        link_offer(peer->route->link, send->region, false);
    return (struct wire_rts){send->length, (uintptr_t)send->buffer.base,
                             keyed ? send->region->key : 0, send->index,
                             .mean_block = layout ? layout->mean_block : 0};
}

void send_await_match(struct request *send)
{
    send->state = REQUEST_UNMATCHED;
    send->marks |= REQUEST_RENDEZVOUS;
    send->peer->rendezvous_sends++;
    send->peer->worker->counters.sent_rendezvous++;
}

struct copy {
    struct continuation continuation;
    struct request *original; /* that has yet to complete, if any */
    char bytes[];
};

static int release_copy(struct task *task)
{
    struct copy *copy = CONTAINER_OF(task, struct copy, continuation.task);
    struct request *send = copy->continuation.request;
    struct worker *worker = send->peer->worker;
    worker->heap_bytes -= eager_cost(send->message_length);
    if (!copy->original)
        worker->copied_bytes -= eager_cost(send->message_length);
    else if (send->status)
        request_fail(&worker->requests, copy->original, send->status, send->reason);
    else
        request_succeed(&worker->requests, copy->original);
    send->status = WEIR_OK;
    request_free(&worker->requests, send);
    free(copy);
    return 1;
}

int send_detach(struct request *send, bool at_once)
{
    struct worker *worker = send->peer->worker;
    ASSERT(!(send->marks & ~REQUEST_CONTINUES) && !send->region);
    struct copy *copy = malloc(sizeof *copy + send->length);
    struct request *original = copy ? request_new(&worker->requests) : NULL;
    if (!original) {
        free(copy);
        return FAIL(WEIR_ENOMEM, "out of memory for a copy of a message that waits to be sent");
    }
    request_describe(original, WEIR_SEND, send->peer, send->buffer.base, send->length, send->tag,
                     send->data, send->flags, send->context);
    original->message_length = send->length;
    original->state = REQUEST_STANDING_BY;
    if (send->marks & REQUEST_CONTINUES)
        request_continue_with(original, send->context);
    at_once |= (bool)(send->flags & WEIR_INJECT);
    *copy = (struct copy){{.task.run = release_copy}, at_once ? NULL : original};
    buffer_pack(&send->buffer, 0, copy->bytes, send->length);
    buffer_close(&send->buffer);
    send->buffer.base = copy->bytes;
    send->marks = REQUEST_DETACHED;
    request_continue_with(send, &copy->continuation);
    worker_count_heap(worker, eager_cost(send->length));
    if (at_once) {
        worker->copied_bytes += eager_cost(send->length);
        request_succeed(&worker->requests, original);
    }
    return WEIR_OK;
}

void send_finish(struct request *send, int status)
{
    struct peer *peer = send->peer;
    struct worker *worker = peer->worker;
    ASSERT(worker->sends && send->operation == WEIR_SEND);
    worker->sends--;
    worker->keyed_sends -= send->region != NULL;
    peer->rendezvous_sends -= (send->marks & REQUEST_RENDEZVOUS) != 0;
    send->length = send->message_length;
    if (!status)
        request_succeed(&worker->requests, send);
    else
        request_fail(&worker->requests, send, status,
                     peer->status ? peer->reason : peer_refusal(peer));
}

void send_drop(struct outgoing *send, int status)
{
    send_finish((struct request *)send, status);
}
