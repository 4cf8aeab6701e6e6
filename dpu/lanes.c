/*
 * A client's lanes: one on which the daemon reads from it, and a loop for the copies to it and the
 * read-backs. Each is made when a move first needs it, and made again after an error.
 */
#include <stdlib.h>

#include "dpu/direct_parts.h"

enum {
    LANE_BYTES = 8192, /* with what the driver pins */
    /* Only the sender's processor can answer, and the relay needs none. */
    ANSWER_SECONDS = 4,
};

static struct client_lane *lane_of(struct job *job)
{
    return CONTAINER_OF(job, struct client_lane, job);
}

static void ask(struct client_lane *lane, int (*run)(struct job *job),
                void (*finish)(struct job *job, int status, const char *reason))
{
    ASSERT(!lane->has_job);
    lane->has_job = true;
    background_ask(&lane->client->service->direct->background, &lane->job, run, finish);
}

static int close_lane(struct job *job)
{
    lane_close(lane_of(job)->lane);
    return WEIR_OK;
}

static void forget(struct job *job, int status, const char *reason)
{
    (void)status, (void)reason;
    direct_refund(lane_of(job)->client, LANE_BYTES);
    free(lane_of(job));
}

static int halt(struct job *job)
{
    lane_halt(lane_of(job)->lane);
    return WEIR_OK;
}

static void on_step(struct job *job, int status, const char *reason);

static void wind_down(struct client_lane *lane)
{
    if (lane->place || lane->has_job)
        return;
    if (!lane->work) {
        ask(lane, close_lane, forget);
    } else if (lane->stage != LANE_HALTED) {
        lane->stage = LANE_HALTED;
        ask(lane, halt, on_step);
    }
}

void lane_stop(struct client_lane *lane)
{
    if (lane->place)
        *lane->place = NULL;
    lane->place = NULL;
    direct_wake(lane->client, &lane->waiters);
    wind_down(lane);
}

static bool is_loop(const struct client_lane *lane)
{
    return lane->place == &lane->client->direct.loop;
}

static void give_up(struct client_lane *lane, const char *reason)
{
    struct client *client = lane->client;
    if (++client->direct.lane_failures == MOST_DIRECT_FAILURES)
        log_line(WEIR_LOG_WARNING, "relaying the payloads of a client on host %s: %s", client->host,
                 reason);
    lane_stop(lane);
}

static void on_step(struct job *job, int status, const char *reason)
{
    struct client_lane *lane = lane_of(job);
    lane->has_job = false;
    if (!lane->place) {
        wind_down(lane);
    } else if (status) {
        give_up(lane, reason);
    } else if (lane->stage == LANE_OPENING && !is_loop(lane)) {
        const union wire_header offer = {
            .type = ALIAS_LANE, .id = lane->offer.queue_pair, .tag = lane->offer.sequence};
        lane->stage = LANE_OFFERED;
        client_send(lane->client, &offer, NULL, 0, TRANSPORT_URGENT);
    } else {
        lane->stage = LANE_READY;
        direct_wake(lane->client, &lane->waiters);
    }
}

static int open_lane(struct job *job)
{
    return lane_open(lane_of(job)->lane, &lane_of(job)->offer);
}

static struct client_lane *find_or_start(struct client *client, struct client_lane **place,
                                         struct connection *connection)
{
    if (*place || client->direct.lane_failures >= MOST_DIRECT_FAILURES ||
        !direct_charge(client, LANE_BYTES))
        return *place;
    struct client_lane *lane = malloc(sizeof *lane);
    struct lane *inner = lane ? lane_new(client->service->direct->importer, connection) : NULL;
    if (!inner) {
        free(lane);
        direct_refund(client, LANE_BYTES);
        return NULL;
    }
    *lane = (struct client_lane){.client = client, .place = place, .lane = inner};
    STAILQ_INIT(&lane->waiters);
    ask(lane, open_lane, on_step);
    return *place = lane;
}

static bool is_overdue(const struct client_lane *lane)
{
    return lane->stage == LANE_OFFERED && lane->seconds >= ANSWER_SECONDS;
}

struct client_lane *lane_to(struct client *sender)
{
    struct client_lane *lane = find_or_start(sender, &sender->direct.lane, sender->connection);
    return lane && !is_overdue(lane) ? lane : NULL;
}

struct client_lane *loop_of(struct client *receiver)
{
    return find_or_start(receiver, &receiver->direct.loop, NULL);
}

static int join(struct job *job)
{
    return lane_join(lane_of(job)->lane, lane_of(job)->answer);
}

void lane_on_answer(struct client *client, struct lane_offer offer, uint32_t answer)
{
    struct client_lane *lane = client->direct.lane;
    if (!lane || lane->stage != LANE_OFFERED || offer.queue_pair != lane->offer.queue_pair ||
        offer.sequence != lane->offer.sequence)
        return;
    if (!answer) {
        give_up(lane, "it cannot make another queue pair; raise its `ulimit -l`");
        return;
    }
    lane->answer = answer;
    lane->stage = LANE_JOINING;
    ask(lane, join, on_step);
}

/* A move that is woken may end without work, so an idle lane leaves none waiting. */
void lane_on_completion(struct client_lane *lane)
{
    struct direct_move *next = STAILQ_FIRST(&lane->waiters);
    ASSERT(lane->work);
    if (!--lane->work) {
        direct_wake(lane->client, &lane->waiters);
    } else if (next) {
        STAILQ_REMOVE_HEAD(&lane->waiters, link);
        STAILQ_INSERT_TAIL(&lane->client->service->direct->ready, next, link);
    }
    wind_down(lane);
}

void lane_check(struct client_lane *lane)
{
    lane->seconds += lane->stage == LANE_OFFERED;
    if (is_overdue(lane))
        direct_wake(lane->client, &lane->waiters);
}
