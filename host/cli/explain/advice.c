/* What to change. The file does not hold the settings, so each rule judges by their effects. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/base/base.h"
#include "host/cli/complain.h"
#include "host/cli/explain/sections.h"
#include "host/cli/explain/waits.h"
#include "host/cli/figures.h"
#include "host/settings/parse.h"
#include "host/settings/settings.h"

/* Below these, for each endpoint, a change would not show in a job's time. */
enum { NOTABLE_STAGED_BYTES = 16 << 20, NOTABLE_EVENTS = 1000 };
static const uint64_t NOTABLE_WAIT = 50 * MILLISECOND;

/* Shares of a rank's time. */
static const double NOTABLE_GAP = 0.25, LITTLE_WAITING = 0.03;

enum { MOST_ADVICE = 3 };

static uint64_t per_endpoint(const struct statistics *statistics, const char *name)
{
    return total_of(statistics, name) /
           larger(statistics->endpoints + statistics->missing_endpoints, 1);
}

static const struct setting *setting_named(const char *name)
{
    return setting_find(name, strlen(name));
}

static uint64_t default_of(const char *name)
{
    uint64_t value = 0;
    parse_number(setting_named(name)->fallback, &value);
    return value;
}

/* Each rule gives its advice, which the caller frees, or NULL. */

static char *no_use(const struct statistics *statistics)
{
    if (statistics->endpoints > 0 || statistics->missing_endpoints > 0)
        return NULL;
    return text_printf(
        "Run \"weir info\", since no rank used Weir. It shows which MPI libraries here can.");
}

static char *dpu_fallbacks(const struct statistics *statistics)
{
    if (total_of(statistics, "dpu_fallbacks") == 0)
        return NULL;
    return text_printf(
        "Check that weir-dpu runs on every host and has room for all ranks, since some matched in "
        "process. With --dpu-fallback off, such a rank fails and says why.");
}

/* For a list whose lack of room left more than 1% of the messages to the host. */
static char *larger_list(const struct statistics *statistics, const char *list, uint64_t peak,
                         uint64_t spills, const char *remark)
{
    const uint64_t usual = default_of(list), most = setting_named(list)->most;
    if (spills <= total_of(statistics, MESSAGES_MATCHED) / 100)
        return NULL;
    uint64_t capacity = usual;
    while (capacity <= peak && capacity < most)
        capacity *= 2;
    const char *note = capacity <= peak ? ", which is the most" : "";
    return text_printf("Use --%s %" PRIu64
                       "%s. The queue reached %s, and the engine spilled %s times to the host. %s",
                       list, capacity, capacity == usual ? ", which is the default" : note,
                       figure_count(peak).text, figure_count(spills).text, remark);
}

/* An engine that is full of receives passes on every unexpected message, whatever its room. */
static bool receives_caused_all_spills(const struct statistics *statistics)
{
    return total_of(statistics, "spilled_posted") > 0 &&
           total_of(statistics, "peak_unexpected") <= default_of("unexpected");
}

static char *posted_spills(const struct statistics *statistics)
{
    const char *spills = receives_caused_all_spills(statistics)
                             ? "spilled_posted+spilled_unexpected"
                             : "spilled_posted";
    return larger_list(statistics, "posted", total_of(statistics, "peak_posted"),
                       total_of(statistics, spills),
                       "A receive on the host cannot be matched while its rank computes.");
}

static char *unexpected_spills(const struct statistics *statistics)
{
    if (receives_caused_all_spills(statistics))
        return NULL;
    return larger_list(statistics, "unexpected", total_of(statistics, "peak_unexpected"),
                       total_of(statistics, "spilled_unexpected"),
                       "A --posted with no entry to spare has the same effect, and so have probes "
                       "with --engine dpu.");
}

static char *unexpected_memory(const struct statistics *statistics)
{
    const uint64_t peak = total_of(statistics, "peak_unexpected_bytes"),
                   usual = default_of("unexpected_memory");
    /* Far past the default, the limit has been raised already. */
    if (peak < usual / 8 * 7 || peak > usual + usual / 8)
        return NULL;
    return text_printf("Use --unexpected-memory %" PRIu64
                       "MiB, or post receives earlier. Unexpected payloads reached %s, and near "
                       "the default of %s senders are held back.",
                       4 * usual >> 20, figure_bytes(peak).text, figure_bytes(usual).text);
}

static char *second_copies(const struct statistics *statistics)
{
    /* TCP has no other way to move a payload. */
    if (per_endpoint(statistics, "staged_bytes") < NOTABLE_STAGED_BYTES ||
        total_of(statistics, "tcp_bytes") > 0)
        return NULL;
    return text_printf(
        "%s Large messages took a second copy, for %s in all.",
        total_of(statistics, "registrations") > 0
            ? "Raise \"ulimit -l\" or --registration-limit, so that buffers can be pinned."
            : "Check that --single-copy is on, and that \"weir info\" finds cross-memory attach "
              "allowed.",
        figure_bytes(total_of(statistics, "staged_bytes")).text);
}

static char *repeated_pinning(const struct statistics *statistics)
{
    const bool waits =
        per_endpoint(statistics, "registration_wait_ns") >= NOTABLE_WAIT &&
        total_of(statistics, "registrations") > total_of(statistics, "registration_hits");
    const bool moves =
        per_endpoint(statistics, "firehose_moves") >= NOTABLE_EVENTS &&
        total_of(statistics, "firehose_moves") > total_of(statistics, "firehose_hits") / 10;
    if (!waits && !moves)
        return NULL;
    return text_printf(
        "Raise \"ulimit -l\" or --registration-limit, or reuse buffers. Memory was pinned again "
        "and "
        "again, %s times in all.",
        figure_count(total_of(statistics, waits ? "registrations" : "firehose_moves")).text);
}

static char *busy_service(const struct statistics *statistics)
{
    if (per_endpoint(statistics, "service_runs") < NOTABLE_EVENTS)
        return NULL;
    return text_printf(
        "Leave a core free on each host, or post receives earlier. Peers waited %s times for a "
        "rank that was computing, and its service thread then took that rank's core.",
        figure_count(total_of(statistics, "service_runs")).text);
}

/* No library can shorten a wait for a rank that is still computing. */
static char *imbalance(const struct statistics *statistics)
{
    const struct waits waits = waits_of(statistics);
    if (!waits.reliable || waits.ranks < 2 || waits.median - waits.least.share < NOTABLE_GAP)
        return NULL;
    return text_printf("Give rank %" PRIu64
                       " less work, or a core of its own. It waited for %.0f%% "
                       "of its time, and half of the ranks for %.0f%% or more. Unless it polls, "
                       "they probably wait for it.",
                       waits.least.rank, 100 * waits.least.share, 100 * waits.median);
}

static char *declined_collectives(const struct statistics *statistics)
{
    const uint64_t declined = total_of(statistics, "library_collectives");
    if (per_endpoint(statistics, "library_collectives") < NOTABLE_EVENTS ||
        declined < total_of(statistics, "collectives"))
        return NULL;
    return text_printf("Use --collectives on, predefined reductions and intracommunicators where "
                       "you can. The MPI library ran %s collective calls, which is most of them.",
                       figure_count(declined).text);
}

/* The weightiest first. */
static char *(*const RULES[])(const struct statistics *) = {
    no_use,           dpu_fallbacks,     posted_spills, unexpected_memory,    second_copies,
    repeated_pinning, unexpected_spills, imbalance,     declined_collectives, busy_service,
};

static bool counted_anything(const struct statistics *statistics)
{
    return total_of(statistics, MESSAGES_SENT
                    "+" MESSAGES_MATCHED "+collectives+window_accesses+region_accesses+fences") > 0;
}

static bool outgrew_defaults(const struct statistics *statistics)
{
    return total_of(statistics, "peak_posted") > default_of("posted") ||
           total_of(statistics, "peak_unexpected") > default_of("unexpected") ||
           total_of(statistics, "peak_unexpected_bytes") > default_of("unexpected_memory");
}

void explain_advice(struct sheet *sheet, const struct statistics *statistics)
{
    sheet_heading(sheet, "What to change");
    int given = 0;
    for (size_t i = 0; i < COUNT_OF(RULES) && given < MOST_ADVICE; i++) {
        char *advice = RULES[i](statistics);
        if (advice)
            sheet_paragraph(sheet, "%d. %s", ++given, advice);
        free(advice);
    }
    if (given > 0)
        return;
    const struct waits waits = waits_of(statistics);
    if (!counted_anything(statistics))
        sheet_paragraph(sheet, "There is nothing to judge by, since Weir counted no traffic.");
    else if (outgrew_defaults(statistics))
        sheet_paragraph(
            sheet,
            "Nothing, but keep this run's settings: its queues outgrew the default capacities.");
    else if (waits.reliable && waits.share < LITTLE_WAITING)
        sheet_paragraph(sheet, "Nothing: the defaults suffice. The ranks hardly waited in blocking "
                               "calls, so there is little to gain.");
    else
        sheet_paragraph(sheet,
                        "Nothing: the defaults suffice. \"weir compare\" shows what Weir gains.");
}
