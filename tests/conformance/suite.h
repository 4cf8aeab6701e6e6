/* The scenarios of each file. */
#ifndef WEIR_TESTS_CONFORMANCE_SUITE_H
#define WEIR_TESTS_CONFORMANCE_SUITE_H

#include "tests/conformance/operation.h"
#include "tests/conformance/runner.h"

/* The ranks of a scenario that has two roles. Any further rank sends too. */
enum { RECEIVER, SENDER };

/* One length for each way in which a payload can travel. */
enum { TINY = 8, SMALL = 1000, PIECES = 20000, LARGE = 300000 };

static const size_t kinds[] = {0, TINY, SMALL, PIECES, LARGE};

extern const struct scenario transfer_scenarios[], probe_scenarios[], argument_scenarios[],
    queue_scenarios[], buffer_scenarios[], progress_scenarios[], ending_scenarios[],
    order_scenarios[], closing_scenarios[], burst_scenarios[], described_scenarios[];

#endif
