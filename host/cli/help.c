#include "host/cli/help.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 80, HELP_COLUMN = 28 };

const struct command *const commands[] = {
    &run_command,  &compare_command, &report_command, &env_command,    &info_command,
    &perf_command, &size_command,    &top_command,    &queues_command, NULL};

/* Fills lines with `text`, starting where the cursor stands, at column `indent`. */
static void print_filled(const char *text, int indent)
{
    for (int column = indent; *text;) {
        int length = (int)strcspn(text, " ");
        if (column > indent && column + 1 + length > WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%s%.*s", column > indent ? " " : "", length, text);
        text += length + (text[length] == ' ');
    }
    putchar('\n');
}

static void print_option(const char *dashes, const char *name, const char *placeholder,
                         const char *help)
{
    int column = printf("  %s%s", dashes, name);
    if (placeholder)
        column += printf(" %s", placeholder);
    if (column + 2 > HELP_COLUMN)
        column = printf("\n") - 1;
    printf("%*s", HELP_COLUMN - column, "");
    print_filled(help, HELP_COLUMN);
}

char *help_setting(const struct setting *row)
{
    if (row->kind == SETTING_NUMBER || row->kind == SETTING_SIZE)
        return text_printf("%s (%s; default %s)", row->help, setting_allowed(row).text,
                           row->fallback);
    if (*row->fallback)
        return text_printf("%s (default %s)", row->help, row->fallback);
    return text_printf("%s", row->help);
}

static void print_settings(void)
{
    puts("\nSettings (--eager-limit is also WEIR_EAGER_LIMIT, and eager_limit in weir.conf):");
    for (size_t i = 0; i < settings_row_count; i++) {
        const struct setting *row = &settings_rows[i];
        char *help = help_setting(row);
        print_option("", setting_option(row).text, row->placeholder, help);
        free(help);
    }
}

void help_overview(void)
{
    puts("Weir matches MPI's messages in an engine of its own.\n\n"
         "Usage: weir COMMAND [OPTIONS]\n"
         "       weir --help | --version\n\nCommands:");
    for (const struct command *const *command = commands; *command; command++)
        printf("  %-9s%s\n", (*command)->name, (*command)->summary);
    puts("\nExample: weir run --stats stats.json -- mpirun -n 2 ./app\n"
         "`weir COMMAND --help` describes a command.");
    print_settings();
}

void help_command(const struct command *command)
{
    printf("Usage: weir %s [OPTIONS]%s%s\n\n", command->name, command->operands ? " " : "",
           command->operands ? command->operands : "");
    print_filled(command->description, 0);
    puts("\nOptions:");
    for (size_t i = 0; i < MOST_OPTIONS && command->options[i].name; i++) {
        const struct command_option *option = &command->options[i];
        print_option("--", option->name, option->placeholder, option->help);
    }
    print_option("--", "help", NULL, "show this text");
    if (command->takes_settings)
        print_settings();
}
