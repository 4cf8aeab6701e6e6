/* Registration: a table of checked keys, which peers read. Nothing is pinned. */
#include <sched.h>

#include "host/transport/shm/internal.h"

#define RIGHTS_MASK UINT64_C(15)

_Static_assert(_Alignof(max_align_t) > RIGHTS_MASK, "a layout leaves room for the rights");

int keys_register(struct transport *base, void *address, size_t length, unsigned access,
                  struct transport_region **region)
{
    struct shm_transport *transport = (struct shm_transport *)base;
    struct shm_region *mine = transport->free_regions;
    if (mine) {
        transport->free_regions = mine->next_free;
    } else if (transport->regions_used < SHM_KEYS) {
        mine = &transport->regions[transport->regions_used];
        mine->base.key = SHM_FIRST_KEY + transport->regions_used++;
    } else {
        return FAIL(WEIR_ELIMIT,
                    "an endpoint has at most %d regions in shared memory; release some", SHM_KEYS);
    }
    /* The bits above the index count the uses of the entry, and are never all zero. */
    uint32_t key = mine->base.key + SHM_KEYS;
    if (key < SHM_KEYS)
        key += SHM_KEYS;
    mine->base = (struct transport_region){address, length, key, key};

    struct shm_key *entry = segment_key(transport->segment, key);
    entry->access = access;
    entry->address = (uintptr_t)address;
    entry->length = length;
    atomic_store_explicit(&entry->key, key, memory_order_release);
    *region = &mine->base;
    return WEIR_OK;
}

void keys_set_layout(struct transport *base, const struct transport_region *region,
                     const struct weir_layout *layout)
{
    segment_key(((struct shm_transport *)base)->segment, region->key)->access |= (uintptr_t)layout;
}

struct span key_span(struct shm_segment *segment, uint32_t key, uint64_t address)
{
    const struct shm_key *entry = segment_key(segment, key);
    return (struct span){pointer_to(entry->access & ~RIGHTS_MASK), entry->address,
                         address - entry->address};
}

void keys_deregister(struct transport *base, struct transport_region *region)
{
    struct shm_transport *transport = (struct shm_transport *)base;
    struct shm_segment *segment = transport->segment;
    struct shm_key *entry = segment_key(segment, region->key);
    ASSERT(atomic_load(&entry->key) == region->key);
    atomic_store(&entry->key, 0);
    /* A user that died stays counted, so wait on the channels, which know whose copy it is. */
    while (atomic_load(&entry->users) && !channels_await_copies(transport))
        sched_yield();
    struct shm_region *mine = (struct shm_region *)region;
    mine->next_free = transport->free_regions;
    transport->free_regions = mine;
}

bool key_allows(struct shm_segment *segment, uint32_t key, uint32_t kind, uint64_t address,
                uint64_t length)
{
    const unsigned needed = kind == TRANSPORT_WRITE  ? TRANSPORT_REMOTE_WRITE
                            : kind == TRANSPORT_READ ? TRANSPORT_REMOTE_READ
                                                     : TRANSPORT_REMOTE_ATOMIC;
    struct shm_key *entry = segment_key(segment, key);
    return key != 0 && atomic_load(&entry->key) == key && entry->access & needed &&
           address >= entry->address && length <= entry->length &&
           address - entry->address <= entry->length - length;
}

bool shm_describe(struct connection *connection, uint32_t key, uint64_t *address, size_t *length)
{
    struct shm_key *entry = segment_key(((struct shm_connection *)connection)->peer, key);
    if (key == 0 || atomic_load_explicit(&entry->key, memory_order_acquire) != key)
        return false;
    *address = entry->address;
    *length = entry->length;
    return true;
}
