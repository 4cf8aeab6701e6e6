/* The variables that a job runs with: set in this process, and remembered for `weir env`. */
#ifndef WEIR_CLI_ENVIRONMENT_H
#define WEIR_CLI_ENVIRONMENT_H

#include <stdbool.h>
#include <stddef.h>

void environment_set(const char *name, const char *value);

/* Puts `item` at the front of a list, unless the list has it already. */
void environment_prepend(const char *name, const char *item, char separator);

enum list_end { AT_FRONT, AT_END };

/* Likewise for a list with colons that is the user's own, and that `weir env` must not replace. */
void environment_add(const char *name, const char *item, enum list_end end);

/* Takes items out of a list with colons, and unsets one that is left empty. False if none was. */
bool environment_remove(const char *name, bool (*unwanted)(const char *item));

struct variable {
    const char *name;
    const char *item; /* what environment_add() has added, or NULL */
    enum list_end end;
    bool only_adds; /* nothing else about it has changed */
};

/* The variables set so far, in order. NULL past the last. */
const struct variable *environment_variable(size_t position);

#endif
