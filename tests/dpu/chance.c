/* The fuzzer's target on seeded random inputs, for builds without libFuzzer. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "tests/dpu/fuzz.h"
#include "tests/support/seed.h"

static void random_clients_break_no_rule(void **state)
{
    uint8_t input[1500];
    uint64_t random = test_seed();
    (void)state;
    for (int round = 0; round < 300; round++) {
        for (size_t i = 0; i < sizeof input; i++)
            input[i] = (uint8_t)random_next(&random);
        LLVMFuzzerTestOneInput(input, sizeof input);
    }
    const struct service_counts *counts = fuzz_counts();
    print_message("matched %zu, published %zu, relayed %zu, dropped %zu\n", (size_t)counts->matched,
                  (size_t)counts->published, (size_t)counts->relayed, (size_t)counts->dropped);
    assert_true(counts->matched && counts->published && counts->relayed && counts->dropped);
    print_message("schedules %zu, run %zu, refused %zu\n", (size_t)counts->schedules,
                  (size_t)counts->dpu_collectives, (size_t)counts->refused_collectives);
    assert_true(counts->schedules && counts->dpu_collectives && counts->refused_collectives);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_clients_break_no_rule)};
    return cmocka_run_group_tests(tests, NULL, NULL) + run_stepped_tests();
}
