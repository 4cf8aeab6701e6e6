/* Making plans, keeping them for repeated calls, and the memory that they run in. */
#include "host/collective/plan.h"

#include <float.h>
#include <stdlib.h>

#include "host/collective/inquiry.h"
#include "host/collective/offload.h"
#include "host/collective/straight.h"
#include "host/collective/team.h"

/* A plan that is only kept in case borrows anything larger for each run. */
enum { LARGEST_KEPT_BLOCK = 64 * 1024 };

static int out_of_memory(void)
{
    return FAIL(WEIR_ENOMEM, "out of memory for a collective; let some complete");
}

ASIDE void plan_discard(struct weir_plan *plan)
{
    if ((plan->unwanted = plan->busy))
        return;
    if (plan->offload)
        offload_discard(plan);
    LIST_REMOVE(plan, among_all);
    team_release(plan->team);
    call_close(&plan->call);
    free(plan->steps);
    free(plan->states);
    free(plan->pairs);
    free((void *)plan->own_counters);
    free(plan->block);
    free(plan);
}

void plans_discard_kept(struct weir_team *team)
{
    for (size_t i = 0; i < KEPT_PLANS && team->kept[i]; i++) {
        plan_discard(team->kept[i]);
        team->kept[i] = NULL;
    }
}

static bool is_local_transfer(const struct weir_plan *plan, const struct schedule_step *step)
{
    const uint32_t *node_of = plan->team->map.node_of;
    return step->action <= SCHEDULE_RECEIVE && node_of[step->peer] == node_of[plan->team->rank];
}

static struct pair *pair_with(const struct weir_plan *plan, uint32_t rank)
{
    for (uint32_t i = 0; i < plan->pair_count; i++)
        if (plan->pairs[i].rank == rank)
            return &plan->pairs[i];
    return NULL;
}

static bool find_pairs(struct weir_plan *plan)
{
    const struct node_map *map = &plan->team->map;
    const uint32_t node = map->node_of[plan->team->rank];
    const size_t most = smaller(map->first[node + 1] - map->first[node], plan->schedule.step_count);
    for (uint32_t i = 0; i < plan->schedule.step_count; i++) {
        const struct schedule_step *step = &plan->steps[i];
        if (step->length < LARGE_STEP || !is_local_transfer(plan, step) ||
            pair_with(plan, step->peer))
            continue;
        if (!plan->pairs && !(plan->pairs = calloc(most, sizeof *plan->pairs)))
            return false;
        plan->pairs[plan->pair_count++].rank = step->peer;
    }
    return true;
}

static bool add_states(struct weir_plan *plan)
{
    const uint32_t steps = plan->schedule.step_count, count = steps + 2 * plan->pair_count;
    if (!(plan->states = calloc(count + 1, sizeof *plan->states)))
        return false;
    for (uint32_t i = 0; i < count; i++) {
        struct step_state *state = &plan->states[i];
        state->plan = plan;
        if (i >= steps) {
            state->pair = &plan->pairs[(i - steps) / 2];
            continue;
        }
        const struct schedule_step *step = &plan->steps[i];
        if (is_local_transfer(plan, step) && (state->pair = pair_with(plan, step->peer)))
            *(step->action == SCHEDULE_SEND ? &state->pair->sends : &state->pair->receives) = true;
    }
    straight_prepare(plan);
    return true;
}

static size_t packed_bytes(const struct binding *binding)
{
    return binding->packed ? round_up(binding->extent, CACHE_LINE) : 0;
}

static int build(struct weir_plan *plan, const struct weir_collective *given)
{
    struct weir_team *team = plan->team;
    const struct binding *bindings = plan->call.bindings;
    struct problem problem;
    struct draft draft = {0};
    int status = call_open(&plan->call, given, team->rank, team->ranks, &problem);
    if (status || (status = team_find_nodes(team)))
        return status;
    if (!inquiry_enrol(team))
        return out_of_memory();
    problem.map = &team->map;
    build_schedule(&problem, &draft);
    plan->steps = draft.steps;
    plan->schedule = (struct schedule){
        team->rank,
        team->ranks,
        draft.step_count,
        draft.counter_count,
        given->operation,
        given->type,
        problem.element,
        {bindings[SCHEDULE_INPUT].extent, bindings[SCHEDULE_OUTPUT].extent, draft.scratch}};
    /* Hosts whose long double differs find that their calls disagree. */
    const bool is_portable = !problem.element || reduce_element(given->operation, given->type);
    plan->signature = draft.pattern + (is_portable ? 0 : LDBL_MANT_DIG);
    plan->block_needed = round_up(draft.scratch, CACHE_LINE) +
                         packed_bytes(&bindings[SCHEDULE_INPUT]) +
                         packed_bytes(&bindings[SCHEDULE_OUTPUT]);
    uint32_t *tallies = draft.failed ? NULL : calloc(draft.counter_count + 1, sizeof *tallies);
    if (!(plan->own_counters = (_Atomic uint32_t *)tallies))
        return out_of_memory();
    const enum schedule_fault fault = schedule_check(&plan->schedule, plan->steps, tallies);
    if (fault)
        return FAIL(WEIR_EINVAL,
                    "this collective has no sound schedule (fault %d); do blocks overlap?", fault);
    return find_pairs(plan) && add_states(plan) ? call_bind(&plan->call, given) : out_of_memory();
}

ASIDE static int create(struct weir_team *team, const struct weir_collective *given,
                        struct weir_plan **result)
{
    struct weir_plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return out_of_memory();
    plan->team = team;
    team->references++;
    LIST_INSERT_HEAD(&team->collectives->plans, plan, among_all);
    const int status = build(plan, given);
    if (status)
        plan_discard(plan);
    else
        *result = plan;
    return status;
}

int plan_create_persistent(struct weir_team *team, const struct weir_collective *given,
                           struct weir_plan **result)
{
    const int status = create(team, given, result);
    if (status)
        return status;
    (*result)->persistent = true;
    (*result)->tag = team->tag | TAG_PERSISTENT | (team->persistent_plans++ & TAG_CALLS);
    return WEIR_OK;
}

ASIDE static int create_kept(struct weir_team *team, const struct weir_collective *given,
                             struct weir_plan **result)
{
    struct weir_plan **kept = team->kept;
    const int status = create(team, given, result);
    if (status)
        return status;
    if (kept[KEPT_PLANS - 1])
        plan_discard(kept[KEPT_PLANS - 1]);
    for (size_t place = KEPT_PLANS - 1; place; place--)
        kept[place] = kept[place - 1];
    kept[0] = *result;
    return WEIR_OK;
}

/* A plan that is used again changes places with the one before it. */
int plan_for_call(struct weir_team *team, const struct weir_collective *given,
                  struct weir_plan **result)
{
    struct weir_plan **kept = team->kept;
    for (size_t place = 0; place < KEPT_PLANS && kept[place]; place++) {
        struct weir_plan *plan = kept[place];
        if (UNLIKELY(plan->busy || !call_is_like(&plan->call, given)))
            continue;
        if (UNLIKELY(place)) {
            kept[place] = kept[place - 1];
            kept[place - 1] = plan;
        }
        *result = plan;
        return call_bind(&plan->call, given);
    }
    return create_kept(team, given, result);
}

ASIDE static void pack_sides(struct weir_plan *plan)
{
    size_t offset = round_up(plan->schedule.extents[SCHEDULE_SCRATCH], CACHE_LINE);
    for (size_t key = 0; key < COUNT_OF(plan->call.bindings); key++) {
        const struct binding *binding = &plan->call.bindings[key];
        if (binding->packed)
            binding_pack(binding, plan->memory[key] = plan->block + offset);
        offset += packed_bytes(binding);
    }
}

ASIDE static bool find_block(struct weir_plan *plan)
{
    struct collectives *collectives = plan->team->collectives;
    if (!plan->persistent && plan->block_needed > LARGEST_KEPT_BLOCK &&
        plan->block_needed <= collectives->spare_bytes) {
        plan->block = collectives->spare;
        plan->block_bytes = collectives->spare_bytes;
        collectives->spare = NULL;
        collectives->spare_bytes = 0;
    } else if ((plan->block = aligned_alloc(CACHE_LINE, plan->block_needed))) {
        plan->block_bytes = plan->block_needed;
    }
    return plan->block;
}

ASIDE static void give_up_block(struct weir_plan *plan)
{
    struct collectives *collectives = plan->team->collectives;
    if (plan->block_bytes > collectives->spare_bytes) {
        free(collectives->spare);
        collectives->spare = plan->block;
        collectives->spare_bytes = plan->block_bytes;
        collectives->spare_used = true;
    } else {
        free(plan->block);
    }
    plan->block = NULL;
    plan->block_bytes = 0;
}

int plan_open_memory(struct weir_plan *plan)
{
    if (UNLIKELY(plan->block_bytes < plan->block_needed) && !find_block(plan))
        return FAIL(WEIR_ENOMEM, "out of memory for the %zu bytes that a collective works in",
                    plan->block_needed);
    const struct binding *bindings = plan->call.bindings;
    plan->memory[SCHEDULE_SCRATCH] = plan->block;
    for (size_t key = 0; key < COUNT_OF(plan->call.bindings); key++)
        plan->memory[key] =
            (char *)((uintptr_t)bindings[key].base + (uintptr_t)bindings[key].shift);
    if (UNLIKELY(bindings[SCHEDULE_INPUT].packed || bindings[SCHEDULE_OUTPUT].packed))
        pack_sides(plan);
    return WEIR_OK;
}

void plan_close_memory(struct weir_plan *plan)
{
    const struct binding *output = &plan->call.bindings[SCHEDULE_OUTPUT];
    if (UNLIKELY(output->packed) && !plan->status)
        binding_unpack(output, plan->memory[SCHEDULE_OUTPUT]);
    if (UNLIKELY(plan->block_bytes > LARGEST_KEPT_BLOCK) && !plan->persistent)
        give_up_block(plan);
}
