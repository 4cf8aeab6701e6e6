/*
 * The bare engine on one core, in millions of matches a second. A list stays at its depth: each
 * step matches an entry that is chosen at random and lists another, and counts as one match.
 */
#include <stdio.h>

#include "bench/engine/shuffle.h"
#include "engine/engine.h"
#include "host/match/overflow.h"

enum { MOST_DEPTH = 4096, STEPS = 1 << 14, REPEATS = 60, SOURCES = 16 };

/* Open MPI's layout: it ignores two protocol bits in every receive. */
#define PROTOCOL_BITS (UINT64_C(3) << 32)
#define USER_TAG UINT64_C(0xffffffff)

struct row {
    const char *name;
    bool posted;
    unsigned first_class, classes;
};

/* Entries are made afresh from their numbers, so that the cache holds little but the table. */
static uint8_t classes[MOST_DEPTH];
static uint32_t order[STEPS];

/* Each key accepts its own header alone. One that takes any tag has a communicator to itself. */
static inline struct match_entry header_of(uint64_t number)
{
    const uint64_t any_tag = classes[number] >> 1 & 1;
    return (struct match_entry){any_tag * (number + 1) << 34 | number, 0, 1 + number % SOURCES,
                                number};
}

static inline struct match_entry key_of(uint64_t number)
{
    static const uint64_t masks[] = {PROTOCOL_BITS, PROTOCOL_BITS | USER_TAG, 0};
    struct match_entry key = header_of(number);
    key.ignore = masks[classes[number] >> 1];
    key.source *= !(classes[number] & 1);
    return key;
}

static void never_forward(void *context, const struct match_entry *header)
{
    (void)context;
    (void)header;
    abort();
}

/* Each returns the cookie of the entry that was matched, or UINT64_MAX if it listed its own. */

static uint64_t post(struct engine *engine, uint32_t number)
{
    struct match_entry found, key = key_of(number);
    return engine_post(engine, &key, &found) ? found.cookie : UINT64_MAX;
}

static uint64_t arrive(struct engine *engine, uint32_t number)
{
    struct match_entry found, header = header_of(number);
    if (engine_match(engine, &header, &found))
        return found.cookie;
    engine_keep(engine, &header);
    return UINT64_MAX;
}

static uint64_t time_steps(struct engine *engine, bool posted)
{
    const uint64_t start = now_ns();
    for (uint32_t step = 0; step < STEPS; step++) {
        const uint32_t number = order[step];
        if (posted ? arrive(engine, number) != number || post(engine, number) != UINT64_MAX
                   : post(engine, number) != number || arrive(engine, number) != UINT64_MAX)
            abort();
    }
    return now_ns() - start;
}

/* The best of the repeats. */
static double measure(const struct row *row, uint32_t depth)
{
    struct hashed *posted = table_create(HASHED_POSTED, depth + 1);
    struct hashed *unexpected = table_create(HASHED_UNEXPECTED, depth + 1);
    if (!posted || !unexpected)
        abort();
    struct engine engine;
    engine_init(&engine, hashed_list(posted), hashed_list(unexpected), never_forward, NULL);
    for (uint32_t number = 0; number < depth; number++) {
        classes[number] = (uint8_t)(row->first_class + number % row->classes);
        (row->posted ? post : arrive)(&engine, number);
    }
    for (uint32_t step = 0; step < STEPS; step += depth)
        shuffle(&order[step], depth);
    uint64_t best = UINT64_MAX;
    for (int repeat = 0; repeat < REPEATS; repeat++)
        best = smaller(best, time_steps(&engine, row->posted));
    table_destroy(posted);
    table_destroy(unexpected);
    return 1e3 * STEPS / (double)best;
}

int main(void)
{
    static const struct row rows[] = {
        {"posted, exact", true, 0, 1},           {"posted, any source", true, 1, 1},
        {"posted, any tag", true, 2, 1},         {"posted, 2 classes", true, 0, 2},
        {"posted, 5 classes", true, 0, 5},       {"unexpected, exact", false, 0, 1},
        {"unexpected, any source", false, 1, 1}, {"unexpected, any tag", false, 2, 1},
        {"unexpected, 2 classes", false, 0, 2},  {"unexpected, 5 classes", false, 0, 5},
    };
    printf("%-24s", "M matches/s at depth");
    for (uint32_t depth = 16; depth <= MOST_DEPTH; depth *= 4)
        printf("%7u", depth);
    puts("  spread");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        double least = 1e9, most = 0;
        printf("%-24s", rows[i].name);
        for (uint32_t depth = 16; depth <= MOST_DEPTH; depth *= 4) {
            const double rate = measure(&rows[i], depth);
            least = rate < least ? rate : least;
            most = rate > most ? rate : most;
            printf("%7.1f", rate);
        }
        printf("%8.2f\n", most / least);
    }
    return 0;
}
