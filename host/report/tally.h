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

/* NULL if there is none of that name. */
const struct counter_row *counter_find(const char *name, size_t length);

/* An endpoint that has opened and not closed. */
struct open_endpoint {
    struct origin origin;
    uint64_t identity;
    struct counters counters; /* the last known, which the totals include */
};

struct rank_totals {
    char host[HOST_NAME_SIZE];
    struct counters counters;
};

/* All zero is an empty tally. */
struct tally {
    struct job_name job;
    enum adapter adapter;
    bool unfinished;    /* the job runs yet, or was interrupted */
    bool totals_only;   /* `by_rank` is not kept */
    uint64_t endpoints; /* those that have closed */
    struct counters totals;
    int32_t ranks;
    bool *missing; /* for each rank: it has closed no endpoint, or has one still open */
    struct rank_totals **by_rank; /* NULL for a rank that has not been heard of */
    struct open_endpoint *open;
    size_t open_count;
};

/* These four return false or NULL when memory runs out. New ranks start as missing. */
bool tally_expect(struct tally *tally, int32_t ranks);
struct open_endpoint *tally_add_open(struct tally *tally, const struct origin *origin,
                                     uint64_t identity);
struct rank_totals *tally_add_rank(struct tally *tally, const struct origin *origin);
bool tally_apply(struct tally *tally, const struct event *event);

/* Whether the job may have done more than the totals say. */
bool tally_is_partial(const struct tally *tally);

/* Frees what it holds, and leaves it empty. */
void tally_clear(struct tally *tally);

#endif
