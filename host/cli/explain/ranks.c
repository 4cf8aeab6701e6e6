/* How the ranks differ. */
#include <inttypes.h>
#include <stdlib.h>

#include "host/base/base.h"
#include "host/cli/complain.h"
#include "host/cli/explain/bars.h"
#include "host/cli/explain/sections.h"

static const struct measure {
    const char *title, *counters;
    figure_format format;
    bool plotted;
} MEASURES[] = {
    {"Messages sent", MESSAGES_SENT, figure_count, true},
    {"Bytes sent", "message_bytes", figure_bytes, true},
    {"Messages received", MESSAGES_MATCHED, figure_count, false},
    {"Most receives pending", "peak_posted", figure_count, false},
    {"Most unexpected messages", "peak_unexpected", figure_count, true},
    {"Spills to the host", "spilled_posted+spilled_unexpected", figure_count, true},
    {"One-sided accesses", "region_accesses", figure_count, true},
    {"Moved in the background", BYTES_IN_BACKGROUND, figure_bytes, true},
    {"Runs of the service thread", "service_runs", figure_count, false},
    {"Most memory pinned", "registered_peak_bytes", figure_bytes, false},
};

static const char *host_of(const struct statistics *statistics, uint64_t rank)
{
    const struct rank_readings *entry = statistics->by_rank;
    while (entry->rank != rank)
        entry++;
    return entry->host.text;
}

/* False if all are zero. */
static bool gather(const struct statistics *statistics, const struct measure *measure,
                   struct rank_value *values)
{
    bool any = false;
    for (size_t i = 0; i < statistics->listed_count; i++) {
        const struct rank_readings *entry = &statistics->by_rank[i];
        values[i] = (struct rank_value){entry->rank,
                                        .value = readings_sum(&entry->counters, measure->counters)};
        any |= values[i].value > 0;
    }
    return any;
}

static bool are_alike(const struct rank_value *values, size_t count)
{
    for (size_t i = 1; i < count; i++)
        if (values[i].value != values->value)
            return false;
    return true;
}

void explain_ranks(struct sheet *sheet, const struct statistics *statistics)
{
    const size_t count = statistics->listed_count;
    if (count < 2)
        return;
    struct rank_value *values = allocated(calloc(count, sizeof *values));
    for (const struct measure *measure = MEASURES; measure < MEASURES + COUNT_OF(MEASURES);
         measure++) {
        if (!gather(statistics, measure, values))
            continue;
        if (sheet->cell_count == 0) {
            sheet_heading(sheet, "By rank");
            sheet_headings(sheet, "|Least|Median|Most|Where");
        }
        if (sheet->html && measure->plotted && !are_alike(values, count))
            bars_by_rank(sheet->file, &(struct rank_plot){measure->title, measure->format, values,
                                                          .count = count});
        qsort(values, count, sizeof *values, rank_values_compare);
        const struct rank_value most = values[count - 1];
        const uint64_t lower = values[(count - 1) / 2].value, upper = values[count / 2].value;
        sheet_cell(sheet, "%s", measure->title);
        sheet_cell(sheet, "%s", measure->format(values[0].value).text);
        sheet_cell(sheet, "%s", measure->format(lower + (upper - lower) / 2).text);
        sheet_cell(sheet, "%s", measure->format(most.value).text);
        if (most.value == values[0].value)
            sheet_cell(sheet, "all alike");
        else
            sheet_cell(sheet, "rank %" PRIu64 " on %s", most.rank, host_of(statistics, most.rank));
    }
    if (sheet->cell_count > 0)
        sheet_table(sheet, "lrrrl");
    free(values);
}
