/* The calls of weir_coll.h. */
#include "host/base/reduction.h"
#include "host/collective/plan.h"
#include "host/collective/run.h"
#include "host/collective/team.h"
#include "host/core/watch.h"

/* How often to look for a small message before posting its receive. A look takes a few ns. */
enum { LOOKS_WHEN_WAITING = 2048, LOOKS_WHEN_STARTING = 48 };

/* Calls that never have to wait must still let other traffic move. */
enum { CALLS_PER_ROUND = 128 };

enum { POLLS_PER_IDLE_CALL = 32 };

#define START_FLAGS (WEIR_QUIET | WEIR_MAY_END | WEIR_USER_FLAGS)

static weir_endpoint *endpoint_of(const weir_team *team)
{
    return CONTAINER_OF(team->collectives, weir_endpoint, collectives);
}

/* A field that this release lacks must be zero. */
ASIDE static int check_other_size(const size_t *size, size_t own, const char *name)
{
    if (!size || *size < own)
        return FAIL(WEIR_EINVAL, "this call needs a struct %s that has its size set", name);
    for (size_t i = own; i < *size; i++)
        if (((const char *)size)[i])
            return FAIL(WEIR_EINVAL, "the struct %s has a field that Weir %s lacks; upgrade it",
                        name, weir_version());
    return WEIR_OK;
}

static inline int check_size(const void *structure, size_t own, const char *name)
{
    const size_t *size = structure;
    return LIKELY(size && *size == own) ? WEIR_OK : check_other_size(size, own, name);
}

static int no_team(void)
{
    return FAIL(WEIR_EINVAL, "the team is NULL; pass what weir_team_create() gave");
}

static int no_plan(void)
{
    return FAIL(WEIR_EINVAL, "the plan is NULL; pass what weir_plan_create() gave");
}

static inline int enter_with(weir_team *team, const struct weir_collective *collective)
{
    const int status =
        team ? check_size(collective, sizeof *collective, "weir_collective") : no_team();
    return UNLIKELY(status) ? status : endpoint_enter(endpoint_of(team));
}

ASIDE static void make_a_round(weir_endpoint *endpoint)
{
    endpoint_tick(endpoint);
    endpoint_progress(endpoint);
}

static inline int prepare(weir_endpoint *endpoint)
{
    const struct worker *worker = &endpoint->messenger.worker;
    if (UNLIKELY(++endpoint->collectives.calls % CALLS_PER_ROUND == 0))
        make_a_round(endpoint);
    return UNLIKELY(worker->status) ? worker_error(worker) : WEIR_OK;
}

static inline unsigned looks_for(const weir_endpoint *endpoint, unsigned most)
{
    return idle_is_crowded(&endpoint->idle) || endpoint->messenger.worker.tasks ? 0 : most;
}

int weir_team_create(weir_endpoint *endpoint, const struct weir_team_options *options,
                     weir_team **team)
{
    int status = team ? check_size(options, sizeof *options, "weir_team_options")
                      : FAIL(WEIR_EINVAL, "weir_team_create() needs a place to put the team");
    if (status || (status = endpoint_enter(endpoint)))
        return status;
    return endpoint_leave(endpoint, team_create(&endpoint->collectives, options, team));
}

int weir_team_free(weir_team *team)
{
    if (!team)
        return no_team();
    weir_endpoint *endpoint = endpoint_of(team);
    const int status = endpoint_enter(endpoint);
    if (status)
        return status;
    plans_discard_kept(team);
    team_release(team);
    return endpoint_leave(endpoint, WEIR_OK);
}

size_t weir_reduction_element(uint32_t operation, uint32_t type)
{
    return reduction_element(operation, type);
}

/* Other threads may enter between its rounds. An error means that the caller is outside. */
ASIDE static int await(weir_endpoint *endpoint, const weir_plan *plan)
{
    const weir_team *team = plan->team;
    /* A poll would take the next call's messages out of the rings, and that call would match too.
     */
    if (tasks_run(&endpoint->messenger.worker.tasks) && plan->over)
        return WEIR_OK;
    /* If `idle` yields, we never poll for long enough to notice that the core is shared. */
    if (team->idle && !idle_is_crowded(&endpoint->idle) && idle_is_taking_turns())
        idle_suspect_crowd(&endpoint->idle);
    for (unsigned polls = 1;; polls++) {
        const bool worked = endpoint_progress(endpoint);
        if (plan->over)
            return WEIR_OK;
        endpoint_leave_idly(endpoint, 0, worked);
        if (team->idle && polls % POLLS_PER_IDLE_CALL == 0)
            team->idle(team->context);
        const int status = endpoint_enter(endpoint);
        if (status || plan->over)
            return status;
    }
}

FLAT int weir_collective_run(weir_team *team, const struct weir_collective *collective)
{
    weir_plan *plan = NULL;
    int status = enter_with(team, collective);
    if (UNLIKELY(status))
        return status;
    weir_endpoint *endpoint = endpoint_of(team);
    if (UNLIKELY((status = prepare(endpoint)) ||
                 (status = plan_for_call(team, collective, &plan)) ||
                 (status = run_begin(plan, looks_for(endpoint, LOOKS_WHEN_WAITING)))))
        return endpoint_leave(endpoint, status);
    if (!plan->over && (status = await(endpoint, plan)))
        return status;
    return endpoint_leave(endpoint, run_take_result(plan));
}

static inline int start(weir_endpoint *endpoint, weir_plan *plan, uint32_t flags, void *context)
{
    if (UNLIKELY(flags & ~START_FLAGS))
        return FAIL(WEIR_EINVAL,
                    "this call does not take the flags %#x; weir_coll.h lists those it does",
                    flags & ~START_FLAGS);
    const int status = run_start(plan, flags, context, looks_for(endpoint, LOOKS_WHEN_STARTING));
    if (status == WEIR_OK &&
        UNLIKELY(atomic_load_explicit(&endpoint->unwatched, memory_order_relaxed)))
        watch_resume(&endpoint->collectives);
    return status;
}

FLAT int weir_collective_start(weir_team *team, const struct weir_collective *collective,
                               uint32_t flags, void *context)
{
    weir_plan *plan = NULL;
    int status = enter_with(team, collective);
    if (UNLIKELY(status))
        return status;
    weir_endpoint *endpoint = endpoint_of(team);
    if (LIKELY(!(status = prepare(endpoint)) && !(status = plan_for_call(team, collective, &plan))))
        status = start(endpoint, plan, flags, context);
    return endpoint_leave(endpoint, status);
}

int weir_plan_create(weir_team *team, const struct weir_collective *collective, weir_plan **plan)
{
    const int status = plan ? enter_with(team, collective)
                            : FAIL(WEIR_EINVAL, "weir_plan_create() needs a place to put the plan");
    return status
               ? status
               : endpoint_leave(endpoint_of(team), plan_create_persistent(team, collective, plan));
}

FLAT int weir_plan_start(weir_plan *plan, uint32_t flags, void *context)
{
    if (UNLIKELY(!plan))
        return no_plan();
    weir_endpoint *endpoint = endpoint_of(plan->team);
    int status = endpoint_enter(endpoint);
    if (UNLIKELY(status))
        return status;
    if (UNLIKELY(plan->busy))
        status = FAIL(WEIR_EINVAL, "this plan is still under way; wait for its completion");
    else if (LIKELY(!(status = prepare(endpoint))))
        status = start(endpoint, plan, flags, context);
    return endpoint_leave(endpoint, status);
}

int weir_plan_free(weir_plan *plan)
{
    if (!plan)
        return no_plan();
    weir_endpoint *endpoint = endpoint_of(plan->team);
    const int status = endpoint_enter(endpoint);
    if (status)
        return status;
    plan_discard(plan);
    return endpoint_leave(endpoint, WEIR_OK);
}
