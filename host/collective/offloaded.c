#include "host/collective/offloaded.h"

#include <stdio.h>
#include <string.h>

#include "host/collective/inquiry.h"
#include "host/collective/offload.h"
#include "host/collective/run.h"

static bool is_awaited(const struct weir_plan *plan)
{
    return plan && plan->in_daemon && plan->offload->awaited;
}

static bool take_step(struct offload *offload, uint64_t index)
{
    const struct weir_plan *plan = offload->plan;
    if (index >= plan->schedule.step_count || plan->steps[index].action > SCHEDULE_RECEIVE ||
        offload->handed_back == plan->schedule.step_count)
        return false;
    offload->steps[offload->handed_back++] = (uint32_t)index;
    return true;
}

static bool take_last_word(struct offload *offload, uint8_t type, const void *payload,
                           size_t length)
{
    struct wire_ending *ending = &offload->ending;
    if (length != (type == PLAN_ENDED ? sizeof *ending : 0))
        return false;
    *ending = (struct wire_ending){0};
    if (length)
        memcpy(ending, payload, length);
    if (ending->cause >= RUN_CAUSES || ending->rank >= offload->plan->team->ranks)
        return false;
    offload->awaited = false;
    offload->last_word = type;
    return true;
}

/* False if no correct daemon sends this. */
static bool on_event(struct collectives *collectives, const union wire_header *header,
                     const void *payload, size_t length)
{
    uint64_t identity;
    if (header->type == PLAN_INQUIRY && length == sizeof identity) {
        memcpy(&identity, payload, sizeof identity);
        inquiry_take(collectives, header, identity);
        return true;
    }
    struct offload *offload = collectives->offloads && header->id <= MOST_PLANS
                                  ? collectives->offloads->held[header->id]
                                  : NULL;
    if (!offload || !offload->awaited)
        return false;
    offload->spoilt |= header->flags & RUN_SPOILT;
    task_schedule(&collectives->messenger->worker.tasks, &offload->task);
    if (header->type == PLAN_STEP)
        return take_step(offload, header->tag);
    collectives->messenger->worker.counters.relayed += header->tag;
    collectives->messenger->worker.counters.direct_moves += header->data;
    return (header->type == PLAN_ENDED || header->type == PLAN_REFUSED) &&
           take_last_word(offload, header->type, payload, length);
}

void offloaded_on_message(void *context, struct peer *peer, const union wire_header *header,
                          const void *payload, size_t length)
{
    struct collectives *collectives = context;
    if (!peer) {
        if (!on_event(collectives, header, payload, length))
            link_fail(collectives->messenger->worker.links.engine, WEIR_EPEER,
                      "weir-dpu sent news of a collective that makes no sense; see its log");
    } else if (header->type != RUN_ON_HOST) {
        peer_reject(peer, "a message that only a daemon sends or takes");
    } else {
        const struct weir_plan *plan = inquiry_find_run(collectives, header);
        if (is_awaited(plan) && header->id < plan->team->ranks &&
            plan->team->peers[header->id] == peer)
            offload_command(plan, PLAN_ON_HOST, 0, header->id, WEIR_OK);
    }
}

/* What it has sent before its end may be here, and otherwise its steps fail as on the host. */
void offloaded_on_peer_ended(void *context, struct peer *peer)
{
    struct collectives *collectives = context;
    struct weir_plan *plan;
    LIST_FOREACH (plan, &collectives->running, among_running) {
        if (!is_awaited(plan))
            continue;
        struct offload *offload = plan->offload;
        if (peer->worker->status) {
            task_schedule(&peer->worker->tasks, &offload->task);
            continue;
        }
        for (uint32_t i = 0; i < offload->pair_count; i++)
            if (offload->pairs[i].identity == peer->identity)
                offload_command(plan, PLAN_ON_HOST, 0, offload->pairs[i].rank, peer->status);
    }
}

static void explain(const struct weir_plan *plan, const struct wire_ending *ending,
                    char reason[ERROR_TEXT_SIZE])
{
    const struct peer *peer = plan->team->peers[ending->rank];
    const char *what = ending->cause == RUN_DISAGREES ? "has another call: " CALLS_DISAGREE
                       : ending->cause == RUN_DAEMON_GONE
                           ? "has a weir-dpu that has died, or that ours can no longer reach; see "
                             "the logs of both daemons"
                       : ending->cause == RUN_GIVEN_UP ? "has given it up; see its log"
                       : ending->status == WEIR_ECLOSED
                           ? "has closed its endpoint"
                           : "has died, or weir-dpu has dropped it; see the daemon's log";
    snprintf(reason, ERROR_TEXT_SIZE, "a collective has failed in weir-dpu, since %s %s",
             peer_name(peer).text, what);
}

static void end(struct weir_plan *plan, uint8_t last_word)
{
    struct offload *offload = plan->offload;
    char reason[ERROR_TEXT_SIZE];
    offload->awaited = false;
    offload->last_word = 0;
    offload_release(plan);
    if (last_word == PLAN_REFUSED) {
        offload_withdraw(plan);
        run_take_back(plan);
    } else if (offload->ending.cause) {
        explain(plan, &offload->ending, reason);
        run_leave_daemon(plan, run_shared_status(offload->ending.status), reason);
    } else {
        worker_of(plan->team)->counters.dpu_collectives++;
        run_leave_daemon(plan, offload->spoilt ? WEIR_ETRUNCATED : WEIR_OK, NULL);
    }
}

/* The daemon may touch the buffers until the link has been dropped. */
static int end_with_endpoint(struct weir_plan *plan)
{
    struct messenger *messenger = plan->team->collectives->messenger;
    struct worker *worker = &messenger->worker;
    if (!messenger->wound_up) {
        task_schedule(&worker->tasks, &plan->offload->task);
        return 0;
    }
    plan->offload->awaited = false;
    offload_release(plan);
    run_leave_daemon(plan, worker->status, worker->reason);
    return 1;
}

int offloaded_attend(struct task *task)
{
    struct offload *offload = CONTAINER_OF(task, struct offload, task);
    struct weir_plan *plan = offload->plan;
    struct worker *worker = worker_of(plan->team);
    if (offload->last_word) {
        end(plan, offload->last_word);
        return 1;
    }
    if (worker->status)
        return end_with_endpoint(plan);
    const bool has_steps = offload->begun < offload->handed_back;
    while (offload->begun < offload->handed_back)
        run_start_step(plan, offload->steps[offload->begun++], offload->spoilt);
    const bool unsent = offload->awaited && offload_is_unsent(plan);
    offload_set_watched(plan, unsent || offload->handed_back);
    if (unsent)
        task_schedule(&worker->tasks, task);
    return has_steps;
}
