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

const struct counter_row *counter_find(const char *name, size_t length)
{
    for (size_t i = 0; i < counter_row_count; i++)
        if (strncmp(name, counter_rows[i].name, length) == 0 && !counter_rows[i].name[length])
            return &counter_rows[i];
    return NULL;
}

bool tally_expect(struct tally *tally, int32_t ranks)
{
    if (ranks <= tally->ranks)
        return true;
    bool *missing = reallocarray(tally->missing, (size_t)ranks, sizeof *missing);
    if (!missing)
        return false;
    tally->missing = missing;
    struct rank_totals **by_rank = reallocarray(tally->by_rank, (size_t)ranks, sizeof(void *));
    if (!by_rank)
        return false;
    tally->by_rank = by_rank;
    for (; tally->ranks < ranks; tally->ranks++) {
        missing[tally->ranks] = true;
        by_rank[tally->ranks] = NULL;
    }
    return true;
}

struct open_endpoint *tally_add_open(struct tally *tally, const struct origin *origin,
                                     uint64_t identity)
{
    struct open_endpoint *open = reallocarray(tally->open, tally->open_count + 1, sizeof *open);
    if (!open)
        return NULL;
    tally->open = open;
    open[tally->open_count] = (struct open_endpoint){.origin = *origin, .identity = identity};
    return &open[tally->open_count++];
}

struct rank_totals *tally_add_rank(struct tally *tally, const struct origin *origin)
{
    ASSERT(origin->rank >= 0 && origin->rank < tally->ranks);
    struct rank_totals **rank = &tally->by_rank[origin->rank];
    if (!*rank && (*rank = calloc(1, sizeof **rank)))
        memcpy((*rank)->host, origin->host, HOST_NAME_SIZE);
    return *rank;
}

static struct open_endpoint *find_open(const struct tally *tally, const struct event *event)
{
    for (size_t i = 0; i < tally->open_count; i++) {
        struct open_endpoint *entry = &tally->open[i];
        if (entry->origin.pid == event->origin.pid && entry->origin.rank == event->origin.rank &&
            entry->identity == event->identity &&
            strcmp(entry->origin.host, event->origin.host) == 0)
            return entry;
    }
    return NULL;
}

static bool rank_has_open(const struct tally *tally, int32_t rank)
{
    for (size_t i = 0; i < tally->open_count; i++)
        if (tally->open[i].origin.rank == rank)
            return true;
    return false;
}

/* One endpoint's share of the totals goes from `before` to `now`. */
static void revise(struct counters *totals, const struct counters *before,
                   const struct counters *now)
{
    for (size_t i = 0; i < counter_row_count; i++) {
        const struct counter_row *row = &counter_rows[i];
        uint64_t total = counter_get(totals, row);
        uint64_t value = counter_get(now, row);
        counter_set(totals, row,
                    row->peak ? larger(total, value) : total - counter_get(before, row) + value);
    }
}

bool tally_apply(struct tally *tally, const struct event *event)
{
    int32_t rank = event->origin.rank;
    if (!tally_expect(tally, event->size > rank ? event->size : rank + 1))
        return false;
    bool listed = rank != NO_RANK && !tally->totals_only;
    if (listed && !tally_add_rank(tally, &event->origin))
        return false;
    struct open_endpoint *entry = event->closed || event->sequence ? find_open(tally, event) : NULL;
    if (!entry && !(entry = tally_add_open(tally, &event->origin, event->identity)))
        return false;
    revise(&tally->totals, &entry->counters, &event->counters);
    if (listed)
        revise(&tally->by_rank[rank]->counters, &entry->counters, &event->counters);
    entry->counters = event->counters;
    if (event->adapter > tally->adapter)
        tally->adapter = event->adapter;
    if (event->closed) {
        *entry = tally->open[--tally->open_count];
        tally->endpoints++;
    }
    if (rank != NO_RANK)
        tally->missing[rank] = !event->closed || rank_has_open(tally, rank);
    return true;
}

bool tally_is_partial(const struct tally *tally)
{
    return tally->unfinished || tally->open_count > 0 ||
           (tally->ranks > 0 && memchr(tally->missing, true, (size_t)tally->ranks));
}

void tally_clear(struct tally *tally)
{
    for (int32_t rank = 0; rank < tally->ranks; rank++)
        free(tally->by_rank[rank]);
    free(tally->by_rank);
    free(tally->missing);
    free(tally->open);
    memset(tally, 0, sizeof *tally);
}
