/*
 * Reads of middling size between two sides that are both polling. Cross-memory attach costs
 * microseconds before it copies, so two copies through the ring, one on each core, can be quicker.
 * The initiator invites the target to send the data, and takes that back unless it answers soon.
 *
 * Which way wins depends on how far apart the cores are, and on whether the target tends to be
 * there. So the initiator times both, and now and then tries the slower again.
 */
#include "host/transport/shm/internal.h"

enum {
    LEAST_CLASS_BYTES = 32 * 1024,
    MOST_BYTES = LEAST_CLASS_BYTES << (SHM_SIZE_CLASSES - 1),
    READS_PER_TRIAL = 64,
    PATIENCE_NS = 1500,
    FIXED_COST_BYTES = 16 * 1024, /* makes the times of different sizes in a class comparable */
};

_Static_assert(MOST_BYTES <= SHM_WIDE_BYTES / 2, "a read fits a wide ring that is not empty");

static struct read_times *times_of(struct shm_connection *connection, size_t length)
{
    size_t index = 0;
    while (length > (size_t)LEAST_CLASS_BYTES << index)
        index++;
    return &connection->read_times[index];
}

static bool fits_ring(const struct shm_connection *connection, size_t length)
{
    const bool wide = atomic_load_explicit(&connection->in->wide, memory_order_relaxed);
    return length <= (wide ? MOST_BYTES : SHM_DATA_BYTES / 2);
}

bool invitation_is_due(struct shm_connection *connection, uint64_t number,
                       const struct transport_operation *operation)
{
    /* Outside a poll the caller may be about to compute, and in a stream both sides have work. */
    if (!transport_of(connection)->polling || number != connection->completed + 1 ||
        !connection->in || connection->peer == transport_of(connection)->segment ||
        transport_of(connection)->crowded || !fits_ring(connection, operation->length))
        return false;
    struct read_times *times = times_of(connection, operation->length);
    /* The first read after a change of ways finds the caches cold, so a trial is two. */
    const bool is_trial = ++times->reads % READS_PER_TRIAL >= READS_PER_TRIAL - 2;
    const bool invites = (times->cost[true] <= times->cost[false]) != is_trial;
    connection->timed = (struct timed_read){number, now_ns(), invites};
    return invites;
}

/* A cost falls at once and rises slowly, since chance only ever makes a read slower. */
void invitation_learn(struct shm_connection *connection, size_t length)
{
    const uint64_t sample =
        (now_ns() - connection->timed.start) * 1024 / (length + FIXED_COST_BYTES) + 1;
    uint32_t *cost = &times_of(connection, length)->cost[connection->timed.invited];
    *cost = (uint32_t)smaller(sample, *cost ? *cost + *cost / 8 + 1 : UINT32_MAX / 2);
}

/* Both sides may try to end the invitation, and one succeeds. */
static bool settle(struct shm_descriptor *descriptor, enum operation_phase phase)
{
    uint64_t state = descriptor_state(descriptor);
    return (state & PHASE_MASK) == PHASE_INVITED &&
           atomic_compare_exchange_strong(&descriptor->state, &state,
                                          (state & ~(uint64_t)PHASE_MASK) | phase);
}

void invitation_expire(struct shm_connection *connection, struct shm_descriptor *descriptor)
{
    if (now_ns() - connection->timed.start > PATIENCE_NS)
        settle(descriptor, PHASE_DIRECT);
}

/* It sends all of the data or none, so that neither side then needs the other. */
void invitation_answer(struct shm_connection *connection, uint64_t number)
{
    struct shm_descriptor *descriptor = descriptor_of(connection->in, number);
    const bool accepts = number == connection->served + 1 && descriptor->kind == TRANSPORT_READ &&
                         ring_can_take(connection, descriptor->length);
    if (!settle(descriptor, accepts ? PHASE_STAGED : PHASE_DIRECT) || !accepts)
        return;
    connection->read_pump = (struct pump){.number = number, .invited = true};
    while (staged_send_read(connection, number)) {
    }
}
