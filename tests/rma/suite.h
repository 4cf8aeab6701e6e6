/* The cases of test-rma. Each is a job, on the transports that the command line names. */
#ifndef WEIR_TESTS_RMA_SUITE_H
#define WEIR_TESTS_RMA_SUITE_H

#include "tests/rma/job.h"

struct rma_case {
    const char *name;
    void (*run)(void);
    uint32_t ranks;
    const char *extra;
    void (*prepare)(void);
    uint64_t open_flags;
};

#define CASE(title, function, count, ...)                                                          \
    {                                                                                              \
        .name = (title), .run = (function), .ranks = (count), __VA_ARGS__                          \
    }

/* Each list ends with an empty case. */
extern const struct rma_case region_cases[], window_cases[], ending_cases[], cause_cases[],
    epoch_cases[], firehose_cases[], mode_cases[], lock_cases[], flavor_cases[];

/* The machine is slow, or emulated: do less. */
extern bool light;

#endif
