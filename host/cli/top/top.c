/* weir top: rates come from two snapshots, by each process's own clock. */
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "host/cli/figures.h"
#include "host/cli/json.h"
#include "host/cli/options.h"
#include "host/cli/sheet.h"
#include "host/cli/top/snapshot.h"

enum { OPTION_ONCE, OPTION_JSON, OPTION_INTERVAL };
enum { JSON_FORMAT = 1, SPARE_LINES = 4 };

/* Longer than an endpoint's service thread sleeps, so that every live process has refreshed. */
enum { FIRST_WAIT_MS = 600 };

/* What has changed between two snapshots, for one process. */
struct row {
    const struct sighting *now;
    uint64_t gains[LIVE_FIGURES];
};

static struct row row_of(const struct snapshot *before, const struct sighting *now)
{
    const struct sighting *then = snapshot_find(before, now);
    struct row row = {.now = now};
    for (size_t i = 0; then && i < LIVE_FIGURES; i++)
        row.gains[i] = now->figures[i] > then->figures[i] ? now->figures[i] - then->figures[i] : 0;
    return row;
}

static uint64_t rate(const struct row *row, uint64_t gain)
{
    return row->gains[LIVE_TIME]
               ? (uint64_t)((double)gain * (double)SECOND / (double)row->gains[LIVE_TIME])
               : 0;
}

static uint64_t matches_in(const uint64_t *figures)
{
    return figures[LIVE_MATCHED_ENGINE] + figures[LIVE_MATCHED_HOST];
}

static uint64_t spills_in(const uint64_t *figures)
{
    return figures[LIVE_SPILLED_POSTED] + figures[LIVE_SPILLED_UNEXPECTED];
}

static void add_cells(struct sheet *sheet, const struct row *row)
{
    const struct live_identity *identity = &row->now->identity;
    const uint64_t *figures = row->now->figures;
    const uint64_t *recent = matches_in(row->gains) ? row->gains : figures;
    sheet_cell(sheet, "%d", identity->pid);
    sheet_cell(sheet, "%s", identity->program);
    if (identity->role == LIVE_DAEMON)
        sheet_cell(sheet, "(%s)", figure_count(figures[LIVE_ENDPOINTS]).text);
    else
        sheet_cell(sheet, identity->rank == NO_RANK ? "-" : "%d", identity->rank);
    sheet_cell(sheet, "%s", figure_count(rate(row, row->gains[LIVE_SENT])).text);
    sheet_cell(sheet, "%s", figure_count(rate(row, matches_in(row->gains))).text);
    sheet_cell(sheet, "%s",
               identity->role == LIVE_DAEMON
                   ? "-"
                   : figure_share(recent[LIVE_MATCHED_ENGINE], matches_in(recent)).text);
    sheet_cell(sheet, "%s", figure_count(figures[LIVE_POSTED]).text);
    sheet_cell(sheet, "%s", figure_count(figures[LIVE_PEAK_POSTED]).text);
    sheet_cell(sheet, "%s", figure_count(figures[LIVE_UNEXPECTED]).text);
    sheet_cell(sheet, "%s", figure_count(figures[LIVE_PEAK_UNEXPECTED]).text);
    sheet_cell(sheet, "%s", figure_count(spills_in(figures)).text);
    sheet_cell(sheet, "%s", figure_count(rate(row, spills_in(row->gains))).text);
    sheet_cell(sheet, "%s", figure_bytes(figures[LIVE_PINNED_BYTES]).text);
}

static void print_table(const struct snapshot *before, const struct snapshot *now, size_t most)
{
    if (!now->count) {
        puts("No job of yours is using Weir on this host.");
        return;
    }
    struct sheet sheet = {.file = stdout};
    sheet_headings(&sheet, "PID|Program|Rank|Sent/s|Matched/s|Engine|Posted|Peak|Unexpected|Peak|"
                           "Spills|Spills/s|Pinned");
    for (size_t i = 0; i < smaller(now->count, most); i++) {
        const struct row row = row_of(before, &now->sightings[i]);
        add_cells(&sheet, &row);
    }
    sheet_table(&sheet, "rlrrrrrrrrrrr");
    if (now->count > most)
        printf("  and %zu more; --once lists all\n", now->count - most);
}

static void put_row(struct json *json, const struct row *row)
{
    static const char *const names[LIVE_FIGURES] = {
        [LIVE_POSTED] = "posted",
        [LIVE_UNEXPECTED] = "unexpected",
        [LIVE_PINNED_BYTES] = "pinned_bytes",
        [LIVE_ENDPOINTS] = "endpoints",
        [LIVE_MATCHED_ENGINE] = "matched_engine",
        [LIVE_MATCHED_HOST] = "matched_host",
        [LIVE_SPILLED_POSTED] = "spilled_posted",
        [LIVE_SPILLED_UNEXPECTED] = "spilled_unexpected",
        [LIVE_PEAK_POSTED] = "peak_posted",
        [LIVE_PEAK_UNEXPECTED] = "peak_unexpected",
        [LIVE_SENT] = "sent",
    };
    const struct live_identity *identity = &row->now->identity;
    json_open(json, NULL, '{');
    json_text(json, "role", identity->role == LIVE_DAEMON ? "daemon" : "endpoint");
    json_integer(json, "pid", (uint32_t)identity->pid);
    json_text(json, "program", identity->program);
    json_text(json, "job", identity->job);
    json_rank(json, "rank", identity->rank);
    for (size_t i = 0; i < LIVE_FIGURES; i++)
        if (names[i])
            json_integer(json, names[i], row->now->figures[i]);
    json_integer(json, "sent_per_second", rate(row, row->gains[LIVE_SENT]));
    json_integer(json, "matched_per_second", rate(row, matches_in(row->gains)));
    json_integer(json, "spilled_per_second", rate(row, spills_in(row->gains)));
    json_close(json, '}');
}

static void print_json(const struct snapshot *before, const struct snapshot *now)
{
    struct json json = {.file = stdout};
    json_open(&json, NULL, '{');
    json_integer(&json, "format", JSON_FORMAT);
    json_open(&json, "processes", '[');
    for (size_t i = 0; i < now->count; i++) {
        const struct row row = row_of(before, &now->sightings[i]);
        put_row(&json, &row);
    }
    json_close(&json, ']');
    json_close(&json, '}');
}

/* The terminal's modes are left alone, so no signal can leave it in a bad state. */
static void print_screen(const struct snapshot *before, const struct snapshot *now)
{
    struct winsize size = {0};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0) {
        print_table(before, now, SIZE_MAX);
        putchar('\n');
        return;
    }
    fputs("\033[H\033[Jweir top: your endpoints and daemons on this host; ^C ends it\n", stdout);
    print_table(before, now,
                size.ws_row > SPARE_LINES ? size.ws_row - (size_t)SPARE_LINES : SIZE_MAX);
}

static int top(struct invocation *invocation)
{
    const bool once = invocation->values[OPTION_ONCE] || invocation->values[OPTION_JSON];
    uint64_t seconds = 0;
    struct snapshot before, now;
    if (!option_number("interval", invocation->values[OPTION_INTERVAL], 1, 3600, &seconds))
        return EXIT_USAGE;
    if (!snapshot_take(&before))
        return EXIT_FAILURE;
    int status = EXIT_SUCCESS, wait_ms = once && seconds ? (int)seconds * 1000 : FIRST_WAIT_MS;
    for (bool first = true; first || (!once && fflush(stdout) == 0); first = false) {
        poll(NULL, 0, first && !before.count ? 0 : wait_ms);
        if (!snapshot_take(&now)) {
            status = EXIT_FAILURE;
            break;
        }
        if (invocation->values[OPTION_JSON])
            print_json(&before, &now);
        else if (once)
            print_table(&before, &now, SIZE_MAX);
        else
            print_screen(&before, &now);
        free(before.sightings);
        before = now;
        wait_ms = (int)larger(seconds, 1) * 1000;
    }
    free(before.sightings);
    return status;
}

const struct command top_command = {
    .name = "top",
    .summary = "show the live counters of your running jobs",
    .description = "Shows a row for each of your endpoints on this host, and for your weir-dpu: "
                   "rates, the share matched in the engine, the queues' depths, spills and pinned "
                   "memory. It only reads, so it does not slow the job.",
    .options = {[OPTION_ONCE] = {"once", NULL, "print one snapshot, and end"},
                [OPTION_JSON] = {"json", NULL, "the same, as JSON"},
                [OPTION_INTERVAL] = {"interval", "SECONDS",
                                     "the time between snapshots (default 1)"}},
    .run = top,
};
