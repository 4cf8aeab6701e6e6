/* Messages: a ring of cells for each pair, and a ring of bytes for payloads that a cell cannot
 * hold. */
#include <string.h>

#include "host/base/copy.h"
#include "host/transport/shm/internal.h"

/* The receiver returns credit after this many bytes, or a quarter of the cells. */
enum { CREDIT_BYTES = 4096, CELL_WEIGHT = CREDIT_BYTES / (SHM_CELLS / 4), DRAIN_LIMIT = 64 };

enum { LOOKAHEAD = 4 }; /* cells that are fetched ahead of a stream */

static inline bool has_room(const struct shm_connection *connection, uint32_t bytes)
{
    return connection->cells_sent - connection->cells_freed < SHM_CELLS &&
           connection->data_sent - connection->data_freed + bytes <= SHM_DATA_BYTES;
}

void ring_set_blocked(struct shm_connection *connection)
{
    connection->blocked = true;
    if (!atomic_load_explicit(&connection->out->blocked, memory_order_relaxed))
        atomic_store_explicit(&connection->out->blocked, 1, memory_order_relaxed);
    connection_watch(connection);
}

ASIDE static int make_room(struct shm_connection *connection, uint32_t bytes)
{
    if (connection->status)
        return connection->status;
    const uint32_t freed = atomic_load_explicit(&connection->out->credit, memory_order_acquire);
    if (freed != connection->cells_freed) {
        connection->cells_freed = freed;
        connection->data_freed = connection->data_end[(freed - 1) % SHM_CELLS];
    }
    if (!has_room(connection, bytes)) {
        ring_set_blocked(connection);
        return WEIR_EAGAIN;
    }
    if (connection->blocked && !connection->unpublished) {
        connection->blocked = false;
        atomic_store_explicit(&connection->out->blocked, 0, memory_order_relaxed);
    }
    return WEIR_OK;
}

static inline void publish(struct shm_connection *connection, struct shm_cell *cell,
                           const struct transport_header *header, size_t length, unsigned place)
{
    const uint32_t number = connection->cells_sent;
    for (size_t i = 0; i < COUNT_OF(header->word); i++)
        cell->header.word[i] = header->word[i];
    cell->length = (uint16_t)length;
    cell->place = (uint16_t)place;
    atomic_store_explicit(&cell->sequence, number + 1, memory_order_release);
    connection->cells_sent = number + 1;
    connection->data_end[number % SHM_CELLS] = connection->data_sent;

    /* Only in a stream: with one message at a time, the receiver is about to poll those lines. */
    const uint64_t polls = transport_of(connection)->polls;
    if (connection->poll_of_last_send == polls)
        prefetch_for_write(&connection->out->cells[(number + LOOKAHEAD) % SHM_CELLS]);
    connection->poll_of_last_send = polls;
    ring_bell_if_cold(connection);
}

static inline struct shm_cell *next_cell(const struct shm_connection *connection)
{
    return &connection->out->cells[connection->cells_sent % SHM_CELLS];
}

int ring_put(struct shm_connection *connection, enum cell_kind kind,
             const struct transport_header *header, const void *payload, size_t length)
{
    uint32_t offset = connection->data_offset, bytes = 0, skipped = 0;
    if (length > SHM_CELL_INLINE) {
        bytes = (uint32_t)round_up(length, CACHE_LINE);
        if (offset + bytes > SHM_DATA_BYTES) {
            skipped = SHM_DATA_BYTES - offset;
            offset = 0;
        }
    }
    if (UNLIKELY(connection->status || !has_room(connection, skipped + bytes))) {
        const int status = make_room(connection, skipped + bytes);
        if (status)
            return status;
    }
    struct shm_cell *cell = next_cell(connection);
    connection->data_sent += skipped + bytes;
    connection->data_offset = offset + bytes;
    copy_bytes(bytes ? connection->out->data + offset : cell->payload, payload, length);
    publish(connection, cell, header, length, kind << CELL_KIND_SHIFT | offset / CACHE_LINE);
    return WEIR_OK;
}

ASIDE static int send_any(struct shm_connection *connection, const struct transport_header *header,
                          const void *payload, size_t length, unsigned flags)
{
    if (length > TRANSPORT_MAX_PAYLOAD)
        return WEIR_EINVAL;
    const int status = ring_put(connection, CELL_MESSAGE, header, payload, length);
    if (flags & TRANSPORT_URGENT && !status) {
        connection->urgent = true;
        connection->urgent_cells = connection->cells_sent;
        connection_watch(connection);
    }
    return status;
}

FLAT int ring_send(struct connection *base, const struct transport_header *header,
                   const void *payload, size_t length, unsigned flags)
{
    struct shm_connection *connection = (struct shm_connection *)base;
    if (length > SHM_CELL_INLINE ||
        UNLIKELY(flags || connection->status ||
                 connection->cells_sent - connection->cells_freed >= SHM_CELLS))
        return send_any(connection, header, payload, length, flags);
    struct shm_cell *cell = next_cell(connection);
    copy_small(cell->payload, payload, length);
    publish(connection, cell, header, length, CELL_MESSAGE);
    return WEIR_OK;
}

/* NULL if the cell points outside its channel. */
static inline const void *payload_of(const struct shm_channel *channel, const struct shm_cell *cell,
                                     size_t length, unsigned place)
{
    if (length <= SHM_CELL_INLINE)
        return cell->payload;
    const size_t offset = (size_t)(place % (1 << CELL_KIND_SHIFT)) * CACHE_LINE;
    if (length > TRANSPORT_MAX_PAYLOAD || offset + length > SHM_DATA_BYTES)
        return NULL;
    return channel->data + offset;
}

int ring_drain(struct shm_connection *connection)
{
    struct shm_transport *transport = transport_of(connection);
    struct shm_channel *channel = connection->in;
    int count = 0;
    for (const struct shm_cell *cell; count < DRAIN_LIMIT && (cell = ring_next(connection));) {
        if (count >= 2)
            __builtin_prefetch(&channel->cells[(connection->cells_read + LOOKAHEAD) % SHM_CELLS]);
        const size_t length = cell->length;
        const unsigned place = cell->place;
        const void *payload = payload_of(channel, cell, length, place);
        if (UNLIKELY(!payload)) {
            connection_fail(connection, WEIR_EPEER, "wrote a malformed message");
            break;
        }
        if (LIKELY(place >> CELL_KIND_SHIFT == CELL_MESSAGE))
            transport->handlers->message(transport->context, &connection->base, &cell->header,
                                         payload, length);
        else
            staged_receive(connection, place >> CELL_KIND_SHIFT, &cell->header, payload, length);
        count++;
        atomic_store_explicit(&channel->cells_read, ++connection->cells_read, memory_order_release);
        connection->unreturned += CELL_WEIGHT + (length > SHM_CELL_INLINE ? (uint32_t)length : 0);
        if (connection->unreturned >= CREDIT_BYTES) {
            connection->unreturned = 0;
            atomic_store_explicit(&channel->credit, connection->cells_read, memory_order_release);
        }
    }
    return count;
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
        if (cell->place >> CELL_KIND_SHIFT == CELL_MESSAGE &&
            !visit(context, &cell->header, payload_of(channel, cell, cell->length, cell->place)))
            return;
    }
}
