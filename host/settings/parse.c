#include "host/settings/parse.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/base/base.h"

enum { LONGEST_NAME = 48, MOST_DECIMALS = 18 };

static const char SPACES[] = " \t\r\n\v\f";
static const char NO_BREAK_SPACE[] = "\xc2\xa0"; /* comes with text that is copied from a page */
static const char UNITS[] = "kmgt";

static int fold(char letter)
{
    if (letter >= 'A' && letter <= 'Z')
        return letter - 'A' + 'a';
    return letter == '-' ? '_' : letter;
}

static bool same_letters(const char *a, const char *b, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (fold(a[i]) != fold(b[i]))
            return false;
    return true;
}

bool name_equals(const char *typed, size_t length, const char *name)
{
    return strlen(name) == length && same_letters(typed, name, length);
}

size_t parse_space(const char *text)
{
    size_t length = strspn(text, SPACES);
    while (strncmp(text + length, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) == 0) {
        length += strlen(NO_BREAK_SPACE);
        length += strspn(text + length, SPACES);
    }
    return length;
}

char *parse_trim(char *text)
{
    text += parse_space(text);
    char *end = text;
    for (char *at = text; *at; at += parse_space(at))
        end = ++at;
    *end = '\0';
    return text;
}

/* Appends digits to `value`. Returns how many there were, or 0 if they overflow it. */
static size_t take_digits(const char *text, uint64_t *value)
{
    size_t count = strspn(text, "0123456789");
    for (size_t i = 0; i < count; i++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, (uint64_t)(text[i] - '0'), value))
            return 0;
    return count;
}

/* What a unit multiplies by, or 0 if it is none. */
static uint64_t unit_factor(const char *unit)
{
    if (!*unit || parse_choice(unit, "b|bytes") >= 0)
        return 1;
    const char *letter = strchr(UNITS, fold(*unit));
    if (!letter || (unit[1] && parse_choice(unit + 1, "b|i|ib") < 0))
        return 0;
    return UINT64_C(1) << (10 * (letter - UNITS + 1));
}

static bool parse_hexadecimal(const char *text, uint64_t *number)
{
    const size_t count = strspn(text, "0123456789abcdefABCDEF");
    if (!count || count > 2 * sizeof *number || text[count])
        return false;
    *number = strtoul(text, NULL, 16);
    return true;
}

bool parse_number(const char *text, uint64_t *number)
{
    if (text[0] == '0' && (text[1] == 'x' || text[1] == 'X'))
        return parse_hexadecimal(text + 2, number);
    uint64_t digits = 0;
    uint64_t divisor = 1;
    size_t count = take_digits(text, &digits);
    if (count == 0 && *text != '.')
        return false;
    text += count;
    bool fractional = *text == '.';
    if (fractional) {
        count = take_digits(++text, &digits);
        if (count == 0 || count > MOST_DECIMALS)
            return false;
        for (; count > 0; count--, text++)
            divisor *= 10;
    }
    uint64_t factor = unit_factor(text + parse_space(text));
    /* Without a unit, 1.000 may well mean a thousand. */
    if (factor == 0 || (fractional && factor == 1))
        return false;
    const __uint128_t rounded = ((__uint128_t)digits * factor + divisor / 2) / divisor;
    /* Zero often means "off" or "no limit", which a small number does not. */
    if (rounded > UINT64_MAX || (digits && !rounded))
        return false;
    *number = (uint64_t)rounded;
    return true;
}

bool parse_switch(const char *text, bool *on)
{
    *on = parse_choice(text, "on|yes|y|true|1") >= 0;
    return *on || parse_choice(text, "off|no|n|false|0") >= 0;
}

int parse_choice(const char *text, const char *choices)
{
    for (int position = 0;; position++) {
        size_t length = strcspn(choices, "|");
        if (name_equals(choices, length, text))
            return position;
        if (!choices[length])
            return -1;
        choices += length + 1;
    }
}

const char *choice_at(const char *choices, unsigned position)
{
    for (; position > 0; position--)
        choices += strcspn(choices, "|") + 1;
    return choices;
}

void format_size(char *text, size_t capacity, uint64_t size)
{
    static const char *const names[] = {"", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    for (; size != 0 && size % 1024 == 0 && unit + 1 < COUNT_OF(names); unit++)
        size /= 1024;
    snprintf(text, capacity, "%" PRIu64 "%s", size, names[unit]);
}

unsigned name_distance(const char *typed, size_t length, const char *name)
{
    size_t rows = smaller(length, LONGEST_NAME);
    size_t columns = smaller(strlen(name), LONGEST_NAME);
    unsigned char cost[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0) {
                best = cost[i - 1][j - 1] + (fold(typed[i - 1]) != fold(name[j - 1]));
                best = smaller(best, smaller(cost[i - 1][j], cost[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && fold(typed[i - 1]) == fold(name[j - 2]) &&
                fold(typed[i - 2]) == fold(name[j - 1]))
                best = smaller(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (unsigned char)best;
        }
    }
    /* A name that was cut short, or that runs on, is near however many letters differ. */
    size_t shared = smaller(rows, columns);
    if (shared >= 4 && same_letters(typed, name, shared))
        return (unsigned)smaller(cost[rows][columns], 3);
    return cost[rows][columns];
}
