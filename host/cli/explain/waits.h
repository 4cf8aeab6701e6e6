/* The shares of their time, from 0 to 1, that ranks spent in blocking calls. */
#ifndef WEIR_CLI_EXPLAIN_WAITS_H
#define WEIR_CLI_EXPLAIN_WAITS_H

#include "host/cli/explain/statistics.h"
#include "host/cli/sheet.h"

struct waiting_rank {
    uint64_t rank;
    double share;
};

struct waits {
    bool reliable; /* there are enough samples to advise by */
    double share;  /* of the whole job */
    size_t ranks;  /* that the rest is about; may be zero */
    struct waiting_rank least, most;
    double median;
};

struct waits waits_of(const struct statistics *statistics);

void explain_waits(struct sheet *sheet, const struct statistics *statistics);

#endif
