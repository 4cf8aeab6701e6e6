/* A connection's life: our channel in the peer's segment, and the peer's channel in ours. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "host/transport/shm/internal.h"

static struct shm_connection *find(const struct shm_transport *transport, uint64_t identity)
{
    uint64_t found;
    return map_get(transport->connections_by_identity, identity, &found) ? pointer_to(found) : NULL;
}

static void detach(struct shm_transport *transport, struct shm_connection *connection)
{
    if (is_wide(connection))
        munmap(connection->data, SHM_WIDE_BYTES);
    if (connection->out)
        munmap(connection->out, SHM_STRIDE);
    if (connection->room)
        munmap(connection->room, SHM_ROOM_BYTES);
    if (connection->exported)
        munmap(connection->exported, connection->peer->exported_bytes);
    if (connection->peer && connection->peer != transport->segment)
        segment_leave(connection->peer);
    connection->peer = NULL;
}

static int reach(struct shm_transport *transport, struct shm_connection *connection, int id)
{
    int status = WEIR_OK;
    if (connection->base.identity == transport->base.contact.identity)
        connection->peer = transport->segment;
    else if (!(status = witness_verdict(transport, connection->base.identity)))
        status = segment_join(id, connection->base.identity, &connection->peer);
    if (!status)
        status = channel_claim(connection);
    if (status) {
        detach(transport, connection);
        return status;
    }
    witness_dismiss(transport, connection->base.identity);
    connection->liveness = connection->peer->liveness;
    connection->pid = liveness_owner(connection->liveness);
    return WEIR_OK;
}

static struct shm_connection *create(struct shm_transport *transport, uint64_t identity)
{
    struct shm_connection *connection = calloc(1, sizeof *connection);
    if (!connection ||
        map_put(&transport->connections_by_identity, identity, (uintptr_t)connection)) {
        free(connection);
        return NULL;
    }
    connection->base = (struct connection){&transport->base, .identity = identity};
    connection->cells_sent = connection->cells_freed = connection->cells_read = SHM_FIRST_CELL;
    connection->data_sent = connection->data_freed = SHM_FIRST_BYTE;
    connection->data_end[(SHM_FIRST_CELL - 1) % SHM_CELLS] = SHM_FIRST_BYTE;
    connection->published = connection->completed = connection->retired = SHM_FIRST_OPERATION;
    connection->served = SHM_FIRST_OPERATION;
    LIST_INSERT_HEAD(&transport->connections, connection, among_all);
    return connection;
}

static void destroy(struct shm_transport *transport, struct shm_connection *connection)
{
    uint64_t found;
    map_take(transport->connections_by_identity, connection->base.identity, &found);
    ASSERT(pointer_to(found) == connection);
    LIST_REMOVE(connection, among_all);
    if (connection->working)
        LIST_REMOVE(connection, among_working);
    if (connection->watched)
        LIST_REMOVE(connection, among_watched);
    free(connection->emulation);
    free(connection->cause_text);
    free(connection);
}

static void adopt(struct shm_transport *transport, struct shm_connection *connection,
                  uint32_t index)
{
    ASSERT(!connection->in && !transport->inbound[index]);
    connection->in = channel_at(transport, index);
    connection->in_index = index;
    connection->liveness = connection->in->liveness;
    transport->inbound[index] = connection;
}

/* The peer cannot be answered, but what it has sent still counts. */
static void end_unanswered(struct shm_connection *connection, int status)
{
    if (status == WEIR_EPEER || status == WEIR_ECLOSED) {
        /* One that closes says so in the channel before its liveness segment goes. */
        const bool closing = shm_process_lives((uint32_t)connection->liveness);
        connection_check_left(connection);
        connection_fail(connection, closing ? WEIR_ECLOSED : WEIR_EPEER,
                        closing ? CAUSE_CLOSED : CAUSE_DIED);
        return;
    }
    log_line(WEIR_LOG_ERROR, "%s", weir_last_error());
    if (asprintf(&connection->cause_text, "cannot be answered: %s", weir_last_error()) < 0)
        connection->cause_text = NULL;
    connection_check_left(connection);
    connection_fail(connection, status,
                    connection->cause_text ? connection->cause_text : "cannot be answered");
}

int connection_open(struct transport *base, const struct transport_contact *contact,
                    struct connection **result)
{
    struct shm_transport *transport = (struct shm_transport *)base;
    struct shm_connection *connection = find(transport, contact->identity);
    if (!connection) {
        if (!(connection = create(transport, contact->identity)))
            return FAIL(WEIR_ENOMEM, "out of memory for a connection");
        const int status = reach(transport, connection, segment_of(contact));
        if (status) {
            const uint32_t index = channel_waiting(transport, contact->identity);
            if (index == SHM_CHANNELS) {
                destroy(transport, connection);
                return status;
            }
            adopt(transport, connection, index);
            end_unanswered(connection, status);
        }
    }
    *result = &connection->base;
    return WEIR_OK;
}

struct shm_connection *accept_channel(struct shm_transport *transport, uint32_t index)
{
    struct shm_channel *channel = channel_at(transport, index);
    if (!channel || !atomic_load_explicit(&channel->open, memory_order_acquire) ||
        atomic_load(&channel->left[RECEIVER]))
        return NULL;
    const uint64_t identity = atomic_load(&transport->segment->claims[index]);
    struct shm_connection *connection = find(transport, identity);
    if (connection) {
        if (connection->in || connection->ended)
            return NULL; /* a second connection waits until the first is gone */
        adopt(transport, connection, index);
        return connection;
    }
    if (!(connection = create(transport, identity)))
        return NULL; /* the sweep comes by again */
    const int status = reach(transport, connection, channel->segment);
    adopt(transport, connection, index);
    if (status)
        end_unanswered(connection, status);
    transport->handlers->accepted(transport->context, &connection->base);
    return connection;
}

/* Tells the peer, and waits until it is out of our memory. */
static void leave(struct shm_connection *connection, int status)
{
    if (connection->in) {
        atomic_store(&connection->in->left[RECEIVER], status);
        await_copy(connection->in, SENDER, connection->liveness);
    }
    if (connection->out) {
        atomic_store(&connection->out->left[SENDER], status);
        await_copy(connection->out, RECEIVER, connection->liveness);
        ring_doorbell(connection);
    }
}

static void stop_polling(struct shm_transport *transport, struct shm_connection *connection)
{
    for (uint32_t i = 0; connection->hot && i < transport->hot_count; i++)
        if (transport->hot[i] == connection)
            transport->hot[i] = transport->hot[--transport->hot_count];
    connection->hot = false;
    connection->ended = true;
}

static void adopt_if_waiting(struct shm_transport *transport, struct shm_connection *connection)
{
    const uint32_t index =
        connection->in ? SHM_CHANNELS : channel_waiting(transport, connection->base.identity);
    if (index != SHM_CHANNELS)
        adopt(transport, connection, index);
}

void connection_finish(struct shm_connection *connection)
{
    struct shm_transport *transport = transport_of(connection);
    if (connection->ended) {
        operations_abandon(connection, connection->status);
        return;
    }
    adopt_if_waiting(transport, connection);
    leave(connection, connection->status);
    while (connection->in && ring_drain(connection)) {
    }
    while (operations_settle(connection)) {
    }
    stop_polling(transport, connection);

    char reason[ERROR_TEXT_SIZE], process[32] = "it";
    if (connection->pid)
        snprintf(process, sizeof process, "process %d", (int)connection->pid);
    snprintf(reason, sizeof reason, "%s %s", process, connection->cause);
    error_describe("%s", reason);
    operations_abandon(connection, connection->status);
    transport->handlers->ended(transport->context, &connection->base, connection->status, reason);
}

void connection_close(struct connection *base)
{
    struct shm_connection *connection = (struct shm_connection *)base;
    struct shm_transport *transport = transport_of(connection);
    if (!connection->ended) {
        if (!connection->status)
            connection->status = WEIR_ECLOSED;
        adopt_if_waiting(transport, connection);
        leave(connection, connection->status);
        stop_polling(transport, connection);
    }
    operations_abandon(connection, connection->status);
    if (connection->out) {
        /* Our last touch of the channel: the peer may now give it to another sender. */
        atomic_store(&connection->out->done, 1);
    }
    if (connection->in)
        transport->inbound[connection->in_index] = NULL;
    if (transport->last_addressed == connection)
        transport->last_addressed = NULL;
    detach(transport, connection);
    destroy(transport, connection);
}

void *shm_peer_memory(struct connection *base)
{
    struct shm_connection *connection = (struct shm_connection *)base;
    if (connection->status)
        return NULL;
    if (!connection->exported && !connection->exported_failed && connection->peer->exported_bytes) {
        connection->exported =
            segment_map(connection->peer, SHM_EXPORTED_OFFSET, connection->peer->exported_bytes);
        connection->exported_failed = !connection->exported;
    }
    return connection->exported;
}
