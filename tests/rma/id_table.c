/* The table of ids: none is given twice, and its memory follows what is in use. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "host/rma/id_table.h"
#include "tests/support/seed.h"

#include <cmocka.h>

enum { BURST = 200000, STAYING = 10 };

static uint32_t ids[BURST];

static void add(struct id_table *table, size_t index)
{
    assert_true(id_table_add(table, &ids[index], &ids[index]));
}

static void take(struct id_table *table, size_t index)
{
    assert_ptr_equal(id_table_find(table, ids[index]), &ids[index]);
    id_table_remove(table, ids[index]);
    assert_null(id_table_find(table, ids[index]));
}

/* A few of the burst, from anywhere in it, stay; and ordinary use replaces them by and by. */
static void a_burst_leaves_nothing_behind(void **state)
{
    (void)state;
    struct id_table table = {0};
    uint64_t random = test_seed();
    size_t *order = calloc(BURST, sizeof *order);
    for (size_t i = 0; i < BURST; i++) {
        const size_t other = random_below(&random, i + 1);
        order[i] = order[other];
        order[other] = i;
        add(&table, i);
    }
    for (size_t i = STAYING; i < BURST; i++)
        take(&table, order[i]);
    for (size_t i = 0; i < 2 * (size_t)BURST; i++) {
        take(&table, order[i % STAYING]);
        add(&table, order[i % STAYING]);
    }
    assert_int_equal(table.used, STAYING);
    assert_in_range(table.capacity, STAYING, 1024);
    id_table_destroy(&table);
    free(order);
}

static void an_empty_table_shrinks_at_once(void **state)
{
    (void)state;
    struct id_table table = {0};
    for (size_t i = 0; i < BURST; i++)
        add(&table, i);
    for (size_t i = 0; i < BURST; i++)
        take(&table, i);
    assert_in_range(table.capacity, 0, 1024);
    id_table_destroy(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_burst_leaves_nothing_behind),
                                       cmocka_unit_test(an_empty_table_shrinks_at_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
