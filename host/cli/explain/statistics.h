/*
 * A statistics file, of this release or of any other. Counters go by their names, so that the
 * report says nothing of one that the file lacks, and still lists one that this release does not
 * know.
 */
#ifndef WEIR_CLI_EXPLAIN_STATISTICS_H
#define WEIR_CLI_EXPLAIN_STATISTICS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Text from the file, made printable. */
struct name {
    char text[80];
};

struct reading {
    struct name name;
    uint64_t value;
};

struct readings {
    struct reading *items;
    size_t count;
};

struct rank_readings {
    uint64_t rank;
    struct name host;
    struct readings counters;
};

struct statistics {
    struct name job, adapter; /* empty if the file has none */
    bool partial;
    bool keeps_last_counters; /* older files lack all counters of an endpoint that did not close */
    uint64_t ranks, endpoints, missing_endpoints;
    uint64_t *missing_ranks;
    size_t missing_count;
    struct readings totals;
    struct rank_readings *by_rank;
    size_t listed_count;
};

/* A path of "-" is standard input. False after a complaint. Free the statistics in either case. */
bool statistics_load(struct statistics *statistics, const char *path);
void statistics_free(struct statistics *statistics);

bool readings_have(const struct readings *readings, const char *name);

/* The sum of the counters in a list such as "sent_eager+sent_rendezvous". Absent ones are zero. */
uint64_t readings_sum(const struct readings *readings, const char *names);

#define MESSAGES_SENT "sent_eager+sent_rendezvous"
#define MESSAGES_MATCHED "matched_engine+matched_host+matched_tuple"
#define WAITING_TIMES                                                                              \
    "wait_send_ns+wait_receive_ns+wait_request_ns+wait_barrier_ns+wait_reduction_ns+wait_"         \
    "alltoall_ns+wait_collective_ns+wait_window_ns"
#define BYTES_IN_BACKGROUND                                                                        \
    "background_received_bytes+background_sent_bytes+background_collective_bytes"

static inline uint64_t total_of(const struct statistics *statistics, const char *names)
{
    return readings_sum(&statistics->totals, names);
}

#endif
