#include "host/collective/algorithms/draft.h"

#include <stdlib.h>

enum { FIRST_CAPACITY = 8 };

struct span span_share(struct span span, uint64_t index, uint64_t count, uint32_t element)
{
    const uint64_t each = span.length / element / count, more = span.length / element % count;
    return span_part(span, (index * each + smaller(index, more)) * element,
                     (each + (index < more)) * element);
}

static bool grow(struct draft *draft)
{
    const uint32_t capacity = draft->capacity ? 2 * draft->capacity : FIRST_CAPACITY;
    struct schedule_step *steps =
        capacity <= SCHEDULE_MOST_STEPS ? realloc(draft->steps, capacity * sizeof *steps) : NULL;
    if (!steps)
        return false;
    draft->steps = steps;
    draft->capacity = capacity;
    return true;
}

/*
 * Whoever takes the steps of a round one by one should send first, and wait last. Long work stays
 * behind the receives, which must be posted even if nobody has time for it yet.
 */
static int turn_of(const struct schedule_step *step)
{
    if (step->action == SCHEDULE_SEND)
        return 0;
    return step->action == SCHEDULE_RECEIVE || step->length >= LARGE_STEP ? 2 : 1;
}

static void append(struct draft *draft, struct schedule_step step)
{
    if (draft->failed || (draft->step_count == draft->capacity && !grow(draft))) {
        draft->failed = true;
        return;
    }
    step.threshold = draft->fence;
    uint32_t at = draft->step_count++;
    for (; at > draft->fence && turn_of(&draft->steps[at - 1]) > turn_of(&step); at--)
        draft->steps[at] = draft->steps[at - 1];
    draft->steps[at] = step;
}

/* The offset of an empty block may be anything. */
static struct schedule_place place(struct span span)
{
    return span.length ? (struct schedule_place){.offset = span.offset, .key = span.key}
                       : (struct schedule_place){.key = SCHEDULE_SCRATCH};
}

void draft_message(struct draft *draft, uint32_t action, uint32_t peer, struct span span)
{
    struct schedule_step step = {.action = action, .peer = peer, .length = span.length};
    *(action == SCHEDULE_SEND ? &step.from : &step.to) = place(span);
    append(draft, step);
}

void draft_copy(struct draft *draft, struct span to, struct span from)
{
    ASSERT(to.length == from.length);
    if (to.length && !span_same(to, from))
        append(draft, (struct schedule_step){.action = SCHEDULE_COPY,
                                             .length = to.length,
                                             .to = place(to),
                                             .from = place(from)});
}

void draft_reduce(struct draft *draft, struct span to, struct span left, struct span right)
{
    ASSERT(to.length == left.length && to.length == right.length);
    if (to.length)
        append(draft, (struct schedule_step){.action = SCHEDULE_REDUCE,
                                             .length = to.length,
                                             .to = place(to),
                                             .from = place(left),
                                             .with = place(right)});
}

struct span draft_scratch(struct draft *draft, uint64_t length)
{
    const uint64_t offset = round_up(draft->scratch_used, CACHE_LINE);
    draft->scratch_used = offset + length;
    draft->scratch = larger(draft->scratch, draft->scratch_used);
    return (struct span){SCHEDULE_SCRATCH, offset, length};
}

void *draft_allocate(struct draft *draft, size_t count, size_t size)
{
    void *memory = calloc(larger(count, 1), size);
    draft->failed |= !memory;
    return memory;
}
