#include "traffic.h"

#include <stdlib.h>
#include <string.h>

#include "engine/hashed.h"
#include "host/base/base.h"
#include "tests/support/seed.h"

enum { COMMON_VALUES = 4 };

struct traffic {
    uint64_t random;
    bool posted, filling, was_full;
    struct match_list table;
    uint64_t tags[COMMON_VALUES], sources[COMMON_VALUES], masks[COMMON_VALUES];
    bool seen[STEP_KINDS][2];
    uint32_t count;
    struct match_entry listed[]; /* in no order: only to aim requests at */
};

static uint64_t one_bit(struct traffic *traffic)
{
    return UINT64_C(1) << random_below(&traffic->random, 64);
}

static bool one_in(struct traffic *traffic, uint64_t odds)
{
    return random_below(&traffic->random, odds) == 0;
}

struct traffic *traffic_open(bool posted, uint32_t capacity, uint64_t seed)
{
    const enum hashed_kind kind = posted ? HASHED_POSTED : HASHED_UNEXPECTED;
    const size_t size = round_up(hashed_size(kind, capacity), CACHE_LINE);
    struct traffic *traffic = calloc(1, sizeof *traffic + capacity * sizeof *traffic->listed);
    void *memory = aligned_alloc(CACHE_LINE, size);
    if (!traffic || !memory)
        abort();
    traffic->random = seed;
    traffic->posted = posted;
    traffic->table = hashed_list(hashed_init(memset(memory, 0, size), kind, capacity));
    for (int i = 0; i < COMMON_VALUES; i++) {
        traffic->tags[i] = random_next(&traffic->random);
        traffic->sources[i] = i % 2 ? one_bit(traffic) : random_next(&traffic->random) | 1;
    }
    traffic->masks[1] = UINT32_MAX;
    traffic->masks[2] = random_next(&traffic->random);
    return traffic;
}

/* Few distinct values, so that many entries match one request and their order matters. */
static struct match_entry fresh(struct traffic *traffic, bool key)
{
    struct match_entry entry = {
        .tag = traffic->tags[random_below(&traffic->random, COMMON_VALUES)],
        .source = traffic->sources[random_below(&traffic->random, COMMON_VALUES)],
        .cookie = random_next(&traffic->random),
    };
    if (one_in(traffic, 2))
        entry.tag ^= one_bit(traffic);
    if (!key)
        return entry;
    entry.ignore = traffic->masks[random_below(&traffic->random, COMMON_VALUES)];
    if (one_in(traffic, 8))
        entry.ignore = one_in(traffic, 8) ? UINT64_MAX : one_bit(traffic);
    if (one_in(traffic, 4))
        entry.source = MATCH_ANY_SOURCE;
    return entry;
}

/* A query that a listed entry answers, or misses by one bit. */
static struct match_entry aimed(struct traffic *traffic, const struct match_entry *target)
{
    struct match_entry query = fresh(traffic, !traffic->posted);
    query.tag = target->tag ^ (random_next(&traffic->random) & (target->ignore | query.ignore));
    if (query.source != MATCH_ANY_SOURCE && target->source != MATCH_ANY_SOURCE)
        query.source = target->source;
    const uint64_t flipped = one_bit(traffic);
    if (one_in(traffic, 8))
        query.tag ^= flipped;
    else if (one_in(traffic, 8) && query.source != flipped)
        query.source ^= flipped;
    return query;
}

static struct step draw(struct traffic *traffic)
{
    static const enum step_kind searches[] = {STEP_TAKE, STEP_TAKE,   STEP_TAKE,
                                              STEP_PEEK, STEP_CANCEL, STEP_EVICT};
    const bool full = traffic->count == traffic->table.capacity;
    traffic->was_full |= full;
    /* Only an empty list makes an eviction miss, and a deep one is seldom empty again. */
    const bool emptied = traffic->count == 0 && traffic->seen[STEP_EVICT][false];
    if ((full || emptied) && one_in(traffic, 8))
        traffic->filling = !full;
    if (!full && random_below(&traffic->random, 10) < (traffic->filling ? 6 : 2))
        return (struct step){.kind = STEP_INSERT, .request = fresh(traffic, traffic->posted)};

    struct step step = {.kind = searches[random_below(&traffic->random, COUNT_OF(searches))]};
    const bool cancel = step.kind == STEP_CANCEL;
    if (traffic->count == 0 || one_in(traffic, 4)) {
        step.request = fresh(traffic, traffic->posted == cancel);
        return step;
    }
    const struct match_entry *target =
        &traffic->listed[random_below(&traffic->random, traffic->count)];
    step.request = cancel ? *target : aimed(traffic, target);
    if (cancel && one_in(traffic, 4))
        step.request.cookie ^= one_bit(traffic);
    return step;
}

static void forget(struct traffic *traffic, uint64_t cookie)
{
    uint32_t i = 0;
    while (traffic->listed[i].cookie != cookie)
        i++;
    traffic->listed[i] = traffic->listed[--traffic->count];
}

struct step traffic_next(struct traffic *traffic)
{
    const struct step step = step_apply(traffic->table, draw(traffic));
    traffic->seen[step.kind][step.found] = true;
    if (step.kind == STEP_INSERT)
        traffic->listed[traffic->count++] = step.request;
    else if (step.found && step.kind != STEP_PEEK)
        forget(traffic, step.answer.cookie);
    return step;
}

bool traffic_was_thorough(const struct traffic *traffic)
{
    for (int kind = STEP_TAKE; kind < STEP_KINDS; kind++)
        if (!traffic->seen[kind][false] || !traffic->seen[kind][true])
            return false;
    return traffic->was_full;
}

void traffic_close(struct traffic *traffic)
{
    free(traffic->table.state);
    free(traffic);
}

struct step step_apply(struct match_list list, struct step step)
{
    struct step done = {.kind = step.kind, .request = step.request};
    switch (step.kind) {
    case STEP_INSERT:
        list.ops->insert(list.state, &step.request);
        break;
    case STEP_TAKE:
        done.found = list.ops->take(list.state, &step.request, &done.answer);
        break;
    case STEP_PEEK:
        done.found = list.ops->peek(list.state, &step.request, &done.answer);
        break;
    case STEP_CANCEL:
        done.found = list.ops->cancel(list.state, &step.request);
        done.answer = step.request;
        break;
    default:
        done.found = list.ops->evict(list.state, &done.answer);
    }
    if (!done.found)
        done.answer = (struct match_entry){0};
    return done;
}

bool steps_agree(const struct step *a, const struct step *b)
{
    return a->found == b->found && memcmp(&a->answer, &b->answer, sizeof a->answer) == 0;
}
