/* The rows of the table: finding one, and its value to and from text. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "host/base/base.h"
#include "host/base/error.h"
#include "host/settings/parse.h"
#include "host/settings/settings.h"

/* clang-format off */
#define ROW(field, kind, fallback, placeholder, least, most, help) \
    {#field, fallback, placeholder, help, kind, least, most, \
     offsetof(struct settings, field), offsetof(struct settings, given) + offsetof(given_flags, field)},
#define NUMBER_ROW(field, fallback, least, most, help) ROW(field, SETTING_NUMBER, fallback, "N", least, most, help)
#define SIZE_ROW(field, fallback, least, most, help) ROW(field, SETTING_SIZE, fallback, "SIZE", least, most, help)
#define CHOICE_ROW(field, fallback, choices, help) ROW(field, SETTING_CHOICE, fallback, choices, 0, 0, help)
#define SWITCH_ROW(field, fallback, help) ROW(field, SETTING_SWITCH, fallback, "on|off", 0, 0, help)
#define TEXT_ROW(field, placeholder, help) ROW(field, SETTING_TEXT, "", placeholder, 0, 0, help)
/* clang-format on */

typedef __typeof__((struct settings){0}.given) given_flags;

const struct setting settings_rows[] = {
    SETTINGS_TABLE(NUMBER_ROW, SIZE_ROW, CHOICE_ROW, SWITCH_ROW, TEXT_ROW)};
const size_t settings_row_count = COUNT_OF(settings_rows);

const struct setting *setting_find(const char *name, size_t length)
{
    for (size_t i = 0; i < settings_row_count; i++)
        if (name_equals(name, length, settings_rows[i].name))
            return &settings_rows[i];
    return NULL;
}

const struct setting *setting_nearest(const char *name, size_t length)
{
    const struct setting *best = settings_rows;
    for (size_t i = 1; i < settings_row_count; i++)
        if (name_distance(name, length, settings_rows[i].name) <
            name_distance(name, length, best->name))
            best = &settings_rows[i];
    return best;
}

static bool takes_auto(const struct setting *row)
{
    return row->kind == SETTING_NUMBER && strcmp(row->fallback, "auto") == 0;
}

/* The manual shows an empty text as none, and `weir info` as a dash. */
static bool means_empty(const struct setting *row, const char *value)
{
    const bool is_path = parse_choice(row->placeholder, "FILE|DIR") >= 0;
    return parse_choice(value, is_path ? "none|-|off" : "none|-|off|auto") >= 0;
}

static bool store(void *field, const struct setting *row, const char *value)
{
    uint64_t number = 0;
    int position = 0;
    switch (row->kind) {
    case SETTING_NUMBER:
    case SETTING_SIZE:
        if (takes_auto(row) && parse_choice(value, "auto") == 0)
            number = SETTING_AUTO;
        else if (!parse_number(value, &number) || number < row->least || number > row->most)
            return false;
        *(uint64_t *)field = number;
        return true;
    case SETTING_CHOICE:
        position = parse_choice(value, row->placeholder);
        if (position >= 0)
            *(unsigned *)field = (unsigned)position;
        return position >= 0;
    case SETTING_SWITCH:
        return parse_switch(value, field);
    case SETTING_TEXT:
        value = means_empty(row, value) ? "" : value;
        memcpy(field, value, strlen(value) + 1);
        return true;
    }
    return false;
}

int setting_assign(struct settings *settings, const struct setting *row, const char *value,
                   const char *source)
{
    char copy[SETTING_TEXT_SIZE];
    if (snprintf(copy, sizeof copy, "%s", value) >= (int)sizeof copy)
        return FAIL(WEIR_EINVAL, "%.200s: the value is too long; the limit is %d bytes", source,
                    SETTING_TEXT_SIZE - 1);
    value = parse_trim(copy);
    if (!store((char *)settings + row->offset, row, value))
        return FAIL(WEIR_EINVAL, "%.200s: \"%.60s\" is not allowed; expected %s", source, value,
                    setting_allowed(row).text);
    *(bool *)((char *)settings + row->given_offset) = true;
    return WEIR_OK;
}

bool setting_given(const struct settings *settings, const struct setting *row)
{
    return *(const bool *)((const char *)settings + row->given_offset);
}

static void format_number(char *text, size_t capacity, const struct setting *row, uint64_t number)
{
    if (number == SETTING_AUTO)
        snprintf(text, capacity, "auto");
    else if (row->kind == SETTING_SIZE)
        format_size(text, capacity, number);
    else
        snprintf(text, capacity, "%" PRIu64, number);
}

struct setting_text setting_value(const struct settings *settings, const struct setting *row)
{
    struct setting_text value = {""};
    const void *field = (const char *)settings + row->offset;
    const char *choice = NULL;
    switch (row->kind) {
    case SETTING_NUMBER:
    case SETTING_SIZE:
        format_number(value.text, sizeof value.text, row, *(const uint64_t *)field);
        break;
    case SETTING_CHOICE:
        choice = choice_at(row->placeholder, *(const unsigned *)field);
        snprintf(value.text, sizeof value.text, "%.*s", (int)strcspn(choice, "|"), choice);
        break;
    case SETTING_SWITCH:
        snprintf(value.text, sizeof value.text, "%s", *(const bool *)field ? "on" : "off");
        break;
    case SETTING_TEXT:
        snprintf(value.text, sizeof value.text, "%s", (const char *)field);
        break;
    }
    return value;
}

struct setting_text setting_allowed(const struct setting *row)
{
    struct setting_text allowed;
    char least[32];
    char most[32];
    format_number(least, sizeof least, row, row->least);
    format_number(most, sizeof most, row, row->most);
    if (row->kind == SETTING_NUMBER || row->kind == SETTING_SIZE)
        snprintf(allowed.text, sizeof allowed.text, "a %s from %s to %s%s",
                 row->kind == SETTING_SIZE ? "size" : "whole number", least, most,
                 takes_auto(row) ? ", or auto" : "");
    else
        snprintf(allowed.text, sizeof allowed.text, "%s", row->placeholder);
    return allowed;
}

struct setting_text setting_option(const struct setting *row)
{
    struct setting_text option;
    snprintf(option.text, sizeof option.text, "--%s", row->name);
    for (char *letter = option.text; *letter; letter++)
        if (*letter == '_')
            *letter = '-';
    return option;
}

struct setting_text setting_variable(const struct setting *row)
{
    struct setting_text variable;
    snprintf(variable.text, sizeof variable.text, "WEIR_%s", row->name);
    for (char *letter = variable.text; *letter; letter++)
        if (*letter >= 'a' && *letter <= 'z')
            *letter = (char)(*letter - 'a' + 'A');
    return variable;
}
