/* Writing to a peer: a ring of cells, and a ring of bytes for payloads that a cell cannot hold. */
#include "host/base/copy.h"
#include "host/transport/shm/internal.h"
#include "host/transport/shm/stores.h"

enum {
    CLAIMED_BYTES = 1024,   /* of the data ring, at a time */
    LONGEST_BURST = 65536,  /* beyond which claiming gains nothing */
    WORTH_WIDE = 2048,      /* the least payload that a wide ring speeds up */
    WORTH_STREAMING = 4096, /* any less is there sooner by lines that were claimed ahead */
};

static inline bool has_room(const struct shm_connection *connection, uint32_t bytes)
{
    return connection->cells_sent - connection->cells_freed < SHM_CELLS &&
           connection->data_sent - connection->data_freed + bytes <= connection->data_bytes;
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
    ring_collect_credit(connection);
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
    ASSERT(number - connection->cells_freed < SHM_CELLS);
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
        prefetch_for_write(&connection->out->cells[(number + SHM_LOOKAHEAD) % SHM_CELLS]);
    connection->poll_of_last_send = polls;
    transport_of(connection)->last_addressed = connection;
    ring_doorbell_if_cold(connection);
}

/* Nobody polls the data ring, so the lines for another such payload can be taken now. */
static inline void claim_ahead(const struct shm_connection *connection, uint32_t bytes)
{
    const uint32_t offset =
        connection->data_offset + bytes > connection->data_bytes ? 0 : connection->data_offset;
    for (uint32_t line = 0; line < smaller(bytes, CLAIMED_BYTES); line += CACHE_LINE)
        prefetch_for_write(connection->data + offset + line);
}

/* Only a wide ring has room for the next burst beside the last, which may still be unread. */
static inline void note_burst(struct shm_connection *connection, uint32_t bytes)
{
    if (!is_wide(connection))
        return;
    const bool continues = connection->poll_of_last_send == transport_of(connection)->polls;
    connection->burst = smaller((continues ? connection->burst : 0) + bytes, LONGEST_BURST);
    connection->claimed = CLAIMED_BYTES;
}

/* A little at a time, so that an answer is not kept waiting. */
void ring_claim_more(struct shm_connection *connection)
{
    const uint32_t end = smaller(connection->claimed + CLAIMED_BYTES, connection->burst);
    for (; connection->claimed < end; connection->claimed += CACHE_LINE) {
        const uint32_t offset = connection->data_offset + connection->claimed;
        prefetch_for_write(connection->data + offset % SHM_WIDE_BYTES);
    }
}

/* With no `pack`, `source` is the payload. */
static inline int put(struct shm_connection *connection, enum cell_kind kind,
                      const struct transport_header *header, size_t length,
                      void (*pack)(void *context, void *to, size_t length), const void *source)
{
    uint32_t offset = connection->data_offset, bytes = 0, skipped = 0;
    if (length > SHM_CELL_INLINE) {
        bytes = (uint32_t)round_up(length, CACHE_LINE);
        if (offset + bytes > connection->data_bytes) {
            skipped = connection->data_bytes - offset;
            offset = 0;
        }
    }
    if (UNLIKELY(connection->status || !has_room(connection, skipped + bytes))) {
        const int status = make_room(connection, skipped + bytes);
        if (status)
            return status;
    }
    struct shm_cell *cell = ring_free_cell(connection);
    connection->data_sent += skipped + bytes;
    connection->data_offset = offset + bytes;
    ASSERT(connection->data_offset <= connection->data_bytes);
    ASSERT(connection->data_sent - connection->data_freed <= connection->data_bytes);
    void *to = bytes ? connection->data + offset : cell->payload;
    const bool streams = length >= WORTH_STREAMING && connection->stores.streams;
    if (streams)
        connection->burst = connection->claimed = 0;
    else
        note_burst(connection, bytes);
    if (streams)
        stores_stream(to, length, pack, source);
    else if (pack)
        pack((void *)source, to, length);
    else
        copy_bytes(to, source, length);
    publish(connection, cell, header, length,
            kind << CELL_KIND_SHIFT | (is_wide(connection) ? CELL_WIDE : 0) | offset / CACHE_LINE);
    if (length >= WORTH_WIDE) {
        wide_count(connection, length);
        stores_count(connection, length);
    }
    if (!streams)
        claim_ahead(connection, bytes);
    return WEIR_OK;
}

FLAT int ring_put(struct shm_connection *connection, enum cell_kind kind,
                  const struct transport_header *header, const void *payload, size_t length)
{
    return put(connection, kind, header, length, NULL, payload);
}

FLAT int ring_send_packed(struct connection *base, const struct transport_header *header,
                          size_t length, void (*pack)(void *context, void *to, size_t length),
                          void *context)
{
    struct shm_connection *connection = (struct shm_connection *)base;
    ASSERT(length <= TRANSPORT_MAX_PAYLOAD);
    const int status = put(connection, connection->message_place >> CELL_KIND_SHIFT, header, length,
                           pack, context);
    if (!status)
        connection->message_place = CELL_MESSAGE;
    return status;
}

int shm_send(struct connection *base, const struct transport_header *header, const void *payload,
             size_t length)
{
    struct shm_connection *connection = (struct shm_connection *)base;
    if (length > TRANSPORT_MAX_PAYLOAD)
        return WEIR_EINVAL;
    const int status = put(connection, connection->message_place >> CELL_KIND_SHIFT, header, length,
                           NULL, payload);
    if (!status)
        connection->message_place = CELL_MESSAGE;
    return status;
}

ASIDE FLAT static int send_any(struct shm_connection *connection,
                               const struct transport_header *header, const void *payload,
                               size_t length, unsigned flags)
{
    const int status = shm_send(&connection->base, header, payload, length);
    if (flags & TRANSPORT_URGENT && !status) {
        connection->urgent = true;
        connection->urgent_cells = connection->cells_sent;
        connection_watch(connection);
    }
    return status;
}

bool shm_send_small(struct connection *base, const struct transport_header *header,
                    const void *payload, size_t length)
{
    struct shm_connection *connection = (struct shm_connection *)base;
    if (UNLIKELY(length > SHM_CELL_INLINE || connection->status ||
                 connection->cells_sent - connection->cells_freed >= SHM_CELLS))
        return false;
    struct shm_cell *cell = ring_free_cell(connection);
    copy_small(cell->payload, payload, length);
    publish(connection, cell, header, length, connection->message_place);
    connection->message_place = CELL_MESSAGE;
    return true;
}

FLAT int ring_send(struct connection *base, const struct transport_header *header,
                   const void *payload, size_t length, unsigned flags)
{
    if (!flags && shm_send_small(base, header, payload, length))
        return WEIR_OK;
    return send_any((struct shm_connection *)base, header, payload, length, flags);
}
