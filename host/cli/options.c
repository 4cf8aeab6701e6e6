#include "host/cli/options.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <weir.h>

#include "host/settings/parse.h"

struct parser {
    const struct command *command;
    struct invocation *invocation;
    char **words; /* the next one */
};

static int find_own(const struct command *command, const char *name, size_t length)
{
    for (int i = 0; i < MOST_OPTIONS && command->options[i].name; i++)
        if (name_equals(name, length, command->options[i].name))
            return i;
    return -1;
}

static void complain_of_unknown(const struct command *command, const char *word)
{
    const char *name = word + strspn(word, "-");
    size_t length = strcspn(name, "=");
    struct setting_text setting = setting_option(setting_nearest(name, length));
    const char *nearest = command->takes_settings ? setting.text + strlen("--") : "help";
    for (int i = 0; i < MOST_OPTIONS && command->options[i].name; i++)
        if (name_distance(name, length, command->options[i].name) <
            name_distance(name, length, nearest))
            nearest = command->options[i].name;
    complain("%s has no option %.*s; the nearest is --%s, and `weir %s --help` lists them all",
             command->name, (int)strcspn(word, "="), word, nearest, command->name);
}

/* The value after =, or else the next word. */
static const char *take_value(struct parser *parser, const char *word, const char *allowed)
{
    const char *equals = strchr(word, '=');
    if (equals)
        return equals + 1;
    if (*parser->words && strncmp(*parser->words, "--", 2) != 0)
        return *parser->words++;
    complain("%s needs a value: %s", word, allowed);
    return NULL;
}

static bool take_own(struct parser *parser, const char *word, int position)
{
    const struct command_option *option = &parser->command->options[position];
    if (!option->placeholder && strchr(word, '=')) {
        complain("--%s takes no value", option->name);
        return false;
    }
    const char *value = option->placeholder ? take_value(parser, word, option->placeholder) : "";
    parser->invocation->values[position] = value;
    return value != NULL;
}

static bool take_setting(struct parser *parser, const char *word, const struct setting *row)
{
    const char *value = take_value(parser, word, setting_allowed(row).text);
    if (!value)
        return false;
    if (setting_assign(&parser->invocation->typed, row, value, setting_option(row).text) < 0) {
        complain("%s", weir_last_error());
        return false;
    }
    return true;
}

static bool take_option(struct parser *parser, const char *word)
{
    if (word[1] == '-') {
        size_t length = strcspn(word + 2, "=");
        int own = find_own(parser->command, word + 2, length);
        if (own >= 0)
            return take_own(parser, word, own);
        const struct setting *row = setting_find(word + 2, length);
        if (row && parser->command->takes_settings)
            return take_setting(parser, word, row);
    }
    complain_of_unknown(parser->command, word);
    return false;
}

/* Options reach the library, here and in every child, as variables. */
static bool load_settings(struct invocation *invocation)
{
    for (size_t i = 0; i < settings_row_count; i++) {
        const struct setting *row = &settings_rows[i];
        if (setting_given(&invocation->typed, row))
            setenv(setting_variable(row).text, setting_value(&invocation->typed, row).text, 1);
    }
    if (settings_load(&invocation->settings, NULL) < 0) {
        complain("%s", weir_last_error());
        return false;
    }
    return true;
}

enum parse_outcome options_parse(const struct command *command, char **words,
                                 struct invocation *invocation)
{
    memset(invocation, 0, sizeof *invocation);
    struct parser parser = {command, invocation, words};
    char **operand = invocation->operands = words;
    bool options_ended = false;
    while (*parser.words) {
        char *word = *parser.words++;
        if (options_ended || word[0] != '-' || !word[1]) {
            *operand++ = word;
            options_ended |= command->wraps;
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            return PARSE_HELP;
        } else if (!take_option(&parser, word)) {
            return PARSE_FAILED;
        }
    }
    *operand = NULL;
    if (*words && !command->operands) {
        complain("%s takes only options, and \"%s\" is none; see `weir %s --help`", command->name,
                 *words, command->name);
        return PARSE_FAILED;
    }
    return !command->takes_settings || load_settings(invocation) ? PARSE_RUN : PARSE_FAILED;
}

bool option_number(const char *name, const char *value, uint64_t least, uint64_t most,
                   uint64_t *number)
{
    if (!value)
        return true;
    char *copy = text_printf("%s", value);
    bool good = parse_number(parse_trim(copy), number) && *number >= least && *number <= most;
    free(copy);
    if (!good)
        complain("--%s: \"%s\" is not allowed; expected a whole number from %" PRIu64
                 " to %" PRIu64,
                 name, value, least, most);
    return good;
}
