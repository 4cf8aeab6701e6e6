/* How collectives are run: progress, reuse, and failures. The checker has their results. */
#ifndef WEIR_TESTS_COLLECTIVE_RUNNING_H
#define WEIR_TESTS_COLLECTIVE_RUNNING_H

#include <weir_coll.h>

#include "tests/collective/ranks.h"
#include "tests/conformance/runner.h"

/* In words: one cache line, several ring cells, a rendezvous, and many chunks with a short last. */
enum { FEW = 1, SOME = 700, MANY = 3000, VAST = 70001 };

/* A sum whose every word tells the call, the place and the ranks apart. */
struct sum {
    struct weir_collective call;
    uint64_t *input, *output;
    size_t words;
    uint64_t stamp;
    bool ended;
    int status;
};

struct sum *sum_create(struct rank *rank, size_t words, uint64_t stamp);
void sum_fill(struct rank *rank, struct sum *sum, uint64_t stamp);
/* Makes no call, and may race with whoever is writing the result. */
bool sum_is_right(const struct sum *sum, int ranks);
void sum_free(struct sum *sum);

struct sum *sum_start(struct rank *rank, weir_team *team, size_t words, uint64_t stamp);
/* Polls until its completion, whose context is the sum, has come. Returns its status. */
int sum_await(struct rank *rank, struct sum *sum);
/* The same, and checks and frees it. */
void sum_finish(struct rank *rank, struct sum *sum, int ranks);
/* A blocking one. Returns its status, and checks the result if that is zero. */
int sum_run(struct rank *rank, weir_team *team, int ranks, size_t words, uint64_t stamp);

uint64_t counter_of(struct rank *rank, const char *name);

extern const struct scenario progress_scenarios[], team_scenarios[], failure_scenarios[];

#endif
