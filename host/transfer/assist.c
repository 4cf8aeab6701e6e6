#include "host/transfer/assist.h"

#include <sched.h>

#include "host/transfer/transfer.h"
#include "host/transport/shm/shm.h"

#define HOLDER_MASK UINT64_C(0xffffffff)

enum {
    SPINS_BEFORE_YIELD = 200,
    POLLS_BETWEEN_TRIES = 32, /* a receiver that is polling reads an offer sooner than this */
    MOST_KEYED_RECEIVES = 8192,
};

static uint64_t my_mark(const struct transfer *transfer)
{
    return (uint64_t)shm_pulse(transfer->paths[PATH_LOCAL].transport) + 1;
}

size_t assist_annex_bytes(uint32_t capacity)
{
    return sizeof(struct shared_table) + hashed_size(HASHED_POSTED, capacity);
}

struct match_list assist_share(struct transfer *transfer, uint32_t capacity)
{
    struct shared_table *shared = shm_annex(transfer->paths[PATH_LOCAL].transport);
    atomic_store(&shared->lock, (uint64_t)FIRST_COUNT << 32 | my_mark(transfer));
    transfer->assist.shared = shared;
    return hashed_list(hashed_init(shared->table, HASHED_POSTED, capacity));
}

static bool try_lock(struct shared_table *shared, uint64_t word, uint64_t mark)
{
    return !(word & HOLDER_MASK) &&
           atomic_compare_exchange_strong_explicit(&shared->lock, &word, word | mark,
                                                   memory_order_acquire, memory_order_relaxed);
}

ASIDE bool assist_wait(struct transfer *transfer)
{
    struct shared_table *shared = transfer->assist.shared;
    for (unsigned spins = 0; !transfer->status; spins++) {
        const uint64_t word = atomic_load_explicit(&shared->lock, memory_order_relaxed);
        if (try_lock(shared, word, my_mark(transfer))) {
            transfer->assist.open = false;
            return true;
        }
        if (spins < SPINS_BEFORE_YIELD)
            cpu_relax();
        else if (!(word & HOLDER_MASK) || shm_pulse_beats((uint32_t)word - 1))
            sched_yield();
        else if (atomic_load(&shared->lock) == word)
            transfer_break(transfer, WEIR_EENGINE,
                           "a peer died while it was changing this endpoint's match table; the "
                           "job cannot go on");
    }
    return false;
}

void assist_unlock(struct assist *assist)
{
    const uint64_t word = atomic_load_explicit(&assist->shared->lock, memory_order_relaxed);
    atomic_store_explicit(&assist->shared->lock, (word | HOLDER_MASK) + 1, memory_order_release);
    assist->open = true;
}

ASIDE void assist_posting(struct transfer *transfer, struct request *receive)
{
    struct path *local = &transfer->paths[PATH_LOCAL];
    if (transfer->assist.shared && transfer->assist.keyed < MOST_KEYED_RECEIVES &&
        !(receive->flags & WEIR_UNTAGGED) && (!receive->peer || receive->peer->path == local))
        receive->keyed =
            request_register(receive, local, TRANSPORT_LOCAL_WRITE | TRANSPORT_REMOTE_WRITE);
    transfer->assist.keyed += receive->keyed;
}

ASIDE struct request *assist_accept(struct transfer *transfer, struct peer *peer, uint32_t index)
{
    struct request *request = request_find(&transfer->requests, index, REQUEST_POSTED);
    if (!request || !transfer->assist.shared || peer->path != &transfer->paths[PATH_LOCAL]) {
        peer_reject(peer, "a message for a receive that is not posted");
        return NULL;
    }
    if (transfer->publisher.unpublished) {
        const struct match_entry key = receive_key(request);
        publisher_forget(&transfer->publisher, &key);
    }
    matcher_retire(&transfer->matcher);
    transfer->counters.matched_engine++;
    transfer->counters.matched_by_sender++;
    return request;
}

void assist_offered(struct transfer *transfer, struct peer *peer)
{
    if (!peer->near)
        return;
    peer->assist_fresh = true;
    if (peer->assisting)
        return;
    peer->assisting = true;
    peer->assist_polls = 0;
    peer->next_assisting = transfer->assist.peers;
    transfer->assist.peers = peer;
}

struct visit {
    struct peer *peer;
    struct hashed *table;
    int matches;
};

static bool match_one(void *context, struct transport_header *raw, const void *payload)
{
    struct visit *visit = context;
    struct transfer *transfer = visit->peer->transfer;
    union wire_header *header = (union wire_header *)raw;
    const struct match_entry entry = {header->tag, 0, transfer->address.identity, 0};
    struct match_entry receive;
    if ((header->type != WIRE_EAGER && header->type != WIRE_OFFER) || header->id ||
        header->flags & WIRE_UNTAGGED || !hashed_take_key(visit->table, &entry, &receive))
        return visit->table->count > 0;
    header->id = (uint32_t)receive.cookie;
    visit->matches++;

    const uint32_t key = (uint32_t)(receive.cookie >> 32);
    uint64_t address;
    size_t capacity;
    if (header->type == WIRE_OFFER &&
        shm_describe(visit->peer->connection, key, &address, &capacity) &&
        rendezvous_push(request_at(&transfer->requests, ((const struct wire_offer *)payload)->send),
                        header->id, address, key, capacity))
        header->flags |= WIRE_SENDER_WRITES;
    return true;
}

static int try_to_match(struct peer *peer, struct shared_table *shared)
{
    const uint64_t word = atomic_load_explicit(&shared->lock, memory_order_relaxed);
    if ((!peer->assist_fresh && word >> 32 == peer->assist_generation) ||
        !try_lock(shared, word, my_mark(peer->transfer)))
        return 0;
    struct visit visit = {peer, (struct hashed *)shared->table, 0};
    shm_revisit(peer->connection, match_one, &visit);
    atomic_store_explicit(&shared->lock, word, memory_order_release);
    peer->assist_fresh = false;
    peer->assist_generation = (uint32_t)(word >> 32);
    return visit.matches;
}

int assist_progress(struct transfer *transfer)
{
    int count = 0;
    for (struct peer **link = &transfer->assist.peers, *peer; (peer = *link);) {
        if (!peer->status && ++peer->assist_polls % POLLS_BETWEEN_TRIES) {
            link = &peer->next_assisting;
            continue;
        }
        struct shared_table *shared = peer->status || shm_all_read(peer->connection)
                                          ? NULL
                                          : shm_peer_annex(peer->connection);
        if (shared) {
            count += try_to_match(peer, shared);
            link = &peer->next_assisting;
        } else {
            *link = peer->next_assisting;
            peer->assisting = false;
        }
    }
    return count;
}
