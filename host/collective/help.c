#include "host/collective/help.h"

#include <stdlib.h>

#include "host/base/reduction.h"

/*
 * Help takes three copies where the owner needs none. So it is given only when this many rounds of
 * progress have come in quick succession, which shows that we are waiting and have a core, and the
 * owner has stayed away throughout.
 */
enum { LOOKS_BEFORE_HELP = 64, BOUNCE = 64 * 1024 };
#define QUICK_NS (100 * MICROSECOND)

struct absentee {
    struct absentee *next;
    struct peer *peer;
    struct slot *slot;
    uint32_t generation, first_open;
    uint32_t looks, visits;
    uint64_t since;
};

static int move(const struct absentee *absentee, bool outward, char *local,
                struct schedule_place place, uint64_t offset, size_t length)
{
    const struct slot *slot = absentee->slot;
    const uint32_t key = place.key % SCHEDULE_KEYS;
    return shm_copy(absentee->peer->connection, outward, local, slot->keys[key],
                    slot->addresses[key] + place.offset + offset, length);
}

static int carry_out(const struct absentee *absentee, const struct schedule_step *step,
                     const struct claim *claim, char *bounce)
{
    const struct schedule *schedule = &absentee->slot->schedule;
    const uint64_t end = claim->offset + claim->length;
    int status = atomic_load(&absentee->slot->status);
    for (uint64_t offset = claim->offset; offset < end && !status; offset += BOUNCE) {
        const size_t length = smaller(BOUNCE, end - offset);
        status = move(absentee, false, bounce, step->from, offset, length);
        if (!status && step->action == SCHEDULE_REDUCE &&
            !(status = move(absentee, false, bounce + BOUNCE, step->with, offset, length)))
            reduction_apply(schedule->operation, schedule->type, bounce, bounce, bounce + BOUNCE,
                            length);
        if (!status)
            status = move(absentee, true, bounce, step->to, offset, length);
    }
    return status;
}

static bool is_open(const struct absentee *absentee, uint32_t step)
{
    return absentee->slot->steps[step].action > SCHEDULE_RECEIVE &&
           slot_has_unclaimed(absentee->slot, absentee->generation, step);
}

static bool help_with(const struct absentee *absentee, uint32_t step, char *bounce)
{
    struct slot *slot = absentee->slot;
    struct claim claim;
    atomic_fetch_add(&slot->helpers, 1);
    const bool claimed = slot_claim(slot, absentee->generation, step, CLAIM_BACK, &claim);
    const int status = claimed ? carry_out(absentee, &slot->steps[step], &claim, bounce) : WEIR_OK;
    if (claimed && status != WEIR_ECLOSED) {
        absentee->peer->worker->counters.background_collective_bytes += claim.length;
        if (status)
            slot_spoil(slot, status);
        if (slot_finish(slot, step, &claim))
            slot_end_step(slot, step);
    }
    atomic_fetch_sub(&slot->helpers, 1);
    shm_wake_if_asked(absentee->peer->connection);
    return claimed;
}

static bool may_need_help(struct absentee *absentee)
{
    if (absentee->peer->status || slot_generation(absentee->slot) != absentee->generation)
        return false;
    const uint32_t count = (uint32_t)smaller(absentee->slot->schedule.step_count, SLOT_STEPS);
    while (absentee->first_open < count && !is_open(absentee, absentee->first_open))
        absentee->first_open++;
    return absentee->first_open < count;
}

static bool visit(struct collectives *collectives, struct absentee *absentee)
{
    if (++absentee->looks % LOOKS_BEFORE_HELP)
        return false;
    const uint32_t visits = atomic_load_explicit(&absentee->slot->visits, memory_order_relaxed);
    const bool due = visits == absentee->visits && visits % 2 == 0 &&
                     now_ns() - absentee->since < QUICK_NS &&
                     (collectives->bounce || (collectives->bounce = malloc((size_t)2 * BOUNCE)));
    const uint32_t started = due ? slot_started(absentee->slot, absentee->generation) : 0;
    bool helped = false;
    for (uint32_t step = absentee->first_open; step < started && !helped; step++)
        helped = is_open(absentee, step) && help_with(absentee, step, collectives->bounce);
    absentee->visits = visits;
    absentee->since = now_ns();
    return helped;
}

static int look_around(struct task *task)
{
    struct collectives *collectives = CONTAINER_OF(task, struct collectives, help);
    struct worker *worker = &collectives->messenger->worker;
    bool helped = false;
    for (struct absentee **link = &collectives->absentees, *absentee; (absentee = *link);) {
        if (may_need_help(absentee)) {
            helped = helped || (!worker->in_service && visit(collectives, absentee));
            link = &absentee->next;
        } else {
            *link = absentee->next;
            free(absentee);
        }
    }
    if (collectives->absentees)
        task_schedule(&worker->tasks, task);
    return helped;
}

void help_follow(struct collectives *collectives, struct peer *peer, struct slot *slot,
                 uint32_t generation)
{
    struct absentee absentee = {collectives->absentees, peer, slot, .generation = generation},
                    *kept;
    if (slot->attended || !may_need_help(&absentee) || !(kept = malloc(sizeof *kept)))
        return;
    *kept = absentee;
    collectives->absentees = kept;
    collectives->help.run = look_around;
    task_schedule(&peer->worker->tasks, &collectives->help);
}

void help_stop(struct collectives *collectives)
{
    task_cancel(&collectives->help);
    for (struct absentee *absentee; (absentee = collectives->absentees); free(absentee))
        collectives->absentees = absentee->next;
    free(collectives->bounce);
    collectives->bounce = NULL;
}
