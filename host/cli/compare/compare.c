/* weir compare */
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "host/cli/compare/estimate.h"
#include "host/cli/compare/trial.h"
#include "host/cli/figures.h"
#include "host/cli/json.h"
#include "host/cli/options.h"
#include "host/cli/reach.h"
#include "host/cli/result_file.h"
#include "host/cli/selection.h"
#include "host/cli/sheet.h"
#include "host/report/job.h"

enum { OPTION_RUNS, OPTION_JSON, OPTION_SHOW_OUTPUT };
enum { USUAL_RUNS = 7, MOST_RUNS = 1000, JSON_FORMAT = 1 };
enum side { WITHOUT, WITH, SIDES };

static const char *const SIDE_NAMES[SIDES] = {"without Weir", "with Weir"};

struct comparison {
    struct subject subject;
    size_t wanted, pairs; /* of runs */
    double seconds[SIDES][MOST_RUNS];
    int stop; /* the signal that interrupted it, or zero */
};

static int explain_failure(const struct comparison *comparison, enum side side,
                           const struct child *child)
{
    subject_show_ending(&comparison->subject);
    const char *context = comparison->pairs > 0 ? ", after it had succeeded both ways"
                          : side == WITH        ? ", after it had succeeded without"
                                                : "";
    if (WIFSIGNALED(child->status))
        complain("the job was ended by a signal (%s) %s%s", strsignal(WTERMSIG(child->status)),
                 SIDE_NAMES[side], context);
    else
        complain("the job failed with status %d %s%s", WEXITSTATUS(child->status), SIDE_NAMES[side],
                 context);
    if (comparison->subject.input.kind == INPUT_NONE && !child_never_ran(child))
        complain("the job had no standard input; if it needs any, give it with < or a pipe");
    return WIFEXITED(child->status) ? WEXITSTATUS(child->status) : EXIT_FAILURE;
}

/* Returns the exit status, which is zero if the run counts. */
static int run_side(struct comparison *comparison, enum side side, size_t number)
{
    if ((comparison->stop = child_pending_stop()))
        return EXIT_FAILURE;
    char label[64];
    snprintf(label, sizeof label, "Run %zu of %zu, %s", number, SIDES * comparison->wanted,
             SIDE_NAMES[side]);
    struct trial trial;
    if (!trial_run(&trial, &comparison->subject, side == WITH, label) ||
        (comparison->stop = trial.child.stop))
        return EXIT_FAILURE;
    if (trial.child.status != 0)
        return explain_failure(comparison, side, &trial.child);
    if (side == WITH && (comparison->pairs == 0 || !trial.used_weir))
        subject_show_complaints(&comparison->subject);
    if (trial.used_weir != (side == WITH)) {
        complain(side == WITH
                     ? "no rank used Weir, so there is nothing to compare"
                     : "the job uses Weir by itself, so there is nothing to compare it with; "
                       "take `weir run` or `weir env` out of the command and its scripts");
        return EXIT_FAILURE;
    }
    comparison->seconds[side][comparison->pairs] = trial.seconds;
    return EXIT_SUCCESS;
}

/* The sides take turns to go first, since a run can profit from the one before it. */
static int run_pairs(struct comparison *comparison)
{
    for (; comparison->pairs < comparison->wanted; comparison->pairs++) {
        for (size_t turn = 0; turn < SIDES; turn++) {
            const enum side side = (comparison->pairs + turn) % SIDES;
            const int status = run_side(comparison, side, SIDES * comparison->pairs + turn + 1);
            if (status != EXIT_SUCCESS)
                return status;
        }
    }
    return EXIT_SUCCESS;
}

static struct estimate estimate_of(const struct comparison *comparison)
{
    return estimate_ratio(comparison->seconds[WITH], comparison->seconds[WITHOUT],
                          comparison->pairs);
}

static void print_result(const struct comparison *comparison)
{
    struct sheet sheet = {.file = stdout};
    printf("Wall time, start-up included, in %zu run%s each way:\n", comparison->pairs,
           comparison->pairs > 1 ? "s" : "");
    sheet_headings(&sheet, "|Median|Fastest|Slowest");
    for (enum side side = 0; side < SIDES; side++) {
        const struct range range = range_of(comparison->seconds[side], comparison->pairs);
        sheet_cell(&sheet, "%s", SIDE_NAMES[side]);
        sheet_cell(&sheet, "%s", figure_time(1e9 * range.median).text);
        sheet_cell(&sheet, "%s", figure_time(1e9 * range.least).text);
        sheet_cell(&sheet, "%s", figure_time(1e9 * range.most).text);
    }
    sheet_table(&sheet, "lrrr");
    const struct estimate estimate = estimate_of(comparison);
    printf("\nRatio, with over without: %.3f", estimate.ratio);
    if (estimate.verdict == VERDICT_UNKNOWN) {
        puts("\nOne run each way cannot tell a difference from the noise; give more --runs.");
        return;
    }
    printf(" (%.3f to %.3f, with 95%% confidence)\n", estimate.low, estimate.high);
    if (estimate.verdict == VERDICT_NOISE)
        puts("The difference is within the noise. More --runs, or a quieter machine, narrow the "
             "spread.");
    else if (estimate.verdict == VERDICT_FASTER)
        printf("The job is faster with Weir: it takes %.1f%% less time.\n",
               100 * (1 - estimate.ratio));
    else
        printf("The job is slower with Weir: it takes %.1f%% more time.\n",
               100 * (estimate.ratio - 1));
}

static void put_known(struct json *json, const char *name, bool known, double value)
{
    if (known)
        json_real(json, name, value);
    else
        json_literal(json, name, "null");
}

static void print_json(FILE *file, const struct comparison *comparison, bool has_result)
{
    static const char *const verdicts[] = {"unknown", "noise", "faster", "slower"};
    static const char *const lists[SIDES] = {"seconds_without", "seconds_with"};
    const struct estimate estimate = has_result ? estimate_of(comparison) : (struct estimate){0};
    struct json *json = &(struct json){.file = file};
    json_open(json, NULL, '{');
    json_integer(json, "format", JSON_FORMAT);
    json_integer(json, "runs", comparison->pairs);
    json_literal(json, "complete", comparison->pairs == comparison->wanted ? "true" : "false");
    put_known(json, "ratio", has_result, estimate.ratio);
    put_known(json, "ratio_low", estimate.verdict != VERDICT_UNKNOWN, estimate.low);
    put_known(json, "ratio_high", estimate.verdict != VERDICT_UNKNOWN, estimate.high);
    json_text(json, "verdict", verdicts[estimate.verdict]);
    for (enum side side = 0; side < SIDES; side++) {
        json_open(json, lists[side], '[');
        for (size_t i = 0; i < comparison->pairs; i++)
            json_real(json, NULL, comparison->seconds[side][i]);
        json_close(json, ']');
    }
    json_close(json, '}');
}

static bool check_usage(const struct invocation *invocation)
{
    struct job job;
    job_identify(&job);
    if (!invocation->operands[0])
        complain("compare needs a command, as in `weir compare -- mpirun -n 2 ./app`");
    else if (job.self.rank != NO_RANK && !command_is_launcher(invocation->operands))
        complain("compare goes in front of the launcher, and this process is a rank; write `weir "
                 "compare -- mpirun -n 2 ./app`");
    else if (*invocation->settings.trace)
        complain("--trace: a folder holds one run, and compare makes many; trace with `weir run`");
    else
        return true;
    return false;
}

static int conclude(const struct comparison *comparison, int status, FILE *file, const char *path)
{
    /* After a failure, the runs that happened to succeed are no fair sample. */
    const bool has_result = comparison->pairs > 0 && (status == EXIT_SUCCESS || comparison->stop);
    if (comparison->stop)
        complain("interrupted after %zu of %zu runs each way", comparison->pairs,
                 comparison->wanted);
    if (has_result)
        print_result(comparison);
    fflush(stdout);
    if (file) {
        print_json(file, comparison, has_result);
        if (!result_file_close(file, "--json", path) && status == EXIT_SUCCESS)
            status = EXIT_FAILURE;
    }
    return comparison->stop ? end_by_signal(comparison->stop) : status;
}

static int compare(struct invocation *invocation)
{
    static struct comparison comparison;
    uint64_t runs = USUAL_RUNS;
    if (!option_number("runs", invocation->values[OPTION_RUNS], 1, MOST_RUNS, &runs) ||
        !check_usage(invocation))
        return EXIT_USAGE;
    comparison.wanted = runs;
    struct subject *subject = &comparison.subject;
    *subject = (struct subject){.words = invocation->operands, .output = -1};
    if (!input_open(&subject->input) ||
        (!invocation->values[OPTION_SHOW_OUTPUT] && (subject->output = scratch_file()) < 0))
        return EXIT_FAILURE;
    /* Opened now: a bad path must not cost all the runs. */
    const char *path = invocation->values[OPTION_JSON];
    FILE *file = path ? result_file_open(path) : NULL;
    if (path && !file) {
        complain("--json: cannot write %s: %m", path);
        return EXIT_USAGE;
    }
    if (selection_undo())
        complain("the environment selects Weir already; that is undone for the runs without it");
    child_hold_signals();
    return conclude(&comparison, run_pairs(&comparison), file, path);
}

const struct command compare_command = {
    .name = "compare",
    .operands = "-- COMMAND...",
    .summary = "time a job with and without Weir",
    .description =
        "Runs COMMAND without Weir and under `weir run`, in turns. It gives the ratio of "
        "the wall times and its spread, and says so if the difference is within the "
        "noise. Every run gets the same standard input. It goes in front of the launcher "
        "(weir compare -- mpirun -n 2 ./app), and the job must bear being run repeatedly.",
    .options =
        {
            [OPTION_RUNS] = {"runs", "N", "how often to run the job each way (default 7)"},
            [OPTION_JSON] = {"json", "FILE", "also write the result to this file, as JSON"},
            [OPTION_SHOW_OUTPUT] =
                {"show-output", NULL,
                 "show all of the job's output, and not only the end of a failed run's"},
        },
    .takes_settings = true,
    .wraps = true,
    .run = compare,
};
