/* Replay with the engine at the far end of a link: both halves of the spill protocol. */
#include <stdlib.h>

#include "host/cli/complain.h"
#include "host/cli/size/replay.h"
#include "host/match/spill.h"

enum { WINDOW = 256 };

struct parcel {
    uint64_t due;
    union {
        struct command command;
        struct event event;
    };
};

/* One direction of the link. It grows to hold what is under way. */
struct lane {
    struct parcel *parcels;
    size_t first, end, size;
};

struct link {
    struct spill spill;
    struct linked_engine engine;
    struct lane commands, events;
    uint64_t now, delay;
    struct outcome outcome;
    struct window_entry window[WINDOW];
};

static void widen(struct lane *lane)
{
    const size_t size = larger(2 * lane->size, 64);
    struct parcel *parcels = allocated(calloc(size, sizeof *parcels));
    for (size_t i = lane->first; i < lane->end; i++)
        parcels[i & (size - 1)] = lane->parcels[i & (lane->size - 1)];
    free(lane->parcels);
    lane->parcels = parcels;
    lane->size = size;
}

static inline struct parcel *lane_add(struct lane *lane, uint64_t due)
{
    if (UNLIKELY(lane->end - lane->first == lane->size))
        widen(lane);
    struct parcel *parcel = &lane->parcels[lane->end++ & (lane->size - 1)];
    parcel->due = due;
    return parcel;
}

static inline const struct parcel *lane_first(const struct lane *lane)
{
    return &lane->parcels[lane->first & (lane->size - 1)];
}

static inline uint64_t lane_due(const struct lane *lane)
{
    return lane->first == lane->end ? UINT64_MAX : lane_first(lane)->due;
}

static void on_command(void *context, const struct command *command, uint64_t receive)
{
    struct link *link = context;
    (void)receive;
    lane_add(&link->commands, link->now + link->delay)->command = *command;
}

static void on_event(void *context, const struct event *event)
{
    struct link *link = context;
    link->outcome.spills += event->kind == EVENT_FORWARD;
    link->outcome.crossings += event->kind == EVENT_BOUNCE || event->kind == EVENT_SYNCED ? 2 : 0;
    lane_add(&link->events, link->now + link->delay)->event = *event;
}

static void on_matched(void *context, uint64_t receive, const struct match_entry *header,
                       bool in_engine)
{
    (void)receive, (void)header, (void)in_engine;
    ((struct link *)context)->outcome.crossings++;
}

static void on_cancelled(void *context, uint64_t receive)
{
    (void)context, (void)receive;
}

static void execute(struct link *link, const struct command *command)
{
    const uint32_t waiting = link->engine.engine.unexpected_count;
    const enum command_result result = engine_execute(&link->engine, command);
    link->outcome.engine_operations++;
    /* A message that was waiting in the engine has also waited for this POST to cross. */
    link->outcome.crossings += command->kind == COMMAND_POST && result == COMMAND_DONE &&
                               link->engine.engine.unexpected_count < waiting;
}

/* Delivers the next parcel, if it is due before `time`. */
static inline bool deliver(struct link *link, uint64_t time)
{
    const uint64_t command_due = lane_due(&link->commands), event_due = lane_due(&link->events);
    if (smaller(command_due, event_due) >= time)
        return false;
    link->now = smaller(command_due, event_due);
    /* Each side sends only on the other lane, so the parcel stays where it is. */
    struct lane *lane = command_due <= event_due ? &link->commands : &link->events;
    if (lane == &link->commands)
        execute(link, &lane_first(lane)->command);
    else
        replay_check(spill_event(&link->spill, &lane_first(lane)->event));
    lane->first++;
    return true;
}

static void probe(struct link *link, const struct match_entry *key, bool claim)
{
    struct match_entry header;
    if (spill_probe(&link->spill, key, claim, &header))
        return;
    const uint64_t ticket = spill_sync(&link->spill);
    while (link->spill.syncs_done < ticket && deliver(link, UINT64_MAX))
        continue;
    spill_probe(&link->spill, key, claim, &header);
}

static inline void apply(struct link *link, struct hints *hints, const struct trace_event *event)
{
    while (deliver(link, event->time + 1))
        continue;
    link->now = event->time;
    struct match_entry header;
    if (event->kind == TRACE_POST) {
        replay_check(spill_receive(&link->spill, &event->key, &header, hint_for(hints, event)));
    } else if (event->kind == TRACE_ARRIVAL) {
        engine_arrive(&link->engine, &event->key);
        link->outcome.engine_operations++;
        link->outcome.used.unexpected =
            (uint32_t)larger(link->outcome.used.unexpected, link->engine.engine.unexpected_count);
    } else if (event->kind == TRACE_CANCEL) {
        const uint32_t slot = hints_find(hints, link->spill.pending, (uint32_t)event->key.cookie);
        if (slot != HASHED_NONE)
            spill_cancel(&link->spill, slot);
    } else {
        probe(link, &event->key, event->kind == TRACE_CLAIM);
    }
}

struct outcome replay_linked(struct workload *workload, size_t member, struct capacity capacity,
                             uint64_t delay)
{
    static const struct spill_handlers handlers = {
        .command = on_command, .matched = on_matched, .cancelled = on_cancelled};
    static struct hints hints;
    const struct tables tables = tables_create(capacity);
    struct counters counters = {0};
    struct link link = {.delay = delay};
    struct walk walk;
    replay_check(spill_init(&link.spill, capacity.posted, &handlers, &link, &counters));
    engine_link(&link.engine, tables.posted, tables.unexpected, link.window, WINDOW, on_event,
                &link);
    for (walk_start(&walk, workload, member); walk_next(&walk);)
        for (size_t i = 0; i < walk.count; i++)
            apply(&link, &hints, &walk.events[i]);
    while (deliver(&link, UINT64_MAX))
        continue;
    spill_destroy(&link.spill);
    tables_destroy(&tables);
    free(link.commands.parcels);
    free(link.events.parcels);

    struct outcome outcome = link.outcome;
    outcome.matched_engine = counters.matched_engine;
    outcome.matched_host = counters.matched_host;
    outcome.spills += counters.spilled_posted;
    outcome.host_operations = outcome.spills + counters.matched_host;
    outcome.used.posted = (uint32_t)counters.peak_posted;
    return outcome;
}
