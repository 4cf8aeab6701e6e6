/* Runs scenarios under cmocka, at the capacities that the command line asks for. */
#ifndef WEIR_TESTS_CONFORMANCE_RUNNER_H
#define WEIR_TESTS_CONFORMANCE_RUNNER_H

#include "tests/conformance/job.h"

#define SCENARIO(function, ...)                                                                    \
    {                                                                                              \
        .name = #function, .run = function, .ranks = __VA_ARGS__                                   \
    }

/* `lists` ends with NULL, and each list with an entry that has no name. Returns an exit status. */
int run_scenarios(const struct scenario *const *lists, int count, char **arguments);

#endif
