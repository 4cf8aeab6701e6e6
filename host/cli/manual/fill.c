/* fill-manual TEMPLATE PAGE: replaces each line such as @OPTIONS@ with what the tables say. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weir.h>

#include "host/cli/help.h"
#include "host/report/tally.h"

static void print_escaped(const char *text)
{
    for (; *text; text++) {
        if (*text == '\\')
            fputs("\\e", stdout);
        else if (*text == '`')
            putchar('"');
        else
            printf("%s%c", *text == '-' ? "\\" : "", *text);
    }
}

static void print_entry(const char *term, const char *argument, const char *text)
{
    fputs(".TP\n\\fB", stdout);
    print_escaped(term);
    fputs(argument ? "\\fR \\fI" : "", stdout);
    print_escaped(argument ? argument : "");
    fputs("\\fR\n\\&", stdout);
    print_escaped(text);
    putchar('\n');
}

static void print_commands(void)
{
    for (const struct command *const *at = commands; *at; at++) {
        const struct command *command = *at;
        printf(".SS weir %s [OPTIONS] ", command->name);
        print_escaped(command->operands ? command->operands : "");
        fputs("\n\\&", stdout);
        print_escaped(command->description);
        puts(command->takes_settings ? "\nEvery setting is an option too." : "");
        for (size_t i = 0; i < MOST_OPTIONS && command->options[i].name; i++) {
            char *term = text_printf("--%s", command->options[i].name);
            print_entry(term, command->options[i].placeholder, command->options[i].help);
            free(term);
        }
    }
}

static void print_settings(bool as_options)
{
    for (size_t i = 0; i < settings_row_count; i++) {
        const struct setting *row = &settings_rows[i];
        char *term = as_options ? text_printf("%s", setting_option(row).text)
                                : text_printf("%s =", row->name);
        char *help = help_setting(row);
        print_entry(term, row->placeholder, help);
        printf(".br\nVariable: \\fB%s\\fR\n", setting_variable(row).text);
        free(help);
        free(term);
    }
}

static void print_line(const char *line)
{
    const char *version = strstr(line, "@VERSION@");
    if (version) {
        printf("%.*s%s%s", (int)(version - line), line, weir_version(),
               version + strlen("@VERSION@"));
    } else if (strcmp(line, "@COMMANDS@\n") == 0) {
        print_commands();
    } else if (strcmp(line, "@OPTIONS@\n") == 0 || strcmp(line, "@KEYS@\n") == 0) {
        print_settings(line[1] == 'O');
    } else if (strcmp(line, "@COUNTERS@\n") == 0) {
        for (size_t i = 0; i < counter_row_count; i++)
            print_entry(counter_rows[i].name, NULL, counter_rows[i].help);
    } else {
        fputs(line, stdout);
    }
}

int main(int count, char **words)
{
    if (count != 3 || !freopen(words[1], "r", stdin) || !freopen(words[2], "w", stdout)) {
        complain("usage: fill-manual TEMPLATE PAGE: %m");
        return EXIT_FAILURE;
    }
    char line[1024];
    while (fgets(line, sizeof line, stdin))
        print_line(line);
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
