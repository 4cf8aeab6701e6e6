/* The help texts and the manual page, all from the tables of commands and of settings. */
#ifndef WEIR_CLI_HELP_H
#define WEIR_CLI_HELP_H

#include "host/cli/command.h"

/* Ends with NULL. */
extern const struct command *const commands[];

void help_overview(void);
void help_command(const struct command *command);

/* What the help says of a setting: its use, its range and its default. The caller frees it. */
char *help_setting(const struct setting *row);

#endif
