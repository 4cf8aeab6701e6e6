/*
 * A run that meets a wrong length is *spoilt*: it goes on, but computes nothing, and its messages
 * carry only that news. So every message is still received, and the team stays usable. Anything
 * worse aborts the run, and fails the team.
 */
#include "host/collective/run.h"

#include "host/collective/direct.h"
#include "host/collective/failure.h"
#include "host/collective/inquiry.h"
#include "host/collective/observe.h"
#include "host/collective/offload.h"
#include "host/collective/plan.h"
#include "host/collective/straight.h"
#include "host/protocol/sending.h"

#define LENGTHS_DISAGREE                                                                           \
    "the lengths of a collective disagree; what one rank sends must be as long as what the other " \
    "expects"

static uint32_t state_count(const struct weir_plan *plan)
{
    return plan->schedule.step_count + 2 * plan->pair_count;
}

static void spoil(struct weir_plan *plan)
{
    if (!plan->status) {
        plan->status = WEIR_ETRUNCATED;
        plan->reason = LENGTHS_DISAGREE;
    }
    if (plan->slot)
        slot_spoil(plan->slot, WEIR_ETRUNCATED);
}

ASIDE void run_abort(struct weir_plan *plan, int status, const char *reason)
{
    struct messenger *messenger = plan->team->collectives->messenger;
    if (plan->aborted)
        return;
    plan->aborted = true;
    plan->status = status;
    plan->reason = reason;
    if (plan->slot) {
        direct_close(plan);
        count_by(&plan->team->collectives->on_host, plan->completion != NULL);
    }
    if (plan->in_daemon)
        offload_command(plan, PLAN_ABORT, 0, 0, status);
    for (uint32_t i = 0; i < state_count(plan); i++) {
        struct request *request = plan->states[i].continuation.request;
        if (request && request->state == REQUEST_POSTED)
            receive_withdraw(messenger, request, WEIR_ECANCELLED, NULL);
    }
    task_schedule(&messenger->worker.tasks, &plan->task);
}

ASIDE static void fail(struct weir_plan *plan, int status, const char *reason)
{
    if (plan->aborted)
        return;
    const struct worker *worker = worker_of(plan->team);
    const struct failure *failure =
        failure_declare(plan->team, plan->tag, status, reason ? reason : weir_strerror(status));
    run_abort(plan, failure ? failure->status : worker->status,
              failure ? failure->reason : worker->reason);
}

/* A peer may have set it, so this comes after the counters that let a step start. */
static inline bool is_spoilt(struct weir_plan *plan)
{
    const int status = UNLIKELY(plan->slot) ? atomic_load(&plan->slot->status) : WEIR_OK;
    if (UNLIKELY(status == WEIR_ETRUNCATED))
        spoil(plan);
    else if (UNLIKELY(status))
        fail(plan, status,
             status == WEIR_EACCESS
                 ? "a buffer of a collective is not mapped, or cannot be written"
                 : "cross-memory attach stopped working in a collective; pass --single-copy off");
    return plan->status;
}

static inline void end_step(struct weir_plan *plan, uint32_t index)
{
    if (UNLIKELY(plan->slot)) {
        slot_end_step(plan->slot, index);
    } else if (UNLIKELY(plan->in_daemon)) {
        offload_command(plan, PLAN_STEP_ENDED, plan->status ? RUN_SPOILT : 0, index, WEIR_OK);
    } else {
        schedule_end(&plan->steps[index], plan->counters, true);
        plan->left--;
    }
}

static int on_request_end(struct task *task);

static inline struct continuation *continuation_at(struct weir_plan *plan, uint32_t index)
{
    plan->states[index].continuation.task.run = on_request_end;
    return &plan->states[index].continuation;
}

ASIDE static void note_request(struct weir_plan *plan, uint32_t index, int status)
{
    if (status) {
        plan->states[index].continuation.request = NULL;
        fail(plan, status, weir_last_error());
    } else {
        plan->requests++;
    }
}

/* Returns whether the message has left. */
static inline bool send(struct weir_plan *plan, uint32_t index, struct peer *peer, const void *from,
                        size_t length, unsigned flags)
{
    const uint64_t data = plan_data(plan, flags);
    const bool left = eager_send_at_once(peer, from, length, plan->tag, data, TEAM_STREAM);
    if (UNLIKELY(!left))
        note_request(plan, index,
                     send_by_request(plan->team->collectives->messenger, peer, from, length,
                                     plan->tag, data, TEAM_STREAM, continuation_at(plan, index)));
    if (peer->near)
        shm_wake_if_asked(peer->near);
    return left;
}

ASIDE static void post(struct weir_plan *plan, uint32_t index, struct peer *peer, void *to,
                       size_t length)
{
    note_request(plan, index,
                 message_receive(plan->team->collectives->messenger, peer, peer->index, to, length,
                                 plan->tag, 0, TEAM_STREAM, continuation_at(plan, index)));
}

static inline void start_message(struct weir_plan *plan, uint32_t index)
{
    const struct schedule_step *step = &plan->steps[index];
    struct peer *peer = plan->team->peers[step->peer];
    if (step->action == SCHEDULE_SEND) {
        const bool spoilt = is_spoilt(plan);
        if (!plan->aborted && send(plan, index, peer, plan_address(plan, step->from),
                                   spoilt ? 0 : step->length, spoilt ? DATA_SPOILT : 0))
            end_step(plan, index);
    } else {
        post(plan, index, peer, plan_address(plan, step->to), step->length);
    }
}

/* `hurried`: the caller is owed a quick return, so large work is left for a round of progress. */
static inline void start_steps(struct weir_plan *plan, bool hurried)
{
    for (const struct schedule_step *step;
         !plan->aborted &&
         (step = schedule_next(&plan->schedule, plan->steps, plan->counters, &plan->cursor));) {
        const uint32_t index = plan->cursor - 1;
        if (step->action <= SCHEDULE_RECEIVE) {
            const struct pair *pair = plan->states[index].pair;
            if (LIKELY(!pair) || pair->state == PAIR_BY_MESSAGES)
                start_message(plan, index);
        } else if (UNLIKELY(hurried && step->length >= LARGE_STEP && !plan->slot)) {
            plan->cursor--;
            task_schedule(&worker_of(plan->team)->tasks, &plan->task);
            return;
        } else if (LIKELY(!plan->slot)) {
            if (LIKELY(!plan->status))
                step_compute(plan, step, 0, step->length);
            end_step(plan, index);
        }
    }
}

static inline void hand_over(struct weir_plan *plan)
{
    plan->busy = false;
    if (UNLIKELY(plan->unwanted))
        plan_discard(plan);
}

int run_take_result(struct weir_plan *plan)
{
    const int status = UNLIKELY(plan->status) ? FAIL(plan->status, "%s", plan->reason) : WEIR_OK;
    hand_over(plan);
    return status;
}

static inline void finish(struct weir_plan *plan)
{
    struct collectives *collectives = plan->team->collectives;
    struct requests *requests = &collectives->messenger->worker.requests;
    const bool offloaded = plan->in_daemon;
    plan->in_daemon = false;
    if (UNLIKELY(plan->slot))
        direct_close(plan);
    else if (UNLIKELY(offloaded))
        offload_set_watched(plan, false);
    else if (plan->completion)
        count_by(&collectives->on_host, -1);
    if (UNLIKELY(checker_is_present))
        observe_writes(plan);
    plan_close_memory(plan);
    task_cancel(&plan->task);
    LIST_REMOVE(plan, among_running);
    plan->over = true;
    if (!plan->completion)
        return;
    count_by(&collectives->events, !offloaded);
    if (UNLIKELY(plan->status))
        request_fail(requests, plan->completion, plan->status, plan->reason);
    else
        request_succeed(requests, plan->completion);
    hand_over(plan);
}

/* Returns whether the run is over, and then the plan may be gone. */
static inline bool advance(struct weir_plan *plan, bool hurried)
{
    start_steps(plan, hurried);
    const uint32_t left = UNLIKELY(plan->slot) ? atomic_load(&plan->slot->left) : plan->left;
    is_spoilt(plan);
    if (!plan->requests && (!left || plan->aborted)) {
        finish(plan);
        return true;
    }
    /* Nothing announces what peers do in a slot. */
    if (plan->slot)
        task_schedule(&worker_of(plan->team)->tasks, &plan->task);
    return false;
}

static int resume(struct task *task)
{
    struct weir_plan *plan = CONTAINER_OF(task, struct weir_plan, task);
    const uint32_t cursor = plan->cursor;
    start_steps(plan, false);
    const bool worked = (plan->slot && direct_work(plan)) || plan->cursor != cursor;
    const struct peer *missing = plan->slot && !worked ? direct_missing_peer(plan) : NULL;
    if (missing)
        fail(plan, missing->status, missing->reason);
    return advance(plan, false) || worked;
}

static void on_whereabouts(struct weir_plan *plan, struct pair *pair)
{
    if (pair->state != PAIR_UNDECIDED)
        return;
    if (!direct_decide(plan, pair))
        fail(plan, WEIR_ETRUNCATED, CALLS_DISAGREE);
    for (uint32_t index = 0; pair->state == PAIR_BY_MESSAGES && index < plan->cursor; index++)
        if (plan->states[index].pair == pair && !plan->aborted)
            start_message(plan, index);
}

static void take_note(struct weir_plan *plan, uint32_t index, const struct request *request)
{
    const bool is_step = index < plan->schedule.step_count;
    const size_t length = is_step ? plan->steps[index].length : sizeof(struct whereabouts);
    const bool received = request->operation == WEIR_RECEIVE;
    if (request->status && request->status != WEIR_ETRUNCATED)
        fail(plan, request->status, request->reason);
    else if (received && (request->data & ~(uint64_t)DATA_SPOILT) !=
                             plan_data(plan, is_step ? 0 : DATA_WHEREABOUTS))
        fail(plan, WEIR_ETRUNCATED, CALLS_DISAGREE);
    else if (received && (request->data & DATA_SPOILT || request->message_length != length))
        spoil(plan);
    if (is_step && !plan->aborted)
        end_step(plan, index);
    else if (received && !plan->aborted)
        on_whereabouts(plan, plan->states[index].pair);
}

static int on_request_end(struct task *task)
{
    struct step_state *state = CONTAINER_OF(task, struct step_state, continuation.task);
    struct weir_plan *plan = state->plan;
    struct request *request = state->continuation.request;
    state->continuation.request = NULL;
    plan->requests--;
    take_note(plan, (uint32_t)(state - plan->states), request);
    request->status = WEIR_OK;
    request_free(&worker_of(plan->team)->requests, request);
    advance(plan, false);
    return 1;
}

/* The first message of the run in each direction. */
static void trade_whereabouts(struct weir_plan *plan, struct pair *pair)
{
    struct peer *peer = plan->team->peers[pair->rank];
    const uint32_t index = plan->schedule.step_count + 2 * (uint32_t)(pair - plan->pairs);
    send(plan, index, peer, &pair->ours, sizeof pair->ours, DATA_WHEREABOUTS);
    if (!plan->aborted)
        post(plan, index + 1, peer, &pair->theirs, sizeof pair->theirs);
}

ASIDE static void open_pairs(struct weir_plan *plan)
{
    direct_open(plan);
    count_by(&plan->team->collectives->on_host, -(plan->slot && plan->completion));
    for (uint32_t i = 0; i < plan->pair_count && !plan->aborted; i++)
        trade_whereabouts(plan, &plan->pairs[i]);
}

/* `ended`: the steps that are behind it. */
static inline void run_on_host(struct weir_plan *plan, uint32_t ended)
{
    struct collectives *collectives = plan->team->collectives;
    plan->left = plan->schedule.step_count;
    plan->counters = plan->own_counters;
    for (uint32_t i = 0; i < plan->schedule.counter_count; i++)
        atomic_store_explicit(&plan->counters[i], 0, memory_order_relaxed);
    for (plan->cursor = 0; plan->cursor < ended; plan->cursor++)
        end_step(plan, plan->cursor);
    if (plan->completion) {
        count_by(&collectives->on_host, 1);
        count_by(&collectives->events, 1);
    }
    if (UNLIKELY(plan->call.disagrees))
        spoil(plan);
    if (UNLIKELY(plan->pair_count))
        open_pairs(plan);
    advance(plan, plan->completion != NULL);
}

/* A rank that waits has a core to spare, and a faster one than the daemon's. */
ASIDE static bool run_in_daemon(struct weir_plan *plan)
{
    plan->starts += plan->persistent;
    const bool asked = inquiry_end(plan);
    if (!plan->completion || !offload_start(plan)) {
        if (asked)
            inquiry_answer_all(plan);
        return false;
    }
    plan->in_daemon = true;
    plan->requests++;
    plan->left = 0;
    plan->cursor = plan->schedule.step_count;
    for (uint32_t i = 0; i < plan->pair_count; i++) {
        plan->pairs[i].state = PAIR_UNDECIDED;
        plan->pairs[i].ours = (struct whereabouts){0};
    }
    return true;
}

void run_start_step(struct weir_plan *plan, uint32_t index, bool spoilt)
{
    struct pair *pair = plan->states[index].pair;
    if (spoilt)
        spoil(plan);
    if (pair && pair->state == PAIR_UNDECIDED && !plan->aborted) {
        pair->state = PAIR_BY_MESSAGES;
        trade_whereabouts(plan, pair);
    }
    if (!plan->aborted)
        start_message(plan, index);
}

void run_leave_daemon(struct weir_plan *plan, int status, const char *reason)
{
    if (reason)
        fail(plan, status, reason);
    else if (status)
        spoil(plan);
    task_cancel(&plan->offload->task);
    plan->requests--;
    advance(plan, false);
}

void run_take_back(struct weir_plan *plan)
{
    struct collectives *collectives = plan->team->collectives;
    if (plan->aborted) {
        run_leave_daemon(plan, WEIR_OK, NULL);
        return;
    }
    offload_set_watched(plan, false);
    plan->in_daemon = false;
    plan->requests--;
    inquiry_answer_all(plan);
    run_on_host(plan, 0);
    collectives->resume_watch(collectives);
}

ASIDE static void run_the_rest(struct weir_plan *plan, struct request *completion, uint32_t ended)
{
    plan->busy = true;
    plan->over = plan->aborted = false;
    plan->completion = completion;
    plan->task.run = resume;
    LIST_INSERT_HEAD(&plan->team->collectives->running, plan, among_running);
    if (LIKELY(!worker_of(plan->team)->links.engine) || !run_in_daemon(plan))
        run_on_host(plan, ended);
}

static inline int open_run(struct weir_plan *plan)
{
    struct weir_team *team = plan->team;
    if (!plan->persistent)
        plan->tag = team->tag | (team->calls & TAG_CALLS);
    if (failure_covers(team->failure, plan->tag))
        return FAIL(team->failure->status, "%s", team->failure->reason);
    const int status = plan_open_memory(plan);
    if (UNLIKELY(status))
        return status;
    team->calls += !plan->persistent;
    plan->status = WEIR_OK;
    worker_of(team)->counters.collectives++;
    if (UNLIKELY(worker_of(team)->observed))
        observe_run(plan);
    return WEIR_OK;
}

static inline bool is_complete(const struct weir_plan *plan, uint32_t ended)
{
    return LIKELY(ended == plan->schedule.step_count && !plan->call.disagrees);
}

int run_begin(struct weir_plan *plan, unsigned looks)
{
    const int status = open_run(plan);
    if (UNLIKELY(status))
        return status;
    const uint32_t ended = straight_run(plan, looks);
    if ((plan->over = is_complete(plan, ended)))
        plan_close_memory(plan);
    else
        run_the_rest(plan, NULL, ended);
    return WEIR_OK;
}

int run_start(struct weir_plan *plan, uint32_t flags, void *context, unsigned looks)
{
    struct requests *requests = &worker_of(plan->team)->requests;
    struct request *completion = request_new(requests);
    if (UNLIKELY(!completion))
        return WEIR_ENOMEM;
    const int status = open_run(plan);
    const uint32_t ended = LIKELY(!status) ? straight_run(plan, looks) : 0;
    const bool complete = LIKELY(!status) && is_complete(plan, ended);
    if (complete)
        plan_close_memory(plan);
    if (status || (complete && flags & WEIR_MAY_END)) {
        request_free(requests, completion);
        return status ? status : WEIR_ENDED;
    }
    request_describe(completion, (enum weir_operation)WEIR_COLLECTIVE, NULL, NULL, 0, 0, 0, flags,
                     context);
    completion->message_length = 0;
    completion->state = REQUEST_STANDING_BY;
    if (complete)
        request_succeed(requests, completion);
    else
        run_the_rest(plan, completion, ended);
    return WEIR_OK;
}
