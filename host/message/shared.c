#include "host/message/shared.h"

#include <sched.h>

#include "host/message/posted.h"
#include "host/protocol/movement.h"

enum { SPINS_BEFORE_YIELD = 200, MOST_KEYED_RECEIVES = 8192 };

static struct shared_matching *shared_of(struct matching *matching)
{
    return CONTAINER_OF(matching, struct shared_matching, local.base);
}

ASIDE static bool wait_for_lock(struct shared_matching *shared)
{
    struct worker *worker = shared->local.base.worker;
    const struct transport_sharing *sharing = worker->paths[PATH_LOCAL].transport->ops->sharing;
    for (unsigned spins = 0; !worker->status; spins++) {
        if (shared_try_lock(shared))
            return true;
        const uint64_t word = shared_table_word(shared->table);
        if (spins < SPINS_BEFORE_YIELD)
            cpu_relax();
        else if (!(word & LOCK_HOLDER_MASK) || sharing->lives((uint32_t)word - 1))
            sched_yield();
        else if (atomic_load(&shared->table->lock) == word)
            worker_break(worker, WEIR_EENGINE,
                         "a peer died while it was changing this endpoint's match table; the job "
                         "cannot go on");
    }
    return false;
}

/* False if the endpoint is broken. */
static inline bool lock(struct matching *matching)
{
    return shared_try_lock(shared_of(matching)) || wait_for_lock(shared_of(matching));
}

static int post(struct matching *matching, struct request *receive)
{
    struct worker *worker = matching->worker;
    struct path *path = &worker->paths[PATH_LOCAL];
    if (UNLIKELY(!lock(matching)))
        return worker_error(worker);
    if (receive->length > worker->eager_limit && worker->keyed_receives < MOST_KEYED_RECEIVES &&
        (!receive->peer || receive->peer->path == path) &&
        movement_register(receive, path, TRANSPORT_LOCAL_WRITE | TRANSPORT_REMOTE_WRITE)) {
        receive->marks |= REQUEST_KEYED;
        worker->keyed_receives++;
    }
    return local_matching_ops.post(matching, receive);
}

ASIDE static void accept_match(struct local_matching *local, struct peer *peer,
                               const union wire_header *header, const void *payload, size_t length)
{
    struct worker *worker = peer->worker;
    struct request *receive = request_find(&worker->requests, header->id, REQUEST_POSTED);
    if (!receive || (receive->peer && receive->peer != peer) ||
        peer->path != &worker->paths[PATH_LOCAL]) {
        peer_reject(peer, "a message for a receive that is not posted");
        return;
    }
    const struct match_entry key = posted_key(receive);
    if (local->publisher.unpublished)
        publisher_forget(&local->publisher, &key);
    matcher_retire(&local->matcher);
    worker->counters.matched_engine++;
    worker->counters.matched_by_sender++;
    if (header->flags & WIRE_SENDER_WRITES)
        worker->counters.background_received_bytes += wire_message_length(header, payload);
    trace_arrival(worker->trace, peer->identity, header->tag, wire_message_length(header, payload));
    posted_meet_header(receive, peer, header, payload, length);
}

static void arrive(struct matching *matching, struct peer *peer, const union wire_header *header,
                   const void *payload, size_t length)
{
    /* Under the lock before anything else: until then, the sender may still mark the header. */
    if (UNLIKELY(!lock(matching)))
        return;
    if (LIKELY(!header->id))
        local_matching_ops.arrive(matching, peer, header, payload, length);
    else
        accept_match(&shared_of(matching)->local, peer, header, payload, length);
}

static void withdraw(struct matching *matching, struct request *receive)
{
    if (lock(matching))
        local_matching_ops.withdraw(matching, receive);
}

static bool retire(struct matching *matching, struct request *receive)
{
    return lock(matching) && local_matching_ops.retire(matching, receive);
}

static void unlist(struct matching *matching, struct peer *peer, uint32_t adverts)
{
    if (lock(matching))
        local_matching_ops.unlist(matching, peer, adverts);
}

size_t shared_matching_bytes(uint32_t capacity)
{
    return sizeof(struct shared_table) + hashed_size(HASHED_POSTED, capacity);
}

int shared_matching_open(struct shared_matching *shared, uint32_t capacity,
                         struct match_list unexpected, bool publishes)
{
    struct worker *worker = shared->local.base.worker;
    struct transport *transport = worker->paths[PATH_LOCAL].transport;
    shared->table = transport->ops->sharing->memory(transport);
    shared->holder = transport->ops->sharing->process(transport) + 1;
    atomic_store(&shared->table->lock, (uint64_t)FIRST_COUNT << 32 | shared->holder);
    const struct match_list posted =
        hashed_list(hashed_init(shared->table->table, HASHED_POSTED, capacity));
    const int status =
        local_matching_open(&shared->local, posted, unexpected, publishes, &worker->counters);
    /* The other operations leave the posted table alone. */
    shared->ops = local_matching_ops;
    shared->ops.post = post;
    shared->ops.arrive = arrive;
    shared->ops.withdraw = withdraw;
    shared->ops.retire = retire;
    shared->ops.unlist = unlist;
    shared->local.base.ops = &shared->ops;
    return status;
}
