/* Three ways to end an epoch: Weir's, and the two that it is measured against. */
#ifndef WEIR_BENCH_FENCE_DESIGNS_H
#define WEIR_BENCH_FENCE_DESIGNS_H

#include "tests/rma/job.h"

struct design {
    const char *name;
    /* At most one put to each rank in an epoch. */
    void (*put)(uint32_t rank, uint64_t offset, const void *buffer, size_t length);
    void (*fence)(void);
};

enum { DESIGNS = 3 };
extern const struct design designs[DESIGNS];

/* All ranks call it first. Returns the window's memory. */
char *designs_open(size_t length);

#endif
