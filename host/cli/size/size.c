/* weir size: its options, and where the study goes. */
#include <stdlib.h>
#include <string.h>
#include <weir.h>

#include "host/cli/options.h"
#include "host/cli/result_file.h"
#include "host/cli/size/patterns.h"
#include "host/cli/size/study.h"
#include "host/settings/parse.h"

#define MODEL_CHOICES "embedded|dpu"

enum {
    OPTION_JSON,
    OPTION_HTML,
    OPTION_POSTED,
    OPTION_UNEXPECTED,
    OPTION_ENGINE,
    OPTION_LINK_DELAY,
    OPTION_ENGINE_COST,
    OPTION_HOST_COST,
    OPTION_PATTERN,
    OPTION_RANKS,
    OPTION_SAMPLE,
    OPTION_SKEW,
};

static bool number(const struct invocation *invocation, int option, uint64_t least, uint64_t most,
                   uint64_t *value)
{
    return option_number(size_command.options[option].name, invocation->values[option], least, most,
                         value);
}

static bool choice(const struct invocation *invocation, int option, int *value)
{
    const struct command_option *row = &size_command.options[option];
    const char *text = invocation->values[option];
    if (!text || (*value = parse_choice(text, row->placeholder)) >= 0)
        return true;
    complain("--%s: \"%s\" is not allowed; expected %s", row->name, text, row->placeholder);
    return false;
}

static bool duration(const struct invocation *invocation, int option, uint64_t *ns)
{
    static const double scales[] = {1, 1e3, 1e6};
    const char *text = invocation->values[option];
    if (!text)
        return true;
    char *unit;
    const double value = strtod(text, &unit);
    /* weir run reads a bare --link-delay as microseconds, so no unit is assumed here. */
    const int scale = *unit || value != 0 ? parse_choice(unit, "ns|us|ms") : 0;
    if (unit != text && scale >= 0 && value >= 0 && value * scales[scale] <= (double)SECOND) {
        *ns = (uint64_t)(value * scales[scale] + 0.5); /* NOLINT(bugprone-incorrect-roundings) */
        return true;
    }
    complain(
        "--%s: \"%s\" is not allowed; expected a time of up to a second with its unit, such as "
        "500ns, 2.5us or 1ms",
        size_command.options[option].name, text);
    return false;
}

/* The one that is not given has the default of weir run. */
static bool read_capacity(const struct invocation *invocation, int option, uint32_t *capacity)
{
    const char *name = size_command.options[option].name;
    const struct setting *row = setting_find(name, strlen(name));
    const char *text = invocation->values[option];
    uint64_t value = 0;
    const bool good =
        option_number(name, text ? text : row->fallback, row->least, row->most, &value);
    *capacity = (uint32_t)value;
    return good;
}

static bool read_question(const struct invocation *invocation, struct question *question)
{
    int model = MODEL_EMBEDDED;
    *question = (struct question){
        .costs = {.engine_ns = 10, .host_ns = 20, .link_ns = 2 * MICROSECOND},
        .has_extra = invocation->values[OPTION_POSTED] || invocation->values[OPTION_UNEXPECTED],
    };
    const bool good = read_capacity(invocation, OPTION_POSTED, &question->extra.posted) &&
                      read_capacity(invocation, OPTION_UNEXPECTED, &question->extra.unexpected) &&
                      choice(invocation, OPTION_ENGINE, &model) &&
                      duration(invocation, OPTION_LINK_DELAY, &question->costs.link_ns) &&
                      duration(invocation, OPTION_ENGINE_COST, &question->costs.engine_ns) &&
                      duration(invocation, OPTION_HOST_COST, &question->costs.host_ns);
    question->model = (enum model)model;
    return good;
}

static struct workload *open_pattern(const struct invocation *invocation)
{
    int pattern = 0;
    uint64_t ranks = 1000, sample = 0, skew = 50 * MICROSECOND;
    if (!choice(invocation, OPTION_PATTERN, &pattern) ||
        !number(invocation, OPTION_RANKS, 2, MOST_SIMULATED_RANKS, &ranks) ||
        !number(invocation, OPTION_SAMPLE, 1, MOST_SIMULATED_RANKS, &sample) ||
        !duration(invocation, OPTION_SKEW, &skew))
        return NULL;
    return pattern_open(
        &(struct scenario){(enum pattern)pattern, (uint32_t)ranks, (uint32_t)sample, skew});
}

static bool check_operands(const struct invocation *invocation)
{
    const bool simulates = invocation->values[OPTION_PATTERN];
    char *const *operands = invocation->operands;
    if (simulates ? operands[0] != NULL : !operands[0] || operands[1]) {
        complain("size needs one folder from `weir run --trace DIR`, or else --pattern; see `weir "
                 "size --help`");
        return false;
    }
    for (int option = OPTION_RANKS; !simulates && option <= OPTION_SKEW; option++) {
        if (invocation->values[option]) {
            complain("--%s goes with --pattern, and not with a trace",
                     size_command.options[option].name);
            return false;
        }
    }
    return true;
}

static int report(const struct invocation *invocation, struct workload *workload,
                  const struct question *question)
{
    /* Opened first: a bad path must not cost a whole replay. */
    const char *path = invocation->values[OPTION_HTML];
    FILE *page = path ? result_file_open(path) : NULL;
    if (path && !page) {
        complain("--html: cannot write %s: %m", path);
        return EXIT_USAGE;
    }
    struct study study;
    study_make(&study, workload, question);
    (invocation->values[OPTION_JSON] ? print_json : print_table)(stdout, &study);
    if (!page)
        return EXIT_SUCCESS;
    fflush(stdout);
    print_html(page, &study);
    return result_file_close(page, "--html", path) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int size(struct invocation *invocation)
{
    struct question question;
    if (!check_operands(invocation) || !read_question(invocation, &question))
        return EXIT_USAGE;
    const char *folder = invocation->operands[0];
    struct workload *workload = folder ? recorded_open(folder) : open_pattern(invocation);
    if (!workload)
        return folder ? EXIT_FAILURE : EXIT_USAGE;
    if (!invocation->values[OPTION_ENGINE] && workload->linked)
        question.model = MODEL_LINKED;
    const int status = report(invocation, workload, &question);
    workload_close(workload);
    return status;
}

const struct command size_command = {
    .name = "size",
    .operands = "[DIR]",
    .summary = "say how large an engine a program needs",
    .description = "Replays the trace in DIR, from weir run --trace DIR, through the engine and "
                   "the spill code at many capacities. It reports the queues' depths and their "
                   "causes, the share of messages that each capacity offloads, and the options to "
                   "use. With --pattern it replays simulated traffic instead. A TIME is written as "
                   "500ns, 2.5us or 1ms.",
    .options =
        {
            [OPTION_JSON] = {"json", NULL, "print JSON, and not a table"},
            [OPTION_HTML] = {"html", "FILE", "also write one self-contained page, with plots"},
            [OPTION_POSTED] = {"posted", "N", "add a row for this capacity"},
            [OPTION_UNEXPECTED] = {"unexpected", "N", "the same, for the unexpected list"},
            [OPTION_ENGINE] = {"engine", MODEL_CHOICES,
                               "the placement to recommend for (default that of the recorded run)"},
            [OPTION_LINK_DELAY] = {"link-delay", "TIME",
                                   "one way, between a host and its DPU (default 2us)"},
            [OPTION_ENGINE_COST] = {"engine-cost", "TIME", "a step in the engine (default 10ns)"},
            [OPTION_HOST_COST] = {"host-cost", "TIME", "a step on the host (default 20ns)"},
            [OPTION_PATTERN] = {"pattern", PATTERN_CHOICES, "simulate this traffic"},
            [OPTION_RANKS] = {"ranks", "N", "simulated ranks, up to 100000 (default 1000)"},
            [OPTION_SAMPLE] = {"sample", "N",
                               "how many of them to replay (default as many as take a second or "
                               "two)"},
            [OPTION_SKEW] = {"skew", "TIME",
                             "simulated ranks begin each step within this time (default 50us)"},
        },
    .run = size,
};
