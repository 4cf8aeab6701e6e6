/* Whether the jobs that this process starts use Weir. */
#ifndef WEIR_CLI_SELECTION_H
#define WEIR_CLI_SELECTION_H

#include "host/cli/command.h"

/* The routes that a job is offered. Its library takes the first that fits. */
struct routes {
    bool components, layer, provider;
};

struct routes selection_routes(const struct settings *settings);

/* False, after a complaint, if the settings ask for a route and also forbid it. */
bool selection_check(const struct settings *settings);

/*
 * Exports the settings on the command line, and selects Weir in every MPI library. The one process
 * that `speaks` for a job also names the known faults of its route.
 */
void selection_apply(const struct invocation *invocation, bool speaks);

/* Takes out of the environment what `weir env` has put there. False if there was nothing. */
bool selection_undo(void);

#endif
