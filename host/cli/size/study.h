/* Everything that `weir size` reports: the profile, a sweep of capacities, and what to choose. */
#ifndef WEIR_CLI_SIZE_STUDY_H
#define WEIR_CLI_SIZE_STUDY_H

#include <stdio.h>

#include "host/cli/size/profile.h"

enum model { MODEL_EMBEDDED, MODEL_LINKED, MODELS };
enum { TARGETS = 3, MOST_POINTS = 24 };

/* As --engine has them. */
extern const char *const model_names[MODELS];

struct costs {
    uint64_t engine_ns, host_ns, link_ns;
};

struct question {
    struct costs costs;
    enum model model; /* that the smallest and the recommended capacities are for */
    bool has_extra;
    struct capacity extra; /* one more point for the sweep */
};

struct point {
    struct capacity capacity;
    struct outcome outcomes[MODELS]; /* summed over the members */
};

struct target {
    unsigned percent;
    bool reachable;
    struct capacity capacity;
};

struct study {
    struct workload *workload;
    struct question question;
    struct profile profile;
    struct point points[MOST_POINTS]; /* powers of two, and then the extra one */
    size_t point_count;
    struct target targets[TARGETS];
    struct capacity sufficient; /* nothing spills for lack of room */
    struct outcome best;        /* with those */
    bool at_limit;              /* they are the most that an engine can have */
    bool defaults_suffice;
    struct capacity recommended; /* the sufficient ones; if embedded, at least the defaults */
};

void study_make(struct study *study, struct workload *workload, const struct question *question);

/* From 0 to 1. With no message to match, nothing is left to the host, so it is 1. */
double share_of(const struct outcome *outcome);
double host_ns(const struct outcome *outcome, const struct costs *costs);
double matching_ns(const struct outcome *outcome, const struct costs *costs);

/* An estimate: 128 send requests of 128 bytes, and 4 KiB of records, for each queue pair. */
static inline uint64_t connection_bytes(uint32_t queue_pairs)
{
    return queue_pairs * (UINT64_C(20) << 10);
}

void print_table(FILE *file, const struct study *study);
void print_json(FILE *file, const struct study *study);
void print_html(FILE *file, const struct study *study);

#endif
