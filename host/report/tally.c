#include "host/report/tally.h"

#include <stdlib.h>
#include <string.h>

#include "host/base/base.h"

#define SUM_ROW(field, help) {#field, help, offsetof(struct counters, field), false},
#define PEAK_ROW(field, help) {#field, help, offsetof(struct counters, field), true},

const struct counter_row counter_rows[] = {COUNTERS_TABLE(SUM_ROW, PEAK_ROW)};
const size_t counter_row_count = COUNT_OF(counter_rows);

uint64_t counter_get(const struct counters *counters, const struct counter_row *row)
{
    return *(const uint64_t *)((const char *)counters + row->offset);
}

void counter_set(struct counters *counters, const struct counter_row *row, uint64_t value)
{
    *(uint64_t *)((char *)counters + row->offset) = value;
}

bool tally_expect(struct tally *tally, int32_t ranks)
{
    if (ranks <= tally->ranks)
        return true;
    bool *missing = realloc(tally->missing, (size_t)ranks * sizeof *missing);
    if (!missing)
        return false;
    tally->missing = missing;
    while (tally->ranks < ranks)
        missing[tally->ranks++] = true;
    return true;
}

bool tally_add_open(struct tally *tally, const struct origin *origin)
{
    struct origin *open = realloc(tally->open, (tally->open_count + 1) * sizeof *open);
    if (!open)
        return false;
    tally->open = open;
    open[tally->open_count++] = *origin;
    return true;
}

static void remove_open(struct tally *tally, const struct origin *origin)
{
    for (size_t i = 0; i < tally->open_count; i++) {
        struct origin *entry = &tally->open[i];
        if (entry->rank == origin->rank && entry->pid == origin->pid &&
            strcmp(entry->host, origin->host) == 0) {
            *entry = tally->open[--tally->open_count];
            return;
        }
    }
}

static bool rank_has_open(const struct tally *tally, int32_t rank)
{
    for (size_t i = 0; i < tally->open_count; i++)
        if (tally->open[i].rank == rank)
            return true;
    return false;
}

static void combine(struct counters *totals, const struct counters *more)
{
    for (size_t i = 0; i < counter_row_count; i++) {
        const struct counter_row *row = &counter_rows[i];
        uint64_t total = counter_get(totals, row);
        uint64_t value = counter_get(more, row);
        counter_set(totals, row, row->peak ? larger(total, value) : total + value);
    }
}

bool tally_apply(struct tally *tally, const struct event *event)
{
    int32_t rank = event->origin.rank;
    if (!tally_expect(tally, event->size > rank ? event->size : rank + 1))
        return false;
    if (event->closed) {
        remove_open(tally, &event->origin);
        combine(&tally->totals, &event->counters);
        tally->endpoints++;
    } else if (!tally_add_open(tally, &event->origin)) {
        return false;
    }
    if (rank != NO_RANK)
        tally->missing[rank] = rank_has_open(tally, rank);
    return true;
}

void tally_clear(struct tally *tally)
{
    free(tally->missing);
    free(tally->open);
    memset(tally, 0, sizeof *tally);
}
