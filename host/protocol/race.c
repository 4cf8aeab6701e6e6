/*
 * The pipeline by choice, between two sides that are both polling. A read by cross-memory attach
 * costs microseconds before it copies, and more for each block, so two copies, one on each core,
 * can be quicker. But the sender may go away to compute. So when its pieces stop coming, the
 * receiver reads the rest after all. Both ways store the same bytes, and the first to finish wins:
 * a sender that finishes kills its key, which stops the read.
 *
 * Which way is quicker depends on how far apart the cores are, and on whether the sender tends to
 * be there. So the receiver times both, and now and then tries the slower again.
 */
#include <stdlib.h>

#include "host/base/idle.h"
#include "host/protocol/movement.h"
#include "host/protocol/receiving.h"

enum {
    LEAST_CLASS_BYTES = 32 * 1024,
    SIZE_CLASSES = 8, /* the last has no bound */
    BLOCK_CLASSES = 3,
    LARGE_BLOCK = 4096,
    LONGEST_CONTIGUOUS = 256 * 1024,
    FETCHES_PER_TRIAL = 64,
    PATIENCE_NS = 1500,
    FIXED_COST_BYTES = 16 * 1024, /* makes the times of different sizes in a class comparable */
};

struct times {
    uint32_t cost[2], fetches; /* by a read, and by the pipeline */
};

struct race_state {
    struct times times[BLOCK_CLASSES][SIZE_CLASSES];
    uint32_t heats; /* under way */
};

/* One payload, while it is timed. */
struct heat {
    struct task task;
    struct peer *peer;
    uint32_t receive, serial;
    struct wire_rts rts;
    uint32_t *cost;
    size_t length;
    uint64_t start, last_news, patience;
    uint32_t pieces_seen;
    bool may_read;
};

static bool open_state(struct peer *peer)
{
    return (peer->race = calloc(1, sizeof *peer->race)) != NULL;
}

static void close_state(struct peer *peer)
{
    free(peer->race);
}

static void read_done(struct transport_operation *operation, int status)
{
    struct request *receive = movement_end(operation);
    if (receive->offset == receive->length)
        receive_finish(receive);
    else if (!status)
        receive_finish_and_tell(receive);
    else if (status == WEIR_EAGAIN)
        worker_post(receive->peer->worker, &receive->peer->control,
                    &(union wire_header){.type = WIRE_WAKE}, NULL, 0, TRANSPORT_URGENT);
}

static bool read_the_rest(struct heat *heat, struct request *receive)
{
    struct movement *movement =
        movement_create(receive, TRANSPORT_READ, receive->length - receive->offset,
                        heat->rts.address + receive->offset, heat->rts.key, read_done);
    if (!movement)
        return false;
    movement->operation.offset = receive->offset;
    movement_submit(movement);
    return true;
}

/* A cost falls at once and rises slowly, since chance only ever makes a transfer slower. */
static void learn(const struct heat *heat)
{
    const uint64_t sample = (now_ns() - heat->start) * 1024 / (heat->length + FIXED_COST_BYTES) + 1;
    *heat->cost =
        (uint32_t)smaller(sample, *heat->cost ? *heat->cost + *heat->cost / 8 + 1 : UINT32_MAX / 2);
}

static int watch(struct task *task)
{
    struct heat *heat = CONTAINER_OF(task, struct heat, task);
    struct peer *peer = heat->peer;
    struct request *receive = request_at(&peer->worker->requests, heat->receive);
    if ((receive->state != REQUEST_FETCHING && receive->state != REQUEST_MOVING) ||
        receive->operation != WEIR_RECEIVE || receive->serial != heat->serial || peer->status) {
        learn(heat);
        peer->race->heats--;
        free(heat);
        return 0;
    }
    task_schedule(&peer->worker->tasks, task);
    if (!heat->may_read)
        return 0;
    if (heat->pieces_seen != peer->pieces) {
        heat->pieces_seen = peer->pieces;
        heat->last_news = 0;
        return 0;
    }
    const uint64_t now = now_ns();
    if (!heat->last_news)
        heat->last_news = now;
    heat->may_read = now - heat->last_news <= heat->patience || !read_the_rest(heat, receive);
    return !heat->may_read;
}

/* Zero if both buffers are contiguous. */
static size_t mean_block(const struct request *receive, const struct wire_rts *rts)
{
    const struct weir_layout *layout = buffer_layout(&receive->buffer);
    const size_t mine = layout ? layout->mean_block : 0;
    return mine && rts->mean_block ? smaller(mine, rts->mean_block) : mine + rts->mean_block;
}

static struct times *times_of(struct race_state *state, size_t length, size_t block)
{
    size_t size = 0;
    while (size < SIZE_CLASSES - 1 && length > (size_t)LEAST_CLASS_BYTES << size)
        size++;
    return &state->times[!block ? 0 : block < LARGE_BLOCK ? 1 : 2][size];
}

static bool enter(struct request *receive, const struct wire_rts *rts)
{
    struct peer *peer = receive->peer;
    const size_t block = mean_block(receive, rts);
    /* Outside a poll the caller may be about to compute, in a stream both sides have work, and on a
     * crowded core every wait is long. */
    if (!peer->worker->polling || !rts->key || peer->connection->indirect ||
        !movement_is_possible(receive, peer->path) ||
        peer->identity == peer->worker->address.identity ||
        (!block && (receive->length > LONGEST_CONTIGUOUS || peer->race->heats)) ||
        idle_is_taking_turns())
        return false;
    struct heat *heat = malloc(sizeof *heat);
    if (!heat)
        return false;
    struct times *times = times_of(peer->race, receive->length, block);
    /* The first transfer after a change of ways finds the caches cold, so a trial is two. */
    const bool is_trial = ++times->fetches % FETCHES_PER_TRIAL >= FETCHES_PER_TRIAL - 2;
    const bool pipes = (times->cost[true] <= times->cost[false]) != is_trial;
    const uint64_t now = now_ns();
    /* Waiting is worth a fraction of what the blocks would cost to read. */
    *heat = (struct heat){.task.run = watch,
                          .peer = peer,
                          .receive = receive->index,
                          .serial = receive->serial,
                          .rts = *rts,
                          .cost = &times->cost[pipes],
                          .length = receive->length,
                          .start = now,
                          .last_news = now,
                          .patience = PATIENCE_NS + (block ? 32 * receive->length / block : 0),
                          .pieces_seen = peer->pieces,
                          .may_read = pipes};
    peer->race->heats++;
    task_schedule(&peer->worker->tasks, &heat->task);
    if (pipes) {
        receive->marks |= REQUEST_RACING;
        receive_clear_to_send(receive);
    }
    return pipes;
}

const struct protocol race_protocol = {open_state, close_state, .fetch = enter};
