/*
 * Looks for an interleaving of the arrivals and the calls on which a plain matcher gives what the
 * application saw. Which receive gets which message does not depend on the interleaving. Probes
 * that miss, and cancels that succeed, only gain from later arrivals. So it is enough to try one:
 * each arrival as late as the calls allow.
 */
#include "tests/engine/plain.h"
#include "tests/match/world.h"

struct reference {
    const struct world *world;
    struct plain posted, unexpected;
    int arrived;
};

static void agree(const struct reference *reference, uint64_t call, int message)
{
    const struct call *actual = &reference->world->calls[call];
    if (actual->message != message)
        world_fail(reference->world, "call %d got message %d, and in the reference %d", (int)call,
                   actual->message, message);
}

static void arrive_until(struct reference *reference, int count)
{
    const struct world *world = reference->world;
    for (; reference->arrived < count; reference->arrived++) {
        const struct match_entry *header =
            &world->messages[world->arrivals[reference->arrived]].header;
        const int place = plain_find(&reference->posted, true, header);
        if (place == PLAIN_NONE)
            plain_append(&reference->unexpected, *header);
        else
            agree(reference, plain_remove(&reference->posted, place).cookie, (int)header->cookie);
    }
}

static void arrive_through(struct reference *reference, int message)
{
    if (message != NOTHING)
        arrive_until(reference, reference->world->messages[message].position + 1);
}

static void replay_search(struct reference *reference, const struct call *call)
{
    const int place = plain_find(&reference->unexpected, false, &call->key);
    if (place == PLAIN_NONE && call->kind == CALL_RECEIVE) {
        plain_append(&reference->posted, call->key);
        return;
    }
    agree(reference, call->key.cookie,
          place == PLAIN_NONE ? NOTHING : (int)reference->unexpected.entries[place].cookie);
    if (place != PLAIN_NONE && call->kind != CALL_PROBE)
        plain_remove(&reference->unexpected, place);
}

static void replay(struct reference *reference, const struct call *call)
{
    const struct world *world = reference->world;
    const bool probes = call->kind == CALL_PROBE || call->kind == CALL_CLAIM;
    if (probes && call->message != NOTHING)
        arrive_through(reference, call->message);
    else
        arrive_until(reference, call->frontier);
    for (int i = 0; probes && call->message == NOTHING && i < world->sender_count; i++)
        arrive_through(reference, call->must_see[i]);

    if (call->kind != CALL_CANCEL) {
        replay_search(reference, call);
        return;
    }
    const int place = plain_find_cookie(&reference->posted, (uint64_t)call->target);
    DEMAND(world, !world->calls[call->target].pending);
    if (world->calls[call->target].cancelled && place != PLAIN_NONE)
        plain_remove(&reference->posted, place);
}

/* The arrivals are not always in the order of sending. MPI's own rule must hold all the same. */
static void judge_overtaking(const struct world *world, const struct call *call)
{
    const uint64_t source = world->messages[call->message].header.source;
    for (int number = 0; number < call->message; number++) {
        const struct message *earlier = &world->messages[number];
        if (earlier->header.source == source && plain_accepts(&call->key, &earlier->header) &&
            (earlier->taker == NOTHING || earlier->taker > (int)call->key.cookie))
            world_fail(world, "message %d overtook message %d", call->message, number);
    }
}

void oracle_judge(const struct world *world)
{
    static struct reference reference;
    reference.world = world;
    reference.posted.count = reference.unexpected.count = reference.arrived = 0;
    DEMAND(world, world->call_count == world->length && !world->probing);
    DEMAND(world, world->arrival_count == world->length);
    for (int i = 0; i < world->call_count; i++) {
        const struct call *call = &world->calls[i];
        replay(&reference, call);
        if (call->kind != CALL_CANCEL && call->message != NOTHING)
            judge_overtaking(world, call);
    }
    arrive_until(&reference, world->arrival_count);
    for (int place = 0; place < reference.posted.count; place++)
        DEMAND(world, world->calls[reference.posted.entries[place].cookie].pending);
}
