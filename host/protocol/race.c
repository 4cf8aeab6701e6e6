/*
 * The pipeline by choice, between two sides that are both polling. A read by cross-memory attach
 * costs microseconds before it copies, and more for each block, so two copies, one on each core,
 * can be quicker. But the sender may go away to compute. So when its pieces stop coming, the
 * receiver reads the rest after all. Both ways store the same bytes, and the first to finish wins:
 * a sender that finishes kills its key, which stops the read.
 *
 * Which way is quicker depends on how far apart the cores are, on whether the sender tends to be
 * there, and on what it does next: after a read, it must take its buffer back from our cache before
 * it can write to it. So the receiver times both ways, from one burst of payloads to the next, and
 * now and then tries the slower again.
 *
 * A receive that finds its RTS waiting is matched outside a poll. If its caller then computes, a
 * read is best, since the sender can carry that out alone. So it races only if such callers have a
 * record of polling at once.
 */
#include <stdlib.h>
#include <string.h>

#include "host/base/idle.h"
#include "host/protocol/movement.h"
#include "host/protocol/receiving.h"
#include "host/transport/shm/shm.h"

enum {
    LEAST_CLASS_BYTES = 32 * 1024,
    SIZE_CLASSES = 8,   /* the last has no bound */
    LARGE_BLOCK = 4096, /* a read of smaller ones never wins while the sender is there */
    FIRST_PAUSE = 4,    /* bursts between two trials; it doubles while they change nothing */
    LONGEST_PAUSE = 256,
    DISTANT_FACTOR = 4, /* by which a read costs more, roughly, between cores that share no cache */
    FIXED_COST_BYTES = 16 * 1024, /* makes the times of different sizes in a class comparable */
    LONGEST_AFTERMATH = 2, /* times a burst's own duration; any more is the application's work */
    FIRST_PROBATION = 2, /* prompt polls that make a record; it doubles with each disappointment */
    LONGEST_PROBATION = 1024,
};

#define PROMPT_NS (2 * MICROSECOND)

struct record {
    uint16_t prompt;    /* polls in a row */
    uint16_t probation; /* beyond the first */
};

struct times {
    uint32_t cost[2]; /* by a read, and by the pipeline */
    uint16_t bursts, pause;
    bool reads_win;
};

struct race_state {
    uint32_t heats; /* under way. A burst lasts while there are any, and they all go one way */
    uint32_t reads; /* of the rest */
    bool pipes, is_distant;
    uint32_t *cost; /* that the last burst is a sample of */
    uint64_t start, end, bytes;
    struct times times[2][2][SIZE_CLASSES]; /* by whether it is an exchange, and strided */

    struct record records[SIZE_CLASSES], *on_trial;
    struct task next_poll;
    uint64_t posted_at;
};

/* One payload. */
struct heat {
    struct task task;
    struct peer *peer;
    uint32_t receive, serial;
    struct wire_rts rts;
    uint32_t patience, silent_rounds;
    uint32_t pieces_seen;
    bool reads;
};

static bool is_trusted(const struct record *record)
{
    return record->prompt >= FIRST_PROBATION + record->probation;
}

static int note_poll(struct task *task)
{
    struct race_state *state = CONTAINER_OF(task, struct race_state, next_poll);
    struct record *record = state->on_trial;
    if (now_ns() - state->posted_at < PROMPT_NS) {
        record->prompt += record->prompt < 2 * LONGEST_PROBATION;
        return 0;
    }
    /* An interrupt now and then is no disappointment. */
    if (record->prompt == 2 * LONGEST_PROBATION)
        record->probation = 0;
    else if (is_trusted(record))
        record->probation =
            (uint16_t)smaller(2 * (size_t)record->probation + FIRST_PROBATION, LONGEST_PROBATION);
    record->prompt = 0;
    return 0;
}

static bool open_state(struct peer *peer)
{
    if (!(peer->race = calloc(1, sizeof *peer->race)))
        return false;
    peer->race->next_poll.run = note_poll;
    return true;
}

static void close_state(struct peer *peer)
{
    task_cancel(&peer->race->next_poll);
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

static int watch(struct task *task)
{
    struct heat *heat = CONTAINER_OF(task, struct heat, task);
    struct peer *peer = heat->peer;
    struct request *receive = request_at(&peer->worker->requests, heat->receive);
    if ((receive->state != REQUEST_FETCHING && receive->state != REQUEST_MOVING) ||
        receive->operation != WEIR_RECEIVE || receive->serial != heat->serial || peer->status) {
        if (!--peer->race->heats)
            peer->race->end = now_ns();
        peer->race->reads -= heat->reads;
        free(heat);
        return 0;
    }
    task_schedule(&peer->worker->tasks, task);
    if (!peer->race->pipes || heat->reads)
        return 0;
    heat->silent_rounds = heat->pieces_seen == peer->pieces ? heat->silent_rounds + 1 : 0;
    heat->pieces_seen = peer->pieces;
    /* One read at a time, since the sender may be back for the other payloads. */
    heat->reads = (peer->worker->in_service ||
                   (heat->silent_rounds > heat->patience && !peer->race->reads)) &&
                  read_the_rest(heat, receive);
    peer->race->reads += heat->reads;
    return heat->reads;
}

/* Zero if both buffers are contiguous. */
static size_t mean_block(const struct request *receive, const struct wire_rts *rts)
{
    const struct weir_layout *layout = buffer_layout(&receive->buffer);
    const size_t mine = layout ? layout->mean_block : 0;
    return mine && rts->mean_block ? smaller(mine, rts->mean_block) : mine + rts->mean_block;
}

static size_t size_class(size_t length)
{
    size_t size = 0;
    while (size < SIZE_CLASSES - 1 && length > (size_t)LEAST_CLASS_BYTES << size)
        size++;
    return size;
}

/* NULL if there is no choice. */
static struct times *times_of(const struct peer *peer, size_t length, size_t block)
{
    return block && block < LARGE_BLOCK
               ? NULL
               : &peer->race->times[peer->rendezvous_sends > 0][block > 0][size_class(length)];
}

/* A cost falls at once and rises slowly, since chance only ever makes a transfer slower. */
static void learn(const struct race_state *state, uint64_t now)
{
    const uint64_t time =
        smaller(now - state->start, (1 + LONGEST_AFTERMATH) * (state->end - state->start));
    const uint32_t old = *state->cost;
    *state->cost =
        (uint32_t)smaller(time * 1024 / state->bytes + 1, old ? old + old / 8 + 1 : UINT32_MAX / 4);
}

/* From afar a read must win clearly: what it costs to get the buffer back may show much later. */
static bool should_pipe(struct times *times, bool is_distant)
{
    const uint32_t read = times->cost[false];
    const bool reads_win = read && read + (is_distant ? read / 4 : 0) < times->cost[true];
    if (reads_win != times->reads_win || !times->pause)
        *times = (struct times){{times->cost[0], times->cost[1]}, 0, FIRST_PAUSE, reads_win};
    /* The first burst after a change of ways finds the caches cold, so a trial is two. */
    const bool is_trial = ++times->bursts > times->pause;
    if (times->bursts == times->pause + 2) {
        times->bursts = 0;
        times->pause = (uint16_t)smaller(2 * (size_t)times->pause, LONGEST_PAUSE);
    }
    return reads_win == is_trial;
}

static void begin_burst(const struct peer *peer, struct times *times, uint64_t now)
{
    struct race_state *state = peer->race;
    if (state->cost)
        learn(state, now);
    /* The cores have moved, so the times mean nothing now. */
    if (state->is_distant != (peer->near && shm_is_distant(peer->near))) {
        state->is_distant = !state->is_distant;
        memset(state->times, 0, sizeof state->times);
    }
    state->pipes = !times || should_pipe(times, state->is_distant);
    state->cost = times ? &times->cost[state->pipes] : NULL;
    state->start = now;
    state->bytes = 0;
}

static bool will_poll(struct peer *peer, size_t length)
{
    struct race_state *state = peer->race;
    if (peer->worker->polling || peer->worker->in_service)
        return peer->worker->polling;
    struct record *record = &state->records[size_class(length)];
    if (!state->next_poll.link) {
        state->on_trial = record;
        state->posted_at = now_ns();
        task_schedule(&peer->worker->first_tasks, &state->next_poll);
    }
    return is_trusted(record);
}

static bool is_eligible(const struct request *receive, const struct wire_rts *rts)
{
    struct peer *peer = receive->peer;
    /* On a crowded core every wait is long. */
    return rts->key && !peer->connection->indirect && movement_is_possible(receive, peer->path) &&
           peer->identity != peer->worker->address.identity && !idle_is_taking_turns() &&
           will_poll(peer, receive->length);
}

static bool enter(struct request *receive, const struct wire_rts *rts)
{
    struct peer *peer = receive->peer;
    struct race_state *state = peer->race;
    const size_t block = mean_block(receive, rts);
    struct heat *heat = is_eligible(receive, rts) ? malloc(sizeof *heat) : NULL;
    if (!heat)
        return false;
    if (!state->heats++)
        begin_burst(peer, times_of(peer, receive->length, block), now_ns());
    state->bytes += receive->length + FIXED_COST_BYTES;
    *heat = (struct heat){
        .task.run = watch,
        .peer = peer,
        .receive = receive->index,
        .serial = receive->serial,
        .rts = *rts,
        .patience =
            movement_patience(receive->length, block) * (state->is_distant ? DISTANT_FACTOR : 1),
        .pieces_seen = peer->pieces,
    };
    task_schedule(&peer->worker->tasks, &heat->task);
    if (state->pipes) {
        receive->marks |= REQUEST_RACING;
        receive_clear_to_send(receive);
    }
    return state->pipes;
}

const struct protocol race_protocol = {open_state, close_state, .fetch = enter};
