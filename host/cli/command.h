/* A command of the weir program. To add one, define it in a file of its own and list it in help.c.
 */
#ifndef WEIR_CLI_COMMAND_H
#define WEIR_CLI_COMMAND_H

#include "host/cli/complain.h"
#include "host/settings/settings.h"

enum { EXIT_USAGE = 2, MOST_OPTIONS = 12 };

/* An option of one command, as opposed to a setting. */
struct command_option {
    const char *name;        /* without the dashes */
    const char *placeholder; /* NULL if it takes no value */
    const char *help;
};

/* A parsed command line. */
struct invocation {
    struct settings settings;         /* all that are in force, from every source */
    struct settings typed;            /* `given` marks those on the command line */
    const char *values[MOST_OPTIONS]; /* by position in `options`: NULL if absent, "" for a flag */
    char **operands;                  /* ends with NULL */
};

struct command {
    const char *name;
    const char *operands; /* as the usage line shows them; NULL if it takes none */
    const char *summary;
    const char *description;
    struct command_option options[MOST_OPTIONS];
    bool takes_settings;                       /* every setting is an option too */
    bool wraps;                                /* the first operand ends the options */
    int (*run)(struct invocation *invocation); /* returns the exit status */
};

extern const struct command run_command, compare_command, report_command, env_command, info_command,
    perf_command, size_command, top_command, queues_command;

#endif
