/* Seeded random traffic among all ranks, checked against MPI's rules of order. */
#ifndef WEIR_TESTS_CONFORMANCE_TRAFFIC_H
#define WEIR_TESTS_CONFORMANCE_TRAFFIC_H

#include "tests/conformance/operation.h"

/*
 * Each rank sends `each` messages to every rank, itself included, and takes its own by receives,
 * probes and claims with wildcards, while it cancels some. All ranks make the same calls. Rounds
 * with different numbers, below 2^40, may run at once in different threads.
 */
void traffic_round(struct rank *rank, uint64_t number, size_t each, uint64_t *random);

/* Runs so many rounds in each of several threads. `first` and the result number the rounds. */
uint64_t traffic_in_threads(struct rank *rank, uint64_t first, size_t rounds, size_t each);

enum { TRAFFIC_THREADS = 3 };

#endif
