/* weir env */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/cli/environment.h"
#include "host/cli/mpi_environment.h"
#include "host/cli/selection.h"
#include "host/report/message.h"
#include "host/settings/parse.h"

#define FORMATS "sh|csh|tcl|lua"

enum { OPTION_FORMAT };

/* In the order of FORMATS. */
static const struct syntax {
    const char *before_name, *before_value, *end;
    char quote;
    const char *escaped; /* what needs a backslash between those quotes */
} SYNTAXES[] = {
    {"export ", "=", "", '\'', ""},
    {"setenv ", " ", ";", '\'', "!\n"},
    {"setenv ", " ", "", '"', "\"\\$[]"},
    {"setenv(\"", "\", ", ")", '"', "\"\\\n"},
};

static void print_value(const struct syntax *syntax, const char *value)
{
    bool is_shell = syntax->quote == '\'';
    if (is_shell && *value && !value[strspn(value, HOST_LETTERS "/,:")]) {
        fputs(value, stdout);
        return;
    }
    putchar(syntax->quote);
    for (; *value; value++) {
        if (is_shell && *value == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", strchr(syntax->escaped, *value) ? "\\" : "", *value);
    }
    putchar(syntax->quote);
}

static int print_environment(struct invocation *invocation)
{
    const char *format = invocation->values[OPTION_FORMAT];
    int position = format ? parse_choice(format, FORMATS) : 0;
    if (position < 0) {
        complain("--format: \"%s\" is not allowed; expected " FORMATS, format);
        return EXIT_USAGE;
    }
    selection_apply(invocation);
    mpi_environment_forward();
    const struct syntax *syntax = &SYNTAXES[position];
    for (size_t i = 0; environment_name(i); i++) {
        const char *value = getenv(environment_name(i));
        printf("%s%s%s", syntax->before_name, environment_name(i), syntax->before_value);
        print_value(syntax, value ? value : "");
        puts(syntax->end);
    }
    return EXIT_SUCCESS;
}

const struct command env_command = {
    .name = "env",
    .summary = "print the variables that select Weir, for a shell or a module file",
    .description = "Prints the variables that `weir run` would set. After eval \"$(weir env)\", a "
                   "plain mpirun or srun uses Weir.",
    .options = {[OPTION_FORMAT] = {"format", FORMATS,
                                   "the syntax: a shell's, or a module file's (default sh)"}},
    .takes_settings = true,
    .run = print_environment,
};
