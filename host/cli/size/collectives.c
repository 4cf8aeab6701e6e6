#include "host/cli/size/collectives.h"

#include "host/base/base.h"
#include "host/cli/figures.h"

static const char *const names[TRACE_COLLECTIVES] = {
    [TRACE_BARRIER] = "barrier",
    [TRACE_BROADCAST] = "broadcast",
    [TRACE_REDUCE] = "reduce",
    [TRACE_ALLREDUCE] = "allreduce",
    [TRACE_GATHER] = "gather",
    [TRACE_SCATTER] = "scatter",
    [TRACE_ALLGATHER] = "allgather",
    [TRACE_ALLTOALL] = "alltoall",
    [TRACE_REDUCE_SCATTER] = "reduce_scatter",
    [TRACE_NEIGHBOUR_ALLGATHER] = "neighbor_allgather",
    [TRACE_NEIGHBOUR_ALLTOALL] = "neighbor_alltoall",
};

/* The sizes are the lower ends of their classes. */
struct summary {
    uint64_t calls, median_bytes, largest_bytes;
};

static struct summary summarize(const uint64_t calls[TRACE_SIZE_CLASSES])
{
    struct summary summary = {0};
    for (size_t class = 0; class < TRACE_SIZE_CLASSES; class ++)
        summary.calls += calls[class];
    uint64_t seen = 0;
    for (size_t class = 0; seen < summary.calls; seen += calls[class ++]) {
        summary.largest_bytes = (UINT64_C(1) << class) / 2;
        if (2 * seen < summary.calls)
            summary.median_bytes = summary.largest_bytes;
    }
    return summary;
}

static uint64_t count_calls(const struct collective_tally *tally)
{
    uint64_t calls = 0;
    for (enum trace_collective kind = 0; kind < TRACE_COLLECTIVES; kind++)
        calls += summarize(tally->calls[kind]).calls;
    return calls;
}

void collectives_add(struct collective_tally *sum, const struct collective_tally *part)
{
    for (enum trace_collective kind = 0; kind < TRACE_COLLECTIVES; kind++) {
        for (size_t class = 0; class < TRACE_SIZE_CLASSES; class ++)
            sum->calls[kind][class] += part->calls[kind][class];
        sum->most_ranks[kind] = (uint32_t)larger(sum->most_ranks[kind], part->most_ranks[kind]);
    }
    sum->most_in_flight = (uint32_t)larger(sum->most_in_flight, part->most_in_flight);
}

void collectives_describe(struct sheet *sheet, const struct collective_tally *tally)
{
    if (!count_calls(tally))
        return;
    sheet_heading(sheet, "Collectives that Weir served");
    sheet_headings(sheet, "Collective|Calls|Median size|Largest size|Most ranks");
    for (enum trace_collective kind = 0; kind < TRACE_COLLECTIVES; kind++) {
        const struct summary summary = summarize(tally->calls[kind]);
        if (!summary.calls)
            continue;
        sheet_cell(sheet, "%s", names[kind]);
        sheet_cell(sheet, "%s", figure_count(summary.calls).text);
        sheet_cell(sheet, "%s", figure_bytes(summary.median_bytes).text);
        sheet_cell(sheet, "%s", figure_bytes(summary.largest_bytes).text);
        sheet_cell(sheet, "%s", figure_count(tally->most_ranks[kind]).text);
    }
    sheet_table(sheet, "lrrrr");
    sheet_paragraph(sheet,
                    "Calls are summed over the ranks, and sizes rounded down to a power of two. No "
                    "endpoint had more than %s under way at once.",
                    figure_count(tally->most_in_flight).text);
}

void collectives_put(struct json *json, const struct collective_tally *tally)
{
    json_integer(json, "collectives", count_calls(tally));
    json_integer(json, "peak_collectives", tally->most_in_flight);
    json_open(json, "by_collective", '{');
    for (enum trace_collective kind = 0; kind < TRACE_COLLECTIVES; kind++) {
        const struct summary summary = summarize(tally->calls[kind]);
        if (!summary.calls)
            continue;
        json_open(json, names[kind], '{');
        json_integer(json, "calls", summary.calls);
        json_integer(json, "median_bytes", summary.median_bytes);
        json_integer(json, "largest_bytes", summary.largest_bytes);
        json_integer(json, "most_ranks", tally->most_ranks[kind]);
        json_close(json, '}');
    }
    json_close(json, '}');
}
