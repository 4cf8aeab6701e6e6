/*
 * Opening, closing and polling. A poll looks at the channels that have been busy lately. The others
 * are cold, and their senders ring a doorbell, so an idle poll costs the same with any number of
 * peers.
 */
#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <unistd.h>

#include "host/transport/shm/internal.h"

/* A cold channel costs one message some 200 ns; a hot one costs each poll about two. */
enum { POLLS_PER_SWEEP = 32, POLLS_TO_COOL = 4096 };

static inline int read_channel(struct shm_transport *transport, struct shm_connection *connection)
{
    const int count = ring_next(connection) ? ring_drain(connection) : 0;
    if (UNLIKELY(operations_incoming(connection))) {
        connection_work(connection);
        connection->last_heard = transport->polls;
    }
    return count;
}

static void make_cold(struct shm_transport *transport, uint32_t place)
{
    struct shm_connection *connection = transport->hot[place];
    ASSERT(place < transport->hot_count && connection->hot);
    transport->hot[place] = transport->hot[--transport->hot_count];
    connection->hot = false;
    atomic_store(&connection->in->cold, 1);
    /* Look at it once more, for what was sent while it was hot. */
    atomic_fetch_or(&transport->segment->doorbell, UINT64_C(1) << connection->in_index % 64);
    connection_watch(connection);
}

/* The last to speak stays, however long its next message takes. */
static void cool_down(struct shm_transport *transport)
{
    uint64_t latest = 0;
    for (uint32_t i = 0; i < transport->hot_count; i++)
        latest = larger(latest, transport->hot[i]->last_heard);
    bool spared = false;
    for (uint32_t i = transport->hot_count; i-- > 0;) {
        const uint64_t heard = transport->hot[i]->last_heard;
        if (heard == latest && !spared)
            spared = true;
        else if (transport->polls - heard >= POLLS_TO_COOL)
            make_cold(transport, i);
    }
    transport->next_cooling = transport->polls + POLLS_TO_COOL;
}

static void make_hot(struct shm_transport *transport, struct shm_connection *connection)
{
    ASSERT(!connection->hot && !connection->ended && connection->in);
    if (transport->hot_count == SHM_HOT) {
        uint32_t quietest = 0;
        for (uint32_t i = 1; i < SHM_HOT; i++)
            if (transport->hot[i]->last_heard < transport->hot[quietest]->last_heard)
                quietest = i;
        make_cold(transport, quietest);
    }
    transport->hot[transport->hot_count++] = connection;
    connection->hot = true;
    connection->last_heard = transport->polls;
    atomic_store_explicit(&connection->in->cold, 0, memory_order_relaxed);
}

static int visit_channel(struct shm_transport *transport, uint32_t index)
{
    struct shm_connection *connection = transport->inbound[index];
    const bool is_new = !connection;
    if (is_new && !(connection = accept_channel(transport, index)))
        return 0;
    if (connection->ended)
        return 0;
    connection_check_left(connection);
    wide_serve(connection);
    if (connection->hot || !(ring_next(connection) || operations_incoming(connection)))
        return is_new;
    make_hot(transport, connection);
    return 1 + read_channel(transport, connection);
}

__attribute__((noinline)) static int answer_doorbell(struct shm_transport *transport)
{
    int count = 0;
    uint64_t bits =
        atomic_exchange_explicit(&transport->segment->doorbell, 0, memory_order_acquire);
    for (const uint32_t used = channels_used(transport); bits; bits &= bits - 1)
        for (uint32_t index = (uint32_t)__builtin_ctzll(bits); index < used; index += 64)
            count += visit_channel(transport, index);
    return count;
}

__attribute__((noinline)) static int sweep(struct shm_transport *transport)
{
    const uint32_t used = channels_used(transport);
    transport->next_sweep = transport->polls + POLLS_PER_SWEEP;
    if (transport->polls >= transport->next_cooling)
        cool_down(transport);
    if (++transport->sweep >= used)
        transport->sweep = 0;
    return used ? visit_channel(transport, transport->sweep) : 0;
}

__attribute__((noinline)) static int work(struct shm_transport *transport)
{
    int count = 0;
    struct shm_connection *next = LIST_FIRST(&transport->working);
    LIST_INIT(&transport->working);
    for (struct shm_connection *connection; (connection = next);) {
        next = LIST_NEXT(connection, among_working);
        if (!connection->status)
            count += operations_progress(connection);
        if (connection->status) {
            connection_finish(connection);
            count++;
        }
        connection->working = false;
        if (connection->first ||
            (!connection->ended && connection->in && operations_incoming(connection)))
            connection_work(connection);
    }
    return count;
}

FLAT static int shm_poll(struct transport *base)
{
    struct shm_transport *transport = (struct shm_transport *)base;
    int count = 0;
    for (uint32_t i = 0; i < transport->hot_count; i++)
        count += read_channel(transport, transport->hot[i]);
    if (UNLIKELY(atomic_load_explicit(&transport->segment->doorbell, memory_order_relaxed)))
        count += answer_doorbell(transport);
    if (UNLIKELY(++transport->polls >= transport->next_sweep))
        count += sweep(transport);
    if (!LIST_EMPTY(&transport->working))
        count += work(transport);
    if (!count && transport->last_addressed)
        ring_claim_more(transport->last_addressed);
    return count;
}

int shm_glance(struct transport *base, bool may_linger, struct connection **found)
{
    struct shm_transport *transport = (struct shm_transport *)base;
    bool has_more = false;
    transport->polls++;
    for (uint32_t i = 0; i < transport->hot_count; i++) {
        struct shm_connection *connection = transport->hot[i];
        *found = &connection->base;
        if (ring_next(connection) || (may_linger && ring_linger(connection)))
            return 1;
        has_more |= operations_incoming(connection);
    }
    return -(has_more || !LIST_EMPTY(&transport->working) ||
             atomic_load_explicit(&transport->segment->doorbell, memory_order_relaxed));
}

void shm_read_first(struct connection *base)
{
    struct shm_connection *connection = (struct shm_connection *)base;
    struct shm_connection **hot = transport_of(connection)->hot, **place = hot;
    ASSERT(connection->hot);
    while (*place != connection)
        place++;
    *place = *hot;
    *hot = connection;
}

static void shm_rearm(struct transport *base)
{
    char byte;
    for (int i = 0; i < SHM_CHANNELS && recv(base->wake_fd, &byte, 1, MSG_DONTWAIT) >= 0; i++) {
    }
    /* The owner is about to sleep, so the sweep will not come round. */
    atomic_store(&((struct shm_transport *)base)->segment->doorbell, UINT64_MAX);
}

/* Messages that were sent lie in their receivers' segments already. */
static void shm_close(struct transport *base)
{
    struct shm_transport *transport = (struct shm_transport *)base;
    struct shm_segment *segment = transport->segment;
    if (segment) {
        atomic_store(&segment->closed, 1);
        while (!LIST_EMPTY(&transport->connections))
            connection_close(&LIST_FIRST(&transport->connections)->base);
        channels_await_copies(transport);
        channels_close(transport);
        if (transport->room)
            munmap(transport->room, SHM_ROOM_BYTES);
        if (transport->exported)
            munmap(transport->exported, segment->exported_bytes);
        segment_leave(segment);
    }
    if (transport->liveness)
        shmdt(transport->liveness);
    if (base->wake_fd >= 0)
        close(base->wake_fd);
    witnesses_close(transport);
    table_destroy(transport->connections_by_identity);
    free(transport->regions);
    free(transport);
}

static void *shm_exported_memory(const struct transport *transport)
{
    return ((const struct shm_transport *)transport)->exported;
}

static const struct transport_sharing sharing = {
    shm_exported_memory, shm_peer_memory, shm_revisit, shm_defer,
    shm_all_read,        shm_describe,    shm_process, shm_process_lives,
};

static const struct transport_ops shm_ops = {
    .expect = witness_open,
    .connect = connection_open,
    .disconnect = connection_close,
    .send = ring_send,
    .send_packed = ring_send_packed,
    .submit = operations_submit,
    .register_memory = keys_register,
    .deregister_memory = keys_deregister,
    .set_layout = keys_set_layout,
    .sharing = &sharing,
    .poll = shm_poll,
    .tick = watch_tick,
    .rearm = shm_rearm,
    .close = shm_close,
};

static int set_up(struct shm_transport *transport, const struct shm_config *shm)
{
    TAILQ_INIT(&transport->witnesses);
    TAILQ_INIT(&transport->verdicts);
    if (!(transport->regions = malloc(SHM_KEYS * sizeof *transport->regions)) ||
        !(transport->connections_by_identity = map_create()) ||
        !(transport->witnesses_by_identity = map_create()))
        return FAIL(WEIR_ENOMEM, "out of memory for the shm transport");
    int status = segment_create(shm->exported_bytes, &transport->segment);
    if (status)
        return status;
    struct shm_segment *segment = transport->segment;
    segment->identity = transport->base.contact.identity;
    segment->single_copy = shm->single_copy;
    if ((status = liveness_create(&segment->liveness, &transport->liveness)) ||
        (status = channels_open(transport)))
        return status;
    if (shm->exported_bytes &&
        !(transport->exported = segment_map(segment, SHM_EXPORTED_OFFSET, shm->exported_bytes)))
        return map_error("this endpoint's shared memory");
    const uint32_t id = htole32((uint32_t)segment->id);
    memcpy(transport->base.contact.route, &id, sizeof id);
    if (shm->single_copy)
        attach_allow_siblings();
    return wake_socket_open(&segment->wake_socket, &transport->base.wake_fd);
}

int shm_transport_open(const struct transport_config *config, const struct shm_config *shm,
                       struct transport **result)
{
    struct shm_transport *transport = calloc(1, sizeof *transport);
    if (!transport)
        return FAIL(WEIR_ENOMEM, "out of memory for the shm transport");
    transport->base = (struct transport){&shm_ops, "shm",         {config->identity, {0}},
                                         -1,       .tries = true, .is_shm = true};
    transport->handlers = config->handlers;
    transport->context = config->context;
    transport->staged_bytes = shm->staged_bytes;
    const int status = set_up(transport, shm);
    if (status)
        shm_close(&transport->base);
    else
        *result = &transport->base;
    return status;
}
