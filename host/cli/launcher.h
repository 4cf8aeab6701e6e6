/* What a job's command says of its MPI library. */
#ifndef WEIR_CLI_LAUNCHER_H
#define WEIR_CLI_LAUNCHER_H

#include <stdbool.h>

/*
 * Whether `command`, which may be empty, launches the Open MPI that Weir's components were built
 * for, and leaves the choice of a PML to Weir. Then its ranks need nothing preloaded.
 */
bool launcher_has_components(char *const *command, const char *plugins);

/* Whether it names a program that calls libfabric itself, which only the provider can serve. */
bool command_runs_on_libfabric(char *const *command);

#endif
