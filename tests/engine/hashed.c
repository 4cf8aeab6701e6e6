/* The hashed table, in lockstep with a plain list. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>

#include "host/match/overflow.h"
#include "tests/engine/plain.h"
#include "tests/support/seed.h"

enum { ROUNDS = 70, STEPS = 3000, MOST_MASKS = 3 * HASHED_CLASSES };

struct pair {
    struct hashed *table;
    struct plain plain;
    bool posted, grows;
    uint64_t random, cookies;
    uint64_t tag_bits, sources;
    uint64_t orderliness; /* the percentage of searches that aim at one of the oldest entries */
    uint64_t masks[MOST_MASKS], mask_count;
    size_t hits;
};

static uint64_t below(struct pair *pair, uint64_t bound)
{
    return random_below(&pair->random, bound);
}

static struct match_entry make(struct pair *pair, bool key)
{
    /* The sources differ in their top bits, and the tags wherever `tag_bits` says. */
    struct match_entry entry = {random_next(&pair->random) & pair->tag_bits, 0,
                                (1 + below(pair, pair->sources)) << 58, ++pair->cookies};
    if (key)
        entry.ignore = pair->masks[below(pair, pair->mask_count)];
    if (key && below(pair, 3) == 0)
        entry.source = MATCH_ANY_SOURCE;
    return entry;
}

static void agree(struct pair *pair, int place, bool found, const struct match_entry *entry,
                  bool removed)
{
    assert_int_equal(found, place != PLAIN_NONE);
    if (!found)
        return;
    pair->hits++;
    assert_memory_equal(entry, &pair->plain.entries[place], sizeof *entry);
    if (removed)
        plain_remove(&pair->plain, place);
}

static void insert(struct pair *pair)
{
    if (pair->grows && pair->plain.count < PLAIN_CAPACITY)
        assert_int_equal(overflow_reserve(&pair->table, (size_t)pair->plain.count + 1), 0);
    if (pair->table->count == pair->table->capacity)
        return;
    const struct match_entry entry = make(pair, pair->posted);
    hashed_list(pair->table).ops->insert(pair->table, &entry);
    plain_append(&pair->plain, entry);
}

static void search_or_remove(struct pair *pair)
{
    const struct match_list_ops *ops = hashed_list(pair->table).ops;
    struct match_entry found, query = make(pair, !pair->posted);
    const uint64_t action = below(pair, 10);
    if (pair->plain.count && below(pair, 100) < pair->orderliness) {
        const uint64_t place = below(pair, smaller((size_t)pair->plain.count, 1 + below(pair, 3)));
        const struct match_entry *early = &pair->plain.entries[place];
        query.tag = early->tag;
        if (early->source != MATCH_ANY_SOURCE)
            query.source = early->source;
    }
    if (action < 7) {
        const bool take = action < 5;
        agree(pair, plain_find(&pair->plain, pair->posted, &query),
              (take ? ops->take : ops->peek)(pair->table, &query, &found), &found, take);
    } else if (action < 9) {
        /* Now and then an entry that equals a listed one in all but its cookie. */
        if (pair->plain.count)
            query = pair->plain.entries[below(pair, (uint64_t)pair->plain.count)];
        if (below(pair, 4) == 0)
            query.cookie = 0;
        agree(pair, plain_find_cookie(&pair->plain, query.cookie), ops->cancel(pair->table, &query),
              &query, true);
    } else {
        agree(pair, pair->plain.count ? 0 : PLAIN_NONE, ops->evict(pair->table, &found), &found,
              true);
    }
}

static void run_round(struct pair *pair, uint32_t capacity)
{
    pair->table = table_create(pair->posted ? HASHED_POSTED : HASHED_UNEXPECTED, capacity);
    assert_non_null(pair->table);
    pair->plain.count = 0;
    pair->tag_bits = 0;
    for (uint64_t bits = 1 + below(pair, 8); bits > 0; bits--)
        pair->tag_bits |= UINT64_C(1) << below(pair, 64);
    pair->orderliness = 50 * below(pair, 3);
    pair->sources = 1 + below(pair, 4);
    pair->mask_count = 1 + below(pair, MOST_MASKS);
    for (size_t i = 0; i < MOST_MASKS; i++)
        pair->masks[i] = i == 0 ? 0 : i == 2 ? UINT64_MAX : random_next(&pair->random);

    uint64_t filling = 0;
    for (size_t step = 0; step < STEPS; step++) {
        if (step % 500 == 0)
            filling = 2 + below(pair, 7);
        if (below(pair, 10) < filling)
            insert(pair);
        else
            search_or_remove(pair);
        assert_int_equal(pair->table->count, pair->plain.count);
    }
    table_destroy(pair->table);
}

static void run_rounds(bool posted, bool grows)
{
    static const uint32_t capacities[] = {0, 1, 2, 3, 16, 100, PLAIN_CAPACITY};
    static struct pair pair;
    pair = (struct pair){.posted = posted, .grows = grows, .random = test_seed()};
    for (size_t round = 0; round < ROUNDS; round++)
        run_round(&pair, grows ? 0 : capacities[round % COUNT_OF(capacities)]);
    assert_true(pair.hits > ROUNDS * STEPS / 10);
}

static void fixed_tables_agree(void **state)
{
    (void)state;
    run_rounds(true, false);
    run_rounds(false, false);
}

static void growing_tables_agree(void **state)
{
    (void)state;
    run_rounds(true, true);
    run_rounds(false, true);
}

static void growth_keeps_slots_and_hidden_keys(void **state)
{
    (void)state;
    enum { COUNT = 500 };
    struct hashed *table = table_create(HASHED_POSTED, 0);
    const struct match_entry header = {5, 0, 1, 0};
    uint32_t slots[COUNT];
    for (uint64_t i = 0; i < COUNT; i++) {
        assert_int_equal(overflow_reserve(&table, i + 1), 0);
        slots[i] = hashed_insert_key(table, &(struct match_entry){5, i % 20 << 8, i % 2, i});
        if (i % 3 == 0)
            hashed_hide_key(table, slots[i]);
    }
    for (uint64_t i = 0; i < COUNT; i++) {
        assert_int_equal(table->nodes[slots[i]].entry.cookie, i);
        assert_int_equal(hashed_is_hidden(table, slots[i]), i % 3 == 0);
        assert_int_equal(hashed_oldest(table), slots[i]);
        assert_int_equal(hashed_find_key(table, &header), slots[i + (i % 3 == 0)]);
        hashed_remove_key(table, slots[i]);
    }
    assert_int_equal(table->classes_in_use, 0);
    table_destroy(table);
}

/* The table is shared between processes, and lives in memory that its caller has measured. */
static void a_full_table_stays_in_its_block_and_can_move(void **state)
{
    (void)state;
    for (uint32_t capacity = 1; capacity < 70; capacity++) {
        const size_t size = hashed_size(HASHED_UNEXPECTED, capacity);
        char *memory = aligned_alloc(CACHE_LINE, 3 * size);
        memset(memory, 0, 3 * size);
        struct hashed *table = hashed_init(memory, HASHED_UNEXPECTED, capacity);
        for (uint64_t i = 0; i < capacity; i++)
            hashed_insert_header(table, &(struct match_entry){i, 0, 1, i});
        for (uint64_t i = 0; i <= HASHED_CLASSES; i++)
            assert_false(hashed_find_header(table, &(struct match_entry){0, i << 32, 2, 0}));
        assert_memory_equal(memory + size, memory + 2 * size, size);
        table = memcpy(memory + size, memory, size);
        memset(memory, 0xff, size);
        for (uint64_t i = capacity; i-- > 0;) {
            struct match_entry found;
            assert_true(overflow_search(table, &(struct match_entry){i, 0, 1, 0}, true, &found));
            assert_int_equal(found.cookie, i);
        }
        free(memory);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fixed_tables_agree),
        cmocka_unit_test(growing_tables_agree),
        cmocka_unit_test(growth_keeps_slots_and_hidden_keys),
        cmocka_unit_test(a_full_table_stays_in_its_block_and_can_move),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
