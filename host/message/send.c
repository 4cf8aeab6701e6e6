/* A send goes to its peer's protocols, at once or when its turn comes. */
#include "host/message/messenger.h"
#include "host/protocol/sending.h"
#include "host/worker/connect.h"

enum { MOST_QUEUED_INJECTS = 4096, MOST_COPIED_BYTES = 64 << 20 };

static int offer_to_protocols(struct outgoing *item, struct outbox *outbox)
{
    struct request *send = (struct request *)item;
    int result = PROTOCOL_DECLINED;
    /* Each may end the peer. */
    FOR_EACH_PROTOCOL (each, send->peer)
        if ((*each)->send && outbox->connection &&
            (result = (*each)->send(send)) != PROTOCOL_DECLINED)
            return result;
    ASSERT(send->peer->status);
    return send->peer->status;
}

/* Neither an injected payload nor callbacks may wait, since another thread may send what waits. */
static int prepare_to_wait(struct worker *worker, struct request *send)
{
    if (!(send->flags & WEIR_INJECT))
        return buffer_generic(&send->buffer) &&
                       send->length <= larger(worker->eager_limit, WEIR_INJECT_SIZE)
                   ? send_detach(send, false)
                   : WEIR_OK;
    if (send->peer->headers.count >= MOST_QUEUED_INJECTS ||
        worker->copied_bytes >= MOST_COPIED_BYTES)
        return WEIR_EAGAIN;
    return send_detach(send, true);
}

static int start(struct worker *worker, struct request *send)
{
    struct outbox *headers = &send->peer->headers;
    outbox_flush(headers);
    const bool is_next = !headers->first;
    if (is_next && offer_to_protocols(&send->outgoing, headers) == WEIR_OK)
        return WEIR_OK;
    const int status = send_is_detached(send) ? WEIR_OK : prepare_to_wait(worker, send);
    if (status && !send->offset) {
        worker->sends--;
        worker->keyed_sends -= send->region != NULL;
        request_abandon(&worker->requests, send);
        return status;
    }
    outbox_append(headers, &send->outgoing);
    /* Part of it has left, and the rest cannot follow. */
    if (worker_survives(worker, status) && is_next && send->flags & WEIR_INJECT)
        outbox_flush(headers);
    return WEIR_OK;
}

ASIDE int send_by_request(struct messenger *messenger, struct peer *peer, const void *buffer,
                          size_t length, uint64_t tag, uint64_t data, uint32_t flags, void *context)
{
    static const struct outgoing_kind kind = {offer_to_protocols, send_drop};
    struct worker *worker = &messenger->worker;
    /*
     * Credits and adverts come in messages, which a program that only sends would never read. A
     * collective sends from within its tasks, and reads them by itself.
     */
    if (length <= worker->eager_limit && peer->credits < EAGER_CREDITS / 4 &&
        !(flags & REQUEST_FOR_TEAM))
        messenger_progress(messenger);
    else if (peer->tuple && !peer->status &&
             (peer->path->transport->pins ||
              length >= worker->publish_from)) /* or it is a system call */
        peer->path->transport->ops->poll(peer->path->transport);
    int status = LIKELY(peer->headers.connection) ? WEIR_OK : peer_connect(peer);
    if (!status && peer->status)
        status = peer_error(peer);
    struct request *send = status ? NULL : request_new(&worker->requests);
    if (!send)
        return status ? status : WEIR_ENOMEM;
    request_describe(send, WEIR_SEND, peer, buffer, length, tag, data, flags, context);
    if (flags & WEIR_DESCRIBED && (status = buffer_open(&send->buffer, buffer, length, false))) {
        request_abandon(&worker->requests, send);
        return status;
    }
    send->message_length = length;
    send->offset = 0;
    send->state = REQUEST_QUEUED;
    send->outgoing.kind = &kind;
    if (flags & REQUEST_FOR_TEAM)
        request_continue_with(send, context);
    worker->sends++;
    return start(worker, send);
}

int message_send(struct messenger *messenger, struct peer *peer, const void *buffer, size_t length,
                 uint64_t tag, uint64_t data, uint32_t flags, void *context)
{
    struct requests *requests = &messenger->worker.requests;
    const bool reported = !(flags & (WEIR_INJECT | WEIR_QUIET));
    if (UNLIKELY(flags & WEIR_DESCRIBED || (reported && !requests->free) ||
                 !eager_send_at_once(peer, buffer, length, tag, data, flags)))
        return send_by_request(messenger, peer, buffer, length, tag, data, flags, context);
    if (reported) {
        struct request *send = request_new(requests);
        request_describe(send, WEIR_SEND, peer, buffer, length, tag, data, flags, context);
        send->message_length = length;
        request_enqueue(requests, send);
    }
    return WEIR_OK;
}
