/* The engine at the far end of a link: spill.h against protocol.h. */
#include "tests/match/world.h"

enum { COMMANDS, EVENTS };

static struct {
    struct spill spill;
    struct linked_engine engine;
    struct window_entry window[MOST_WINDOW];
    struct wire commands, events;
    struct call *receives[MOST_CALLS + 1]; /* by id */
    uint64_t awaited_sync, emitted;
} link;

static void emit(void *context, const struct event *event)
{
    if (event->kind == EVENT_MATCH)
        note_engine_match(context, link.receives[event->id]);
    link.emitted++;
    wire_put(&link.events, (struct packet){PACKET_LINK, .event = *event});
}

static void on_command(void *context, const struct command *command, uint64_t receive)
{
    struct world *world = context;
    if (command->kind == COMMAND_POST)
        link.receives[command->key.cookie] = &world->calls[receive];
    wire_put(&link.commands, (struct packet){PACKET_LINK, .command = *command});
}

static void on_matched(void *context, uint64_t receive, const struct match_entry *header,
                       bool in_engine)
{
    struct world *world = context;
    (void)in_engine;
    world_end(world, &world->calls[receive], (int)header->cookie);
}

static void on_cancelled(void *context, uint64_t receive)
{
    struct world *world = context;
    world_end(world, &world->calls[receive], NOTHING);
}

static void open_link(struct world *world)
{
    static const struct spill_handlers handlers = {on_command, on_matched, on_cancelled};
    DEMAND(world, spill_init(&link.spill, world->posted->capacity, &handlers, world,
                             &world->counters) == 0);
    engine_link(&link.engine, world->posted_list, hashed_list(world->unexpected), link.window,
                world->window_size, emit, world);
    wire_open(&link.commands);
    wire_open(&link.events);
}

/* At rest, the engine holds as many of the pending receives as it has room for, and no other. */
static void close_link(struct world *world)
{
    DEMAND(world, link.engine.engine.posted_count ==
                      smaller(link.spill.pending->count, world->posted->capacity));
    DEMAND(world, link.spill.sent->count == link.engine.engine.posted_count);
    spill_destroy(&link.spill);
    wire_close(&link.commands);
    wire_close(&link.events);
}

static void receive(struct world *world, struct call *call)
{
    struct match_entry header;
    const int status = spill_receive(&link.spill, &call->key, &header, &call->hint);
    DEMAND(world, status >= 0);
    if (status)
        world_end(world, call, (int)header.cookie);
}

static bool search(struct world *world, struct call *call)
{
    struct match_entry header;
    if (!spill_probe(&link.spill, &call->key, call->kind == CALL_CLAIM, &header))
        return false;
    world_end(world, call, (int)header.cookie);
    return true;
}

static void probe(struct world *world, struct call *call)
{
    if (!search(world, call))
        link.awaited_sync = spill_sync(&link.spill);
}

static void cancel(struct world *world, struct call *call)
{
    (void)world;
    spill_cancel(&link.spill, call->hint);
}

static void arrive(struct world *world, const struct packet *head)
{
    world_arrived(world, head->message);
    engine_arrive(&link.engine, &world->messages[head->message].header);
}

static void returned(struct world *world, struct call *call)
{
    engine_retire(&link.engine.engine);
    emit(world, &(struct event){.kind = EVENT_CANCELLED, .id = call->publication.key.cookie});
}

static void filled(struct world *world, struct call *call)
{
    world->coverage->filled_early += !spill_is_published(&link.spill, call->hint);
    spill_retire(&link.spill, call->hint);
}

static void execute(struct world *world, const struct command *command)
{
    const uint64_t id = command->key.cookie, emitted = link.emitted;
    struct call *call = id == NO_RECEIVE ? NULL : link.receives[id];
    if (call && command->kind == COMMAND_RETIRE) {
        DEMAND(world, call->publication.subscriber);
        publisher_end(&world->publisher, &call->publication);
        engine_retire(&link.engine.engine);
        return;
    }
    if (call && command->kind == COMMAND_SYNC && try_to_recall(world, call)) {
        engine_sync(&link.engine, id);
        return;
    }
    const bool current = command->epoch == link.engine.epoch;
    const enum command_result result = engine_execute(&link.engine, command);
    DEMAND(world, result != COMMAND_ILLEGAL);
    world->coverage->from_window += result == COMMAND_DONE && current && emitted == link.emitted;
    if (result == COMMAND_LISTED && try_to_publish(world, call, &command->key))
        emit(world, &(struct event){.kind = EVENT_PUBLISHED, .id = id});
}

static bool step(struct world *world, unsigned part)
{
    struct packet packet;
    if (part == COMMANDS && wire_take(&link.commands, &packet)) {
        execute(world, &packet.command);
        return true;
    }
    if (part != EVENTS || !wire_take(&link.events, &packet))
        return false;
    world->coverage->bounced += packet.event.kind == EVENT_BOUNCE;
    DEMAND(world, spill_event(&link.spill, &packet.event) == 0);
    if (world->probing && link.spill.syncs_done >= link.awaited_sync &&
        !search(world, world->probing))
        world_end(world, world->probing, NOTHING);
    return true;
}

const struct placement linked_placement = {
    open_link, close_link, receive, probe, cancel, arrive, returned, filled, step,
};
