#include "host/cli/json.h"

#include <inttypes.h>

static void begin_value(struct json *json, const char *name)
{
    if (json->depth)
        fprintf(json->file, "%s\n%*s", json->follows ? "," : "", 2 * json->depth, "");
    if (name)
        fprintf(json->file, "\"%s\": ", name);
    json->follows = true;
}

void json_open(struct json *json, const char *name, char bracket)
{
    begin_value(json, name);
    fputc(bracket, json->file);
    json->depth++;
    json->follows = false;
}

void json_close(struct json *json, char bracket)
{
    json->depth--;
    if (json->follows)
        fprintf(json->file, "\n%*s", 2 * json->depth, "");
    fprintf(json->file, "%c%s", bracket, json->depth ? "" : "\n");
    json->follows = true;
}

void json_integer(struct json *json, const char *name, uint64_t value)
{
    begin_value(json, name);
    fprintf(json->file, "%" PRIu64, value);
}

void json_real(struct json *json, const char *name, double value)
{
    begin_value(json, name);
    fprintf(json->file, "%.12g", value);
}

void json_literal(struct json *json, const char *name, const char *literal)
{
    begin_value(json, name);
    fputs(literal, json->file);
}

void json_rank(struct json *json, const char *name, int32_t rank)
{
    if (rank < 0)
        json_literal(json, name, "null");
    else
        json_integer(json, name, (uint64_t)rank);
}

void json_text(struct json *json, const char *name, const char *text)
{
    begin_value(json, name);
    fputc('"', json->file);
    for (; *text; text++)
        fprintf(json->file, *text == '"' || *text == '\\' ? "\\%c" : "%c", *text);
    fputc('"', json->file);
}
