/*
 * The engine in process: matcher.h. A sender without slots shares its memory, and takes receives
 * out of the table for its unread messages, as host/protocol/put.c describes.
 */
#include "tests/match/world.h"

static struct matcher matcher;

static void open_matcher(struct world *world)
{
    DEMAND(world, matcher_init(&matcher, world->posted_list, hashed_list(world->unexpected),
                               &world->counters) == 0);
}

static void close_matcher(struct world *world)
{
    uint32_t pending = 0;
    for (int i = 0; i < world->call_count; i++)
        pending += world->calls[i].pending;
    DEMAND(world, matcher.engine.posted_count == smaller(pending, world->posted->capacity));
    matcher_destroy(&matcher);
}

/* Nothing is in flight between host and engine, so every call must see every arrival. */
static void see_all(struct world *world)
{
    world->calls[world->call_count - 1].frontier = world->arrival_count;
}

static void receive(struct world *world, struct call *call)
{
    struct match_entry header;
    see_all(world);
    const int status = matcher_receive(&matcher, &call->key, &header, &call->hint);
    DEMAND(world, status >= 0);
    if (status)
        world_end(world, call, (int)header.cookie);
    else
        try_to_publish(world, call, &call->key);
}

static void probe(struct world *world, struct call *call)
{
    struct match_entry header;
    const bool found = matcher_probe(&matcher, &call->key, call->kind == CALL_CLAIM, &header);
    world_end(world, call, found ? (int)header.cookie : NOTHING);
}

static void cancel(struct world *world, struct call *call)
{
    see_all(world);
    if (!try_to_recall(world, call) && matcher_cancel(&matcher, &call->key, call->hint))
        world_end(world, call, NOTHING);
}

static void arrive(struct world *world, const struct packet *head)
{
    const struct match_entry *header = &world->messages[head->message].header;
    struct match_entry key;
    if (head->call != NOTHING) {
        publisher_forget(&world->publisher, &world->calls[head->call].key);
        matcher_retire(&matcher);
        world_end(world, &world->calls[head->call], head->message);
        return;
    }
    world_arrived(world, head->message);
    if (!matcher_arrive(&matcher, header, &key)) {
        DEMAND(world, matcher_keep(&matcher, header) == 0);
        return;
    }
    note_engine_match(world, &world->calls[key.cookie]);
    world_end(world, &world->calls[key.cookie], head->message);
}

static void returned(struct world *world, struct call *call)
{
    matcher_retire(&matcher);
    world_end(world, call, NOTHING);
}

static void filled(struct world *world, struct call *call)
{
    publisher_end(&world->publisher, &call->publication);
    matcher_retire(&matcher);
}

/* A message that its sender matches arrives there and then, ahead of those that it passes over. */
static bool assist(struct world *world, unsigned part)
{
    struct sender *sender = &world->senders[part];
    bool matched = false, passed_over = false;
    for (unsigned at = sender->up.first; !sender->has_slots && at != sender->up.end; at++) {
        struct packet *head = wire_at(&sender->up, at);
        struct match_entry key;
        if (head->call != NOTHING)
            continue;
        if (!hashed_take_key(world->posted, &world->messages[head->message].header, &key)) {
            passed_over = true;
            continue;
        }
        head->call = (int)key.cookie;
        world_arrived(world, head->message);
        world->coverage->by_sender++;
        world->coverage->passed_over += passed_over;
        matched = true;
    }
    return matched;
}

const struct placement local_placement = {
    open_matcher, close_matcher, receive, probe, cancel, arrive, returned, filled, assist,
};
