/* What counts as a crowded core, and how often a wait and a test yield on one. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "host/core/endpoint.h"

enum { CALLS = 100 * TESTS_PER_YIELD };

static unsigned yields;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*) */
void __wrap_idle_yield(struct idle *idle);
void __wrap_idle_yield(struct idle *idle)
{
    (void)idle;
    yields++;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

static unsigned yields_in_a_crowd(bool only_tests)
{
    const struct weir_options options = {sizeof options, 0, "transport=shm,engine=embedded"};
    struct weir_completion done = {.size = sizeof done};
    weir_endpoint *endpoint;
    assert_int_equal(weir_open(&options, &endpoint), WEIR_OK);
    endpoint->idle.haste = POLLS_PER_YIELD;
    yields = 0;
    for (int call = 0; call < CALLS; call++)
        if (!only_tests || !weir_is_idle(endpoint))
            assert_int_equal(weir_poll(endpoint, &done, 1), 0);
    const unsigned count = yields;
    assert_int_equal(weir_close(endpoint), WEIR_OK);
    return count;
}

static void a_wait_yields_for_each_poll(void **state)
{
    (void)state;
    assert_in_range(yields_in_a_crowd(false), CALLS / 2, CALLS);
}

static void tests_yield_seldom(void **state)
{
    (void)state;
    assert_in_range(yields_in_a_crowd(true), CALLS / TESTS_PER_YIELD / 2, CALLS / 8);
}

static void only_turns_that_take_time_count(void **state)
{
    (void)state;
    struct turn_record record = {0};
    idle_judge_turns(&record, 8 * MILLISECOND, 7900 * MICROSECOND, 20); /* timers */
    assert_false(record.verdict);
    idle_judge_turns(&record, 8 * MILLISECOND, MILLISECOND, 0); /* a sleep */
    assert_false(record.verdict);
    idle_judge_turns(&record, 200 * MICROSECOND, 100 * MICROSECOND, 2);
    assert_true(record.verdict);
    const uint64_t unconfirmed = record.lasts;
    idle_judge_turns(&record, unconfirmed, unconfirmed / 2, 10);
    assert_true(record.verdict && record.lasts > unconfirmed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_wait_yields_for_each_poll),
                                       cmocka_unit_test(tests_yield_seldom),
                                       cmocka_unit_test(only_turns_that_take_time_count)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
