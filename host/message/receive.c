/* The application's side of matching: receive, probe and claim. */
#include "host/message/messenger.h"
#include "host/message/posted.h"
#include "host/message/preview.h"
#include "host/worker/connect.h"

/* Only a connection can tell that a peer has died. One that has ended may have left messages. */
static inline int watch(struct peer *peer)
{
    if (LIKELY(!peer || peer->connection || peer->status))
        return WEIR_OK;
    const int status = peer_connect(peer);
    return peer->status || peer->loss ? WEIR_OK : status;
}

int message_receive(struct messenger *messenger, struct peer *peer, weir_peer source, void *buffer,
                    size_t length, uint64_t tag, uint64_t ignore, uint32_t flags, void *context)
{
    struct worker *worker = &messenger->worker;
    struct matching *matching = matching_for(messenger, flags);
    if (!peer) /* another sender could take it for itself */
        messenger_catch_up(messenger);
    int status = UNLIKELY(worker->status) ? worker_error(worker) : watch(peer);
    struct request *receive = status ? NULL : request_new(&worker->requests);
    if (UNLIKELY(!receive))
        return status ? status : WEIR_ENOMEM;
    request_describe(receive, WEIR_RECEIVE, peer, buffer, length, tag, ignore, flags, context);
    receive->state = REQUEST_POSTED;
    receive->source = source;
    if (UNLIKELY(flags & REQUEST_FOR_TEAM))
        request_continue_with(receive, context);
    if (LIKELY(!(flags & WEIR_DESCRIBED)) ||
        !(status = buffer_open(&receive->buffer, buffer, length, true))) {
        const struct match_entry key = posted_key(receive);
        trace_post(matching_trace(matching), &key, length, &receive->trace_serial);
        status = matching->ops->post(matching, receive);
    }
    if (UNLIKELY(status)) {
        posted_conceal(worker, receive);
        request_abandon(&worker->requests, receive);
    } else if (UNLIKELY(peer && peer->settled) && receive->state == REQUEST_POSTED &&
               !receive_outlasts(peer, flags)) {
        receive_withdraw(messenger, receive, peer->status, peer->reason);
    }
    return status;
}

static int search(struct messenger *messenger, struct matching *matching,
                  const struct match_entry *key, bool claim, struct message **found)
{
    int status;
    for (uint64_t ticket = 0;
         (status = matching->ops->probe(matching, key, claim, &ticket, found)) == WEIR_EAGAIN;) {
        messenger_await(messenger);
        if (messenger->worker.status)
            return worker_error(&messenger->worker);
    }
    return status;
}

int message_probe(struct messenger *messenger, struct peer *peer, uint64_t tag, uint64_t ignore,
                  uint32_t flags, struct weir_completion *found)
{
    struct requests *requests = &messenger->worker.requests;
    struct matching *matching = matching_for(messenger, flags);
    messenger_catch_up(messenger);
    int status = messenger->worker.status ? worker_error(&messenger->worker) : watch(peer);
    if (status)
        return status;
    /* Before the search: a message that has been claimed cannot be put back. */
    struct request *claim = flags & WEIR_CLAIM ? request_new(requests) : NULL;
    if (flags & WEIR_CLAIM && !claim)
        return WEIR_ENOMEM;
    const struct match_entry key = match_key(peer, tag, ignore, 0);
    struct message *message = NULL;
    status = search(messenger, matching, &key, claim, &message);
    trace_probe(matching_trace(matching), &key, status > 0 && claim);
    if (status <= 0) {
        if (claim)
            request_free(requests, claim);
        return !status && peer && peer->settled && !receive_outlasts(peer, flags) ? peer_error(peer)
                                                                                  : status;
    }
    if (claim) {
        claim->state = REQUEST_CLAIMED;
        claim->operation = WEIR_PROBE;
        claim->message = message;
        claim->peer = message->peer;
        claim->serial = ++messenger->claims;
    }
    *found = (struct weir_completion){
        .operation = WEIR_PROBE,
        .flags = flags,
        .message_length = message->length,
        .tag = message->tag,
        .data = message->data,
        .message = claim ? (uint64_t)claim->serial << 32 | claim->index : 0,
        .peer = message->peer->index,
    };
    return 1;
}

int message_receive_claimed(struct messenger *messenger, weir_message message, void *buffer,
                            size_t length, uint32_t flags, void *context)
{
    struct request *receive =
        request_find(&messenger->worker.requests, (uint32_t)message, REQUEST_CLAIMED);
    if (!receive || receive->serial != message >> 32)
        return FAIL(WEIR_EINVAL, "this message is not claimed, or has been received already; pass "
                                 "what weir_probe() gave with WEIR_CLAIM, once");
    request_describe(receive, WEIR_RECEIVE, receive->peer, buffer, length, 0, 0, flags, context);
    const int status =
        flags & WEIR_DESCRIBED ? buffer_open(&receive->buffer, buffer, length, true) : WEIR_OK;
    if (status)
        return status;
    receive->state = REQUEST_POSTED;
    posted_meet_message(receive, receive->message, false);
    return WEIR_OK;
}

static void refuse(struct message *message)
{
    if (!message->eager) {
        const union wire_header header = {.type = WIRE_FIN,
                                          .flags = WIRE_REFUSED,
                                          .id = ((const struct wire_rts *)message->payload)->send};
        worker_post(message->peer->worker, &message->peer->control, &header, NULL, 0,
                    TRANSPORT_URGENT);
    }
    message_free(message);
}

void messenger_refuse(struct messenger *messenger)
{
    struct worker *worker = &messenger->worker;
    const struct match_entry any = match_key(NULL, 0, UINT64_MAX, 0);
    if (worker->status || LIST_EMPTY(&worker->unexpected))
        return;
    for (uint32_t flags = 0; flags <= WEIR_UNTAGGED; flags += WEIR_UNTAGGED)
        for (struct message *message;
             search(messenger, matching_for(messenger, flags), &any, true, &message) > 0;)
            refuse(message);
    FOR_EACH_REQUEST (request, &worker->requests) {
        if (request->state == REQUEST_CLAIMED) {
            refuse(request->message);
            request_free(&worker->requests, request);
        }
    }
}

bool messenger_refuse_for_team(struct messenger *messenger, struct peer *peer, uint64_t tag)
{
    const struct match_entry key = match_key(peer, tag, 0, 0);
    struct message *message;
    const bool found = search(messenger, &messenger->for_teams.base, &key, true, &message) > 0;
    if (found)
        refuse(message);
    return found;
}
