/*
 * Two copies, where cross-memory attach is refused. The initiator gives the emulation a shadow of
 * the operation, whose frames go through the rings, and ends the descriptor when the shadow ends.
 * Order and immediates stay with the descriptors, so the emulation runs no handler of the caller's.
 */
#include <stdlib.h>

#include "host/transport/emulation/emulation.h"
#include "host/transport/shm/internal.h"

struct shadow {
    struct transport_operation operation;
    struct shm_descriptor *descriptor;
    uint64_t number;
};

struct shm_emulation {
    struct emulation base;
    struct shm_connection *connection;
    struct shadow shadows[SHM_DESCRIPTORS];
};

static struct shm_connection *connection_of(struct emulation *emulation)
{
    return ((struct shm_emulation *)emulation)->connection;
}

static int send_frame(struct emulation *emulation, const struct transport_header *frame,
                      const void *data, size_t length)
{
    struct shm_connection *connection = connection_of(emulation);
    const int status = ring_put(connection, CELL_FRAME, frame, data, length);
    if (!status && transport_of(connection)->staged_bytes)
        *transport_of(connection)->staged_bytes += length;
    return status;
}

static bool allows(struct emulation *emulation, uint32_t key, enum transport_kind kind,
                   uint64_t address, uint64_t length)
{
    return key_allows(transport_of(connection_of(emulation))->segment, key, kind, address, length);
}

static void ignore_immediate(struct emulation *emulation, uint32_t value)
{
    (void)emulation, (void)value;
}

/* NULL, and the connection ends, if there is no memory for it. */
static struct shm_emulation *emulation_for(struct shm_connection *connection)
{
    static const struct emulation_hooks hooks = {send_frame, allows, ignore_immediate,
                                                 TRANSPORT_MAX_PAYLOAD, NULL};
    if (connection->emulation)
        return connection->emulation;
    struct shm_emulation *emulation = connection->emulation = calloc(1, sizeof *emulation);
    if (!emulation) {
        connection_fail(connection, WEIR_ENOMEM,
                        "cannot be served: this process is out of memory; raise `ulimit -v`");
        return NULL;
    }
    emulation_init(&emulation->base, &hooks);
    emulation->connection = connection;
    return emulation;
}

static void on_shadow_done(struct transport_operation *operation, int status)
{
    descriptor_enter(((struct shadow *)operation)->descriptor, status ? PHASE_FAILED : PHASE_DONE);
}

void emulated_start(struct shm_connection *connection, uint64_t number,
                    const struct transport_operation *operation)
{
    struct shm_emulation *emulation = emulation_for(connection);
    if (!emulation)
        return;
    struct shadow *shadow = &emulation->shadows[number % SHM_DESCRIPTORS];
    if (shadow->number == number)
        return;
    *shadow = (struct shadow){*operation, descriptor_of(connection->out, number), number};
    shadow->operation.done = on_shadow_done;
    shadow->operation.flags = 0;
    emulation_submit(&emulation->base, &shadow->operation);
}

/* A refusal ends the connection through its descriptor, so that earlier operations still count. */
static void check_status(struct shm_connection *connection)
{
    struct emulation *emulation = &connection->emulation->base;
    const int status = emulation_status(emulation);
    if (status == WEIR_EACCESS)
        emulation_abandon(emulation, status);
    else if (status)
        connection_fail(connection, status, emulation_reason(emulation));
}

int emulated_progress(struct shm_connection *connection)
{
    const int count = emulation_progress(&connection->emulation->base);
    check_status(connection);
    return count;
}

ASIDE void emulated_receive(struct shm_connection *connection, const struct transport_header *frame,
                            const void *data, size_t length)
{
    struct shm_emulation *emulation = emulation_for(connection);
    if (!emulation)
        return;
    emulation_receive(&emulation->base, frame, data, length);
    check_status(connection);
}
