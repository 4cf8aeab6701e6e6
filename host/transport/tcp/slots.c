/* A slot's name is its index, under a count of its uses: a stale name fills nothing. */
#include <stdlib.h>

#include "host/transport/tcp/parts.h"

enum { INDEX_BITS = 16 };

struct tcp_slot {
    struct transport_slot base;
    uint64_t identity; /* of the peer that may fill it; zero if nobody may */
    uintptr_t address;
    size_t length;
    struct tcp_slot *next_free;
};

static bool allocate(struct slots *slots)
{
    ASSERT(slots->count <= 1 << INDEX_BITS);
    if (!(slots->all = calloc(slots->count, sizeof *slots->all)))
        return false;
    for (uint32_t index = slots->count; index-- > 0;) {
        slots->all[index] = (struct tcp_slot){.base.name = index, .next_free = slots->free};
        slots->free = &slots->all[index];
    }
    return true;
}

int tcp_slot_open(struct connection *connection, const struct transport_region *region,
                  void *buffer, size_t length, struct transport_slot **result)
{
    struct slots *slots = &((struct tcp_transport *)connection->transport)->slots;
    (void)region;
    if (!slots->all && !allocate(slots))
        return WEIR_ELIMIT;
    struct tcp_slot *slot = slots->free;
    if (!slot)
        return WEIR_ELIMIT;
    slots->free = slot->next_free;
    slot->base.name += 1 << INDEX_BITS;
    slot->identity = connection->identity;
    slot->address = (uintptr_t)buffer;
    slot->length = length;
    *result = &slot->base;
    return WEIR_OK;
}

void tcp_slot_close(struct transport *transport, struct transport_slot *base)
{
    struct slots *slots = &((struct tcp_transport *)transport)->slots;
    struct tcp_slot *slot = (struct tcp_slot *)base;
    slot->identity = 0;
    slot->next_free = slots->free;
    slots->free = slot;
}

struct transport_slot *tcp_slot_take(struct tcp_connection *connection, uint32_t name,
                                     uint64_t address, uint64_t length)
{
    const struct slots *slots = &transport_of(connection)->slots;
    const uint32_t index = name % (1 << INDEX_BITS);
    struct tcp_slot *slot = slots->all && index < slots->count ? &slots->all[index] : NULL;
    if (!slot || slot->base.name != name || slot->identity != connection->base.identity ||
        length > slot->length || (length && address != slot->address))
        return NULL;
    slot->identity = 0;
    return &slot->base;
}
