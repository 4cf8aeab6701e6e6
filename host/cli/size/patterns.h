/* Simulated traffic, for jobs larger than the machine at hand. docs/scaling.md describes each. */
#ifndef WEIR_CLI_SIZE_PATTERNS_H
#define WEIR_CLI_SIZE_PATTERNS_H

#include "host/cli/size/workload.h"

#define PATTERN_CHOICES "halo|all-to-all|wavefront|many-to-one"

enum pattern { PATTERN_HALO, PATTERN_ALL_TO_ALL, PATTERN_WAVEFRONT, PATTERN_MANY_TO_ONE };
enum { MOST_SIMULATED_RANKS = 100000 };

struct scenario {
    enum pattern pattern;
    uint32_t ranks;
    uint32_t sample;  /* how many are replayed; zero for as many as take about a second */
    uint64_t skew_ns; /* ranks begin each step at random within this time */
};

/* NULL, after a complaint, if the sample is too large. */
struct workload *pattern_open(const struct scenario *scenario);

/* Between the patterns and the workload that keeps their events. */
struct generated;

struct pattern_row {
    const char *name;
    uint32_t (*receivers)(uint32_t ranks); /* the ranks from zero up that receive anything */
    uint64_t (*events)(uint32_t ranks);    /* of one of them, at most */
    void (*generate)(struct generated *generated, const struct scenario *scenario);
};

struct workload *generated_open(const struct pattern_row *row, const struct scenario *scenario);

bool generated_samples(const struct generated *generated, uint32_t rank);

/* In any order of time. Ranks outside the sample are dropped. */
void generated_add(struct generated *generated, uint32_t rank, enum trace_kind kind, uint64_t time,
                   uint32_t sender, uint32_t tag);

#endif
