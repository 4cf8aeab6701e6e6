#include "tests/rma/suite.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>
#include <fnmatch.h>

#include "tests/support/seed.h"

bool light;
static struct job job;

static void run_case(void **state)
{
    const struct rma_case *chosen = *state;
    job.run = chosen->run;
    job.ranks = chosen->ranks;
    job.extra = chosen->extra;
    job.prepare = chosen->prepare;
    job.open_flags = chosen->open_flags;
    assert_true(job_run(&job));
}

int main(int argc, char **argv)
{
    const struct rma_case *lists[] = {region_cases, window_cases, ending_cases,
                                      cause_cases,  epoch_cases,  firehose_cases,
                                      mode_cases,   lock_cases,   flavor_cases};
    static struct CMUnitTest tests[128];
    size_t count = 0;
    light = argc > 1 && strcmp(argv[1], "--light") == 0;
    argv += 1 + light;
    argc -= 1 + light;
    if (argc < 2) {
        fputs("usage: test-rma [--light] PATTERN SETTINGS...\n"
              "Runs the cases that match the shell pattern, which may be an extended one.\n"
              "Each rank takes the next SETTINGS, such as transport=mlx5.\n",
              stderr);
        return 2;
    }
    test_seed();
    job = (struct job){.settings = argv + 1, .settings_count = (size_t)argc - 1};
    for (size_t list = 0; list < COUNT_OF(lists); list++)
        for (const struct rma_case *each = lists[list]; each->name; each++)
            if (fnmatch(argv[0], each->name, FNM_EXTMATCH) == 0 && count < COUNT_OF(tests))
                tests[count++] =
                    (struct CMUnitTest){each->name, run_case, NULL, NULL, (void *)each};
    REQUIRE(count > 0 && count < COUNT_OF(tests));
    return _cmocka_run_group_tests(argv[1], tests, count, NULL, NULL) != 0;
}
