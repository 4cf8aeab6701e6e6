/* The command line. */
#ifndef WEIR_CLI_OPTIONS_H
#define WEIR_CLI_OPTIONS_H

#include "host/cli/command.h"

enum parse_outcome { PARSE_RUN, PARSE_HELP, PARSE_FAILED };

/* `words` follow the command's name and end with NULL. Complains of what is wrong. */
enum parse_outcome options_parse(const struct command *command, char **words,
                                 struct invocation *invocation);

/* Reads the value of a command's own option into `number`, if it was given. Complains if bad. */
bool option_number(const char *name, const char *value, uint64_t least, uint64_t most,
                   uint64_t *number);

#endif
