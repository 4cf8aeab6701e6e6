/* Channels: how a sender claims one, and how their receiver maps them and takes them back. */
#include <sched.h>
#include <sys/mman.h>

#include "host/transport/shm/internal.h"

enum { GROUP_BYTES = SHM_CHANNELS_PER_GROUP * SHM_STRIDE };

static uint32_t claim_index(struct shm_segment *peer, uint64_t identity)
{
    for (uint32_t index = 0; index < SHM_CHANNELS; index++) {
        uint64_t nobody = 0;
        if (atomic_load_explicit(&peer->claims[index], memory_order_relaxed) ||
            !atomic_compare_exchange_strong(&peer->claims[index], &nobody, identity))
            continue;
        uint32_t used = atomic_load(&peer->channels_used);
        while (used <= index &&
               !atomic_compare_exchange_weak(&peer->channels_used, &used, index + 1)) {
        }
        return index;
    }
    return SHM_CHANNELS;
}

int channel_claim(struct shm_connection *connection)
{
    const struct shm_segment *mine = transport_of(connection)->segment;
    struct shm_segment *peer = connection->peer;
    const uint32_t index = claim_index(peer, mine->identity);
    if (index == SHM_CHANNELS)
        return FAIL(WEIR_ELIMIT,
                    "an endpoint has at most %d peers on its own node; run fewer there",
                    SHM_CHANNELS);
    struct shm_channel *channel = segment_map(peer, channel_offset(index), SHM_STRIDE);
    if (!channel) {
        atomic_store(&peer->claims[index], 0);
        return map_error("the peer's shared memory");
    }
    ASSERT(!atomic_load(&channel->open) && !atomic_load(&channel->loan));
    connection->out = channel;
    connection->out_index = index;
    connection->data = channel->data;
    connection->data_bytes = SHM_DATA_BYTES;
    channel->segment = mine->id;
    channel->liveness = mine->liveness;
    const bool single_copy = mine->single_copy && peer->single_copy;
    atomic_store(&channel->refused, single_copy ? 0 : 1 << SENDER | 1 << RECEIVER);
    connection->base.indirect = !single_copy;
    atomic_store(&channel->credit, SHM_FIRST_CELL);
    atomic_store(&channel->cells_read, SHM_FIRST_CELL);
    atomic_store(&channel->cold, 1);
    atomic_store_explicit(&channel->open, 1, memory_order_release);
    ring_doorbell(connection);
    return WEIR_OK;
}

static char *map_group(struct shm_transport *transport, uint32_t group)
{
    return transport->groups[group] = segment_map(
               transport->segment, channel_offset(group * SHM_CHANNELS_PER_GROUP), GROUP_BYTES);
}

struct shm_channel *channel_at(struct shm_transport *transport, uint32_t index)
{
    ASSERT(index < SHM_CHANNELS);
    struct shm_segment *segment = transport->segment;
    const uint32_t group = index / SHM_CHANNELS_PER_GROUP, bit = group_bit(index);
    /* Even a read would make the pages of a free channel resident. */
    if (!atomic_load(&segment->claims[index]))
        return NULL;
    if (!transport->groups[group]) {
        if (!map_group(transport, group)) {
            if (!(atomic_fetch_or(&segment->unmapped_groups, bit) & bit)) {
                map_error("the shared memory that a new peer sends through");
                log_line(WEIR_LOG_ERROR, "%s", weir_last_error());
            }
            return NULL;
        }
        atomic_fetch_and(&segment->unmapped_groups, ~bit);
    }
    return (struct shm_channel *)(transport->groups[group] +
                                  (size_t)(index % SHM_CHANNELS_PER_GROUP) * SHM_STRIDE);
}

uint32_t channel_waiting(struct shm_transport *transport, uint64_t identity)
{
    for (uint32_t index = 0, used = channels_used(transport); index < used; index++) {
        if (atomic_load(&transport->segment->claims[index]) != identity ||
            transport->inbound[index])
            continue;
        struct shm_channel *channel = channel_at(transport, index);
        if (channel && atomic_load(&channel->open) && !atomic_load(&channel->left[RECEIVER]))
            return index;
    }
    return SHM_CHANNELS;
}

/* Makes a channel that both sides have left ready for another sender. */
void channel_reclaim(struct shm_transport *transport, uint32_t index)
{
    struct shm_channel *channel = transport->inbound[index] ? NULL : channel_at(transport, index);
    if (!channel || !atomic_load(&channel->left[RECEIVER]) ||
        (!atomic_load(&channel->done) && shm_process_lives((uint32_t)channel->liveness)))
        return;
    wide_take_back(transport, index);
    /* The advice only gives the pages back: an emulator reports success and does nothing. */
    memset(channel, 0, offsetof(struct shm_channel, data));
    madvise(channel, SHM_STRIDE, MADV_REMOVE);
    atomic_store_explicit(&transport->segment->claims[index], 0, memory_order_release);
}

void await_copy(struct shm_channel *channel, enum side side, int liveness)
{
    while (atomic_load(&channel->copying[side].now) && shm_process_lives((uint32_t)liveness))
        sched_yield();
}

bool channels_await_copies(struct shm_transport *transport)
{
    bool all = true;
    for (uint32_t index = channels_used(transport); index-- > 0;) {
        struct shm_channel *channel = channel_at(transport, index);
        if (channel)
            await_copy(channel, SENDER, channel->liveness);
        else
            all &= !atomic_load(&transport->segment->claims[index]);
    }
    return all;
}

int channels_open(struct shm_transport *transport)
{
    return map_group(transport, 0) ? WEIR_OK : map_error("this endpoint's shared memory");
}

void channels_close(struct shm_transport *transport)
{
    for (size_t group = 0; group < COUNT_OF(transport->groups); group++)
        if (transport->groups[group])
            munmap(transport->groups[group], GROUP_BYTES);
    for (size_t ring = 0; ring < SHM_WIDE_RINGS; ring++)
        if (transport->loans[ring].ring)
            munmap(transport->loans[ring].ring, SHM_WIDE_BYTES);
}
