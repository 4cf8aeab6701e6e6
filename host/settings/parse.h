/* Values and names as people type them. Nothing here depends on the locale. */
#ifndef WEIR_SETTINGS_PARSE_H
#define WEIR_SETTINGS_PARSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The bytes of the white space that starts the text, or 0. A no-break space is one too. */
size_t parse_space(const char *text);

/* Cuts the white space from both ends, in place. */
char *parse_trim(char *text);

/* 4096, 0x1000, 4k, 4K, 4KB, 4 KiB, 1.5M: every multiple is binary. A fraction needs a unit, and is
 * rounded. */
bool parse_number(const char *text, uint64_t *number);

/* on, yes, true, 1 and their opposites, in any case. */
bool parse_switch(const char *text, bool *on);

/* The position of `text` among "a|b|c", or -1. */
int parse_choice(const char *text, const char *choices);

/* The rest of "a|b|c" from the word at `position`. */
const char *choice_at(const char *choices, unsigned position);

/* Writes a size with the largest unit that keeps it whole: 100, 32KiB. */
void format_size(char *text, size_t capacity, uint64_t size);

/* Names compare without regard to case, and - equals _. */
bool name_equals(const char *typed, size_t length, const char *name);

/* How many slips of the keyboard lie between the two. */
unsigned name_distance(const char *typed, size_t length, const char *name);

#endif
