/* usage: test-match-simulation [OPERATIONS]. A wrong episode is the first with its number as seed.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <inttypes.h>
#include <stdlib.h>

#include "tests/match/world.h"
#include "tests/support/seed.h"

static uint64_t operations = 200000;

static struct coverage simulate(const struct placement *placement)
{
    struct coverage coverage = {0};
    uint64_t episodes = 0;
    while (coverage.operations < operations)
        world_run(placement, test_seed() + episodes++, &coverage);
    print_message("%" PRIu64 " calls and messages in %" PRIu64 " episodes\n", coverage.operations,
                  episodes);
    assert_true(coverage.cancelled && coverage.filled && coverage.crossed && coverage.returned);
    return coverage;
}

static void over_a_link(void **state)
{
    (void)state;
    const struct coverage coverage = simulate(&linked_placement);
    assert_true(coverage.bounced && coverage.from_window && coverage.filled_early);
}

static void in_process(void **state)
{
    (void)state;
    const struct coverage coverage = simulate(&local_placement);
    assert_true(coverage.by_sender && coverage.passed_over);
}

int main(int count, char **arguments)
{
    if (count > 1)
        operations = strtoull(arguments[1], NULL, 10);
    const struct CMUnitTest tests[] = {cmocka_unit_test(over_a_link), cmocka_unit_test(in_process)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
