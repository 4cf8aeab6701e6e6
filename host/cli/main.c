#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weir.h>

#include "host/cli/help.h"
#include "host/cli/options.h"
#include "host/settings/parse.h"

static const struct command *find_command(const char *name)
{
    const struct command *nearest = commands[0];
    for (const struct command *const *command = commands + 1; *command; command++)
        if (name_distance(name, strlen(name), (*command)->name) <
            name_distance(name, strlen(name), nearest->name))
            nearest = *command;
    if (strcmp(name, nearest->name) == 0)
        return nearest;
    if (*name == '-')
        complain("a command comes before %s, as in `weir run %s`; see `weir --help`", name, name);
    else
        complain("there is no command \"%s\"; the nearest is %s, and `weir --help` lists them all",
                 name, nearest->name);
    return NULL;
}

static int dispatch(char **words)
{
    bool wants_help = parse_choice(words[0], "--help|-h|help") >= 0;
    if (wants_help && !words[1]) {
        help_overview();
        return EXIT_SUCCESS;
    }
    if (parse_choice(words[0], "--version|version") >= 0) {
        printf("weir %s\n", weir_version());
        return EXIT_SUCCESS;
    }
    const struct command *command = find_command(words[wants_help]);
    if (!command)
        return EXIT_USAGE;
    static struct invocation invocation;
    switch (wants_help ? PARSE_HELP : options_parse(command, words + 1, &invocation)) {
    case PARSE_RUN:
        return command->run(&invocation);
    case PARSE_HELP:
        help_command(command);
        return EXIT_SUCCESS;
    default:
        return EXIT_USAGE;
    }
}

int main(int count, char **words)
{
    if (count < 2) {
        help_overview();
        return EXIT_USAGE;
    }
    weir_set_log(complain_of_log, NULL);
    int status = dispatch(words + 1);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        complain("cannot write to standard output: %m");
        return EXIT_FAILURE;
    }
    return status;
}
