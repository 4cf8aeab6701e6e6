/*
 * Writes, reads and atomics. The initiator describes each in its channel, and whichever side is
 * polling carries it out. A descriptor is reused once its operation has completed and the target
 * has had its immediate, so operations without one need no target at all.
 */
#include <string.h>

#include "host/base/idle.h"
#include "host/transport/shm/internal.h"
#include "host/transport/shm/stores.h"

/* A polling target takes a small write for less than a system call costs: give it the chance. */
enum { INLINE_GRACE_POLLS = 64 };

static bool is_atomic(uint32_t kind)
{
    return kind == TRANSPORT_FETCH_ADD || kind == TRANSPORT_COMPARE_SWAP;
}

static enum operation_phase describe(struct shm_descriptor *descriptor, uint64_t number,
                                     const struct transport_operation *operation)
{
    descriptor->kind = operation->kind;
    descriptor->immediate = operation->immediate;
    descriptor->key = operation->key;
    descriptor->flags = operation->flags;
    descriptor->local = (uintptr_t)operation->local + (operation->layout ? 0 : operation->offset);
    descriptor->remote = operation->remote;
    descriptor->length = operation->length;
    if (is_atomic(operation->kind)) {
        descriptor->operand = operation->operand;
        descriptor->compare = operation->compare;
        return PHASE_ATOMIC;
    }
    if (operation->kind != TRANSPORT_WRITE && operation->kind != TRANSPORT_READ)
        return PHASE_FAILED;
    if (operation->length == 0)
        return PHASE_DONE;
    descriptor->is_strided = operation->layout;
    if (is_inline_write(operation->kind, operation->length)) {
        span_copy((struct span){.base = (uintptr_t)descriptor->bytes},
                  (struct span){operation->layout, (uintptr_t)operation->local, operation->offset},
                  operation->length);
    } else if (operation->layout) {
        descriptor->layout = (uintptr_t)operation->layout;
        descriptor->offset = operation->offset;
    }
    const uint32_t chunks = chunk_count(operation->length);
    atomic_store_explicit(&descriptor->unfinished, chunks, memory_order_relaxed);
    atomic_store_explicit(&descriptor->claim, number << 32 | chunks, memory_order_relaxed);
    return PHASE_DIRECT;
}

static bool has_ended(uint64_t state)
{
    return (state & PHASE_MASK) == PHASE_DONE || (state & PHASE_MASK) == PHASE_GIVEN_UP;
}

static bool owes_immediate(uint64_t state)
{
    return state & STATE_IMMEDIATE && (state & PHASE_MASK) != PHASE_GIVEN_UP;
}

static bool descriptor_is_free(struct shm_connection *connection)
{
    if (connection->published - connection->retired < SHM_DESCRIPTORS)
        return true;
    const uint64_t delivered =
        atomic_load_explicit(&connection->out->delivered, memory_order_acquire);
    while (connection->retired < connection->completed) {
        const uint64_t number = connection->retired + 1;
        if (number > delivered &&
            owes_immediate(descriptor_state(descriptor_of(connection->out, number))))
            break;
        connection->retired = number;
    }
    return connection->published - connection->retired < SHM_DESCRIPTORS;
}

static void publish(struct shm_connection *connection)
{
    for (struct transport_operation *operation; (operation = connection->unpublished);) {
        if ((operation->flags & TRANSPORT_FENCE &&
             connection->completed != connection->published) ||
            !descriptor_is_free(connection)) {
            ring_set_blocked(connection);
            return;
        }
        const uint64_t number = ++connection->published;
        ASSERT(connection->retired <= connection->completed &&
               number - connection->retired <= SHM_DESCRIPTORS);
        struct shm_descriptor *descriptor = descriptor_of(connection->out, number);
        const enum operation_phase phase = describe(descriptor, number, operation);
        if (phase == PHASE_DIRECT && operation->length > TRANSPORT_MAX_PAYLOAD)
            transport_of(connection)->crowded = idle_is_taking_turns();
        uint64_t state = number << STATE_NUMBER_SHIFT | phase;
        descriptor->cells_before = (uint32_t)operation->scratch[0];
        if (operation->flags & TRANSPORT_IMMEDIATE) {
            state |= STATE_IMMEDIATE;
            if (operation->flags & TRANSPORT_URGENT)
                connection->urgent_operation = number;
        }
        atomic_store_explicit(&descriptor->state, state, memory_order_release);
        ring_doorbell_if_cold(connection);
        connection->unpublished = operation->next;
    }
}

static int step_as_initiator(struct shm_connection *connection);

void operations_submit(struct connection *base, struct transport_operation *operation)
{
    struct shm_connection *connection = (struct shm_connection *)base;
    operation->next = NULL;
    operation->scratch[0] = connection->cells_sent;
    if (connection->first)
        connection->last->next = operation;
    else
        connection->first = operation;
    connection->last = operation;
    if (!connection->unpublished)
        connection->unpublished = operation;
    if (!connection->status)
        publish(connection);
    /* MPI libraries copy a message to oneself within the call, and programs lean on that. */
    if (UNLIKELY(connection->peer == transport_of(connection)->segment))
        while (!connection->status && step_as_initiator(connection))
            continue;
    connection_work(connection);
    connection_watch(connection);
}

static void fail_access(struct shm_connection *connection)
{
    connection_fail(connection, WEIR_EACCESS,
                    "took part in a transfer that named unmapped memory, a wrong key or an address "
                    "out of bounds; check the buffers and their lengths");
}

/* Makes the peer report the operation's end before whatever message is sent from now on. */
static void note_end(struct shm_connection *connection)
{
    connection->message_place = CELL_MESSAGE_AFTER_END << CELL_KIND_SHIFT;
}

static int complete(struct shm_connection *connection)
{
    int count = 0;
    while (connection->completed < connection->published && count < SHM_DESCRIPTORS) {
        struct shm_descriptor *descriptor =
            descriptor_of(connection->out, connection->completed + 1);
        const uint64_t phase = descriptor_state(descriptor) & PHASE_MASK;
        if (phase == PHASE_FAILED)
            fail_access(connection);
        if (!has_ended(phase))
            break;
        struct transport_operation *operation = connection->first;
        ASSERT(operation && operation != connection->unpublished);
        connection->first = operation->next;
        connection->completed++;
        connection->polls_waited = 0;
        if (is_atomic(operation->kind))
            operation->result = descriptor->result;
        note_end(connection);
        operation->done(operation, phase == PHASE_DONE ? WEIR_OK : WEIR_EAGAIN);
        count++;
    }
    return count;
}

static int deliver(struct shm_connection *connection)
{
    struct shm_transport *transport = transport_of(connection);
    int count = 0;
    while (connection->in && count < SHM_DESCRIPTORS && operations_incoming(connection)) {
        struct shm_descriptor *descriptor = descriptor_of(connection->in, connection->served + 1);
        const uint64_t state = descriptor_state(descriptor), number = state >> STATE_NUMBER_SHIFT;
        if (number != connection->served + 1) {
            /* The initiator has finished these alone, and has reused their descriptors. */
            connection->served = larger(connection->served + 1, number - SHM_DESCRIPTORS);
            count++;
            continue;
        }
        if ((state & PHASE_MASK) == PHASE_FAILED)
            fail_access(connection);
        if (!has_ended(state))
            break;
        if (owes_immediate(state)) {
            if ((int32_t)(connection->cells_read - descriptor->cells_before) < 0)
                break;
            const uint32_t value = descriptor->immediate;
            /* The ring gets ready to compete for such payloads. */
            if (descriptor->kind == TRANSPORT_READ && !idle_is_taking_turns()) {
                stores_count(connection, descriptor->length);
                wide_count(connection, smaller(descriptor->length, SHM_WIDE_BYTES));
            }
            atomic_store_explicit(&connection->in->delivered, number, memory_order_release);
            note_end(connection);
            transport->handlers->immediate(transport->context, &connection->base, value);
        }
        connection->served = number;
        count++;
    }
    return count;
}

int operations_settle(struct shm_connection *connection)
{
    const int delivered = deliver(connection);
    return delivered + complete(connection);
}

/* deliver() counts its skips too, so one round may not reach every descriptor. */
void operations_catch_up(struct shm_connection *connection)
{
    while (deliver(connection) == SHM_DESCRIPTORS) {
    }
    complete(connection);
}

static void execute_atomic(struct shm_connection *connection, struct shm_descriptor *descriptor)
{
    const uint64_t address = descriptor->remote;
    if (address % sizeof(uint64_t) ||
        !key_allows(transport_of(connection)->segment, descriptor->key, TRANSPORT_FETCH_ADD,
                    address, sizeof(uint64_t))) {
        descriptor_enter(descriptor, PHASE_FAILED);
        return;
    }
    _Atomic uint64_t *word = pointer_to(address);
    uint64_t old = descriptor->compare;
    if (descriptor->kind == TRANSPORT_FETCH_ADD)
        old = atomic_fetch_add(word, descriptor->operand);
    else
        atomic_compare_exchange_strong(word, &old, descriptor->operand);
    descriptor->result = old;
    descriptor_enter(descriptor, PHASE_DONE);
}

/* Does all the cheap work that the peer's operations need, and at most one bulk copy. */
static int step_as_target(struct shm_connection *connection)
{
    int count = 0;
    for (uint64_t number = connection->served + 1;; number++) {
        struct shm_descriptor *descriptor = descriptor_of(connection->in, number);
        const uint64_t state = descriptor_state(descriptor);
        if (state >> STATE_NUMBER_SHIFT != number)
            return count;
        switch (state & PHASE_MASK) {
        case PHASE_ATOMIC:
            execute_atomic(connection, descriptor);
            count++;
            break;
        case PHASE_DIRECT: {
            const bool cheap = is_inline_write(descriptor->kind, descriptor->length);
            if (attach_step(connection, number, NULL)) {
                count++;
                if (!cheap)
                    return count;
            }
            break;
        }
        default:
            break;
        }
    }
}

static int step_as_initiator(struct shm_connection *connection)
{
    const struct transport_operation *operation = connection->first;
    for (uint64_t number = connection->completed + 1; number <= connection->published; number++) {
        struct shm_descriptor *descriptor = descriptor_of(connection->out, number);
        const uint64_t phase = descriptor_state(descriptor) & PHASE_MASK;
        if (phase == PHASE_DIRECT) {
            if (is_inline_write(operation->kind, operation->length) &&
                connection->polls_waited++ < INLINE_GRACE_POLLS &&
                !atomic_load_explicit(&connection->out->cold, memory_order_relaxed))
                return 0;
            if (attach_step(connection, number, operation))
                return 1;
        } else if (phase == PHASE_EMULATED) {
            emulated_start(connection, number, operation);
        }
        operation = operation->next;
    }
    return 0;
}

int operations_progress(struct shm_connection *connection)
{
    /* Report first: the caller may have something better to do than the next copy. */
    int count = operations_settle(connection);
    if (connection->status)
        return count;
    publish(connection);
    if (count)
        return count;
    /* Each side takes its own operations first, so that two streams do not share every copy. */
    count = step_as_initiator(connection);
    if (!count && connection->in)
        count = step_as_target(connection);
    if (UNLIKELY(connection->emulation))
        count += emulated_progress(connection);
    return count ? count + operations_settle(connection) : 0;
}

void operations_abandon(struct shm_connection *connection, int status)
{
    connection->completed = connection->published;
    for (struct transport_operation *operation; (operation = connection->first);) {
        connection->first = connection->unpublished = operation->next;
        operation->done(operation, status);
    }
}
