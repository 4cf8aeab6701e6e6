/* The ratio of `weir compare`, and how often its verdict is wrong. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>

#include "host/base/base.h"
#include "host/cli/compare/estimate.h"
#include "tests/support/seed.h"

enum { MOST_RUNS = 40, COMPARISONS = 4000 };

static void an_interval_is_students(void **state)
{
    (void)state;
    const double times[] = {exp(0.1), exp(0.2), exp(0.3)}, ones[] = {1, 1, 1};
    const struct estimate estimate = estimate_ratio(times, ones, 3);
    assert_float_equal(log(estimate.ratio), 0.2, 1e-6);
    assert_float_equal(log(estimate.high), 0.2 + 4.303 * 0.1 / sqrt(3), 1e-6);
    assert_int_equal(estimate.verdict, VERDICT_NOISE);
    assert_int_equal(estimate_ratio(times, ones, 1).verdict, VERDICT_UNKNOWN);
    assert_float_equal(range_of((const double[]){4, 1, 9, 2}, 4).median, 3, 1e-6);
}

static void a_cold_start_and_a_drift_do_not_count(void **state)
{
    (void)state;
    const double without[] = {30, 10, 12, 14, 16}, with[] = {11, 11.1, 13.1, 15.5, 17.5};
    const struct estimate estimate = estimate_ratio(with, without, COUNT_OF(with));
    assert_float_equal(estimate.ratio, 1.1, 0.01);
    assert_int_equal(estimate.verdict, VERDICT_SLOWER);
    assert_int_equal(estimate_ratio(without, with, COUNT_OF(with)).verdict, VERDICT_FASTER);
}

static double noisy_time(uint64_t *random)
{
    return 1 + (double)(random_below(random, 1000) + random_below(random, 1000)) / 1e4;
}

static void equal_jobs_differ_in_about_one_comparison_of_twenty(void **state)
{
    (void)state;
    uint64_t random = test_seed();
    static const size_t counts[] = {2, 3, 5, 7, 15, MOST_RUNS};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        unsigned wrong = 0;
        for (int comparison = 0; comparison < COMPARISONS; comparison++) {
            double first[MOST_RUNS], second[MOST_RUNS];
            for (size_t run = 0; run < counts[i]; run++) {
                first[run] = noisy_time(&random);
                second[run] = noisy_time(&random);
            }
            wrong += estimate_ratio(first, second, counts[i]).verdict != VERDICT_NOISE;
        }
        assert_in_range(wrong, COMPARISONS / 50, COMPARISONS / 10);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_interval_is_students),
        cmocka_unit_test(a_cold_start_and_a_drift_do_not_count),
        cmocka_unit_test(equal_jobs_differ_in_about_one_comparison_of_twenty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
