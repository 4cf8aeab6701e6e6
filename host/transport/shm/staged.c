/*
 * Two copies, where cross-memory attach is refused. The side that has the data sends it
 * through its ring, one operation at a time, and the side that receives the last piece finishes the
 * operation.
 */
#include <string.h>

#include "host/transport/shm/internal.h"

enum { PIECES_PER_STEP = 8 };

static bool pump(struct shm_connection *connection, struct pump *pump, enum cell_kind kind,
                 uint64_t number, const char *data, uint64_t length)
{
    if (pump->number != number)
        *pump = (struct pump){.number = number};
    int pieces = 0;
    for (; pieces < PIECES_PER_STEP && pump->offset < length; pieces++) {
        const size_t size = smaller(TRANSPORT_MAX_PAYLOAD, length - pump->offset);
        const struct transport_header header = {{number, pump->offset, 0}};
        if (ring_put(connection, kind, &header, data + pump->offset, size))
            break;
        pump->offset += size;
        if (transport_of(connection)->staged_bytes)
            *transport_of(connection)->staged_bytes += size;
    }
    pump->sent = pump->offset >= length;
    return pieces > 0;
}

/* An older operation can become staged while a newer one is under way; it waits its turn. */
static uint64_t due(const struct pump *pump, struct shm_channel *channel, uint64_t number)
{
    return descriptor_is(descriptor_of(channel, pump->number), pump->number, PHASE_STAGED)
               ? pump->number
               : number;
}

bool staged_send_write(struct shm_connection *connection, uint64_t number,
                       const struct transport_operation *operation)
{
    for (const uint64_t turn = due(&connection->write_pump, connection->out, number); number < turn;
         number++)
        operation = operation->next;
    return descriptor_is(descriptor_of(connection->out, number), number, PHASE_STAGED) &&
           pump(connection, &connection->write_pump, CELL_STAGED_WRITE, number, operation->local,
                operation->length);
}

bool staged_send_read(struct shm_connection *connection, uint64_t number)
{
    struct pump *state = &connection->read_pump;
    number = due(state, connection->in, number);
    struct shm_descriptor *descriptor = descriptor_of(connection->in, number);
    /* Once its last piece has left, the initiator may reuse the descriptor at any moment. */
    if (staged_read_has_left(connection, number) ||
        !descriptor_is(descriptor, number, PHASE_STAGED))
        return false;
    const uint64_t address = descriptor->remote, length = descriptor->length;
    if (!key_allows(transport_of(connection)->segment, descriptor->key, TRANSPORT_READ, address,
                    length)) {
        descriptor_enter(descriptor, PHASE_FAILED);
        return true;
    }
    return pump(connection, state, CELL_STAGED_READ, number, pointer_to(address), length);
}

/* Where an operation's data belongs on this side, or NULL if it may not come. */
static char *destination(struct shm_connection *connection, enum cell_kind kind, uint64_t number,
                         const struct shm_descriptor *descriptor, uint64_t *length)
{
    if (kind == CELL_STAGED_WRITE) {
        const uint64_t address = descriptor->remote;
        *length = descriptor->length;
        return key_allows(transport_of(connection)->segment, descriptor->key, TRANSPORT_WRITE,
                          address, *length)
                   ? pointer_to(address)
                   : NULL;
    }
    if (number <= connection->completed || number > connection->published)
        return NULL;
    const struct transport_operation *operation = connection->first;
    for (uint64_t at = connection->completed + 1; at < number; at++)
        operation = operation->next;
    *length = operation->length;
    return operation->kind == TRANSPORT_READ ? operation->local : NULL;
}

ASIDE void staged_receive(struct shm_connection *connection, enum cell_kind kind,
                          const struct transport_header *header, const void *payload, size_t length)
{
    const uint64_t number = header->word[0], offset = header->word[1];
    struct shm_channel *channel = kind == CELL_STAGED_WRITE ? connection->in : connection->out;
    if (!channel || !descriptor_is(descriptor_of(channel, number), number, PHASE_STAGED))
        return; /* it has failed, and the connection is ending */
    struct shm_descriptor *descriptor = descriptor_of(channel, number);
    uint64_t total;
    char *data = destination(connection, kind, number, descriptor, &total);
    if (!data || offset > total || length > total - offset) {
        descriptor_enter(descriptor, PHASE_FAILED);
        return;
    }
    memcpy(data + offset, payload, length);
    if (offset + length == total)
        descriptor_enter(descriptor, PHASE_DONE);
}
