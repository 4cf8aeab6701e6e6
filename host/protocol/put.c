/*
 * Progress while the receiver computes, with no thread. Its engine's posted table lies in shared
 * memory, under a lock. A sender whose RTS stays unread takes the lock, matches its own unread
 * messages in order, marks their headers, and writes the large payloads itself.
 *
 * It passes over a message that matches nothing. That keeps MPI's order: the message is looked at
 * again before any later one, and no receive that accepts it was there to be taken.
 */
#include <stdlib.h>

#include "engine/hashed.h"
#include "host/protocol/movement.h"
#include "host/protocol/sending.h"
#include "host/wire/shared_table.h"

enum { ROUNDS_PER_LOOK = 16 }; /* each takes two lines from the receiver's cache */

struct put_state {
    struct task task;
    struct peer *peer;
    uint32_t generation; /* of the table's lock, which changes with the receiver's calls */
    uint32_t rounds;     /* since that has changed, or the watch began */
    uint32_t patience;
    bool has_tried; /* with this generation, and every RTS */
    /* During a try. */
    struct hashed *table;
    int matches;
    bool needs_receiver; /* for some message that it has not read */
};

static const struct transport_sharing *sharing_of(const struct peer *peer)
{
    return peer->path->transport->ops->sharing;
}

static void put_done(struct transport_operation *operation, int status)
{
    const uint32_t receive = operation->immediate % (UINT32_C(1) << IMMEDIATE_SHIFT);
    struct request *send = movement_end(operation);
    if (!status) {
        send_finish(send, WEIR_OK);
    } else if (status == WEIR_EAGAIN) {
        const struct wire_rts rts = send_describe(send);
        worker_post(send->peer->worker, &send->peer->control,
                    &(union wire_header){.type = WIRE_GIVEN_UP, .id = receive}, &rts, sizeof rts,
                    TRANSPORT_URGENT);
    }
}

/* False if the receiver must fetch the payload. */
static bool put(struct request *send, uint64_t cookie)
{
    struct peer *peer = send->peer;
    const uint32_t key = (uint32_t)(cookie >> 32);
    uint64_t address;
    size_t capacity;
    struct movement *movement =
        send->length && !peer->connection->indirect && movement_is_possible(send, peer->path) &&
                sharing_of(peer)->describe(peer->connection, key, &address, &capacity)
            ? movement_create(send, TRANSPORT_WRITE, smaller(send->length, capacity), address, key,
                              put_done)
            : NULL;
    if (!movement)
        return false;
    movement->operation.flags |= TRANSPORT_IMMEDIATE;
    movement->operation.immediate = immediate_of(IMMEDIATE_RECEIVED, (uint32_t)cookie);
    movement_submit(movement);
    return true;
}

static void match_one(struct put_state *state, union wire_header *header, const void *payload)
{
    struct worker *worker = state->peer->worker;
    const struct match_entry entry = {header->tag, 0, worker->address.identity, 0};
    struct match_entry receive;
    if (!wire_is_header(header) || header->id || header->flags & WIRE_UNTAGGED ||
        !hashed_take_key(state->table, &entry, &receive))
        return;
    header->id = (uint32_t)receive.cookie;
    state->matches++;
    if (header->type == WIRE_RTS &&
        put(request_at(&worker->requests, ((const struct wire_rts *)payload)->send),
            receive.cookie))
        header->flags |= WIRE_SENDER_WRITES;
}

/* A race needs no answer from its sender: the other side reads what does not come. */
static bool needs_receiver(const union wire_header *header)
{
    if (header->type == WIRE_RTS)
        return !(header->flags & WIRE_SENDER_WRITES);
    if (header->type == WIRE_CTS || header->type == WIRE_FIN)
        return !(header->flags & WIRE_BY_CHOICE);
    return header->type != WIRE_EAGER && header->type != WIRE_MORE;
}

static bool visit(void *context, struct transport_header *raw, const void *payload)
{
    struct put_state *state = context;
    union wire_header *header = (union wire_header *)raw;
    match_one(state, header, payload);
    state->needs_receiver |= needs_receiver(header);
    return state->table->count > 0 || !state->needs_receiver;
}

static int try_to_match(struct put_state *state, struct shared_table *shared)
{
    struct peer *peer = state->peer;
    const uint64_t word = shared_table_word(shared);
    if (word >> 32 != state->generation) {
        state->generation = (uint32_t)(word >> 32);
        state->rounds = ROUNDS_PER_LOOK;
        state->has_tried = false;
    }
    if (state->has_tried || (state->rounds < state->patience && !peer->worker->in_service) ||
        !shared_table_try_lock(shared, word, sharing_of(peer)->process(peer->path->transport) + 1))
        return 0;
    state->table = (struct hashed *)shared->table;
    state->matches = 0;
    state->needs_receiver = false;
    sharing_of(peer)->revisit(peer->connection, visit, state);
    atomic_store_explicit(&shared->lock, word, memory_order_release);
    if (!state->needs_receiver)
        sharing_of(peer)->defer(peer->connection);
    state->has_tried = true;
    return state->matches;
}

static int watch(struct task *task)
{
    struct put_state *state = CONTAINER_OF(task, struct put_state, task);
    struct peer *peer = state->peer;
    struct shared_table *shared = NULL;
    if (peer->status || !peer->rendezvous_sends ||
        (++state->rounds % ROUNDS_PER_LOOK == 0 &&
         (sharing_of(peer)->all_read(peer->connection) ||
          !(shared = sharing_of(peer)->peer_memory(peer->connection)))))
        return 0;
    task_schedule(&peer->worker->tasks, task);
    return shared ? try_to_match(state, shared) : 0;
}

/* A receiver that is polling reads an RTS within the least patience. One in an exchange may be
 * late. */
static void on_sent(const struct request *send, const union wire_header *header)
{
    struct peer *peer = send->peer;
    struct put_state *state = peer->put;
    /* If our daemon dies, the peer stops reading, and would never learn which receives we took. */
    if (header->type != WIRE_RTS || peer->route || peer->worker->links.engine)
        return;
    const struct weir_layout *layout = buffer_layout(&send->buffer);
    const bool may_be_late = layout || peer->worker->keyed_receives;
    state->patience =
        movement_patience(may_be_late ? send->length : 0, layout ? layout->mean_block : 0);
    state->has_tried = false;
    if (!state->task.link)
        state->rounds = 0;
    task_schedule(&peer->worker->tasks, &state->task);
}

static bool open_state(struct peer *peer)
{
    if ((peer->put = malloc(sizeof *peer->put)))
        *peer->put = (struct put_state){.task.run = watch, .peer = peer};
    return peer->put != NULL;
}

static void close_state(struct peer *peer)
{
    task_cancel(&peer->put->task);
    free(peer->put);
}

const struct protocol put_protocol = {open_state, close_state, .sent = on_sent};

void put_on_given_up(struct peer *peer, const union wire_header *header, const void *payload,
                     size_t length)
{
    struct request *receive = request_find(&peer->worker->requests, header->id, REQUEST_FETCHING);
    if (receive && receive->peer == peer && length == sizeof(struct wire_rts))
        protocols_fetch(receive, payload, NULL);
    else
        peer_reject(peer, "the end of a transfer that was not under way");
}
