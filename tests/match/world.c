/* One episode: its random shape, its application, and its scheduler. */
#include "tests/match/world.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/seed.h"

enum { APPLICATION, FIRST_PART, FIRST_SENDER = FIRST_PART + PLACEMENT_PARTS };
enum { SEND, TO_ENGINE, FROM_ENGINE, TO_SLOT, SENDER_ACTORS };
enum { ACTORS = FIRST_SENDER + MOST_SENDERS * SENDER_ACTORS, MOST_LOTS = 32, MOST_STEPS = 1000000 };

void world_fail(const struct world *world, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "episode %" PRIu64 " is wrong: ", world->episode);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _Exit(EXIT_FAILURE);
}

uint64_t world_below(struct world *world, uint64_t bound)
{
    return random_below(&world->random, bound);
}

void world_arrived(struct world *world, int message)
{
    world->messages[message].position = world->arrival_count;
    world->arrivals[world->arrival_count++] = message;
}

void world_end(struct world *world, struct call *call, int number)
{
    DEMAND(world, call->pending);
    call->pending = false;
    call->message = number;
    if (world->probing == call)
        world->probing = NULL;
    if (number == NOTHING) {
        call->cancelled = call->kind == CALL_RECEIVE;
        DEMAND(world, call->cancelled == call->cancelling);
        world->coverage->cancelled += call->cancelled;
        return;
    }
    struct message *message = &world->messages[number];
    struct sender *sender = sender_of(world, &message->header);
    DEMAND(world, message->taker == NOTHING);
    if (call->kind != CALL_PROBE)
        message->taker = (int)call->key.cookie;
    if (message->previous_head > sender->known_head)
        sender->known_head = message->previous_head;
}

static uint64_t random_tag(struct world *world)
{
    return random_next(&world->random) & world->tag_bits;
}

static struct match_entry random_key(struct world *world)
{
    /* More classes than a table has, and masks both narrow and wide. */
    static const uint64_t masks[] = {0, 0, UINT64_MAX, 0xf01, 1, 0x100, 2, 0xf2, 6, 0, 4, 0x3002};
    const bool any = world_below(world, 8) < world->wildcard_odds;
    const uint64_t source = 1 + world_below(world, (uint64_t)world->sender_count);
    const uint64_t tag = random_tag(world), ignore = masks[world_below(world, world->mask_count)];
    return (struct match_entry){tag, ignore, any ? MATCH_ANY_SOURCE : source,
                                (uint64_t)world->call_count};
}

static bool make_call(struct world *world)
{
    if (world->probing || world->call_count == world->length)
        return false;
    struct call *call = &world->calls[world->call_count];
    *call = (struct call){.key = random_key(world), .message = NOTHING, .pending = true};
    const int target = world->call_count++ - 1 - (int)world_below(world, 8);
    const uint64_t choice = world_below(world, 16);
    if (choice < 3 && target >= 0 && world->calls[target].pending) {
        *call = (struct call){.kind = CALL_CANCEL, .target = target};
        world->calls[target].cancelling = true;
        world->placement->cancel(world, &world->calls[target]);
    } else if (choice >= 14) {
        call->kind = choice == 14 ? CALL_PROBE : CALL_CLAIM;
        call->frontier = world->arrival_count;
        for (int i = 0; i < world->sender_count; i++)
            call->must_see[i] = world->senders[i].known_head;
        world->probing = call;
        world->placement->probe(world, call);
    } else {
        world->placement->receive(world, call);
    }
    return true;
}

static bool act(struct world *world, unsigned actor)
{
    if (actor == APPLICATION)
        return make_call(world);
    if (actor < FIRST_SENDER)
        return world->placement->step(world, actor - FIRST_PART);
    const unsigned index = (actor - FIRST_SENDER) / SENDER_ACTORS;
    struct sender *sender = &world->senders[index % (unsigned)world->sender_count];
    switch ((actor - FIRST_SENDER) % SENDER_ACTORS) {
    case TO_ENGINE:
        return sender_to_engine(world, sender);
    case FROM_ENGINE:
        return sender_from_engine(world, sender);
    case TO_SLOT:
        return sender_to_slot(world, sender);
    default:
        if (world->message_count == world->length)
            return false;
        sender_send(world, sender, random_tag(world));
        return true;
    }
}

/* Gives each actor from 1 to 32 lots, and returns how many there are. */
static unsigned deal_lots(struct world *world, uint8_t lots[ACTORS * MOST_LOTS])
{
    unsigned count = 0;
    for (unsigned actor = 0; actor < ACTORS; actor++) {
        const unsigned share = MOST_LOTS >> world_below(world, 1 + world_below(world, 6));
        memset(lots + count, (int)actor, share);
        count += share;
    }
    return count;
}

static bool anyone_acts(struct world *world, unsigned first)
{
    for (unsigned i = 0; i < ACTORS; i++)
        if (act(world, (first + i) % ACTORS))
            return true;
    return false;
}

/* The actors' paces change now and then. It ends when nothing can move. */
static void schedule(struct world *world)
{
    uint8_t lots[ACTORS * MOST_LOTS];
    for (unsigned steps = 0, idle = 0, count = 0;; steps++) {
        DEMAND(world, steps < MOST_STEPS);
        if (steps % 512 == 0)
            count = deal_lots(world, lots);
        const unsigned actor = lots[(random_next(&world->random) >> 32) * count >> 32];
        idle = act(world, actor) ? 0 : idle + 1;
        if (idle % ACTORS == ACTORS - 1 && !anyone_acts(world, actor))
            return;
    }
}

static void open_sender(struct world *world, struct sender *sender)
{
    wire_open(&sender->up);
    wire_open(&sender->down);
    wire_open(&sender->fills);
    sender->has_slots = world->slot_odds && world_below(world, 4);
    sender->last_head = sender->known_head = NOTHING;
    /* The counts wrap early in the episode. */
    sender->adverts.sent = sender->adverts.seen = sender->subscriber.seen =
        -(uint32_t)world_below(world, 40);
    sender->adverts.known = sender->known_told = sender->subscriber.adverts =
        -(uint32_t)world_below(world, 10);
}

static void open_world(struct world *world)
{
    static const uint32_t sizes[] = {0, 1, 1, 2, 2, 3, 4, 8, 16, MOST_WINDOW};
    const uint32_t posted = sizes[world_below(world, COUNT_OF(sizes))];
    world->posted = table_create(HASHED_POSTED, posted);
    world->unpublished = table_create(HASHED_POSTED, posted);
    world->unexpected = table_create(HASHED_UNEXPECTED, sizes[world_below(world, COUNT_OF(sizes))]);
    DEMAND(world, world->posted && world->unpublished && world->unexpected);
    world->posted_list =
        publisher_wrap(&world->publisher, hashed_list(world->posted), world->unpublished);
    world->window_size = sizes[world_below(world, COUNT_OF(sizes))];
    world->sender_count = 1 + (int)world_below(world, MOST_SENDERS);
    world->length = MOST_CALLS >> world_below(world, 5);
    world->tag_bits = (UINT64_C(1) << world_below(world, 4)) - 1;
    world->mask_count = 1 + world_below(world, 12);
    world->wildcard_odds = world_below(world, 5);
    world->slot_odds = world_below(world, 3) ? 6 + world_below(world, 3) : 0;
    for (int i = 0; i < world->sender_count; i++)
        open_sender(world, &world->senders[i]);
    world->placement->open(world);
}

static void close_world(struct world *world)
{
    world->placement->close(world);
    for (int i = 0; i < world->sender_count; i++) {
        struct sender *sender = &world->senders[i];
        wire_close(&sender->up);
        wire_close(&sender->down);
        wire_close(&sender->fills);
        adverts_destroy(&sender->adverts);
    }
    table_destroy(world->posted);
    table_destroy(world->unpublished);
    table_destroy(world->unexpected);
}

void world_run(const struct placement *placement, uint64_t episode, struct coverage *coverage)
{
    static struct world world;
    memset(&world, 0, offsetof(struct world, calls));
    world.placement = placement;
    world.episode = episode;
    world.random = random_next(&episode);
    world.coverage = coverage;
    open_world(&world);
    schedule(&world);
    oracle_judge(&world);
    coverage->operations += (uint64_t)world.call_count + (uint64_t)world.message_count;
    close_world(&world);
}
