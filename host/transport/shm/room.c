/* What processes need to share work by themselves: memory, copies under a key, and a wake-up. */
#include <errno.h>

#include "host/transport/shm/internal.h"

/* A process can stop being dumpable at any time. */
#define PERMISSION_LASTS_NS MILLISECOND

void *shm_room(struct transport *base)
{
    struct shm_transport *transport = (struct shm_transport *)base;
    if (!transport->room)
        transport->room = segment_map(transport->segment, SHM_ROOM_OFFSET, SHM_ROOM_BYTES);
    return transport->room;
}

/* The kernel looks at the permission before the address, so a fault is a yes. */
static bool is_allowed(pid_t pid, bool outward)
{
    char byte = 0;
    const struct span here = {.base = (uintptr_t)&byte}, nowhere = {.base = UINTPTR_MAX - 4095};
    return cross_memory_copy(pid, outward, here, nowhere, 1) == CHUNK_FAILED;
}

void *shm_peer_room(struct connection *base)
{
    struct shm_connection *connection = (struct shm_connection *)base;
    if (connection->status || !connection->pid || !connection->out ||
        atomic_load_explicit(&connection->out->refused, memory_order_relaxed) & 1u << SENDER)
        return NULL;
    const uint64_t now = now_ns();
    if (now - connection->attached_at >= PERMISSION_LASTS_NS) {
        if (!connection_confirm_alive(connection, now) || !is_allowed(connection->pid, false) ||
            !is_allowed(connection->pid, true))
            return NULL;
        connection->attached_at = now;
    }
    if (!connection->room)
        connection->room = segment_map(connection->peer, SHM_ROOM_OFFSET, SHM_ROOM_BYTES);
    return connection->room;
}

static int copy_under_key(struct shm_connection *connection, bool outward, void *local,
                          uint32_t key, uint64_t address, size_t length)
{
    if (connection->status || atomic_load(&connection->peer->closed) ||
        !key_allows(connection->peer, key, outward ? TRANSPORT_WRITE : TRANSPORT_READ, address,
                    length) ||
        !connection_confirm_alive(connection, now_ns()))
        return WEIR_ECLOSED;
    const uint32_t trouble =
        cross_memory_copy(connection->pid, outward, (struct span){.base = (uintptr_t)local},
                          key_span(connection->peer, key, address), length);
    if (trouble == CHUNK_REFUSED)
        return errno == ESRCH ? WEIR_ECLOSED : WEIR_ESYSTEM;
    return trouble ? WEIR_EACCESS : WEIR_OK;
}

/* It shows itself as the copy of an operation does, so that keys_deregister() waits for it. */
int shm_copy(struct connection *base, bool outward, void *local, uint32_t key, uint64_t address,
             size_t length)
{
    struct shm_connection *connection = (struct shm_connection *)base;
    if (connection->status)
        return WEIR_ECLOSED;
    struct shm_channel *channel = connection->out;
    struct shm_key *entry = segment_key(connection->peer, key);
    atomic_store(&channel->copying[SENDER].now, 1);
    if (atomic_load(&channel->left[RECEIVER]))
        connection_check_left(connection);
    atomic_fetch_add(&entry->users, 1);
    const int status = copy_under_key(connection, outward, local, key, address, length);
    atomic_fetch_sub(&entry->users, 1);
    atomic_store_explicit(&channel->copying[SENDER].now, 0, memory_order_release);
    return status;
}

void shm_ask_to_be_woken(struct transport *base, bool wanted)
{
    _Atomic uint32_t *wish = &((struct shm_transport *)base)->segment->wants_waking;
    if (atomic_load_explicit(wish, memory_order_relaxed) != wanted)
        atomic_store(wish, wanted);
}

void shm_wake_if_asked(struct connection *base)
{
    struct shm_connection *connection = (struct shm_connection *)base;
    if (LIKELY(!connection->status) &&
        UNLIKELY(atomic_load_explicit(&connection->peer->wants_waking, memory_order_relaxed)) &&
        atomic_exchange(&connection->peer->wants_waking, 0))
        wake_peer(connection);
}
