#include "host/collective/observe.h"

ASIDE void observe_run(const struct weir_plan *plan)
{
    const struct binding *sides = plan->call.bindings;
    const uint64_t bytes = larger(sides[SCHEDULE_INPUT].extent, sides[SCHEDULE_OUTPUT].extent);
    COUNTER_AFTER(&worker_of(plan->team)->counters, collectives_to_64b, counted_size(bytes))++;
}
