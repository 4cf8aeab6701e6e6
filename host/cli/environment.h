/* The variables that a job runs with: set in this process, and remembered for `weir env`. */
#ifndef WEIR_CLI_ENVIRONMENT_H
#define WEIR_CLI_ENVIRONMENT_H

#include <stdbool.h>
#include <stddef.h>

void environment_set(const char *name, const char *value);

/* Puts `item` at the front of a list, unless the list has it already. */
void environment_prepend(const char *name, const char *item, char separator);

/* Takes items out of a list with colons, and unsets one that is left empty. False if none was. */
bool environment_remove(const char *name, bool (*unwanted)(const char *item));

/* The variables set so far, in order. NULL past the last. */
const char *environment_name(size_t position);

#endif
