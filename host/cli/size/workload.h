/* What is replayed: the events of some endpoints, from a trace or from a generator. */
#ifndef WEIR_CLI_SIZE_WORKLOAD_H
#define WEIR_CLI_SIZE_WORKLOAD_H

#include "host/trace/reader.h"

enum { LABEL_SIZE = 112, MOST_WARNINGS = 20 };

struct label {
    char text[LABEL_SIZE];
};

struct member {
    uint64_t source;    /* what others' events call it */
    uint64_t start;     /* nanoseconds after the first member's start */
    uint64_t events;    /* no replay goes further, even if a running job adds more */
    int32_t rank;       /* or NO_RANK */
    struct label label; /* "rank 3 on node7" */
};

struct workload {
    char *title;
    bool simulated;
    bool linked; /* the recorded run used weir-dpu */
    uint32_t ranks;
    struct member *members;
    size_t count;
    struct collective_tally collectives; /* of all members */
    char *warnings[MOST_WARNINGS];
    size_t warning_count; /* may be more than were kept */

    /* Goes to the first event of a member. */
    void (*rewind)(struct workload *workload, size_t member);
    /* Returns zero at the end. */
    size_t (*read)(struct workload *workload, struct trace_event *events, size_t most);
    /* Only the rank and the label are sure to be set. */
    struct member (*find_source)(const struct workload *workload, uint64_t source);
    void (*destroy)(struct workload *workload);
};

/* NULL, after a complaint, if the folder holds no trace that can be read. */
struct workload *recorded_open(const char *path);

void workload_close(struct workload *workload);

/* Prints a warning, and keeps it for the report. `context` is the workload. */
void workload_warn(void *context, const char *text);

/* A walk over one member's events, in batches. On a terminal, a long one shows its progress. */
struct walk {
    struct workload *workload;
    size_t member;
    uint64_t done;
    size_t count; /* in this batch */
    struct trace_event events[256];
};

void walk_start(struct walk *walk, struct workload *workload, size_t member);
bool walk_next(struct walk *walk);

/* MPI libraries also ignore a few high bits of their own, in every receive. */
static inline bool takes_any_tag(const struct match_entry *key)
{
    return key->ignore & 0xffffff;
}

/* Names the pass that follows. NULL clears the line. */
__attribute__((format(printf, 1, 2))) void progress_stage(const char *format, ...);

#endif
