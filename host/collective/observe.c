#include "host/collective/observe.h"

#include "host/buffer/checked.h"

ASIDE void observe_writes(const struct weir_plan *plan)
{
    for (const struct schedule_step *step = plan->steps;
         step < plan->steps + plan->schedule.step_count; step++)
        if (step->action != SCHEDULE_SEND && step->length)
            span_note_written(span_of(plan_address(plan, step->to)), step->length);
}

/* A packed output is written by this process, so it needs only the check. */
static void check_unpacking(const struct binding *output)
{
    for (uint32_t i = 0; output->packed && i < output->count; i++) {
        const struct packed_block *block = &output->packed[i];
        const uintptr_t start = (uintptr_t)output->base + (uintptr_t)block->displacement;
        span_note_written((struct span){block->layout, start, 0}, block->written);
    }
}

ASIDE void observe_run(const struct weir_plan *plan)
{
    const struct binding *sides = plan->call.bindings;
    const uint64_t bytes = larger(sides[SCHEDULE_INPUT].extent, sides[SCHEDULE_OUTPUT].extent);
    COUNTER_AFTER(&worker_of(plan->team)->counters, collectives_to_64b, counted_size(bytes))++;
    if (checker_is_present) {
        observe_writes(plan);
        check_unpacking(&sides[SCHEDULE_OUTPUT]);
    }
}
