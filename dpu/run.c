#include "dpu/run.h"

#include "dpu/client.h"
#include "dpu/siblings.h"

/* A hello is lost only if a host that has to be asked has no room for the question. */
#define FIRST_PATIENCE_NS (32 * MILLISECOND)
#define LONGEST_PATIENCE_NS (SECOND / 2) /* a link is idle after a second at the soonest */
#define REVIEW_NS (FIRST_PATIENCE_NS / 2)

void run_wake(struct plan *plan)
{
    plan->due = true;
    client_activate(plan->client);
}

void run_enqueue(struct plan *plan, uint32_t item)
{
    ASSERT(plan->queued < run_queue_size(plan));
    plan->queue[(plan->first_queued + plan->queued++) % run_queue_size(plan)] = item;
    run_wake(plan);
}

void run_queue_pair(struct plan *plan, uint32_t pair)
{
    if (!plan->pair_states[pair].queued)
        run_enqueue(plan, plan->head.schedule.step_count + pair);
    plan->pair_states[pair].queued = true;
}

void run_queue_if_ready(struct plan *plan, uint32_t index)
{
    struct step_state *state = &plan->step_states[index];
    const uint32_t action = plan->steps[index].action;
    if (state->phase != STEP_WAITING || plan->ending.cause)
        return;
    if (action <= SCHEDULE_RECEIVE) {
        const enum pair_way way = plan->pair_states[state->pair].way;
        if (way == PAIR_UNDECIDED ||
            (way == PAIR_BY_DAEMONS && action == SCHEDULE_RECEIVE && !state->has_rts))
            return;
    }
    state->phase = STEP_QUEUED;
    run_enqueue(plan, index);
}

static void start_steps(struct plan *plan)
{
    while (schedule_next(&plan->head.schedule, plan->steps, plan->counters, &plan->cursor)) {
        plan->step_states[plan->cursor - 1].phase = STEP_WAITING;
        run_queue_if_ready(plan, plan->cursor - 1);
    }
}

void run_end_step(struct plan *plan, uint32_t index)
{
    struct step_state *state = &plan->step_states[index];
    ASSERT(plan->left && state->phase != STEP_UNSTARTED && state->phase != STEP_ENDED);
    state->phase = STEP_ENDED;
    if (plan->steps[index].action <= SCHEDULE_RECEIVE)
        plan->pair_states[state->pair].open--;
    plan->left--;
    schedule_end(&plan->steps[index], plan->counters, true);
    start_steps(plan);
    run_wake(plan);
}

void run_fail(struct plan *plan, enum run_cause cause, uint32_t rank, int status)
{
    if (!plan->ending.cause)
        plan->ending = (struct wire_ending){run_shared_status(status), cause, .rank = rank};
    run_wake(plan);
}

void run_decide(struct plan *plan, uint32_t index, enum pair_way way)
{
    struct pair_state *pair = &plan->pair_states[index];
    ASSERT(pair->way == PAIR_UNDECIDED && plan->undecided);
    pair->way = (uint8_t)way;
    plan->undecided--;
    for (uint32_t step = pair->first_step; step < plan->cursor;
         step = plan->step_states[step].next_of_pair)
        run_queue_if_ready(plan, step);
}

/* A rank that has closed may have finished, and its daemon will say. */
void run_leave_to_hosts(struct plan *plan, uint32_t index, int status)
{
    const struct pair_state *pair = &plan->pair_states[index];
    if (pair->way == PAIR_UNDECIDED)
        run_decide(plan, index, PAIR_BY_HOSTS);
    else if (pair->way == PAIR_BY_DAEMONS && pair->open && status && status != WEIR_ECLOSED)
        run_fail(plan, RUN_RANK_GONE, plan->pairs[index].rank, status);
}

void run_launch(struct plan *plan, uint64_t tag, uint64_t serial)
{
    struct client *client = plan->client;
    const struct schedule *schedule = &plan->head.schedule;
    ASSERT(!plan->running && !plan->moving && !plan->queued);
    plan->running = true;
    plan->spoilt = plan->parted = false;
    plan->tag = tag;
    plan->serial = serial;
    plan->cursor = plan->unanswered = plan->relayed = plan->direct = 0;
    plan->left = schedule->step_count;
    plan->undecided = plan->head.pair_count;
    plan->patience = FIRST_PATIENCE_NS;
    plan->greet_at = client->service->now + plan->patience;
    plan->ending = (struct wire_ending){0};
    LIST_INSERT_HEAD(&client->attachment->room->running, plan, in_room);
    LIST_INSERT_HEAD(&client->service->runs, plan, in_service);
    for (uint32_t i = 0; i < schedule->counter_count; i++)
        atomic_store_explicit(&plan->counters[i], 0, memory_order_relaxed);
    for (struct step_state *state = plan->step_states;
         state < plan->step_states + schedule->step_count; state++)
        *state = (struct step_state){.pair = state->pair, .next_of_pair = state->next_of_pair};
    for (uint32_t i = 0; i < plan->head.pair_count; i++) {
        struct pair_state *pair = &plan->pair_states[i];
        *pair =
            (struct pair_state){pair->first_step, pair->sends, pair->receives,
                                .unmet = pair->first_step, .open = pair->sends + pair->receives};
        if (sibling_is_self(client, &plan->pairs[i]) || sibling_open(client, &plan->pairs[i]))
            run_queue_pair(plan, i);
        else
            run_decide(plan, i, PAIR_BY_HOSTS);
    }
    start_steps(plan);
    run_wake(plan);
}

static void review(struct plan *plan, uint64_t now)
{
    for (uint32_t i = 0; i < plan->head.pair_count; i++) {
        struct client *sibling = sibling_find(plan->client->service, &plan->pairs[i]);
        if (sibling && !sibling->status)
            sibling->silent_seconds = 0;
        if (plan->pair_states[i].way == PAIR_UNDECIDED && !plan->ending.cause)
            run_queue_pair(plan, i);
    }
    plan->patience = smaller(2 * plan->patience, LONGEST_PATIENCE_NS);
    plan->greet_at = now + plan->patience;
}

void runs_tick(struct service *service)
{
    if (LIST_EMPTY(&service->runs) || service->now < service->next_review)
        return;
    service->next_review = service->now + REVIEW_NS;
    struct plan *plan;
    LIST_FOREACH (plan, &service->runs, in_service)
        if (service->now >= plan->greet_at)
            review(plan, service->now);
}
