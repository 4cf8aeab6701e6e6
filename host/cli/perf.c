/* weir perf */
#include "host/cli/perf.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/base/base.h"
#include "host/cli/options.h"
#include "host/cli/private_daemon.h"
#include "host/settings/parse.h"

enum { OPTION_SIZE, OPTION_DEPTH, OPTION_COUNT, OPTION_CPUS, OPTION_JSON };
enum { LONGEST_LIST = 64, TRIALS = 5, PERF_FORMAT = 1 };

static const double TRIAL_NANOSECONDS = 30e6;

struct list {
    uint64_t values[LONGEST_LIST];
    size_t count;
};

struct plan {
    bool patterns[PATTERNS];
    struct list sizes, deep_sizes, depths;
    uint64_t count; /* zero: as many as fill a trial's time */
    int processors[2];
    bool json;
    size_t rows; /* printed so far */
};

static bool parse_list(const char *name, const char *text, uint64_t least, uint64_t most,
                       struct list *list)
{
    char *copy = text_printf("%s", text);
    bool good = true;
    list->count = 0;
    for (char *rest = copy; good && rest;) {
        good = list->count < LONGEST_LIST;
        if (good)
            good =
                option_number(name, strsep(&rest, ","), least, most, &list->values[list->count++]);
        else
            complain("--%s takes at most %d values", name, LONGEST_LIST);
    }
    free(copy);
    return good;
}

static bool parse_patterns(char *const *words, struct plan *plan)
{
    for (int pattern = 0; pattern < PATTERNS; pattern++)
        plan->patterns[pattern] = !*words;
    for (; *words; words++) {
        int pattern = parse_choice(*words, PATTERN_NAMES);
        if (pattern < 0) {
            complain("perf has no test \"%s\"; expected " PATTERN_NAMES, *words);
            return false;
        }
        plan->patterns[pattern] = true;
    }
    return true;
}

static bool parse_processors(const char *text, struct plan *plan)
{
    if (!text) {
        pair_choose_processors(plan->processors);
        return true;
    }
    struct list list;
    if (!parse_list("cpus", text, 0, CPU_SETSIZE - 1, &list))
        return false;
    if (list.count != 2) {
        complain("--cpus: \"%s\" is not allowed; expected two processors, such as 0,1", text);
        return false;
    }
    plan->processors[0] = (int)list.values[0];
    plan->processors[1] = (int)list.values[1];
    return true;
}

static bool make_plan(const struct invocation *invocation, struct plan *plan)
{
    const char *const *values = invocation->values;
    const char *sizes = values[OPTION_SIZE];
    const char *depths = values[OPTION_DEPTH];
    const uint64_t largest = UINT64_C(1) << 36;
    *plan = (struct plan){.json = values[OPTION_JSON] != NULL};
    return parse_patterns(invocation->operands, plan) &&
           parse_list("size", sizes ? sizes : "8,64,1k,4k,16k,64k,256k,1M", 0, largest,
                      &plan->sizes) &&
           parse_list("size", sizes ? sizes : "8", 0, largest, &plan->deep_sizes) &&
           parse_list("depth", depths ? depths : "64,4k", 1, 1 << 20, &plan->depths) &&
           option_number("count", values[OPTION_COUNT], 1, UINT64_C(1) << 40, &plan->count) &&
           parse_processors(values[OPTION_CPUS], plan);
}

/* Warms up, and sets the number of rounds. */
static void calibrate(struct side *side, const struct plan *plan, struct trial *trial)
{
    if (plan->count != 0) {
        uint64_t rounds = (plan->count + trial->depth - 1) / trial->depth;
        trial->rounds = rounds / 10 + 1;
        trial_lead(side, trial);
        trial->rounds = rounds;
        return;
    }
    trial->rounds = 1;
    trial_lead(side, trial);
    for (;; trial->rounds *= 4) {
        double round = trial_lead(side, trial) * (double)trial->depth;
        if (round * (double)trial->rounds >= TRIAL_NANOSECONDS / 8) {
            trial->rounds = (uint64_t)(TRIAL_NANOSECONDS / round) + 1;
            return;
        }
    }
}

static int compare_times(const void *a, const void *b)
{
    double first = *(const double *)a;
    double second = *(const double *)b;
    return (first > second) - (first < second);
}

static double counter(struct side *side, const char *name)
{
    uint64_t value = 0;
    if (side->weir.counter(side->endpoint, name, &value) < 0)
        pair_fail(side, side->weir.last_error());
    return (double)value;
}

static void print_row(struct plan *plan, const struct trial *trial, const double times[TRIALS],
                      double on_host)
{
    const char *name = choice_at(PATTERN_NAMES, (unsigned)trial->pattern);
    int length = (int)strcspn(name, "|");
    double median = times[TRIALS / 2];
    double megabytes = (double)trial->size * 1e3 / median;
    if (plan->json) {
        printf("%s\n    {\"test\": \"%.*s\", \"size\": %" PRIu64 ", \"depth\": %" PRIu64
               ", \"count\": %" PRIu64 ", \"median_ns\": %.1f, \"best_ns\": %.1f, "
               "\"megabytes_per_second\": %.1f, \"host_share\": %.3f}",
               plan->rows++ ? "," : "", length, name, trial->size, trial->depth,
               trial->rounds * trial->depth, median, times[0], megabytes, on_host);
    } else {
        char size[32];
        format_size(size, sizeof size, trial->size);
        printf("%-15.*s %8s %7" PRIu64 " %12.1f %12.1f %10.1f %7.0f%%\n", length, name, size,
               trial->depth, median, times[0], megabytes, 100 * on_host);
    }
    fflush(stdout);
}

static void measure(struct side *side, struct plan *plan, struct trial trial)
{
    calibrate(side, plan, &trial);
    double on_host = counter(side, "matched_host");
    double times[TRIALS];
    for (int i = 0; i < TRIALS; i++)
        times[i] = trial_lead(side, &trial);
    on_host =
        (counter(side, "matched_host") - on_host) / (double)(TRIALS * trial.rounds * trial.depth);
    qsort(times, TRIALS, sizeof *times, compare_times);
    /* The few messages that pace a trial are counted too. */
    print_row(plan, &trial, times, on_host < 1 ? on_host : 1);
}

static void measure_pattern(struct side *side, struct plan *plan, enum pattern pattern)
{
    static const struct list shallow = {{1}, 1};
    const struct list *sizes = pattern >= POSTED ? &plan->deep_sizes : &plan->sizes;
    const struct list *depths = pattern >= POSTED ? &plan->depths : &shallow;
    for (size_t i = 0; i < sizes->count; i++)
        for (size_t j = 0; j < depths->count; j++)
            measure(side, plan, (struct trial){pattern, sizes->values[i], depths->values[j], 0});
}

static void lead(struct side *side, struct plan *plan)
{
    if (side->crowded)
        complain("warning: both processes run on one processor, so the times are the scheduler's");
    if (plan->json)
        printf("{\n  \"format\": %d,\n  \"cpus\": [%d, %d],\n  \"results\": [", PERF_FORMAT,
               plan->processors[0], plan->processors[1]);
    else
        printf("Time a message over %d trials, on processors %d and %d. Latency is one way.\n\n"
               "%-15s %8s %7s %12s %12s %10s %8s\n",
               TRIALS, plan->processors[0], plan->processors[1], "test", "size", "depth",
               "median ns", "best ns", "MB/s", "on host");
    for (enum pattern pattern = 0; pattern < PATTERNS; pattern++)
        if (plan->patterns[pattern])
            measure_pattern(side, plan, pattern);
    if (plan->json)
        puts("\n  ]\n}");
    trials_stop(side);
}

static int run_benchmarks(struct invocation *invocation)
{
    struct plan plan;
    if (!make_plan(invocation, &plan))
        return EXIT_USAGE;
    size_t largest = 0;
    for (size_t i = 0; i < plan.sizes.count; i++)
        largest = larger(largest, plan.sizes.values[i]);
    if (!private_daemon_start(&invocation->settings, NULL))
        return EXIT_FAILURE;
    struct side side;
    pair_start(&side, plan.processors, largest);
    if (side.follower != 0)
        lead(&side, &plan);
    else
        trials_follow(&side);
    pair_finish(&side);
    return EXIT_SUCCESS;
}

const struct command perf_command = {
    .name = "perf",
    .operands = "[TEST...]",
    .summary = "benchmark the native API between two processes",
    .description = "Measures libweir between two processes on different cores. The tests are "
                   "latency (half a round trip, like ucx_perftest's tag_lat), stream (one way, "
                   "like tag_bw), and the deep queues posted, unexpected, posted-any and "
                   "unexpected-any. All run unless some are named.",
    .options =
        {
            [OPTION_SIZE] = {"size", "SIZE,...",
                             "message sizes (default 8 to 1M; 8 in deep queues)"},
            [OPTION_DEPTH] = {"depth", "N,...", "entries in a deep queue (default 64,4k)"},
            [OPTION_COUNT] = {"count", "N",
                              "messages, or round trips, in each of five trials (default: as "
                              "many as fit in some tens of milliseconds)"},
            [OPTION_CPUS] = {"cpus", "A,B", "the processors of the two processes"},
            [OPTION_JSON] = {"json", NULL, "print the results as JSON"},
        },
    .takes_settings = true,
    .run = run_benchmarks,
};
