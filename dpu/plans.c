#include "dpu/plans.h"

#include <stdlib.h>
#include <string.h>

#include "dpu/client.h"
#include "dpu/reducer.h"
#include "dpu/run.h"
#include "engine/reduce.h"

/* So that one endpoint's collectives leave its user's memory to engines. */
enum { MOST_ROOM_BYTES = 16 << 20 };

static bool charge(struct client *client, size_t bytes)
{
    return !quotas_take(client->service->quotas, client->user, QUOTA_MEMORY, bytes);
}

static void refund(struct client *client, size_t bytes)
{
    quotas_give(client->service->quotas, client->user, QUOTA_MEMORY, bytes);
}

static void *allocate(struct client *client, size_t bytes)
{
    if (!charge(client, bytes))
        return NULL;
    void *memory = calloc(1, bytes);
    if (!memory)
        refund(client, bytes);
    return memory;
}

static bool find_reducer(struct client *client, struct room *room)
{
    if (room->reducer || !charge(client, REDUCER_BYTES))
        return room->reducer;
    if (!(room->reducer = reducer_open(client)))
        refund(client, REDUCER_BYTES);
    return room->reducer;
}

static void *carve(char **end, size_t count, size_t size)
{
    void *part = *end;
    *end += count * size;
    return part;
}

/* NULL if there is no room. The parts are in the order of their alignment. */
static struct plan *create(struct client *client, const struct wire_plan *head)
{
    struct attachment *attachment = client->attachment;
    const size_t steps = head->schedule.step_count, pairs = head->pair_count;
    const size_t to_load = pairs * sizeof(struct wire_pair) + steps * sizeof(struct schedule_step);
    const size_t bytes = sizeof(struct plan) + to_load + steps * sizeof(struct step_state) +
                         pairs * sizeof(struct pair_state) +
                         (head->schedule.counter_count + steps + pairs) * sizeof(uint32_t);
    if (!attachment->room && !(attachment->room = allocate(client, sizeof(struct room))))
        return NULL;
    struct room *room = attachment->room;
    if (room->bytes + bytes > MOST_ROOM_BYTES ||
        (head->schedule.element && !find_reducer(client, room)))
        return NULL;
    struct plan *plan = allocate(client, bytes);
    if (!plan)
        return NULL;
    room->bytes += bytes;
    *plan = (struct plan){.client = client, .bytes = bytes, .to_load = to_load, .head = *head};
    char *end = (char *)(plan + 1);
    plan->pairs = carve(&end, pairs, sizeof *plan->pairs);
    plan->steps = carve(&end, steps, sizeof *plan->steps);
    plan->step_states = carve(&end, steps, sizeof *plan->step_states);
    plan->pair_states = carve(&end, pairs, sizeof *plan->pair_states);
    plan->counters = carve(&end, head->schedule.counter_count, sizeof *plan->counters);
    plan->queue = carve(&end, steps + pairs, sizeof *plan->queue);
    ASSERT(end == (char *)plan + bytes);
    return plan;
}

static void destroy(struct plan *plan)
{
    struct room *room = plan->client->attachment->room;
    ASSERT(!plan->running);
    room->plans[plan->id] = NULL;
    room->bytes -= plan->bytes;
    refund(plan->client, plan->bytes);
    free(plan);
}

/* A plan without room is absent, and its start is refused. */
static const char *define(struct client *client, uint32_t id, const void *payload, size_t length)
{
    struct wire_plan head;
    if (length != sizeof head)
        return "a command of the wrong length";
    memcpy(&head, payload, sizeof head);
    const struct schedule *schedule = &head.schedule;
    if (!schedule->step_count || schedule->step_count > MOST_PLAN_STEPS ||
        schedule->counter_count > MOST_PLAN_STEPS || head.pair_count > schedule->step_count ||
        schedule->rank >= schedule->ranks ||
        (schedule->element &&
         schedule->element != reduce_element(schedule->operation, schedule->type)))
        return "a schedule with an impossible size, rank or reduction";
    struct plan *plan = create(client, &head);
    if (plan)
        client->attachment->room->plans[plan->id = id] = plan;
    return NULL;
}

static bool link_pairs(struct plan *plan)
{
    const uint32_t count = plan->head.pair_count;
    for (uint32_t i = 0; i < count; i++) {
        const struct wire_pair *pair = &plan->pairs[i];
        if ((i && pair->rank <= pair[-1].rank) || !pair->daemon ||
            pair->identity == plan->client->identity)
            return false;
        plan->pair_states[i].first_step = NO_STEP;
    }
    for (uint32_t i = plan->head.schedule.step_count; i-- > 0;) {
        const struct schedule_step *step = &plan->steps[i];
        struct step_state *state = &plan->step_states[i];
        if (step->action > SCHEDULE_RECEIVE)
            continue;
        if ((state->pair = plan_find_pair(plan, step->peer)) == count)
            return false;
        struct pair_state *pair = &plan->pair_states[state->pair];
        state->next_of_pair = pair->first_step;
        pair->first_step = i;
        ++*(step->action == SCHEDULE_SEND ? &pair->sends : &pair->receives);
    }
    for (uint32_t i = 0; i < count; i++)
        if (plan->pair_states[i].first_step == NO_STEP)
            return false;
    return true;
}

static const char *load(struct plan *plan, const void *payload, size_t length)
{
    if (!length || length > plan->to_load - plan->loaded)
        return "more of a schedule than it had announced";
    memcpy((char *)plan->pairs + plan->loaded, payload, length);
    if ((plan->loaded += length) < plan->to_load)
        return NULL;
    if (schedule_check(&plan->head.schedule, plan->steps, (uint32_t *)plan->counters))
        return "a schedule that is not sound";
    plan->client->service->counts.schedules++;
    return link_pairs(plan) ? NULL : "a schedule whose ranks are not those of its steps";
}

static const char *start(struct plan *plan, const union wire_header *header, const void *payload)
{
    if (plan->running || plan->loaded < plan->to_load)
        return "the start of a schedule that is incomplete or running";
    memcpy(plan->buffers, payload, sizeof plan->buffers);
    for (size_t key = 0; key < SCHEDULE_KEYS; key++)
        if (plan->head.schedule.extents[key] > UINT64_MAX - plan->buffers[key].address)
            return "the start of a schedule with an impossible buffer";
    run_launch(plan, header->tag, header->data);
    return NULL;
}

static const char *steer(struct plan *plan, const union wire_header *header)
{
    const int status = header->data <= INT32_MAX ? -(int)header->data : WEIR_EPEER;
    if (header->type == PLAN_ABORT) {
        run_fail(plan, RUN_GIVEN_UP, plan->head.schedule.rank, status);
    } else if (header->type == PLAN_ON_HOST) {
        const uint32_t pair = plan_find_pair(plan, header->tag);
        if (pair < plan->head.pair_count)
            run_leave_to_hosts(plan, pair, status);
    } else if (header->tag < plan->head.schedule.step_count &&
               plan->step_states[header->tag].phase == STEP_ON_HOST) {
        plan->spoilt |= header->flags & RUN_SPOILT;
        run_end_step(plan, (uint32_t)header->tag);
    } else {
        return "the end of a step that it did not have";
    }
    return NULL;
}

ASIDE const char *plans_execute(struct client *client, const union wire_header *header,
                                const void *payload, size_t length)
{
    if (!client->attachment)
        return "a command for an engine that it does not have";
    if (!header->id || header->id > MOST_PLANS)
        return "a schedule with an impossible id";
    if (client->status)
        return NULL;
    const struct room *room = client->attachment->room;
    struct plan *plan = room ? room->plans[header->id] : NULL;
    if (header->type == PLAN_DEFINE)
        return plan ? "a schedule whose id is in use" : define(client, header->id, payload, length);
    if (header->type == PLAN_PIECE)
        return plan ? load(plan, payload, length) : NULL;
    if (length != (header->type == PLAN_START ? sizeof plan->buffers : 0))
        return "a command of the wrong length";
    if (header->type == PLAN_START && !plan) {
        client->service->counts.refused_collectives++;
        client_send(client, &(union wire_header){.type = PLAN_REFUSED, .id = header->id}, NULL, 0,
                    TRANSPORT_URGENT);
    } else if (header->type == PLAN_START) {
        return start(plan, header, payload);
    } else if (plan && header->type == PLAN_FORGET) {
        if (plan->running)
            return "the end of a schedule that is running";
        destroy(plan);
    } else if (plan && plan->running) {
        return steer(plan, header);
    }
    return NULL;
}

void plans_close(struct client *client)
{
    struct room *room = client->attachment->room;
    if (!room)
        return;
    for (uint32_t id = 1; id <= MOST_PLANS; id++)
        if (room->plans[id])
            destroy(room->plans[id]);
    if (room->reducer)
        reducer_close(room->reducer);
    refund(client, sizeof *room + (room->reducer ? REDUCER_BYTES : 0));
    free(room);
    client->attachment->room = NULL;
}
