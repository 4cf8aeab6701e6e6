/* A team's windows, for the cases that need them. */
#ifndef WEIR_TESTS_RMA_TEAM_H
#define WEIR_TESTS_RMA_TEAM_H

#include <weir_coll.h>

#include "tests/rma/suite.h"

struct opened {
    weir_window *window;
    uint32_t flavor;
    char *base; /* of this rank's part, which starts as zeros */
    /* What to add to an offset in bytes, by rank: the part's address in a dynamic window. */
    uint64_t starts[MOST_RANKS];
};

/* The first `count` of these ranks, in this order; or all if `ranks` is NULL. */
weir_team *team_of(const uint32_t *ranks, uint32_t count);

/* All ranks call both. The unit is a byte. */
struct opened open_flavor(uint32_t flavor, size_t length);
void close_opened(struct opened *opened);

/* On a new window of each flavor in turn. */
void for_each_flavor(void (*run)(struct opened *opened), size_t length);

/* Flushes, and gives the old value. */
uint64_t update_word(const struct opened *opened, uint32_t rank, uint64_t offset,
                     uint32_t operation, uint64_t operand);

#endif
