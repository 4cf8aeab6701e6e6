#include "host/collective/direct.h"

#include "host/base/idle.h"
#include "host/collective/help.h"
#include "host/collective/observe.h"
#include "host/worker/connect.h"

static struct peer *peer_of(const struct weir_plan *plan, const struct pair *pair)
{
    return plan->team->peers[pair->rank];
}

static void retire_keys(struct weir_plan *plan)
{
    struct transport *shm = collectives_shm(plan->team->collectives);
    for (size_t key = 0; key < SCHEDULE_KEYS; key++) {
        if (plan->regions[key])
            shm->ops->deregister_memory(shm, plan->regions[key]);
        plan->regions[key] = NULL;
    }
}

static bool make_keys(struct weir_plan *plan, struct transport *shm)
{
    for (size_t key = 0; key < SCHEDULE_KEYS; key++) {
        const uint64_t extent = plan->schedule.extents[key];
        const unsigned access =
            TRANSPORT_REMOTE_READ | (key == SCHEDULE_INPUT ? 0 : TRANSPORT_REMOTE_WRITE);
        if (extent &&
            shm->ops->register_memory(shm, plan->memory[key], extent, access, &plan->regions[key]))
            return false;
    }
    return true;
}

static struct slot *take_slot(struct weir_plan *plan)
{
    struct collectives *collectives = plan->team->collectives;
    struct transport *shm = collectives_shm(collectives);
    struct slot *slot = make_keys(plan, shm)
                            ? room_take(&collectives->room, shm, &plan->schedule, plan->steps)
                            : NULL;
    if (!slot) {
        retire_keys(plan);
        return NULL;
    }
    for (size_t key = 0; key < SCHEDULE_KEYS; key++) {
        slot->addresses[key] = (uintptr_t)plan->memory[key];
        slot->keys[key] = plan->regions[key] ? plan->regions[key]->key : 0;
    }
    slot->signature = plan->signature;
    slot->attended = !plan->completion;
    if (plan->status)
        slot_spoil(slot, plan->status);
    plan->counters = slot->counters;
    plan->first_open = 0;
    return slot;
}

void direct_open(struct weir_plan *plan)
{
    bool wanted = false;
    for (struct pair *pair = plan->pairs; pair < plan->pairs + plan->pair_count; pair++) {
        struct peer *peer = peer_of(plan, pair);
        const bool shares = !peer_connect(peer) && peer->path->transport->is_shm;
        pair->slots = shares ? shm_peer_room(peer->connection) : NULL;
        wanted |= pair->slots != NULL;
    }
    struct slot *slot = plan->slot = wanted ? take_slot(plan) : NULL;
    const bool is_present = slot && slot->attended && !idle_is_taking_turns();
    for (struct pair *pair = plan->pairs; pair < plan->pairs + plan->pair_count; pair++) {
        pair->state = slot && pair->slots ? PAIR_UNDECIDED : PAIR_BY_MESSAGES;
        pair->slot = NULL;
        pair->ours = (struct whereabouts){0};
        if (slot && pair->slots)
            pair->ours = (struct whereabouts){
                (uint32_t)(slot - plan->team->collectives->room.slots) + 1, slot_generation(slot),
                is_present && shm_would_stream(peer_of(plan, pair)->connection)};
    }
}

void direct_close(struct weir_plan *plan)
{
    retire_keys(plan);
    room_give_back(&plan->team->collectives->room, plan->slot);
    plan->slot = NULL;
}

static uint32_t find_step(const struct schedule_step *steps, uint32_t count, uint32_t from,
                          uint32_t action, uint32_t peer)
{
    while (from < count && (steps[from].action != action || steps[from].peer != peer))
        from++;
    return from;
}

static bool find_partners(struct weir_plan *plan, const struct pair *pair, uint32_t action)
{
    const uint32_t own_count = plan->schedule.step_count,
                   count = (uint32_t)smaller(pair->slot->schedule.step_count, SLOT_STEPS),
                   opposite = action == SCHEDULE_SEND ? SCHEDULE_RECEIVE : SCHEDULE_SEND;
    for (uint32_t own = 0, other = 0;; own++, other++) {
        own = find_step(plan->steps, own_count, own, action, pair->rank);
        other = find_step(pair->slot->steps, count, other, opposite, plan->team->rank);
        if (own == own_count || other == count)
            return own == own_count && other == count;
        plan->states[own].partner = other;
    }
}

bool direct_decide(struct weir_plan *plan, struct pair *pair)
{
    struct peer *peer = peer_of(plan, pair);
    if (pair->theirs.slot > ROOM_SLOTS)
        return false;
    /* Between distant cores, two copies through the rings are quicker than one. */
    const bool is_direct = pair->theirs.slot && !(pair->ours.would_pipe && pair->theirs.would_pipe);
    pair->state = is_direct ? PAIR_DIRECT : PAIR_BY_MESSAGES;
    if (!is_direct || peer->status)
        return true;
    pair->slot = &pair->slots[pair->theirs.slot - 1];
    const bool fits =
        find_partners(plan, pair, SCHEDULE_SEND) && find_partners(plan, pair, SCHEDULE_RECEIVE);
    /* The other may have done all the work and left, and then what was read means nothing. */
    if (atomic_fetch_add(&pair->slot->started, 0) >> 32 != pair->theirs.generation) {
        pair->slot = NULL;
        return true;
    }
    if (fits)
        help_follow(plan->team->collectives, peer, pair->slot, pair->theirs.generation);
    return fits;
}

static bool compute(struct weir_plan *plan, uint32_t index)
{
    struct slot *slot = plan->slot;
    struct claim claim;
    if (!slot_claim(slot, slot_generation(slot), index, CLAIM_ALL, &claim))
        return false;
    if (!atomic_load(&slot->status))
        step_compute(plan, &plan->steps[index], claim.offset, claim.length);
    if (slot_finish(slot, index, &claim))
        slot_end_step(slot, index);
    return true;
}

/* Whatever has spoilt the sender's run spoils the receiver's. */
static bool transfer(struct weir_plan *plan, uint32_t index)
{
    const struct pair *pair = plan->states[index].pair;
    if (!pair || pair->state != PAIR_DIRECT || !pair->slot || peer_of(plan, pair)->status)
        return false;
    const struct schedule_step *own = &plan->steps[index];
    const uint32_t partner = plan->states[index].partner;
    const bool sends = own->action == SCHEDULE_SEND;
    struct slot *sender = sends ? plan->slot : pair->slot,
                *receiver = sends ? pair->slot : plan->slot;
    const uint32_t receive = sends ? partner : index;
    /* In an exchange the sender has as much to receive, and helps only a rank that may be away. */
    if (sends && pair->receives && pair->slot->attended)
        return false;
    const enum appetite appetite = sends ? CLAIM_BACK : pair->sends ? CLAIM_ALL : CLAIM_FRONT;
    struct claim claim;
    if (partner >= slot_started(pair->slot, pair->theirs.generation) ||
        !slot_claim(receiver, sends ? pair->theirs.generation : pair->ours.generation, receive,
                    appetite, &claim))
        return false;
    struct connection *connection = peer_of(plan, pair)->connection;
    const struct schedule_step *other = &pair->slot->steps[partner];
    const struct schedule_place there = sends ? other->to : other->from;
    const uint32_t key = there.key % SCHEDULE_KEYS;
    int status = other->length != own->length ? WEIR_ETRUNCATED : atomic_load(&sender->status);
    const uint32_t visits = observe_visits(plan, pair->slot);
    if (!status && claim.length)
        status = shm_copy(connection, sends,
                          plan_address(plan, sends ? own->from : own->to) + claim.offset,
                          pair->slot->keys[key],
                          pair->slot->addresses[key] + there.offset + claim.offset, claim.length);
    /* The peer has ended, or has given the run up. The news of either is on its way. */
    if (status == WEIR_ECLOSED)
        return true;
    if (visits % 2 == 0 && visits == atomic_load(&pair->slot->visits))
        worker_of(plan->team)->counters.background_collective_bytes += claim.length;
    if (status)
        slot_spoil(receiver, status);
    if (slot_finish(receiver, receive, &claim)) {
        slot_end_step(pair->slot, partner);
        slot_end_step(plan->slot, index);
        shm_wake_if_asked(connection);
    }
    return true;
}

static bool work_on(struct weir_plan *plan, bool sends)
{
    for (uint32_t index = plan->first_open; index < plan->cursor; index++) {
        const uint32_t action = plan->steps[index].action;
        if ((action == SCHEDULE_SEND) == sends &&
            (action > SCHEDULE_RECEIVE ? compute(plan, index) : transfer(plan, index)))
            return true;
    }
    return false;
}

/* Sends come last: the bytes are better off in the cache of the rank that receives them. */
bool direct_work(struct weir_plan *plan)
{
    struct slot *slot = plan->slot;
    while (plan->first_open < plan->cursor && atomic_load(&slot->chunks[plan->first_open].ended))
        plan->first_open++;
    count_by(&slot->visits, 1);
    const bool worked = work_on(plan, false) || work_on(plan, true);
    count_by(&slot->visits, 1);
    return worked;
}

struct peer *direct_missing_peer(const struct weir_plan *plan)
{
    for (const struct pair *pair = plan->pairs; pair < plan->pairs + plan->pair_count; pair++) {
        struct peer *peer = peer_of(plan, pair);
        if (LIKELY(!peer->status) || pair->state != PAIR_DIRECT)
            continue;
        if (!peer_has_left(peer) && atomic_load(&plan->slot->helpers) &&
            atomic_load(&plan->slot->left))
            return peer;
        for (uint32_t index = 0; index < plan->schedule.step_count; index++)
            if (plan->states[index].pair == pair && !atomic_load(&plan->slot->chunks[index].ended))
                return peer;
    }
    return NULL;
}
