#include <stdlib.h>

#include "host/base/base.h"
#include "host/collective/algorithms/build.h"

static bool has_room(struct draft *draft)
{
    if (draft->step_count < draft->capacity)
        return true;
    const size_t capacity = larger(2 * (size_t)draft->capacity, 8);
    struct schedule_step *steps =
        capacity <= SCHEDULE_MOST_STEPS ? realloc(draft->steps, capacity * sizeof *steps) : NULL;
    if (!steps)
        return false;
    draft->steps = steps;
    draft->capacity = (uint32_t)capacity;
    return true;
}

void draft_append(struct draft *draft, const struct schedule_step *step)
{
    if ((draft->failed = draft->failed || !has_room(draft)))
        return;
    draft->steps[draft->step_count++] = *step;
    draft->counter_count =
        (uint32_t)larger(draft->counter_count, larger(step->awaits, step->raises) + 1);
}

struct schedule_place draft_scratch(struct draft *draft, uint64_t length)
{
    const uint64_t offset = round_up(draft->scratch, CACHE_LINE);
    draft->failed |= length > (uint64_t)INT64_MAX || offset + length > (uint64_t)INT64_MAX;
    if (!draft->failed)
        draft->scratch = offset + length;
    return (struct schedule_place){.offset = offset, .key = SCHEDULE_SCRATCH};
}
