/* A job's statistics, as they build up from its endpoints' events. */
#ifndef WEIR_REPORT_TALLY_H
#define WEIR_REPORT_TALLY_H

#include "host/report/message.h"

/* A row of the counters table. */
struct counter_row {
    const char *name;
    const char *help;
    size_t offset;
    bool peak;
};

extern const struct counter_row counter_rows[];
extern const size_t counter_row_count;

uint64_t counter_get(const struct counters *counters, const struct counter_row *row);
void counter_set(struct counters *counters, const struct counter_row *row, uint64_t value);

/* All zero is an empty tally. */
struct tally {
    struct job_name job;
    uint64_t endpoints; /* those whose counters are in the totals */
    struct counters totals;
    int32_t ranks;
    bool *missing;       /* for each rank: it has closed no endpoint, or has one still open */
    struct origin *open; /* an entry for each endpoint that has opened and not closed */
    size_t open_count;
};

/* These three return false when memory runs out. New ranks start as missing. */
bool tally_expect(struct tally *tally, int32_t ranks);
bool tally_add_open(struct tally *tally, const struct origin *origin);
bool tally_apply(struct tally *tally, const struct event *event);

/* Frees what it holds, and leaves it empty. */
void tally_clear(struct tally *tally);

#endif
