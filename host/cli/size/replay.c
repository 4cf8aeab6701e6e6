#include "host/cli/size/replay.h"

#include <stdlib.h>
#include <weir.h>

#include "host/cli/complain.h"

static struct match_list list_create(enum hashed_kind kind, uint32_t capacity)
{
    return capacity ? hashed_list(allocated(table_create(kind, capacity))) : (struct match_list){0};
}

struct tables tables_create(struct capacity capacity)
{
    return (struct tables){list_create(HASHED_POSTED, capacity.posted),
                           list_create(HASHED_UNEXPECTED, capacity.unexpected)};
}

void tables_destroy(const struct tables *tables)
{
    table_destroy(tables->posted.state);
    table_destroy(tables->unexpected.state);
}

uint64_t tables_bytes(struct capacity capacity)
{
    return (capacity.posted ? hashed_size(HASHED_POSTED, capacity.posted) : 0) +
           (capacity.unexpected ? hashed_size(HASHED_UNEXPECTED, capacity.unexpected) : 0);
}

int replay_check(int status)
{
    if (LIKELY(status >= 0))
        return status;
    progress_stage(NULL);
    complain("the replay cannot go on: %s", weir_last_error());
    exit(EXIT_FAILURE);
}

static bool holds(const struct hashed *table, uint32_t slot, uint32_t serial)
{
    return slot < table->untouched && table->nodes[slot].age &&
           (uint32_t)table->nodes[slot].entry.cookie == serial;
}

uint32_t hints_find(const struct hints *hints, const struct hashed *table, uint32_t serial)
{
    uint32_t slot = hints->slots[serial % HINTS];
    if (hints->newest - serial < HINTS)
        return holds(table, slot, serial) ? slot : HASHED_NONE;
    for (slot = hashed_oldest(table); slot != HASHED_NONE && !holds(table, slot, serial);)
        slot = table->nodes[slot].newer;
    return slot;
}

static inline void apply(struct matcher *matcher, struct hints *hints,
                         const struct trace_event *event)
{
    const struct match_entry *key = &event->key;
    struct match_entry other;
    if (event->kind == TRACE_POST)
        replay_check(matcher_receive(matcher, key, &other, hint_for(hints, event)));
    else if (event->kind == TRACE_CANCEL)
        matcher_cancel(matcher, key, hints_find(hints, matcher->held, (uint32_t)key->cookie));
    else if (event->kind != TRACE_ARRIVAL)
        matcher_probe(matcher, key, event->kind == TRACE_CLAIM, &other);
    else if (!matcher_arrive(matcher, key, &other))
        replay_check(matcher_keep(matcher, key));
}

struct outcome replay_embedded(struct workload *workload, size_t member, struct capacity capacity)
{
    static struct hints hints;
    const struct tables tables = tables_create(capacity);
    struct counters counters = {0};
    struct matcher matcher = {0};
    struct walk walk;
    replay_check(matcher_init(&matcher, tables.posted, tables.unexpected, &counters));
    for (walk_start(&walk, workload, member); walk_next(&walk);)
        for (size_t i = 0; i < walk.count; i++)
            apply(&matcher, &hints, &walk.events[i]);
    matcher_destroy(&matcher);
    tables_destroy(&tables);
    const uint64_t spills = counters.spilled_posted + counters.spilled_unexpected;
    return (struct outcome){
        .matched_engine = counters.matched_engine,
        .matched_host = counters.matched_host,
        .spills = spills,
        .engine_operations = walk.done,
        .host_operations = spills + counters.matched_host,
        .used = {(uint32_t)counters.peak_posted, (uint32_t)counters.peak_unexpected},
    };
}
