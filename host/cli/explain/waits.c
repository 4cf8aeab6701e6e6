/* Where the ranks waited. */
#include "host/cli/explain/waits.h"

#include <inttypes.h>
#include <stdlib.h>

#include "host/base/base.h"
#include "host/cli/complain.h"
#include "host/cli/explain/bars.h"

/* Shares are kept in thousandths. */
enum { WHOLE = 1000, MOST_RANKS_IN_TABLE = 16 };

static const char *const COUNTERS[MOST_PARTS] = {
    "wait_send_ns",      "wait_receive_ns",  "wait_request_ns",    "wait_barrier_ns",
    "wait_reduction_ns", "wait_alltoall_ns", "wait_collective_ns", "wait_window_ns"};

static const char *const NAMES[MOST_PARTS] = {
    "sends",      "receives and probes", "MPI_Wait and MPI_Sendrecv", "barriers",
    "reductions", "all-to-alls",         "other collectives",         "window synchronisation"};

static uint64_t share_of(uint64_t part, uint64_t whole)
{
    return part >= whole ? (part ? WHOLE : 0) : (uint64_t)(WHOLE * (double)part / (double)whole);
}

static struct figure figure_thousandths(uint64_t share)
{
    return figure_share(smaller(share, WHOLE), WHOLE);
}

static struct rank_value shares_of(uint64_t rank, const struct readings *counters)
{
    struct rank_value shares = {.rank = rank};
    for (size_t kind = 0; kind < MOST_PARTS; kind++) {
        shares.parts[kind] =
            share_of(readings_sum(counters, COUNTERS[kind]), readings_sum(counters, "sampled_ns"));
        shares.value += shares.parts[kind];
    }
    return shares;
}

/* Those ranks that were sampled. The caller frees them. */
static struct rank_value *gather(const struct statistics *statistics, size_t *count)
{
    struct rank_value *values = allocated(calloc(statistics->listed_count + 1, sizeof *values));
    *count = 0;
    for (size_t i = 0; i < statistics->listed_count; i++) {
        const struct rank_readings *entry = &statistics->by_rank[i];
        if (readings_sum(&entry->counters, "sampled_ns") > 0)
            values[(*count)++] = shares_of(entry->rank, &entry->counters);
    }
    return values;
}

struct waits waits_of(const struct statistics *statistics)
{
    /* A sample comes every 6 ms, so this makes a rank's share good to about a tenth of its time. */
    const uint64_t enough = 500 * MILLISECOND;
    struct waits waits = {.share = (double)share_of(total_of(statistics, WAITING_TIMES),
                                                    total_of(statistics, "sampled_ns")) /
                                   WHOLE};
    waits.reliable = total_of(statistics, "sampled_ns") /
                         larger(statistics->endpoints + statistics->missing_endpoints, 1) >=
                     enough;
    struct rank_value *values = gather(statistics, &waits.ranks);
    if (waits.ranks > 0) {
        qsort(values, waits.ranks, sizeof *values, rank_values_compare);
        const struct rank_value *most = &values[waits.ranks - 1];
        waits.least = (struct waiting_rank){values->rank, (double)values->value / WHOLE};
        waits.most = (struct waiting_rank){most->rank, (double)most->value / WHOLE};
        const size_t middle = waits.ranks / 2;
        waits.median = (double)values[middle].value / WHOLE;
    }
    free(values);
    return waits;
}

static size_t largest_part(const struct rank_value *shares)
{
    size_t largest = 0;
    for (size_t kind = 1; kind < MOST_PARTS; kind++)
        if (shares->parts[kind] > shares->parts[largest])
            largest = kind;
    return largest;
}

static void list_ranks(struct sheet *sheet, const struct rank_value *values, size_t count)
{
    sheet_paragraph(sheet, "By rank:");
    for (const struct rank_value *each = values; each < values + count; each++) {
        const size_t kind = largest_part(each);
        sheet_cell(sheet, "  rank %" PRIu64, each->rank);
        sheet_cell(sheet, "%s", figure_thousandths(each->value).text);
        if (each->value)
            sheet_cell(sheet, "most in %s (%s)", NAMES[kind],
                       figure_thousandths(each->parts[kind]).text);
        else
            sheet_cell(sheet, "%s", "");
    }
    sheet_table(sheet, "lrl");
}

static void compare_ranks(struct sheet *sheet, const struct statistics *statistics,
                          const struct waits *waits)
{
    size_t count;
    struct rank_value *values = gather(statistics, &count);
    if (waits->least.share < waits->most.share)
        sheet_paragraph(sheet,
                        "Rank %" PRIu64 " waited least, for %.0f%% of its time, and rank %" PRIu64
                        " most, for %.0f%%.",
                        waits->least.rank, 100 * waits->least.share, waits->most.rank,
                        100 * waits->most.share);
    if (sheet->html)
        bars_by_rank(sheet->file,
                     &(struct rank_plot){"Share of each rank's time spent waiting",
                                         figure_thousandths, values, count,
                                         larger((uint64_t)(waits->median * WHOLE), 1), NAMES});
    else if (count <= MOST_RANKS_IN_TABLE)
        list_ranks(sheet, values, count);
    free(values);
}

static void plot_kinds(struct sheet *sheet, const struct statistics *statistics)
{
    struct bar bars[MOST_PARTS + 1];
    size_t count = 0;
    uint64_t rest = total_of(statistics, "sampled_ns");
    for (size_t kind = 0; kind < MOST_PARTS; kind++) {
        const uint64_t spent = total_of(statistics, COUNTERS[kind]);
        rest -= smaller(rest, spent);
        if (spent > 0)
            bars[count++] = (struct bar){NAMES[kind], spent};
    }
    bars[count++] = (struct bar){"computing, or polling MPI", rest};
    bars_of_whole(sheet, "Time of all ranks, by kind of call", bars, count, figure_duration);
}

void explain_waits(struct sheet *sheet, const struct statistics *statistics)
{
    const uint64_t sampled = total_of(statistics, "sampled_ns");
    if (sampled == 0)
        return;
    const struct waits waits = waits_of(statistics);
    sheet_heading(sheet, "Time spent waiting");
    sheet_paragraph(sheet,
                    "Together the ranks ran for %s, and spent %.0f%% of that in blocking MPI "
                    "calls.%s",
                    figure_duration(sampled).text, 100 * waits.share,
                    waits.reliable ? "" : " These are samples, and rough in so short a run.");
    plot_kinds(sheet, statistics);
    if (waits.ranks > 1 && waits.most.share > 0)
        compare_ranks(sheet, statistics, &waits);
}
