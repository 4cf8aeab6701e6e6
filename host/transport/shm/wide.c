/*
 * Wide data rings. A channel's own ring is so small that its lines are still in the reader's cache
 * when the writer comes round again, and taking them back halves the speed of a copy. A ring
 * as large as that cache avoids this, but is too dear for every peer. So an endpoint lends one to
 * each sender while that is busy. Whatever goes wrong, the sender goes on with its own ring.
 */
#include <sys/mman.h>

#include "host/transport/shm/internal.h"

/* Between two reviews. Faulting a ring in costs about as much as sending it full twice. */
enum { BUSY_BYTES = 4 * SHM_WIDE_BYTES, IDLE_BYTES = SHM_WIDE_BYTES };

static enum loan loan_of(struct shm_channel *channel)
{
    return atomic_load_explicit(&channel->loan, memory_order_acquire);
}

static void tell_lender(struct shm_connection *connection, enum loan loan)
{
    atomic_store_explicit(&connection->out->loan, loan, memory_order_release);
    ring_doorbell(connection);
}

/* What the old ring still holds counts against the new one until it has been read. */
static void use_ring(struct shm_connection *connection, uint8_t *data, uint32_t bytes)
{
    connection->data = data;
    connection->data_bytes = bytes;
    connection->data_offset = connection->burst = connection->claimed = 0;
}

static void take_up(struct shm_connection *connection)
{
    const uint32_t ring = atomic_load_explicit(&connection->out->wide, memory_order_relaxed) - 1;
    uint8_t *data = ring < SHM_WIDE_RINGS
                        ? segment_map(connection->peer, wide_ring_offset(ring), SHM_WIDE_BYTES)
                        : NULL;
    if (data) {
        use_ring(connection, data, SHM_WIDE_BYTES);
        connection->busy_bytes = IDLE_BYTES; /* it outlasts the next review, however soon */
    } else {
        tell_lender(connection, LOAN_RETURNED);
    }
}

ASIDE void wide_count(struct shm_connection *connection, uint64_t bytes)
{
    connection->busy_bytes += bytes;
    if (is_wide(connection) || connection->status ||
        connection->peer == transport_of(connection)->segment)
        return;
    const enum loan loan = loan_of(connection->out);
    if (loan == LOAN_GRANTED) {
        take_up(connection);
    } else if (loan == LOAN_NONE && connection->busy_bytes >= BUSY_BYTES) {
        connection->busy_bytes = 0;
        tell_lender(connection, LOAN_ASKED);
    }
}

static bool payloads_are_read(struct shm_connection *connection)
{
    const uint32_t read = atomic_load_explicit(&connection->out->cells_read, memory_order_acquire);
    return read == connection->cells_sent ||
           (connection->cells_sent - read < SHM_CELLS &&
            connection->data_end[(read - 1) % SHM_CELLS] == connection->data_sent);
}

void wide_review(struct shm_connection *connection)
{
    const bool idle = connection->busy_bytes < IDLE_BYTES;
    connection->busy_bytes = 0;
    if (!idle || loan_of(connection->out) != LOAN_GRANTED)
        return;
    if (is_wide(connection)) {
        if (!payloads_are_read(connection))
            return;
        ring_collect_credit(connection);
        munmap(connection->data, SHM_WIDE_BYTES);
        use_ring(connection, connection->out->data, SHM_DATA_BYTES);
    }
    tell_lender(connection, LOAN_RETURNED);
}

/* Returns the ring's number, from one, or zero. */
static uint32_t lend(struct shm_connection *connection)
{
    struct shm_transport *transport = transport_of(connection);
    uint32_t ring = 0;
    while (ring < SHM_WIDE_RINGS && transport->loans[ring].ring)
        ring++;
    if (ring == SHM_WIDE_RINGS)
        return 0;
    connection->wide_in = transport->loans[ring].ring =
        segment_map(transport->segment, wide_ring_offset(ring), SHM_WIDE_BYTES);
    transport->loans[ring].channel = connection->in_index;
    return connection->wide_in ? ring + 1 : 0;
}

void wide_serve(struct shm_connection *connection)
{
    struct shm_channel *channel = connection->in;
    const enum loan loan = loan_of(channel);
    if (loan != LOAN_ASKED && loan != LOAN_RETURNED)
        return;
    wide_take_back(transport_of(connection), connection->in_index);
    connection->wide_in = NULL;
    const uint32_t ring = loan == LOAN_ASKED ? lend(connection) : 0;
    atomic_store_explicit(&channel->wide, ring, memory_order_relaxed);
    atomic_store_explicit(&channel->loan, ring ? LOAN_GRANTED : LOAN_NONE, memory_order_release);
}

void wide_take_back(struct shm_transport *transport, uint32_t channel)
{
    for (uint32_t ring = 0; ring < SHM_WIDE_RINGS; ring++) {
        uint8_t *data = transport->loans[ring].ring;
        if (!data || transport->loans[ring].channel != channel)
            continue;
        madvise(data, SHM_WIDE_BYTES, MADV_REMOVE);
        munmap(data, SHM_WIDE_BYTES);
        transport->loans[ring].ring = NULL;
    }
}
