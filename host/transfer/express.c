#include "host/transfer/express.h"

#include "host/base/copy.h"
#include "host/transport/shm/shm.h"

enum { DEEP_QUEUE = 256, LONGEST_RUN = 32 };

bool express_send(struct transfer *transfer, weir_peer index, const void *buffer, size_t length,
                  uint64_t tag, uint64_t data, uint32_t flags)
{
    if (UNLIKELY((flags & ~WEIR_USER_FLAGS) != WEIR_INJECT || index >= transfer->peer_count ||
                 (!buffer && length)))
        return false;
    struct peer *peer = transfer->peers[index];
    const union wire_header header = wire_head(WIRE_EAGER, 0, length, tag, data);
    if (UNLIKELY(!peer->near || peer->heads.first ||
                 !send_may_be_eager(transfer, peer, length, 0) ||
                 !shm_send_small(peer->near, &header.raw, buffer, length)))
        return false;
    send_count_eager(transfer, peer, length);
    return true;
}

/* The engine is in this process, and no sender can be in its table. */
static inline bool is_plain(const struct transfer *transfer)
{
    return !((uintptr_t)transfer->remote | transfer->assist.open | (unsigned)transfer->status);
}

bool express_receive(struct transfer *transfer, weir_peer index, void *buffer, size_t length,
                     uint64_t tag, uint64_t ignore, uint32_t flags, void *context)
{
    struct peer *peer = LIKELY(index < transfer->peer_count) ? transfer->peers[index] : NULL;
    struct request *request = transfer->requests.free;
    if (UNLIKELY((peer ? !peer->control.connection || peer->tuples
                       : !group_exists(&transfer->groups, index)) ||
                 flags & ~(WEIR_USER_FLAGS | WEIR_PATIENT) || length > transfer->eager_limit ||
                 (!buffer && length) || !request || !is_plain(transfer) ||
                 !matcher_would_list(&transfer->matcher)))
        return false;
    const struct match_entry key = receive_key_of(peer, tag, ignore, request->index);
    receive_describe(request_new(&transfer->requests), peer, buffer, length, tag, ignore, flags,
                     context);
    request->source = index;
    matcher_list(&transfer->matcher, &key, &request->hint);
    if (is_traced(transfer, false))
        trace_post(transfer->trace, &key, length, &request->serial);
    return true;
}

/* Whole, tagged, and not matched by its sender. */
static inline bool is_express(const struct peer *peer, const struct shm_message *message)
{
    return peer && !(peer->status | (int)peer->assembly.length) &&
           message->header->word[0] == wire_head(WIRE_EAGER, 0, message->length, 0, 0).raw.word[0];
}

static inline void complete(struct transfer *transfer, struct request *request, struct peer *peer,
                            const struct shm_message *message, struct weir_completion *completion)
{
    const union wire_header *header = (const union wire_header *)message->header;
    /* Field by field: a compound literal is cleared first, by a slow string instruction. */
    completion->size = sizeof *completion;
    completion->status = WEIR_OK;
    completion->operation = WEIR_RECEIVE;
    completion->flags = request->flags;
    completion->context = request->context;
    completion->buffer = request->buffer;
    completion->length = completion->message_length = message->length;
    completion->tag = header->tag;
    completion->data = header->data;
    completion->message = 0;
    completion->reason = NULL;
    completion->peer = peer->index;
    completion->reserved = 0;
    copy_bytes(request->buffer, message->payload, message->length);
    request_free(&transfer->requests, request);
    credits_return(peer, eager_cost(message->length));
}

/* False if the message is left where it is. A completion that it queues ends the run. */
static inline bool take(struct transfer *transfer, struct connection *connection,
                        const struct shm_message *message, struct weir_completion **completion)
{
    struct peer *peer = connection->owner;
    const union wire_header *header = (const union wire_header *)message->header;
    struct match_entry receive;
    if (UNLIKELY(!is_express(peer, message) ||
                 !matcher_arrive(&transfer->matcher,
                                 &(struct match_entry){header->tag, 0, peer->identity, 0},
                                 &receive)))
        return false;
    struct request *request = request_of_cookie(transfer, receive.cookie);
    if (LIKELY(!request->keyed && !(request->flags & WEIR_QUIET) &&
               message->length <= request->length))
        complete(transfer, request, peer, message, (*completion)++);
    else
        arrive_eager(transfer, request, peer, header, message->payload, message->length);
    const uint64_t tag = header->tag;
    shm_consume(connection, message->length);
    trace_arrival(transfer->trace, peer->identity, tag, message->length);
    return true;
}

/*
 * In a deep queue each match waits for memory three times: for a bucket, an entry and a request.
 * Here the waits of a whole run of messages overlap.
 */
ASIDE FLAT static void fetch_ahead(struct transfer *transfer, struct connection *connection,
                                   unsigned most)
{
    const struct peer *peer = connection->owner;
    const struct hashed_node *guesses[2 * LONGEST_RUN];
    struct match_entry headers[LONGEST_RUN];
    unsigned count = 0;
    for (const struct transport_header *raw;
         peer && count < smaller(most, LONGEST_RUN) && (raw = shm_header_ahead(connection, count));)
        headers[count++] =
            (struct match_entry){((const union wire_header *)raw)->tag, 0, peer->identity, 0};
    const unsigned guessed = matcher_guess(&transfer->matcher, headers, count, guesses);
    for (unsigned i = 0; i < guessed; i++)
        __builtin_prefetch(request_of_cookie(transfer, guesses[i]->entry.cookie));
}

int express_poll(struct transfer *transfer, struct weir_completion *completions, int count,
                 bool may_linger)
{
    struct transport *local = transfer->paths[PATH_LOCAL].transport;
    if (UNLIKELY(!local || transfer->requests.first_done || !is_plain(transfer)))
        return EXPRESS_DECLINED;
    bool quiet = true;
    for (uint32_t busy = shm_glance(local); busy-- > 0;) {
        struct connection *connection = shm_busy_connection(local, busy);
        struct weir_completion *next = completions;
        struct shm_message message;
        if (may_linger)
            shm_await_answer(connection);
        while (shm_peek(connection, (unsigned)(next - completions), &message) &&
               take(transfer, connection, &message, &next)) {
            if (UNLIKELY(next == completions + 2 &&
                         transfer->matcher.engine.posted_count > DEEP_QUEUE))
                fetch_ahead(transfer, connection, (unsigned)count - 2);
            if (next == completions + count || UNLIKELY(transfer->requests.first_done))
                break;
        }
        if (next != completions)
            return (int)(next - completions);
        if (UNLIKELY(transfer->requests.first_done))
            return EXPRESS_DECLINED;
        quiet &= shm_connection_is_quiet(connection);
    }
    return quiet && shm_is_quiet(local) && !transfer_has_more(transfer) ? 0 : EXPRESS_DECLINED;
}
