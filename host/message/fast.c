#include "host/message/fast.h"

#include "host/message/daemon.h"
#include "host/message/posted.h"
#include "host/protocol/sending.h"
#include "host/transport/shm/shm.h"

enum { DEEP_QUEUE = 256, LONGEST_RUN = 32 };

static inline bool send_by_route(struct worker *worker, struct peer *peer, const void *buffer,
                                 size_t length, uint64_t tag, uint64_t data)
{
    const struct route *route = peer->route;
    if (!route || !peer->headers.connection || peer->headers.first ||
        !send_may_be_eager(worker, peer, length, 0))
        return false;
    union wire_header header = wire_header_of(WIRE_EAGER, 0, length, tag, data);
    header.raw.word[0] |= (uint64_t)route->id << 32;
    if (!link_send_small(route->link, &header, buffer, length))
        return false;
    peer->credits -= (int64_t)eager_cost(length);
    worker->sent_in_one_cell++;
    return true;
}

bool fast_send(struct messenger *messenger, weir_peer index, const void *buffer, size_t length,
               uint64_t tag, uint64_t data, uint32_t flags, bool in_one_cell)
{
    struct worker *worker = &messenger->worker;
    if (UNLIKELY((flags & ~WEIR_USER_FLAGS) != WEIR_INJECT || index >= worker->peer_count ||
                 (!buffer && length)))
        return false;
    struct peer *peer = worker->peers[index];
    const union wire_header header = wire_header_of(WIRE_EAGER, 0, length, tag, data);
    if (UNLIKELY(!peer->near))
        return in_one_cell && send_by_route(worker, peer, buffer, length, tag, data);
    if (UNLIKELY(peer->headers.first || !send_may_be_eager(worker, peer, length, 0) ||
                 (in_one_cell ? !shm_send_small(peer->near, &header.raw, buffer, length)
                              : length > WEIR_INJECT_SIZE ||
                                    shm_send(peer->near, &header.raw, buffer, length))))
        return false;
    peer->credits -= (int64_t)eager_cost(length);
    ++*(in_one_cell ? &worker->sent_in_one_cell : &worker->counters.sent_eager);
    return true;
}

/* Whether it is a wildcard, or a peer that is connected. `*peer` is NULL for the first. */
static inline bool find_source(struct messenger *messenger, weir_peer index, struct peer **peer)
{
    *peer = LIKELY(index < messenger->worker.peer_count) ? messenger->worker.peers[index] : NULL;
    return *peer ? (*peer)->control.connection != NULL : group_exists(&messenger->groups, index);
}

static inline bool post_to_daemon(struct daemon_matching *daemon, struct request *receive,
                                  const struct match_entry *key)
{
    const struct spill *spill = &daemon->spill;
    if (UNLIKELY(daemon->recent.end >= daemon->recent.room))
        return false;
    const uint64_t post[] = {spill_next_id(spill) + daemon->recent.end, key->source, spill->stamp};
    union wire_header header =
        wire_header_of((enum wire_type)LINK_POST, spill->epoch, 0, key->tag, key->ignore);
    header.raw.word[0] |= key->cookie << 32;
    _Static_assert(sizeof post == WIRE_SHORT_POST, "the start of a struct wire_post");
    if (UNLIKELY(!link_send_now(daemon->link, &header, post, sizeof post)))
        return false;
    daemon_add_recent(daemon, receive);
    return true;
}

static inline bool post_here(struct messenger *messenger, struct request *receive,
                             const struct match_entry *key)
{
    struct matcher *matcher = &messenger->embedded.local.matcher;
    if (UNLIKELY(!matcher_would_list(matcher) || !shared_try_lock(&messenger->embedded)))
        return false;
    matcher_list(matcher, key, &receive->hint);
    return true;
}

bool fast_receive(struct messenger *messenger, weir_peer index, void *buffer, size_t length,
                  uint64_t tag, uint64_t ignore, uint32_t flags, void *context)
{
    struct worker *worker = &messenger->worker;
    struct request *receive = worker->requests.free;
    struct peer *peer;
    if (UNLIKELY(!find_source(messenger, index, &peer) ||
                 flags & ~(WEIR_USER_FLAGS | WEIR_PATIENT) || length >= worker->plain_below ||
                 (!buffer && length) || !receive))
        return false;
    const struct match_entry key = match_key(peer, tag, ignore, receive->index);
    if (UNLIKELY(worker->links.engine ? !post_to_daemon(daemon_of(messenger->tagged), receive, &key)
                                      : !post_here(messenger, receive, &key)))
        return false;
    request_describe(request_new(&worker->requests), WEIR_RECEIVE, peer, buffer, length, tag,
                     ignore, flags, context);
    receive->state = REQUEST_POSTED;
    receive->source = index;
    trace_post(worker->trace, &key, length, &receive->trace_serial);
    return true;
}

/* Field by field: a compound literal is cleared first, by a slow string instruction. */
static inline void completion_describe(struct weir_completion *completion,
                                       enum weir_operation operation, uint32_t flags,
                                       const struct peer *peer, const union wire_header *header,
                                       size_t length)
{
    completion->size = sizeof *completion;
    completion->status = WEIR_OK;
    completion->operation = operation;
    completion->flags = flags;
    completion->message_length = length;
    completion->tag = header->tag;
    completion->data = header->data;
    completion->message = 0;
    completion->reason = NULL;
    completion->peer = peer->index;
    completion->reserved = 0;
}

int fast_look(struct messenger *messenger, bool may_linger, struct connection **connection)
{
    struct worker *worker = &messenger->worker;
    struct transport *local = worker->straight;
    if (UNLIKELY(!local))
        return FAST_DECLINED;
    const int found = shm_glance(local, may_linger, connection);
    if (found)
        return found > 0 ? 1 : FAST_DECLINED;
    return (uintptr_t)worker->tasks | worker->networks ? FAST_DECLINED : 0;
}

/* With no receive posted and no message waiting, only a later receive can take it. */
ASIDE FLAT static int preview(struct connection *connection, const struct peer *wanted,
                              uint64_t tag, uint64_t ignore, uint32_t flags,
                              struct weir_completion *found)
{
    const struct peer *peer = connection->owner;
    if (flags & WEIR_CLAIM || !peer || peer->status || peer->assembly.length ||
        peer->worker->links.engine)
        return FAST_DECLINED;
    struct messenger *messenger = messenger_of(peer->worker);
    const struct matcher *matcher = &messenger->embedded.local.matcher;
    const struct match_entry key = match_key(wanted, tag, ignore, 0);
    struct shm_message message;
    if (matcher->engine.posted_count || matcher->held->count || !shm_peek(connection, 0, &message))
        return FAST_DECLINED;
    const union wire_header *header = (const union wire_header *)message.header;
    if (!wire_header_is_sound(header, message.length) || header->flags || header->id ||
        !match_accepts(&key, &(struct match_entry){header->tag, 0, peer->identity, 0}))
        return FAST_DECLINED;
    shm_read_first(connection);
    messenger->previewed = true;
    completion_describe(found, WEIR_PROBE, flags, peer, header,
                        wire_message_length(header, message.payload));
    found->context = found->buffer = NULL;
    found->length = 0;
    return 1;
}

int fast_probe(struct messenger *messenger, weir_peer index, uint64_t tag, uint64_t ignore,
               uint32_t flags, struct weir_completion *found)
{
    struct worker *worker = &messenger->worker;
    struct connection *connection;
    struct peer *peer;
    if (UNLIKELY((uintptr_t)LIST_FIRST(&worker->unexpected) | (uintptr_t)worker->trace |
                     (uintptr_t)worker->requests.first_done ||
                 flags & ~(WEIR_USER_FLAGS | WEIR_PATIENT | WEIR_CLAIM | WEIR_NO_PROGRESS |
                           WEIR_POLL_FIRST) ||
                 !find_source(messenger, index, &peer) || !worker->straight))
        return FAST_DECLINED;
    if (flags & WEIR_NO_PROGRESS)
        return messenger->previewed ? FAST_DECLINED : 0;
    const int news = fast_look(messenger, false, &connection);
    if (LIKELY(news <= 0))
        return news;
    return preview(connection, peer, tag, ignore, flags, found);
}

/* Whole, tagged, and not matched by its sender, which could do so until we have the lock. */
static inline bool is_plain(struct messenger *messenger, const struct peer *peer,
                            const struct shm_message *message)
{
    return peer && !(peer->status | (int)peer->assembly.length) &&
           shared_try_lock(&messenger->embedded) &&
           message->header->word[0] ==
               wire_header_of(WIRE_EAGER, 0, message->length, 0, 0).raw.word[0];
}

static inline void complete(struct worker *worker, struct request *receive, struct peer *peer,
                            const struct shm_message *message, struct weir_completion *completion)
{
    const union wire_header *header = (const union wire_header *)message->header;
    completion_describe(completion, WEIR_RECEIVE, receive->flags, peer, header, message->length);
    completion->context = receive->context;
    completion->buffer = receive->buffer.base;
    completion->length = message->length;
    copy_bytes(receive->buffer.base, message->payload, message->length);
    request_free(&worker->requests, receive);
    credits_return(peer, eager_cost(message->length));
}

/* False if the message is left where it is. A completion that it queues ends the run. */
static inline bool take(struct messenger *messenger, struct connection *connection,
                        const struct shm_message *message, struct weir_completion *completions,
                        int *taken)
{
    struct worker *worker = &messenger->worker;
    struct peer *peer = connection->owner;
    const union wire_header *header = (const union wire_header *)message->header;
    struct match_entry key;
    if (UNLIKELY(!is_plain(messenger, peer, message) ||
                 !matcher_arrive(&messenger->embedded.local.matcher,
                                 &(struct match_entry){header->tag, 0, peer->identity, 0}, &key)))
        return false;
    struct request *receive = posted_of_cookie(worker, key.cookie);
    if (LIKELY(!receive->marks && !(receive->flags & (WEIR_QUIET | WEIR_DESCRIBED)) &&
               message->length <= receive->length))
        complete(worker, receive, peer, message, &completions[(*taken)++]);
    else
        posted_meet_header(receive, peer, header, message->payload, message->length);
    const uint64_t tag = header->tag;
    shm_consume(connection, message->length);
    trace_arrival(worker->trace, peer->identity, tag, message->length);
    return true;
}

/*
 * In a deep queue each match waits for memory three times: for a bucket, an entry and a request.
 * Here the waits of a whole run of messages overlap.
 */
ASIDE FLAT static void fetch_ahead(struct messenger *messenger, struct connection *connection,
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
    const unsigned guessed =
        matcher_guess(&messenger->embedded.local.matcher, headers, count, guesses);
    for (unsigned i = 0; i < guessed; i++)
        __builtin_prefetch(posted_of_cookie(&messenger->worker, guesses[i]->entry.cookie));
}

int fast_take(struct messenger *messenger, struct connection *connection,
              struct weir_completion *completions, int count)
{
    const struct matcher *matcher = &messenger->embedded.local.matcher;
    int taken = 0;
    for (struct shm_message message; shm_peek(connection, (unsigned)taken, &message);) {
        if (!taken && matcher->engine.posted_count > 1)
            shm_fetch_burst(connection, &message, matcher->engine.posted_count - 1);
        if (!take(messenger, connection, &message, completions, &taken) || taken == count ||
            UNLIKELY(messenger->worker.requests.first_done))
            break;
        if (UNLIKELY(taken == 2 && matcher->engine.posted_count > DEEP_QUEUE))
            fetch_ahead(messenger, connection, (unsigned)count - 2);
    }
    return taken;
}

int fast_take_delivered(struct messenger *messenger, struct connection *connection,
                        struct weir_completion *completions, int count)
{
    struct worker *worker = &messenger->worker;
    struct daemon_matching *daemon = daemon_of(messenger->tagged);
    int taken = 0;
    if (UNLIKELY(connection != daemon->link->near || daemon->listed->count || worker->trace))
        return 0;
    for (struct shm_message message;
         taken < count && shm_peek(connection, (unsigned)taken, &message);) {
        const union wire_header *header = (const union wire_header *)message.header;
        if (UNLIKELY(header->type == LINK_CREDIT)) {
            link_on_credit(daemon->link, header);
            shm_consume(connection, message.length);
            continue;
        }
        struct peer *peer = daemon_sender(daemon, link_delivery_source(header));
        struct request *receive = request_find(&worker->requests, header->id, REQUEST_POSTED);
        /* One that has a status is being withdrawn, and this match came first. */
        if (UNLIKELY(header->type != LINK_DELIVER || !peer || !receive || receive->status ||
                     receive->marks || receive->region ||
                     receive->flags & (WEIR_QUIET | WEIR_DESCRIBED | WEIR_UNTAGGED) ||
                     message.length > receive->length))
            break;
        ASSERT(daemon_receive(daemon, peer, header->id) == receive);
        daemon_take(daemon, receive);
        complete(worker, receive, peer, &message, &completions[taken++]);
        shm_consume(connection, message.length);
    }
    spill_refill(&daemon->spill);
    return taken;
}
