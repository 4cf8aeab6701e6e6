#include "tests/conformance/runner.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fnmatch.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TESTS = 1024, NAME_SIZE = 96 };

static const char usage[] =
    "[OPTION]... [PATTERN]...\n"
    "Runs the scenarios whose names match a pattern, or else all the ordinary ones.\n"
    "  --capacities LIST  the engine's capacities; by default 0,1,4,default\n"
    "  --divide N         shrink the counts of messages, for a slow machine\n"
    "  --except PATTERN   leave these out; may be repeated\n"
    "  --seconds N        after which a scenario counts as hung; by default 120\n"
    "  --threads          ranks are threads of one process\n";

static struct {
    struct job job;
    char *capacities;
    char **patterns, *exceptions[MOST_TESTS];
} options;

static struct {
    struct CMUnitTest tests[MOST_TESTS];
    struct job jobs[MOST_TESTS];
    char names[MOST_TESTS][NAME_SIZE];
    size_t count;
} plan;

static void run_job(void **state)
{
    const enum verdict verdict = job_run(*state);
    if (verdict == JOB_SKIPPED)
        skip();
    assert_int_equal(verdict, JOB_PASSED);
}

static bool matches(char *const *patterns, const char *name)
{
    while (*patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns != NULL;
}

/* A scenario that makes no sense in this configuration is not counted. */
static bool applies(const struct scenario *scenario)
{
    const bool rdma =
        setting_is("TRANSPORT", "mlx5", "auto") || setting_is("TRANSPORT", "verbs", "auto");
    return !(scenario->flags &
             ((options.job.in_threads ? PROCESSES_ONLY : 0) | (rdma ? NOT_OVER_RDMA : 0) |
              (getenv("MLX5_MODEL_DIR") ? NOT_ON_MODEL : 0)));
}

static bool is_chosen(const struct scenario *scenario)
{
    if (matches(options.exceptions, scenario->name) || !applies(scenario))
        return false;
    return *options.patterns ? matches(options.patterns, scenario->name)
                             : !(scenario->flags & ONLY_BY_NAME);
}

static void add(const struct scenario *scenario, const char *capacity)
{
    const size_t at = plan.count++;
    CHECK(at < MOST_TESTS, "too many capacities");
    plan.jobs[at] = options.job;
    plan.jobs[at].scenario = scenario;
    plan.jobs[at].capacity = strcmp(capacity, "default") == 0 ? DEFAULT_CAPACITY : atoi(capacity);
    snprintf(plan.names[at], NAME_SIZE, "%s, capacity %s", scenario->name, capacity);
    plan.tests[at] = (struct CMUnitTest){plan.names[at], run_job, NULL, NULL, &plan.jobs[at]};
}

static bool parse(int count, char **arguments)
{
    static const struct option known[] = {
        {"capacities", required_argument, NULL, 'c'}, {"divide", required_argument, NULL, 'd'},
        {"except", required_argument, NULL, 'e'},     {"seconds", required_argument, NULL, 's'},
        {"threads", no_argument, NULL, 't'},          {0},
    };
    static char all[] = "0,1,4,default";
    options.capacities = all;
    size_t exceptions = 0;
    for (int letter; (letter = getopt_long(count, arguments, "", known, NULL)) != -1;) {
        if (letter == 'c')
            options.capacities = optarg;
        else if (letter == 'd')
            options.job.divisor = (unsigned)atoi(optarg);
        else if (letter == 'e' && exceptions + 1 < MOST_TESTS)
            options.exceptions[exceptions++] = optarg;
        else if (letter == 's')
            options.job.seconds = (unsigned)atoi(optarg);
        else if (letter == 't')
            options.job.in_threads = true;
        else
            return false;
    }
    options.patterns = arguments + optind;
    return true;
}

int run_scenarios(const struct scenario *const *lists, int count, char **arguments)
{
    options.job.seed = test_seed();
    if (parse(count, arguments))
        for (const char *capacity; (capacity = strsep(&options.capacities, ","));)
            for (size_t i = 0; lists[i]; i++)
                for (const struct scenario *scenario = lists[i]; scenario->name; scenario++)
                    if (is_chosen(scenario) &&
                        !(scenario->flags & ONE_CAPACITY && options.capacities))
                        add(scenario, capacity);
    if (!plan.count) {
        fprintf(stderr, "usage: %s %s", arguments[0], usage);
        return 2;
    }
    return _cmocka_run_group_tests("scenarios", plan.tests, plan.count, NULL, NULL) != 0;
}
