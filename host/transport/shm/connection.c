/* A connection's life: our channel in the peer's segment, and the peer's channel in ours. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/transport/shm/internal.h"

static struct shm_connection *find(const struct shm_transport *transport, uint64_t identity)
{
    uint64_t found;
    return map_get(transport->connections_by_identity, identity, &found) ? pointer_to(found) : NULL;
}

static int claim_channel(struct shm_transport *transport, struct shm_connection *connection)
{
    struct shm_segment *peer = connection->peer;
    for (uint32_t index = 0; index < SHM_CHANNELS; index++) {
        uint64_t nobody = 0;
        if (!atomic_compare_exchange_strong(&peer->claims[index], &nobody,
                                            transport->base.contact.identity))
            continue;
        uint32_t used = atomic_load(&peer->channels_used);
        while (used <= index &&
               !atomic_compare_exchange_weak(&peer->channels_used, &used, index + 1)) {
        }
        struct shm_channel *channel = connection->out = segment_channel(peer, index);
        connection->out_index = index;
        connection->data = channel->data;
        connection->data_bytes = SHM_DATA_BYTES;
        channel->segment = transport->segment_id;
        channel->pulse = transport->segment->pulse;
        const bool single_copy = transport->segment->single_copy && peer->single_copy;
        atomic_store(&channel->refused, single_copy ? 0 : 1 << SENDER | 1 << RECEIVER);
        atomic_store(&channel->cold, 1);
        atomic_store_explicit(&channel->open, 1, memory_order_release);
        ring_bell(connection);
        return WEIR_OK;
    }
    return FAIL(WEIR_ELIMIT, "an endpoint has at most %d peers on its own node; run fewer there",
                SHM_CHANNELS);
}

static void detach(struct shm_transport *transport, struct shm_connection *connection)
{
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
        status = claim_channel(transport, connection);
    if (status) {
        detach(transport, connection);
        return status;
    }
    witness_dismiss(transport, connection->base.identity);
    connection->segment_id = id;
    connection->pulse = connection->peer->pulse;
    connection->pid = pulse_owner(connection->pulse);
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
    connection->base = (struct connection){&transport->base, identity, NULL};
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
    free(connection->cause_text);
    free(connection);
}

/* The index of a channel from this sender that has not been accepted, or SHM_CHANNELS. */
static uint32_t waiting_channel(struct shm_transport *transport, uint64_t identity)
{
    struct shm_segment *segment = transport->segment;
    const uint32_t used = (uint32_t)smaller(atomic_load(&segment->channels_used), SHM_CHANNELS);
    for (uint32_t index = 0; index < used; index++) {
        struct shm_channel *channel = segment_channel(segment, index);
        if (atomic_load(&segment->claims[index]) == identity && !transport->inbound[index] &&
            atomic_load(&channel->open) && !atomic_load(&channel->left[RECEIVER]))
            return index;
    }
    return SHM_CHANNELS;
}

static void adopt(struct shm_transport *transport, struct shm_connection *connection,
                  uint32_t index)
{
    connection->in = segment_channel(transport->segment, index);
    connection->in_index = index;
    connection->pulse = connection->in->pulse;
    transport->inbound[index] = connection;
}

/* The peer cannot be answered, but what it has sent still counts. */
static void end_unanswered(struct shm_connection *connection, int status)
{
    if (status == WEIR_EPEER || status == WEIR_ECLOSED) {
        /* One that closes says so in the channel before its pulse stops. */
        const bool closing = shm_pulse_beats((uint32_t)connection->pulse);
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
            const uint32_t index = waiting_channel(transport, contact->identity);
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
    struct shm_channel *channel = segment_channel(transport->segment, index);
    const uint64_t identity = atomic_load(&transport->segment->claims[index]);
    if (!identity || !atomic_load_explicit(&channel->open, memory_order_acquire) ||
        atomic_load(&channel->left[RECEIVER]))
        return NULL;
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

/* Makes a channel that both sides have left ready for another sender. */
void reclaim_channel(struct shm_transport *transport, uint32_t index)
{
    struct shm_channel *channel = segment_channel(transport->segment, index);
    if (transport->inbound[index] || !atomic_load(&transport->segment->claims[index]) ||
        !atomic_load(&channel->left[RECEIVER]) ||
        (!atomic_load(&channel->done) && shm_pulse_beats((uint32_t)channel->pulse)))
        return;
    wide_take_back(transport->segment, index);
    memset(channel, 0, offsetof(struct shm_channel, data));
    atomic_store_explicit(&transport->segment->claims[index], 0, memory_order_release);
}

void await_copy(struct shm_channel *channel, enum side side, int pulse)
{
    while (atomic_load(&channel->copying[side].now) && shm_pulse_beats((uint32_t)pulse))
        sched_yield();
}

ASIDE void connection_fail(struct shm_connection *connection, int status, const char *cause)
{
    if (connection->status)
        return;
    connection->status = status;
    connection->cause = cause;
    connection_work(connection);
}

void connection_check_left(struct shm_connection *connection)
{
    int status = connection->in ? atomic_load(&connection->in->left[SENDER]) : 0;
    if (!status && connection->out)
        status = atomic_load(&connection->out->left[RECEIVER]);
    if (!status && connection->peer && atomic_load(&connection->peer->closed))
        status = WEIR_ECLOSED;
    if (status == WEIR_ECLOSED)
        connection_fail(connection, status, CAUSE_CLOSED);
    else if (status == WEIR_EACCESS)
        connection_fail(connection, status,
                        "met unmapped memory, a wrong key or an address out of bounds in a "
                        "transfer; check the buffers and their lengths");
    else if (status)
        connection_fail(connection, WEIR_EPEER, "has dropped the connection; see its log");
}

/* Tells the peer, and waits until it is out of our memory. */
static void leave(struct shm_connection *connection, int status)
{
    if (connection->in) {
        atomic_store(&connection->in->left[RECEIVER], status);
        await_copy(connection->in, SENDER, connection->pulse);
    }
    if (connection->out) {
        atomic_store(&connection->out->left[SENDER], status);
        await_copy(connection->out, RECEIVER, connection->pulse);
        ring_bell(connection);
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
        connection->in ? SHM_CHANNELS : waiting_channel(transport, connection->base.identity);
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
    transport->wide_borrowed -= is_wide(connection);
    detach(transport, connection);
    destroy(transport, connection);
}

void *shm_peer_annex(struct connection *base)
{
    const struct shm_connection *connection = (struct shm_connection *)base;
    if (connection->status || !connection->peer->annex_bytes)
        return NULL;
    return (char *)connection->peer + SHM_ANNEX_OFFSET;
}
