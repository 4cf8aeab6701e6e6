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
enum { SH, CSH };
static const struct syntax {
    const char *before_name, *before_value, *end;
    char quote;
    const char *escaped;        /* what needs a backslash between those quotes */
    const char *before_item[2]; /* a module file's way to add to a list, by enum list_end */
} SYNTAXES[] = {
    {"export ", "=", "", '\'', "", {NULL, NULL}},
    {"setenv ", " ", ";", '\'', "!\n", {NULL, NULL}},
    {"setenv ", " ", "", '"', "\"\\$[]", {"prepend-path ", "append-path "}},
    {"setenv(\"", "\", ", ")", '"', "\"\\\n", {"prepend_path(\"", "append_path(\""}},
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

/* This and the next may be saved, and read where the list is another. */
static void print_addition_for_sh(const struct variable *variable)
{
    const char *name = variable->name;
    printf("case \":${%s-}:\" in *:", name);
    print_value(&SYNTAXES[SH], variable->item);
    printf(":*) export %s ;; *) export %s=", name, name);
    if (variable->end == AT_END)
        printf("\"${%s:+$%s:}\"", name, name);
    print_value(&SYNTAXES[SH], variable->item);
    if (variable->end == AT_FRONT)
        printf("\"${%s:+:$%s}\"", name, name);
    puts(" ;; esac");
}

static void print_addition_for_csh(const struct variable *variable)
{
    const char *name = variable->name;
    printf("if ( ! $?%s ) setenv %s '';\nif ( \"${%s}\" == '' ) setenv %s ", name, name, name,
           name);
    print_value(&SYNTAXES[CSH], variable->item);
    printf(";\nif ( \":${%s}:\" !~ *:", name);
    print_value(&SYNTAXES[CSH], variable->item);
    printf(":* ) setenv %s ", name);
    if (variable->end == AT_END)
        printf("\"${%s}\":", name);
    print_value(&SYNTAXES[CSH], variable->item);
    if (variable->end == AT_FRONT)
        printf(":\"${%s}\"", name);
    puts(";");
}

static void print_variable(const struct syntax *syntax, const struct variable *variable)
{
    if (variable->item && variable->only_adds && syntax <= &SYNTAXES[CSH]) {
        (syntax == &SYNTAXES[SH] ? print_addition_for_sh : print_addition_for_csh)(variable);
        return;
    }
    const char *adding = variable->item ? syntax->before_item[variable->end] : NULL;
    const char *value = adding ? variable->item : getenv(variable->name);
    printf("%s%s%s", adding ? adding : syntax->before_name, variable->name, syntax->before_value);
    print_value(syntax, value ? value : "");
    puts(syntax->end);
}

static int print_environment(struct invocation *invocation)
{
    const char *format = invocation->values[OPTION_FORMAT];
    int position = format ? parse_choice(format, FORMATS) : 0;
    if (position < 0) {
        complain("--format: \"%s\" is not allowed; expected " FORMATS, format);
        return EXIT_USAGE;
    }
    if (!selection_check(&invocation->settings))
        return EXIT_USAGE;
    selection_apply(invocation, true);
    mpi_environment_forward();
    for (size_t i = 0; environment_variable(i); i++)
        print_variable(&SYNTAXES[position], environment_variable(i));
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
