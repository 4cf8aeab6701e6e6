/* Seeded randomness for tests. */
#ifndef WEIR_TESTS_SEED_H
#define WEIR_TESTS_SEED_H

#include <stdint.h>

/* The seed of this run: TEST_SEED if it is set, else a new one. Printed on the first call. */
uint64_t test_seed(void);

/* The next number of the sequence that `state` stands in. Any state is a valid start. */
uint64_t random_next(uint64_t *state);

/* A number in [0, bound). */
uint64_t random_below(uint64_t *state, uint64_t bound);

#endif
