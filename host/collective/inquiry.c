#include "host/collective/inquiry.h"

#include <stdlib.h>

#include "host/match/map.h"
#include "host/wire/schedules.h"
#include "host/worker/connect.h"

/* A run that some daemon has asked for, and that has yet to start here. */
struct inquiry {
    struct inquiry *next;
    uint64_t tag, serial;
};

static uint32_t uses_of(const struct collectives *collectives, uint64_t tag)
{
    uint64_t uses;
    return collectives->tag_uses && map_get(collectives->tag_uses, tag >> TAG_TEAM_SHIFT, &uses)
               ? (uint32_t)uses
               : 0;
}

bool inquiry_enrol(struct weir_team *team)
{
    struct collectives *collectives = team->collectives;
    if (team->use || !worker_of(team)->links.engine)
        return true;
    if (!collectives->tag_uses && !(collectives->tag_uses = map_create()))
        return false;
    const uint64_t name = team->tag >> TAG_TEAM_SHIFT;
    const uint32_t next = uses_of(collectives, team->tag) + 1, use = next ? next : 1;
    map_take(collectives->tag_uses, name, &(uint64_t){0});
    if (map_put(&collectives->tag_uses, name, use))
        return false;
    team->use = use;
    return true;
}

static bool lies_before(uint64_t tag, uint32_t next)
{
    return ((next - 1 - tag) & TAG_CALLS) <= TAG_CALLS / 2;
}

static bool has_started(const struct collectives *collectives, uint64_t tag, uint64_t serial)
{
    const uint32_t use = (uint32_t)(serial >> 32), latest = uses_of(collectives, tag);
    if (use != latest)
        return (int32_t)(use - latest) < 0;
    const struct weir_team *team;
    LIST_FOREACH (team, &collectives->teams, link)
        if (!((team->tag ^ tag) >> TAG_TEAM_SHIFT) && team->use == use)
            break;
    if (!team || !(tag & TAG_PERSISTENT))
        return !team || lies_before(tag, team->calls);
    const struct weir_plan *plan;
    LIST_FOREACH (plan, &collectives->plans, among_all)
        if (plan->team == team && plan->tag == tag)
            return (int32_t)(plan->starts - (uint32_t)serial) >= 0;
    return lies_before(tag, team->persistent_plans);
}

static void answer(struct peer *peer, uint32_t rank, uint64_t tag, uint64_t serial)
{
    const union wire_header header = {.type = RUN_ON_HOST, .id = rank, .tag = tag, .data = serial};
    if (peer->addressed && !peer_connect(peer) && peer->route)
        worker_post(peer->worker, &peer->control, &header, NULL, 0, TRANSPORT_URGENT);
}

static struct inquiry **find(struct collectives *collectives, uint64_t tag, uint64_t serial)
{
    struct inquiry **link = &collectives->inquiries;
    while (*link && ((*link)->tag != tag || (*link)->serial != serial))
        link = &(*link)->next;
    return link;
}

struct weir_plan *inquiry_find_run(const struct collectives *collectives,
                                   const union wire_header *header)
{
    struct weir_plan *plan;
    LIST_FOREACH (plan, &collectives->running, among_running)
        if (plan->tag == header->tag && plan_serial(plan) == header->data)
            break;
    return plan;
}

/* One that is lost for lack of memory is repeated. */
void inquiry_take(struct collectives *collectives, const union wire_header *header,
                  uint64_t identity)
{
    const struct worker *worker = &collectives->messenger->worker;
    const struct weir_plan *plan = inquiry_find_run(collectives, header);
    struct inquiry **link = find(collectives, header->tag, header->data);
    uint64_t index;
    if (*link || (plan && plan->in_daemon && !(header->flags & RUN_BY_HOST)))
        return;
    if (plan || has_started(collectives, header->tag, header->data)) {
        if (map_get(worker->identities, identity, &index))
            answer(worker->peers[index], header->id, header->tag, header->data);
    } else if ((*link = malloc(sizeof **link))) {
        **link = (struct inquiry){NULL, header->tag, header->data};
    }
}

bool inquiry_end(const struct weir_plan *plan)
{
    struct inquiry **link = find(plan->team->collectives, plan->tag, plan_serial(plan));
    struct inquiry *inquiry = *link;
    if (!inquiry)
        return false;
    *link = inquiry->next;
    free(inquiry);
    return true;
}

void inquiry_answer_all(const struct weir_plan *plan)
{
    const struct weir_team *team = plan->team;
    uint32_t last = team->rank;
    for (uint32_t i = 0; i < plan->schedule.step_count; i++) {
        const struct schedule_step *step = &plan->steps[i];
        if (step->action <= SCHEDULE_RECEIVE && step->peer != last)
            answer(team->peers[last = step->peer], team->rank, plan->tag, plan_serial(plan));
    }
}

void inquiries_destroy(struct collectives *collectives)
{
    for (struct inquiry *inquiry; (inquiry = collectives->inquiries); free(inquiry))
        collectives->inquiries = inquiry->next;
    table_destroy(collectives->tag_uses);
}
