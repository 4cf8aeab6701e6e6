/* A study for people: the same words as a table and as a page. */
#include <inttypes.h>
#include <stdlib.h>

#include "host/cli/complain.h"
#include "host/cli/figures.h"
#include "host/cli/sheet.h"
#include "host/cli/size/collectives.h"
#include "host/cli/size/plot.h"

static void describe_workload(struct sheet *sheet, const struct study *study)
{
    const struct workload *workload = study->workload;
    const struct profile *profile = &study->profile;
    sheet_paragraph(sheet, "%s, over %s. Ranks: %s. %s: %s.",
                    workload->simulated ? "Simulated traffic" : "A recorded run",
                    figure_time((double)profile->duration).text, figure_count(workload->ranks).text,
                    workload->simulated ? "Replayed" : "Endpoints",
                    figure_count(workload->count).text);
    sheet_paragraph(sheet, "Receives: %s. Arrivals: %s. Probes: %s. Cancels: %s.",
                    figure_count(profile->counts[TRACE_POST]).text,
                    figure_count(profile->counts[TRACE_ARRIVAL]).text,
                    figure_count(profile->counts[TRACE_PROBE] + profile->counts[TRACE_CLAIM]).text,
                    figure_count(profile->counts[TRACE_CANCEL]).text);
    sheet_paragraph(sheet, "Wildcards: %s of the receives take any source, and %s any tag.",
                    figure_share(profile->any_source, larger(profile->counts[TRACE_POST], 1)).text,
                    figure_share(profile->any_tag, larger(profile->counts[TRACE_POST], 1)).text);
    for (size_t i = 0; sheet->html && i < MOST_WARNINGS && workload->warnings[i]; i++)
        sheet_paragraph(sheet, "Warning: %s.", workload->warnings[i]);
}

static void describe_depths(struct sheet *sheet, const struct study *study)
{
    sheet_heading(sheet, "Queue depths");
    if (sheet->html)
        plot_depth(sheet->file, study);
    sheet_headings(sheet, "Queue|Median|99th percentile|Peak");
    for (enum queue queue = 0; queue < QUEUES; queue++) {
        const struct queue_profile *depths = &study->profile.queues[queue];
        sheet_cell(sheet, "%s", queue_names[queue]);
        sheet_cell(sheet, "%s", figure_count(depths->median).text);
        sheet_cell(sheet, "%s", figure_count(depths->p99).text);
        sheet_cell(sheet, "%s", figure_count(depths->peak).text);
    }
    sheet_table(sheet, "lrrr");
}

static void count_cell(struct sheet *sheet, const struct culprits *culprits, size_t row)
{
    sheet_cell(sheet, "%s",
               row < culprits->count ? figure_count(culprits->rows[row].count).text : "");
}

static void culprit_row(struct sheet *sheet, const struct workload *workload,
                        const struct queue_profile *queue, size_t row)
{
    const struct culprit *source = &queue->sources.rows[row], *tag = &queue->tags.rows[row];
    sheet_cell(sheet, "%s",
               row < queue->sources.count ? source_of(workload, source).label.text : "");
    count_cell(sheet, &queue->sources, row);
    if (row >= queue->tags.count || tag->any)
        sheet_cell(sheet, "%s", tag->any ? "any" : "");
    else if (tag->value <= INT32_MAX)
        sheet_cell(sheet, "%" PRIu64, tag->value);
    else
        sheet_cell(sheet, "%" PRId32 " (%#" PRIx64 ")", (int32_t)tag->value, tag->value);
    count_cell(sheet, &queue->tags, row);
}

static void describe_culprits(struct sheet *sheet, const struct study *study, enum queue which)
{
    const struct queue_profile *queue = &study->profile.queues[which];
    if (!queue->peak)
        return;
    sheet_heading(sheet, which == QUEUE_POSTED ? "What fills the posted queue"
                                               : "What fills the unexpected queue");
    const struct member *members = study->workload->members;
    char deepest[CULPRITS * (LABEL_SIZE + 40)] = "";
    for (size_t row = 0, used = 0; row < queue->members.count; row++)
        used +=
            (size_t)snprintf(deepest + used, sizeof deepest - used, "%s%s (%s)", row ? ", " : "",
                             members[queue->members.rows[row].value].label.text,
                             figure_count(queue->members.rows[row].count).text);
    sheet_paragraph(
        sheet, "Deepest: %s. At its peak, the first held %s source%s and %s tag%s:", deepest,
        figure_count(queue->sources.distinct).text, queue->sources.distinct == 1 ? "" : "s",
        figure_count(queue->tags.distinct).text, queue->tags.distinct == 1 ? "" : "s");
    sheet_headings(sheet, "By source|Entries|By tag|Entries");
    for (size_t row = 0; row < larger(queue->sources.count, queue->tags.count); row++)
        culprit_row(sheet, study->workload, queue, row);
    sheet_table(sheet, "lrlr");
}

static void capacity_cells(struct sheet *sheet, struct capacity capacity)
{
    sheet_cell(sheet, "%s", figure_count(capacity.posted).text);
    sheet_cell(sheet, "%s", figure_count(capacity.unexpected).text);
    sheet_cell(sheet, "%s", figure_bytes(tables_bytes(capacity)).text);
}

static void time_cell(struct sheet *sheet, double total_ns, uint64_t matches)
{
    sheet_cell(sheet, "%s", matches ? figure_time(total_ns / (double)matches).text : "-");
}

static void describe_sweep(struct sheet *sheet, const struct study *study)
{
    const struct costs *costs = &study->question.costs;
    sheet_heading(sheet, "Share of messages matched in the engine");
    if (sheet->html)
        plot_offload(sheet->file, study);
    sheet_headings(sheet, "Posted|Unexpected|Memory|Embedded|Time|On a DPU|Time|Host time");
    for (size_t i = 0; i < study->point_count; i++) {
        capacity_cells(sheet, study->points[i].capacity);
        for (enum model model = 0; model < MODELS; model++) {
            const struct outcome *outcome = &study->points[i].outcomes[model];
            const uint64_t matches = outcome->matched_engine + outcome->matched_host;
            sheet_cell(sheet, "%s", figure_share(outcome->matched_engine, matches).text);
            time_cell(sheet, matching_ns(outcome, costs), matches);
            if (model == MODEL_LINKED)
                time_cell(sheet, host_ns(outcome, costs), matches);
        }
    }
    sheet_table(sheet, "rrrrrrrr");
    sheet_paragraph(
        sheet,
        "Memory is the engine's, for each endpoint. Time is the estimated matching "
        "time of a message, at %" PRIu64 " ns for a step in the engine, %" PRIu64
        " ns for a step on the host, and %" PRIu64 " ns to cross the link to a DPU "
        "(--engine-cost, --host-cost, --link-delay). Host time is the part that the host spends.",
        costs->engine_ns, costs->host_ns, costs->link_ns);
}

static void describe_card(struct sheet *sheet, const struct profile *profile)
{
    static const char *const fates[FATES] = {
        [FATE_CARD] = "matched on the card",
        [FATE_EARLY] = "in software: came before its receive",
        [FATE_WILDCARD] = "in software: any source",
        [FATE_SMALL] = "in software: small buffer",
        [FATE_FULL] = "in software: the card was full",
        [FATE_BEHIND] = "in software: behind another such receive",
    };
    sheet_heading(sheet, "A 127-entry card with no source wildcard and no unexpected list");
    sheet_headings(sheet, "Messages|Taking every size|From 1 KiB only");
    for (enum fate fate = 0; fate < FATES; fate++) {
        sheet_cell(sheet, "%s", fates[fate]);
        for (enum card card = 0; card < CARDS; card++)
            sheet_cell(sheet, "%s",
                       figure_share(profile->fates[card][fate], profile->matches).text);
    }
    sheet_table(sheet, "lrr");
}

static void describe_targets(struct sheet *sheet, const struct study *study)
{
    sheet_heading(sheet, study->question.model == MODEL_EMBEDDED
                             ? "Smallest capacities of an embedded engine"
                             : "Smallest capacities of an engine on a DPU");
    sheet_headings(sheet, "Offload|Posted|Unexpected|Memory");
    for (const struct target *target = study->targets; target < study->targets + TARGETS;
         target++) {
        sheet_cell(sheet, "%u%%", target->percent);
        if (target->reachable)
            capacity_cells(sheet, target->capacity);
        else
            sheet_headings(sheet, "none|none|-");
    }
    sheet_table(sheet, "rrrr");
    sheet_paragraph(sheet,
                    "Over RDMA, the endpoint with the most senders would hold %s reliable queue "
                    "pair%s, in about %s.",
                    figure_count(study->profile.peers).text, study->profile.peers == 1 ? "" : "s",
                    figure_bytes(connection_bytes(study->profile.peers)).text);
}

static void recommend(struct sheet *sheet, const struct study *study)
{
    const struct capacity capacity = study->recommended;
    const struct outcome *best = &study->best;
    sheet_heading(sheet, "Recommended");
    if (study->defaults_suffice && study->question.model == MODEL_EMBEDDED) {
        sheet_paragraph(sheet,
                        "The defaults suffice. They hold %s receives and %s unexpected "
                        "messages, and this needs %s and %s. Smaller capacities gain no speed.",
                        figure_count(capacity.posted).text, figure_count(capacity.unexpected).text,
                        figure_count(study->sufficient.posted).text,
                        figure_count(study->sufficient.unexpected).text);
        return;
    }
    if (study->defaults_suffice)
        sheet_paragraph(sheet, "The defaults suffice. Give less only to save the DPU's memory.");
    if (best->matched_host)
        sheet_paragraph(sheet, "No engine offloads more than %s here: %s. This takes %s:",
                        figure_share(best->matched_engine, study->profile.matches).text,
                        study->question.model == MODEL_LINKED && !study->at_limit
                            ? "on a DPU, probes and cancels bring waiting messages to the host"
                            : "the queues outgrow the largest",
                        figure_bytes(tables_bytes(capacity)).text);
    else
        sheet_paragraph(sheet,
                        "These hold both whole queues, in %s, and offload 100%% in whatever order "
                        "the receives match. Add room if the depths vary from run to run.",
                        figure_bytes(tables_bytes(capacity)).text);
    char *line = text_printf("weir run%s --posted %u --unexpected %u",
                             study->question.model == MODEL_LINKED ? " --engine dpu" : "",
                             capacity.posted, capacity.unexpected);
    sheet_command(sheet, line);
    free(line);
}

static void describe_details(struct sheet *sheet, const struct study *study)
{
    describe_depths(sheet, study);
    for (enum queue queue = 0; queue < QUEUES; queue++)
        describe_culprits(sheet, study, queue);
    collectives_describe(sheet, &study->workload->collectives);
    describe_card(sheet, &study->profile);
    describe_sweep(sheet, study);
    describe_targets(sheet, study);
    recommend(sheet, study);
}

static void describe(struct sheet *sheet, const struct study *study)
{
    char *title = text_printf("Matching capacity for %s", study->workload->title);
    sheet_begin(sheet, title);
    free(title);
    describe_workload(sheet, study);
    describe_details(sheet, study);
    sheet_end(sheet);
}

void print_table(FILE *file, const struct study *study)
{
    describe(&(struct sheet){.file = file}, study);
}

void print_html(FILE *file, const struct study *study)
{
    describe(&(struct sheet){.file = file, .html = true}, study);
}
