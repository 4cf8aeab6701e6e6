#include "host/collective/offload.h"

#include <stdlib.h>
#include <string.h>

#include "host/worker/aliasing.h"
#include "host/worker/connect.h"

enum { REST_AFTER_REFUSAL = 16 };

static struct link *link_of_plan(const struct weir_plan *plan)
{
    return worker_of(plan->team)->links.engine;
}

static void post(const struct weir_plan *plan, union wire_header header, const void *payload,
                 size_t length)
{
    struct worker *worker = worker_of(plan->team);
    header.id = plan->offload->id;
    if (!worker->status)
        worker_post(worker, &link_of_plan(plan)->outbox, &header, payload, length, 0);
}

void offload_command(const struct weir_plan *plan, enum plan_type type, unsigned flags,
                     uint64_t tag, int status)
{
    if (plan->offload->awaited)
        post(plan, wire_header_of((enum wire_type)type, flags, 0, tag, (uint64_t)-status), NULL, 0);
}

static int compare_ranks(const void *a, const void *b)
{
    const uint32_t left = ((const struct wire_pair *)a)->rank;
    const uint32_t right = ((const struct wire_pair *)b)->rank;
    return (left > right) - (left < right);
}

/* Returns their number, or zero if one of them has no daemon. */
static uint32_t list_pairs(const struct weir_plan *plan, struct wire_pair *pairs)
{
    uint32_t messages = 0, count = 0;
    for (uint32_t i = 0; i < plan->schedule.step_count; i++)
        if (plan->steps[i].action <= SCHEDULE_RECEIVE)
            pairs[messages++].rank = plan->steps[i].peer;
    qsort(pairs, messages, sizeof *pairs, compare_ranks);
    for (uint32_t i = 0; i < messages; i++) {
        const uint32_t rank = pairs[i].rank;
        if (count && pairs[count - 1].rank == rank)
            continue;
        const struct address address = peer_address(plan->team->peers[rank]);
        if (!address.has_daemon)
            return 0;
        pairs[count] = (struct wire_pair){plan->team->peers[rank]->identity, rank,
                                          .daemon = (uint32_t)address.daemon.identity};
        memcpy(pairs[count++].route, address.daemon.route, TRANSPORT_ROUTE_SIZE);
    }
    return count;
}

/* What is only read may lie in read-only memory, as a broadcast's root may have it. */
static void find_access(const struct weir_plan *plan, unsigned access[SCHEDULE_KEYS])
{
    for (uint32_t i = 0; i < plan->schedule.step_count; i++) {
        const struct schedule_step *step = &plan->steps[i];
        if (!step->length)
            continue;
        if (step->action != SCHEDULE_SEND)
            access[step->to.key] |= TRANSPORT_LOCAL_WRITE | TRANSPORT_REMOTE_WRITE;
        if (step->action != SCHEDULE_RECEIVE)
            access[step->from.key] |= TRANSPORT_REMOTE_READ;
        if (step->action == SCHEDULE_REDUCE)
            access[step->with.key] |= TRANSPORT_REMOTE_READ;
    }
}

static bool suits_a_daemon(const struct weir_plan *plan)
{
    const struct schedule *schedule = &plan->schedule;
    return !plan->call.disagrees && schedule->step_count <= MOST_PLAN_STEPS &&
           (!schedule->element || reduce_element(schedule->operation, schedule->type));
}

static bool consider(struct weir_plan *plan)
{
    const uint32_t steps = suits_a_daemon(plan) ? plan->schedule.step_count : 0;
    struct offload *offload = calloc(1, sizeof *offload + steps * sizeof *offload->steps);
    if (!offload || !(offload->pairs = calloc(steps + 1, sizeof *offload->pairs))) {
        free(offload);
        return false;
    }
    offload->plan = plan;
    offload->pair_count = steps ? list_pairs(plan, offload->pairs) : 0;
    find_access(plan, offload->access);
    plan->offload = offload;
    return true;
}

static void forget(struct offload *offload)
{
    if (!offload->id)
        return;
    post(offload->plan, (union wire_header){.type = PLAN_FORGET}, NULL, 0);
    offload->plan->team->collectives->offloads->held[offload->id] = NULL;
    offload->id = 0;
}

/* A free one, or that of the plan that has been idle longest. Zero if all are running. */
static uint32_t take_id(struct offloads *offloads)
{
    struct offload *oldest = NULL;
    for (uint32_t id = 1; id <= MOST_PLANS; id++) {
        struct offload *held = offloads->held[id];
        if (!held)
            return id;
        if (!held->plan->in_daemon && (!oldest || held->last_start < oldest->last_start))
            oldest = held;
    }
    if (!oldest)
        return 0;
    const uint32_t id = oldest->id;
    forget(oldest);
    return id;
}

static void post_pieces(const struct weir_plan *plan, const void *bytes, size_t length)
{
    for (size_t offset = 0; offset < length; offset += TRANSPORT_MAX_PAYLOAD)
        post(plan, (union wire_header){.type = PLAN_PIECE}, (const char *)bytes + offset,
             smaller(length - offset, TRANSPORT_MAX_PAYLOAD));
}

/* A receiver's daemon reads a payload on the sender's route to it. */
static bool load(struct weir_plan *plan)
{
    struct collectives *collectives = plan->team->collectives;
    struct offload *offload = plan->offload;
    for (uint32_t i = 0; i < offload->pair_count; i++)
        if (peer_connect(plan->team->peers[offload->pairs[i].rank]))
            return false;
    if (!collectives->offloads && !(collectives->offloads = calloc(1, sizeof(struct offloads))))
        return false;
    if (!(offload->id = take_id(collectives->offloads)))
        return false;
    collectives->offloads->held[offload->id] = offload;
    const struct wire_plan head = {plan->schedule, offload->pair_count, plan->signature};
    post(plan, (union wire_header){.type = PLAN_DEFINE}, &head, sizeof head);
    post_pieces(plan, offload->pairs, offload->pair_count * sizeof *offload->pairs);
    post_pieces(plan, plan->steps, plan->schedule.step_count * sizeof *plan->steps);
    return true;
}

/* The news of a peer's end comes once, so a later run would wait for that peer for ever. */
static bool peers_live(const struct weir_plan *plan)
{
    for (uint32_t i = 0; i < plan->offload->pair_count; i++)
        if (plan->team->peers[plan->offload->pairs[i].rank]->status)
            return false;
    return true;
}

void offload_release(struct weir_plan *plan)
{
    for (size_t key = 0; key < SCHEDULE_KEYS; key++) {
        if (plan->offload->regions[key])
            memory_release(link_of_plan(plan)->path->memory, plan->offload->regions[key]);
        plan->offload->regions[key] = NULL;
    }
}

static bool make_keys(struct weir_plan *plan, struct wire_buffer buffers[SCHEDULE_KEYS])
{
    struct offload *offload = plan->offload;
    for (size_t key = 0; key < SCHEDULE_KEYS; key++) {
        const struct transport_region *region = NULL;
        if (offload->access[key] &&
            memory_acquire(link_of_plan(plan)->path->memory, plan->memory[key],
                           plan->schedule.extents[key], offload->access[key], &region))
            return false;
        if ((offload->regions[key] = region))
            link_offer(link_of_plan(plan), region, offload->access[key] & TRANSPORT_REMOTE_WRITE);
        buffers[key] = (struct wire_buffer){region ? (uintptr_t)plan->memory[key] : 0,
                                            .key = region ? region->key : 0};
    }
    return true;
}

bool offload_start(struct weir_plan *plan)
{
    struct collectives *collectives = plan->team->collectives;
    if (!collectives->may_offload || (!plan->offload && !consider(plan)))
        return false;
    struct offload *offload = plan->offload;
    struct wire_buffer buffers[SCHEDULE_KEYS];
    if (offload->rest) {
        offload->rest--;
        return false;
    }
    if (!offload->pair_count || !peers_live(plan))
        return false;
    if (!make_keys(plan, buffers) || (!offload->id && !load(plan))) {
        offload_release(plan);
        return false;
    }
    offload->last_start = ++collectives->offloads->starts;
    offload->awaited = true;
    offload->spoilt = false;
    offload->handed_back = offload->begun = 0;
    offload->task.run = collectives->attend_offload;
    post(plan, (union wire_header){.type = PLAN_START, .tag = plan->tag, .data = plan_serial(plan)},
         buffers, sizeof buffers);
    if (offload_is_unsent(plan) || worker_of(plan->team)->status) {
        offload_set_watched(plan, true);
        task_schedule(&worker_of(plan->team)->tasks, &offload->task);
    }
    return true;
}

bool offload_is_unsent(struct weir_plan *plan)
{
    struct offload *offload = plan->offload;
    for (; offload->flushed < offload->pair_count; offload->flushed++) {
        const struct peer *peer = plan->team->peers[offload->pairs[offload->flushed].rank];
        if (!peer->status && peer->route->link->outbox.first)
            return true;
    }
    return link_of_plan(plan)->outbox.first;
}

void offload_set_watched(struct weir_plan *plan, bool watched)
{
    struct collectives *collectives = plan->team->collectives;
    if (plan->offload->watched == watched)
        return;
    plan->offload->watched = watched;
    count_by(&collectives->on_host, watched ? 1 : -1);
    count_by(&collectives->events, 1);
    if (watched)
        collectives->resume_watch(collectives);
}

void offload_withdraw(struct weir_plan *plan)
{
    struct offloads *offloads = plan->team->collectives->offloads;
    plan->offload->rest = REST_AFTER_REFUSAL;
    forget(plan->offload);
    for (uint32_t id = 1; id <= MOST_PLANS; id++)
        if (offloads->held[id] && !offloads->held[id]->plan->in_daemon)
            forget(offloads->held[id]);
}

void offload_discard(struct weir_plan *plan)
{
    forget(plan->offload);
    free(plan->offload->pairs);
    free(plan->offload);
}
