/* Writes indented JSON. A NULL name stands for an element of an array, or for the whole. */
#ifndef WEIR_CLI_JSON_H
#define WEIR_CLI_JSON_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json {
    FILE *file;
    int depth;
    bool follows; /* a value has been written at this depth */
};

/* `bracket` is { or [, and then } or ]. */
void json_open(struct json *json, const char *name, char bracket);
void json_close(struct json *json, char bracket);

void json_integer(struct json *json, const char *name, uint64_t value);
void json_real(struct json *json, const char *name, double value);
void json_literal(struct json *json, const char *name, const char *literal);
void json_rank(struct json *json, const char *name, int32_t rank); /* null if negative */

/* The text is printable UTF-8. */
void json_text(struct json *json, const char *name, const char *text);

#endif
