#include "host/collective/collectives.h"

#include <stdlib.h>

#include "host/collective/failure.h"
#include "host/collective/help.h"
#include "host/collective/inquiry.h"
#include "host/collective/offloaded.h"
#include "host/collective/plan.h"
#include "host/collective/run.h"
#include "host/collective/team.h"

#define TRIM_PERIOD_NS SECOND

static int review(struct task *task)
{
    struct collectives *collectives = CONTAINER_OF(task, struct collectives, review);
    struct weir_plan *plan;
    LIST_FOREACH (plan, &collectives->running, among_running) {
        const struct failure *failure = plan->team->failure;
        if (failure_covers(failure, plan->tag))
            run_abort(plan, failure->status, failure->reason);
    }
    failures_refuse(collectives);
    return 1;
}

static void on_message(void *context, struct peer *peer, const union wire_header *header,
                       const void *payload, size_t length)
{
    (header->type == WIRE_TEAM_FAILED ? failure_on_report : offloaded_on_message)(
        context, peer, header, payload, length);
}

void collectives_init(struct collectives *collectives, struct messenger *messenger,
                      void (*resume_watch)(struct collectives *collectives))
{
    collectives->messenger = messenger;
    collectives->review.run = review;
    collectives->attend_offload = offloaded_attend;
    collectives->resume_watch = resume_watch;
    messenger->worker.teams = (struct worker_client){
        .message = on_message, .peer_ended = offloaded_on_peer_ended, .context = collectives};
}

void collectives_tick(struct collectives *collectives, uint64_t now)
{
    if (collectives->failures)
        failures_refuse(collectives);
    if (now < collectives->next_trim)
        return;
    collectives->next_trim = now + TRIM_PERIOD_NS;
    if (!collectives->spare_used) {
        free(collectives->spare);
        collectives->spare = NULL;
        collectives->spare_bytes = 0;
    }
    collectives->spare_used = false;
}

void collectives_stop(struct collectives *collectives)
{
    struct weir_plan *plan;
    LIST_FOREACH (plan, &collectives->running, among_running)
        run_abort(plan, WEIR_ECLOSED, "the endpoint is closing");
    help_stop(collectives);
}

void collectives_destroy(struct collectives *collectives)
{
    for (struct weir_plan *plan = LIST_FIRST(&collectives->plans), *next; plan; plan = next) {
        next = LIST_NEXT(plan, among_all);
        plan->busy = false;
        plan_discard(plan);
    }
    for (struct weir_team *team = LIST_FIRST(&collectives->teams), *next; team; team = next) {
        next = LIST_NEXT(team, link);
        team_release(team);
    }
    for (struct failure *failure; (failure = collectives->failures); free(failure))
        collectives->failures = failure->next;
    inquiries_destroy(collectives);
    free(collectives->offloads);
    free(collectives->spare);
}

struct outlook collectives_outlook(struct collectives *collectives)
{
    return (struct outlook){atomic_load_explicit(&collectives->events, memory_order_relaxed),
                            atomic_load_explicit(&collectives->on_host, memory_order_relaxed) +
                                room_steps_left(&collectives->room)};
}
