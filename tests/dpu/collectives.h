/* Collectives that weir-dpu runs. tests/collective's checker has the results of every kind. */
#ifndef WEIR_TESTS_DPU_COLLECTIVES_H
#define WEIR_TESTS_DPU_COLLECTIVES_H

#include <weir_coll.h>

#include "tests/collective/ranks.h"
#include "tests/conformance/runner.h"

/*
 * Rank 0 starts a daemon for each of `options`, which ends with NULL, and then all open their
 * endpoints. `homes` has a character for each rank: the digit of its daemon, or '-' for none.
 */
void open_with_daemons(struct rank *rank, const char *const *options, const char *homes);
/* A field of the health check, over the daemons that live. */
uint64_t daemons_count(const char *name);
/* For rank 0. */
void daemon_kill(unsigned index);
/* All close their endpoints. Each daemon must have dropped nobody, and must stop cleanly. */
void close_with_daemons(struct rank *rank);

uint64_t counter_of(struct rank *rank, const char *name);

/* One of the five kinds, on words that tell the call, the place and the rank apart. */
struct trial {
    struct weir_collective call;
    weir_plan *plan; /* NULL unless it is persistent */
    uint64_t *input, *output;
    size_t words; /* of a block */
    uint64_t stamp;
    int rank, ranks;
    bool ended;
    int status;
    char reason[400];
};

enum { TRIAL_KINDS = 5 };
extern const uint32_t trial_kinds[TRIAL_KINDS];

struct trial *trial_create(struct rank *rank, int ranks, uint32_t kind, size_t words);
void trial_fill(struct trial *trial, uint64_t stamp);
void trial_start(struct trial *trial, weir_team *team, uint64_t stamp);
/* Polls until it has ended, and returns its status. */
int trial_await(struct rank *rank, struct trial *trial);
/* It must succeed, and be right. */
void trial_finish(struct rank *rank, struct trial *trial);
/* Makes no call. */
bool trial_is_right(const struct trial *trial);
void trial_free(struct trial *trial);

#endif
