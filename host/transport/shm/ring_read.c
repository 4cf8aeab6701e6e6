/* Reading the rings: ours, and those of our own messages that a peer has not yet read. */
#include "host/transport/shm/internal.h"

/* The receiver returns credit after this many bytes, or a quarter of the cells. */
enum { CREDIT_BYTES = 4096, CELL_WEIGHT = CREDIT_BYTES / (SHM_CELLS / 4), DRAIN_LIMIT = 64 };

enum {
    FETCHED_BYTES = 512, /* of a payload, while its message is matched */
    FETCHED_BURST = 3,   /* messages behind that one */
    WATCHFUL_POLLS = 16, /* after a send */
    LOOKS_PER_POLL = 32,
};

/* NULL if the cell points outside its ring. */
static inline const void *payload_of(const struct shm_channel *channel, const uint8_t *wide,
                                     const struct shm_cell *cell, size_t length, unsigned place)
{
    if (LIKELY(length <= SHM_CELL_INLINE))
        return cell->payload;
    const uint8_t *data = channel->data;
    size_t capacity = SHM_DATA_BYTES;
    if (place & CELL_WIDE) {
        if (!(data = wide))
            return NULL;
        capacity = SHM_WIDE_BYTES;
    }
    const size_t offset = (size_t)(place % CELL_WIDE) * CACHE_LINE;
    if (length > TRANSPORT_MAX_PAYLOAD || offset + length > capacity)
        return NULL;
    for (size_t line = 0; line < smaller(length, FETCHED_BYTES); line += CACHE_LINE)
        __builtin_prefetch(data + offset + line);
    return data + offset;
}

static inline void fetch_ahead(const struct shm_connection *connection, unsigned earlier)
{
    if (earlier >= 2)
        __builtin_prefetch(
            &connection->in->cells[(connection->cells_read + SHM_LOOKAHEAD) % SHM_CELLS]);
}

/* The peer that we sent to last is likely to answer, and then to be answered. */
static inline bool is_conversing(const struct shm_connection *connection)
{
    return transport_of(connection)->last_addressed == connection;
}

bool ring_linger(struct shm_connection *connection)
{
    if (UNLIKELY(connection->claimed < connection->burst)) {
        ring_claim_more(connection);
        return false;
    }
    if (transport_of(connection)->polls - connection->poll_of_last_send > WATCHFUL_POLLS ||
        !is_conversing(connection))
        return false;
    const uint32_t before = connection->cells_read;
    const struct shm_cell *cell = &connection->in->cells[before % SHM_CELLS];
    for (int looks = 0; looks < LOOKS_PER_POLL; looks++, cpu_await_loads())
        if (atomic_load_explicit(&cell->sequence, memory_order_relaxed) == before + 1)
            return true;
    return false;
}

bool shm_peek(struct connection *base, unsigned earlier, struct shm_message *message)
{
    const struct shm_connection *connection = (struct shm_connection *)base;
    const struct shm_cell *cell = ring_next(connection);
    if (!cell)
        return false;
    fetch_ahead(connection, earlier);
    const unsigned place = cell->place;
    message->header = &cell->header;
    message->length = cell->length;
    message->payload =
        payload_of(connection->in, connection->wide_in, cell, message->length, place);
    return LIKELY(message->payload && place >> CELL_KIND_SHIFT == CELL_MESSAGE);
}

bool shm_expect(struct connection *base, unsigned looks, struct shm_message *message)
{
    struct shm_connection *connection = (struct shm_connection *)base;
    if (UNLIKELY(!connection->in || connection->status))
        return false;
    transport_of(connection)->polls++;
    const uint32_t before = connection->cells_read;
    const struct shm_cell *cell = &connection->in->cells[before % SHM_CELLS];
    for (; looks && atomic_load_explicit(&cell->sequence, memory_order_relaxed) != before + 1;
         looks--)
        if (UNLIKELY(connection->claimed < connection->burst))
            ring_claim_more(connection);
        else
            cpu_await_loads();
    return shm_peek(base, 0, message);
}

const struct transport_header *shm_header_ahead(struct connection *base, unsigned distance)
{
    const struct shm_connection *connection = (struct shm_connection *)base;
    const struct shm_cell *cell = ring_cell(connection, connection->cells_read + distance);
    return cell ? &cell->header : NULL;
}

/* Each would otherwise wait for two lines in turn: its cell, and then its payload. */
void shm_fetch_burst(struct connection *base, const struct shm_message *next, size_t count)
{
    const struct shm_connection *connection = (struct shm_connection *)base;
    if (LIKELY(next->length <= SHM_CELL_INLINE))
        return;
    const uintptr_t behind = (uintptr_t)next->payload + round_up(next->length, CACHE_LINE);
    for (size_t i = 0; i < smaller(count, FETCHED_BURST); i++) {
        __builtin_prefetch(&connection->in->cells[(connection->cells_read + 1 + i) % SHM_CELLS]);
        if (next->length <= FETCHED_BYTES)
            __builtin_prefetch(pointer_to(behind + i * CACHE_LINE));
    }
}

void shm_consume(struct connection *base, size_t length)
{
    struct shm_connection *connection = (struct shm_connection *)base;
    struct shm_channel *channel = connection->in;
    /* The line sets out while the caller makes its answer. Any sooner, the peer polls it back. */
    if (is_conversing(connection))
        prefetch_for_write(ring_free_cell(connection));
    const uint32_t read = ++connection->cells_read;
    connection->last_heard = transport_of(connection)->polls;
    atomic_store_explicit(&channel->cells_read, read, memory_order_release);
    atomic_store_explicit(&channel->beacon, read, memory_order_relaxed);
    connection->unreturned += CELL_WEIGHT + (length > SHM_CELL_INLINE ? (uint32_t)length : 0);
    if (UNLIKELY(connection->unreturned >= CREDIT_BYTES)) {
        connection->unreturned = 0;
        atomic_store_explicit(&channel->credit, read, memory_order_release);
    }
}

static inline bool is_message(unsigned place)
{
    return place >> CELL_KIND_SHIFT != CELL_FRAME;
}

/* What the sender saw end is marked so in its descriptor. */
ASIDE static void receive_unusual(struct shm_connection *connection, const struct shm_cell *cell,
                                  unsigned place, const void *payload, size_t length)
{
    struct shm_transport *transport = transport_of(connection);
    if (!is_message(place)) {
        emulated_receive(connection, &cell->header, payload, length);
        return;
    }
    operations_catch_up(connection);
    transport->handlers->message(transport->context, &connection->base, &cell->header, payload,
                                 length);
}

int ring_drain(struct shm_connection *connection)
{
    struct shm_transport *transport = transport_of(connection);
    unsigned count = 0;
    for (const struct shm_cell *cell; count < DRAIN_LIMIT && (cell = ring_next(connection));
         count++) {
        fetch_ahead(connection, count);
        const size_t length = cell->length;
        const unsigned place = cell->place;
        const void *payload = payload_of(connection->in, connection->wide_in, cell, length, place);
        if (UNLIKELY(!payload)) {
            connection_fail(connection, WEIR_EPEER, "wrote a malformed message");
            break;
        }
        if (LIKELY(place >> CELL_KIND_SHIFT == CELL_MESSAGE))
            transport->handlers->message(transport->context, &connection->base, &cell->header,
                                         payload, length);
        else
            receive_unusual(connection, cell, place, payload, length);
        shm_consume(&connection->base, length);
    }
    return (int)count;
}

bool shm_all_read(struct connection *base)
{
    const struct shm_connection *connection = (struct shm_connection *)base;
    return connection->status ||
           atomic_load_explicit(&connection->out->cells_read, memory_order_acquire) ==
               connection->cells_sent;
}

void shm_revisit(struct connection *base,
                 bool (*visit)(void *context, struct transport_header *header, const void *payload),
                 void *context)
{
    const struct shm_connection *connection = (struct shm_connection *)base;
    if (connection->status)
        return;
    struct shm_channel *channel = connection->out;
    const uint32_t end = connection->cells_sent;
    uint32_t number = atomic_load_explicit(&channel->cells_read, memory_order_acquire);
    for (; number != end && end - number <= SHM_CELLS; number++) {
        struct shm_cell *cell = &channel->cells[number % SHM_CELLS];
        if (is_message(cell->place) &&
            !visit(context, &cell->header,
                   payload_of(channel, connection->data, cell, cell->length, cell->place)))
            return;
    }
}
