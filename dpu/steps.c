/* A function that returns false here is tried again. */
#include "dpu/steps.h"

#include "dpu/client.h"
#include "dpu/hearing.h"
#include "dpu/reducer.h"
#include "dpu/run.h"
#include "dpu/siblings.h"

/* What is sent to a daemon that is gone counts as sent, since hearing_lose_sibling() follows. */
static bool tell(struct plan *plan, uint32_t index, enum plan_type type, unsigned flags,
                 struct wire_note note)
{
    struct client *client = plan->client;
    const struct wire_pair *pair = &plan->pairs[index];
    const union wire_header header =
        wire_header_of((enum wire_type)type, flags, 0, plan->tag, plan->serial);
    note.to = pair->identity;
    note.from = client->identity;
    note.to_rank = pair->rank;
    note.from_rank = plan->head.schedule.rank;
    if (sibling_is_self(client, pair)) {
        hearing_take(client->service, pair->daemon, &header, &note);
        return true;
    }
    struct client *sibling = sibling_find(client->service, pair);
    return !sibling || sibling->status || client_transmit(sibling, &header, &note, sizeof note, 0);
}

static bool address_pair(struct plan *plan, uint32_t index)
{
    struct pair_state *pair = &plan->pair_states[index];
    const struct wire_note hello = {.hello = {plan->head.signature, pair->sends, pair->receives}};
    const unsigned flags = pair->way == PAIR_BY_DAEMONS ? RUN_ANSWER : 0;
    /* Even a pair that has gone to the hosts may have had a hello, and be waiting for this. */
    if (plan->parted)
        pair->queued = !tell(plan, index, RUN_ABORT, 0, (struct wire_note){.ending = plan->ending});
    else
        pair->queued = pair->way != PAIR_BY_HOSTS && !tell(plan, index, RUN_HELLO, flags, hello);
    return !pair->queued;
}

static struct operand operand_at(const struct plan *plan, struct schedule_place place,
                                 uint64_t offset)
{
    const struct wire_buffer *buffer = &plan->buffers[place.key];
    return (struct operand){buffer->address + place.offset + offset, buffer->key};
}

static struct client_bytes own_bytes(const struct plan *plan, struct schedule_place place)
{
    const struct operand operand = operand_at(plan, place, 0);
    return (struct client_bytes){plan->client, operand.address, .key = operand.key};
}

/* One at a time while the host is behind, so that its outbox stays bounded. */
static bool hand_back(struct plan *plan, uint32_t index)
{
    const union wire_header header = {
        .type = PLAN_STEP, .flags = plan->spoilt ? RUN_SPOILT : 0, .id = plan->id, .tag = index};
    if (plan->client->outbox.count)
        return false;
    client_send(plan->client, &header, NULL, 0, TRANSPORT_URGENT);
    plan->step_states[index].phase = STEP_ON_HOST;
    return true;
}

static bool offer(struct plan *plan, uint32_t index)
{
    struct step_state *state = &plan->step_states[index];
    const struct operand from = operand_at(plan, plan->steps[index].from, 0);
    const struct wire_note note = {
        .message = {from.address, plan->steps[index].length, from.key, index}};
    if (!tell(plan, state->pair, RUN_RTS, plan->spoilt ? RUN_SPOILT : 0, note))
        return false;
    state->phase = STEP_OFFERED;
    plan->pair_states[state->pair].unanswered++;
    plan->unanswered++;
    return true;
}

static bool acknowledge(struct plan *plan, uint32_t index)
{
    const struct step_state *state = &plan->step_states[index];
    if (!tell(plan, state->pair, RUN_FIN, 0, (struct wire_note){.message.step = state->partner}))
        return false;
    run_end_step(plan, index);
    return true;
}

static void on_moved(struct relay *relay, int status)
{
    struct payload *payload = CONTAINER_OF(relay, struct payload, relay);
    struct plan *plan = payload->plan;
    const uint32_t index = payload->step;
    const struct schedule_step *step = &plan->steps[index];
    const bool receives = step->action == SCHEDULE_RECEIVE;
    payload->plan = NULL;
    plan->relayed += !status;
    plan->direct += relay->direct;
    plan->moving--;
    run_wake(plan);
    if (status && receives && !plan->client->status) {
        run_fail(plan, RUN_RANK_GONE, step->peer, relay->from.client->status);
    } else if (status) {
        run_fail(plan, RUN_RANK_GONE, plan->head.schedule.rank, plan->client->status);
    } else if (!receives) {
        run_end_step(plan, index);
    } else if (!plan->ending.cause) {
        plan->step_states[index].phase = STEP_ARRIVED;
        run_enqueue(plan, index);
    }
}

static bool move(struct plan *plan, uint32_t index, struct client_bytes from)
{
    struct payload *payloads = plan->client->attachment->room->payloads;
    for (struct payload *payload = payloads; payload < payloads + MOVES_PER_ROOM; payload++) {
        if (payload->plan)
            continue;
        *payload = (struct payload){{.done = on_moved,
                                     .from = from,
                                     .to = own_bytes(plan, plan->steps[index].to),
                                     .length = plan->steps[index].length},
                                    plan,
                                    index};
        plan->step_states[index].phase = STEP_MOVING;
        plan->moving++;
        relay_submit(&payload->relay);
        return true;
    }
    return false;
}

/* A key is used only on the connection of the rank that has opened a route to this one. */
static bool fetch(struct plan *plan, uint32_t index)
{
    const struct step_state *state = &plan->step_states[index];
    const struct wire_pair *pair = &plan->pairs[state->pair];
    const struct route *route = route_between(pair->identity, plan->client);
    if (!route)
        return false;
    struct client *sender = route->sender;
    const bool detoured = !sibling_is_self(plan->client, pair);
    if (sender && !sender->status && sender->transport == plan->client->transport)
        return move(plan, index,
                    (struct client_bytes){sender, state->address, state->key, detoured});
    run_fail(plan, RUN_RANK_GONE, pair->rank, sender ? sender->status : route->status);
    return true;
}

static void on_reduced(void *context, uint32_t index, int status)
{
    struct plan *plan = context;
    struct step_state *state = &plan->step_states[index];
    plan->moving--;
    state->chunks--;
    run_wake(plan);
    if (status)
        run_fail(plan, RUN_RANK_GONE, plan->head.schedule.rank, plan->client->status);
    else if (!state->chunks && state->phase == STEP_MOVING)
        run_end_step(plan, index);
}

static bool reduce(struct plan *plan, uint32_t index)
{
    const struct schedule_step *step = &plan->steps[index];
    struct step_state *state = &plan->step_states[index];
    while (state->begun < step->length) {
        const struct reduction reduction = {
            operand_at(plan, step->to, state->begun),
            operand_at(plan, step->from, state->begun),
            operand_at(plan, step->with, state->begun),
            (uint32_t)smaller(step->length - state->begun, REDUCER_CHUNK),
            plan->head.schedule.operation,
            plan->head.schedule.type,
            on_reduced,
            plan,
            index};
        if (!reducer_submit(plan->client->attachment->room->reducer, &reduction))
            return false;
        state->begun += reduction.length;
        state->chunks++;
        plan->moving++;
    }
    state->phase = STEP_MOVING;
    return true;
}

static bool carry_out(struct plan *plan, uint32_t index)
{
    const struct schedule_step *step = &plan->steps[index];
    const struct step_state *state = &plan->step_states[index];
    const bool is_idle = !step->length || plan->spoilt;
    if (step->action <= SCHEDULE_RECEIVE && plan->pair_states[state->pair].way == PAIR_BY_HOSTS)
        return hand_back(plan, index);
    if (step->action == SCHEDULE_SEND)
        return offer(plan, index);
    if (step->action == SCHEDULE_RECEIVE)
        return is_idle || state->phase == STEP_ARRIVED ? acknowledge(plan, index)
                                                       : fetch(plan, index);
    if (is_idle && !state->begun) {
        run_end_step(plan, index);
        return true;
    }
    return step->action == SCHEDULE_COPY ? move(plan, index, own_bytes(plan, step->from))
                                         : reduce(plan, index);
}

/* Once this run reads nothing more, all that it has left to do is to say so. */
static void part(struct plan *plan)
{
    plan->parted = true;
    plan->queued = 0;
    for (uint32_t i = 0; i < plan->head.pair_count; i++) {
        plan->pair_states[i].queued = false;
        run_queue_pair(plan, i);
    }
}

/* A host that has failed tells the others, so it must be woken. */
static void finish(struct plan *plan)
{
    const union wire_header header = {.type = PLAN_ENDED,
                                      .flags = plan->spoilt ? RUN_SPOILT : 0,
                                      .id = plan->id,
                                      .tag = plan->relayed,
                                      .data = plan->direct};
    plan->running = plan->due = false;
    LIST_REMOVE(plan, in_room);
    LIST_REMOVE(plan, in_service);
    plan->client->service->counts.relayed += plan->relayed;
    plan->client->service->counts.dpu_collectives += !plan->ending.cause;
    client_send(plan->client, &header, &plan->ending, sizeof plan->ending,
                plan->ending.cause ? TRANSPORT_URGENT : 0);
}

static bool may_work(struct plan *plan)
{
    if (plan->client->status)
        run_fail(plan, RUN_RANK_GONE, plan->head.schedule.rank, plan->client->status);
    if (plan->ending.cause && !plan->parted && !plan->moving)
        part(plan);
    return !plan->ending.cause || plan->parted;
}

/* The host frees its buffers at the end, so even a run that has failed waits for their readers. */
static bool is_over(const struct plan *plan)
{
    if (plan->queued)
        return false;
    return plan->ending.cause ? plan->parted && (!plan->unanswered || plan->client->status)
                              : !plan->left;
}

static int attend(struct plan *plan)
{
    const uint32_t step_count = plan->head.schedule.step_count;
    int count = 0;
    for (; may_work(plan) && plan->queued && count < 4 * BURST; count++) {
        const uint32_t item = plan->queue[plan->first_queued];
        if (!(item < step_count ? carry_out(plan, item) : address_pair(plan, item - step_count)))
            break;
        plan->first_queued = (plan->first_queued + 1) % run_queue_size(plan);
        plan->queued--;
    }
    plan->due = plan->queued;
    if (!is_over(plan))
        return count;
    finish(plan);
    return count + 1;
}

int steps_attend(struct client *client)
{
    const struct room *room = client->attachment->room;
    int count = 0;
    for (struct plan *plan = room ? LIST_FIRST(&room->running) : NULL, *next; plan; plan = next) {
        next = LIST_NEXT(plan, in_room);
        if (plan->due || client->status)
            count += attend(plan);
    }
    return count;
}

bool steps_are_due(const struct client *client)
{
    const struct room *room = client->attachment ? client->attachment->room : NULL;
    const struct plan *plan = room ? LIST_FIRST(&room->running) : NULL;
    while (plan && !plan->due && !client->status)
        plan = LIST_NEXT(plan, in_room);
    return plan;
}
