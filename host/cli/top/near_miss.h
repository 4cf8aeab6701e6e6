/* Likely causes of a deadlock, from what a job's ranks have pending. */
#ifndef WEIR_CLI_TOP_NEAR_MISS_H
#define WEIR_CLI_TOP_NEAR_MISS_H

#include "host/cli/top/inquiry.h"

enum { MOST_REMARKS = 10 };

/* The caller frees each text. */
struct remarks {
    char *texts[MOST_REMARKS];
    size_t count;
};

struct remarks near_misses(const struct answers *answers, const struct answer *answer);

/* For an enum weir_collective_kind. */
const char *collective_name(uint32_t kind);

#endif
