/* The application's side of matching: receive, probe, claim and cancel. */
#include "host/transfer/remote.h"
#include "host/transfer/transfer.h"
#include "host/transfer/tuple.h"

static inline struct matcher *matcher_for(struct transfer *transfer, uint32_t flags)
{
    return flags & WEIR_UNTAGGED ? &transfer->untagged : &transfer->matcher;
}

static inline bool is_remote(const struct transfer *transfer, uint32_t flags)
{
    return UNLIKELY(transfer->remote) && !(flags & WEIR_UNTAGGED);
}

struct match_entry receive_key(const struct request *request)
{
    const uint64_t key = request->keyed ? request->region->key : 0;
    return receive_key_of(request->peer, request->tag, request->ignore, key << 32 | request->index);
}

ASIDE void receive_unexpose(struct transfer *transfer, struct request *request)
{
    transfer->assist.keyed -= request->keyed;
    request->keyed = false;
    if (request->tuple)
        tuple_close(request);
}

/* Only a connection can tell that a peer has died. One that has ended may have left messages. */
static inline int watch(struct peer *peer)
{
    if (LIKELY(!peer || peer->connection || peer->status))
        return WEIR_OK;
    const int status = peer_connect(peer);
    return peer->status || peer->loss ? WEIR_OK : status;
}

static bool outlasts(const struct peer *peer, uint32_t flags)
{
    return flags & WEIR_PATIENT && peer_has_left(peer);
}

int transfer_receive(struct transfer *transfer, struct peer *peer, weir_peer source, void *buffer,
                     size_t length, uint64_t tag, uint64_t ignore, uint32_t flags, void *context)
{
    int status = watch(peer);
    if (UNLIKELY(status))
        return status;
    if (UNLIKELY(!assist_lock(transfer)))
        return transfer_error(transfer);
    struct request *request = request_new(&transfer->requests);
    if (UNLIKELY(!request))
        return WEIR_ENOMEM;
    receive_describe(request, peer, buffer, length, tag, ignore, flags, context);
    request->source = source;
    if (length > transfer->eager_limit)
        assist_posting(transfer, request);

    const struct match_entry key = receive_key(request);
    struct match_entry header;
    status = is_remote(transfer, flags)
                 ? spill_receive(&transfer->remote->spill, &key, &header, &request->hint)
                 : matcher_receive(matcher_for(transfer, flags), &key, &header, &request->hint);
    if (UNLIKELY(status < 0)) {
        receive_unexpose(transfer, request);
        request_release_memory(request);
        request_free(&transfer->requests, request);
        return status;
    }
    if (is_traced(transfer, flags & WEIR_UNTAGGED))
        trace_post(transfer->trace, &key, length, &request->serial);
    if (status)
        message_deliver(transfer, message_of_cookie(header.cookie), request, false);
    else if (UNLIKELY(peer && peer->settled && outlasts(peer, flags)))
        transfer->orphaned_at = transfer->orphaned_at ? transfer->orphaned_at : now_ns();
    else if (UNLIKELY(peer && peer->settled))
        receive_withdraw(transfer, request, peer->status, peer->reason);
    else if (UNLIKELY(tuple_is_wanted(transfer, request)))
        tuple_publish(transfer, request, &key);
    return WEIR_OK;
}

void receive_withdrawn(struct transfer *transfer, struct request *request)
{
    const struct match_entry key = receive_key(request);
    if (is_traced(transfer, request->flags & WEIR_UNTAGGED))
        trace_cancel(transfer->trace, &key, request->serial);
    receive_unexpose(transfer, request);
    request->message_length = request->data = 0;
    request_fail(&transfer->requests, request, request->status, request->reason);
}

ASIDE void receive_withdraw(struct transfer *transfer, struct request *request, int status,
                            const char *reason)
{
    const struct match_entry key = receive_key(request);
    if (!request->status) {
        request->status = (int8_t)status;
        request->reason = reason;
    }
    /* A broken endpoint has no table worth keeping, and no sender can reach it any more. */
    if (transfer->wound_up) {
        receive_withdrawn(transfer, request);
        return;
    }
    if (request->tuple && tuple_withdraw(transfer, request))
        return;
    if (is_remote(transfer, request->flags))
        spill_cancel(&transfer->remote->spill, request->hint);
    else if (assist_lock(transfer) &&
             matcher_cancel(matcher_for(transfer, request->flags), &key, request->hint))
        receive_withdrawn(transfer, request);
}

static int search(struct transfer *transfer, const struct match_entry *key, uint32_t flags,
                  struct match_entry *header)
{
    if (is_remote(transfer, flags))
        return remote_probe(transfer, key, flags & WEIR_CLAIM, header);
    if (!assist_lock(transfer))
        return transfer_error(transfer);
    return matcher_probe(matcher_for(transfer, flags), key, flags & WEIR_CLAIM, header);
}

int transfer_probe(struct transfer *transfer, struct peer *peer, uint64_t tag, uint64_t ignore,
                   uint32_t flags, struct weir_completion *found)
{
    int status = watch(peer);
    if (status)
        return status;
    /* Before the search: a message that has been claimed cannot be put back. */
    if (flags & WEIR_CLAIM && !transfer->requests.free && !requests_grow(&transfer->requests))
        return WEIR_ENOMEM;
    const struct match_entry key = receive_key_of(peer, tag, ignore, 0);
    struct match_entry header = {0};
    status = search(transfer, &key, flags, &header);
    if (is_traced(transfer, flags & WEIR_UNTAGGED))
        trace_probe(transfer->trace, &key, status > 0 && flags & WEIR_CLAIM);
    if (status <= 0)
        return !status && peer && peer->settled && !outlasts(peer, flags) ? peer_error(peer)
                                                                          : status;

    struct message *message = message_of_cookie(header.cookie);
    *found = (struct weir_completion){
        .operation = WEIR_PROBE,
        .flags = flags,
        .message_length = message->length,
        .tag = message->tag,
        .data = message->data,
        .peer = message->peer->index,
    };
    if (flags & WEIR_CLAIM) {
        struct request *request = request_new(&transfer->requests);
        request->state = REQUEST_CLAIMED;
        request->message = message;
        request->peer = message->peer;
        request->hint = ++transfer->claims;
        found->message = (uint64_t)request->hint << 32 | request->index;
    }
    return 1;
}

int transfer_receive_claimed(struct transfer *transfer, weir_message message, void *buffer,
                             size_t length, uint32_t flags, void *context)
{
    struct request *request = request_find(&transfer->requests, (uint32_t)message, REQUEST_CLAIMED);
    if (!request || request->hint != message >> 32)
        return FAIL(WEIR_EINVAL, "this message is not claimed, or has been received already; pass "
                                 "what weir_probe() gave with WEIR_CLAIM, once");
    receive_describe(request, request->peer, buffer, length, 0, 0, flags, context);
    message_deliver(transfer, request->message, request, false);
    return WEIR_OK;
}

static void refuse_stream(struct transfer *transfer, uint32_t flags)
{
    const struct match_entry any = receive_key_of(NULL, 0, UINT64_MAX, 0);
    for (struct match_entry header; search(transfer, &any, flags | WEIR_CLAIM, &header) > 0;)
        message_refuse(transfer, message_of_cookie(header.cookie));
}

void transfer_refuse_messages(struct transfer *transfer)
{
    if (transfer->status || transfer->messages.next == &transfer->messages)
        return;
    refuse_stream(transfer, 0);
    refuse_stream(transfer, WEIR_UNTAGGED);
    FOR_EACH_REQUEST (request, &transfer->requests) {
        if (request->state == REQUEST_CLAIMED) {
            message_refuse(transfer, request->message);
            request_free(&transfer->requests, request);
        }
    }
}
