#include "engine/schedule.h"

_Static_assert(sizeof(struct schedule_step) == 80 && sizeof(struct schedule) == 48, "layout");

static bool is_within(const struct schedule *schedule, struct schedule_place place, uint64_t length)
{
    return place.key < SCHEDULE_KEYS && length <= schedule->extents[place.key] &&
           place.offset <= schedule->extents[place.key] - length;
}

static bool overlap(struct schedule_place a, struct schedule_place b, uint64_t length)
{
    return a.key == b.key && a.offset < b.offset + length && b.offset < a.offset + length;
}

static bool overlap_in_part(struct schedule_place a, struct schedule_place b, uint64_t length)
{
    return overlap(a, b, length) && a.offset != b.offset;
}

static enum schedule_fault check_places(const struct schedule *schedule,
                                        const struct schedule_step *step)
{
    const bool writes = step->action != SCHEDULE_SEND, reduces = step->action == SCHEDULE_REDUCE;
    const uint64_t length = step->length;
    if ((writes && !is_within(schedule, step->to, length)) ||
        (step->action != SCHEDULE_RECEIVE && !is_within(schedule, step->from, length)) ||
        (reduces && !is_within(schedule, step->with, length)))
        return SCHEDULE_OUT_OF_BOUNDS;
    if (writes && length && step->to.key == SCHEDULE_INPUT)
        return SCHEDULE_WRITES_INPUT;
    if (step->action == SCHEDULE_COPY && overlap(step->to, step->from, length))
        return SCHEDULE_OVERLAPS;
    if (!reduces)
        return SCHEDULE_SOUND;
    if (overlap_in_part(step->to, step->from, length) ||
        overlap_in_part(step->to, step->with, length))
        return SCHEDULE_OVERLAPS;
    return !schedule->element || length % schedule->element ? SCHEDULE_SPLITS_ELEMENT
                                                            : SCHEDULE_SOUND;
}

enum schedule_fault schedule_check(const struct schedule *schedule,
                                   const struct schedule_step *steps, uint32_t *tallies)
{
    if (schedule->step_count > SCHEDULE_MOST_STEPS || schedule->counter_count > SCHEDULE_MOST_STEPS)
        return SCHEDULE_TOO_LARGE;
    /* Through a volatile, or the compiler would call memset(). */
    for (uint32_t i = 0; i < schedule->counter_count; i++)
        ((volatile uint32_t *)tallies)[i] = 0;
    for (uint32_t i = 0; i < schedule->step_count; i++) {
        const struct schedule_step *step = &steps[i];
        if (step->action >= SCHEDULE_ACTIONS)
            return SCHEDULE_BAD_ACTION;
        if (step->action <= SCHEDULE_RECEIVE &&
            (step->peer >= schedule->ranks || step->peer == schedule->rank))
            return SCHEDULE_BAD_PEER;
        if (step->awaits >= schedule->counter_count || step->raises >= schedule->counter_count)
            return SCHEDULE_BAD_COUNTER;
        if (step->threshold > tallies[step->awaits])
            return SCHEDULE_NEVER_STARTS;
        tallies[step->raises]++;
        const enum schedule_fault fault = check_places(schedule, step);
        if (fault)
            return fault;
    }
    return SCHEDULE_SOUND;
}
