/* Reads a statistics file, which other tools may have rewritten, as any JSON. */
#include <json-c/json.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/cli/complain.h"
#include "host/cli/explain/statistics.h"
#include "host/report/stats_text.h"
#include "host/settings/parse.h"
#include "host/trace/printable.h"

enum { LARGEST_FILE = 256 << 20 };

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";
static const char REMEDY[] = "give the file that `weir run --stats FILE` wrote";

static char *read_text(const char *path, size_t *length)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    char *text = NULL;
    size_t room = 0;
    for (*length = 0; file && *length == room && room <= LARGEST_FILE;) {
        room = room ? 2 * room : 1 << 16;
        text = allocated(realloc(text, room + 1));
        *length += fread(text + *length, 1, room - *length, file);
        text[*length] = '\0';
    }
    const bool read = file && !ferror(file);
    if (!read)
        complain("cannot read %s: %m", path);
    else if (*length == 0)
        complain("%s is empty: its job has yet to write it, or was killed first", path);
    else if (*length > LARGEST_FILE)
        complain("%s is too large to be statistics; %s", path, REMEDY);
    if (file && file != stdin)
        fclose(file);
    if (read && *length > 0 && *length <= LARGEST_FILE)
        return text;
    free(text);
    return NULL;
}

static json_object *parse(const char *path, const char *text, size_t length)
{
    if (memchr(text, '\0', length)) {
        complain("%s is not UTF-8 text; %s, or save it as UTF-8", path, REMEDY);
        return NULL;
    }
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    json_tokener *tokener = allocated(json_tokener_new());
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    json_object *root = json_tokener_parse_ex(tokener, text, (int)strlen(text) + 1);
    const enum json_tokener_error error = json_tokener_get_error(tokener);
    if (error != json_tokener_success) {
        size_t line = 1;
        for (size_t i = 0; text[i] && i < json_tokener_get_parse_end(tokener); i++)
            line += text[i] == '\n';
        complain("%s, line %zu: not JSON (%s); %s", path, line, json_tokener_error_desc(error),
                 REMEDY);
    } else if (!root) {
        complain("%s holds no statistics; %s", path, REMEDY);
    }
    json_tokener_free(tokener);
    return root;
}

/* NULL if `object` lacks the key, or is no object. */
static json_object *member(json_object *object, const char *key)
{
    return json_object_object_get(object, key);
}

static struct name name_of(const char *text)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "%s", text ? text : "");
    make_printable(name.text, sizeof name.text);
    return name;
}

/* Tools that keep numbers as doubles write 1000000 as 1e+06. */
static bool is_count(json_object *value)
{
    const double real = json_object_get_double(value);
    if (json_object_is_type(value, json_type_int))
        return real >= 0;
    return json_object_is_type(value, json_type_double) && real >= 0 && real < 0x1p64 &&
           (double)(uint64_t)real == real;
}

static bool refuse(const char *path, const char *key, json_object *value, const char *expected)
{
    complain("%s: \"%s\" has %s; expected %s", path, name_of(key).text,
             name_of(json_object_to_json_string(value)).text, expected);
    return false;
}

static bool read_count(const char *path, const char *key, json_object *value, uint64_t *count)
{
    *count = is_count(value) ? json_object_get_uint64(value) : 0;
    return is_count(value) || refuse(path, key, value, "a whole number that is not negative");
}

/* A key that this release does not know is a counter if it holds a count, and is skipped if not. */
static bool read_counters(const char *path, json_object *object, struct readings *readings)
{
    readings->items =
        allocated(calloc((size_t)json_object_object_length(object) + 1, sizeof *readings->items));
    const struct json_object_iterator end = json_object_iter_end(object);
    for (struct json_object_iterator at = json_object_iter_begin(object);
         !json_object_iter_equal(&at, &end); json_object_iter_next(&at)) {
        const char *key = json_object_iter_peek_name(&at);
        json_object *value = json_object_iter_peek_value(&at);
        if (parse_choice(key, "format|job|ranks|endpoints") >= 0 ||
            (!counter_find(key, strlen(key)) && !is_count(value)))
            continue;
        struct reading *reading = &readings->items[readings->count++];
        reading->name = name_of(key);
        if (!read_count(path, key, value, &reading->value))
            return false;
    }
    return true;
}

/* An absent list is empty. */
static bool read_length(const char *path, json_object *root, const char *key, size_t *length)
{
    json_object *list = member(root, key);
    const bool is_list = json_object_is_type(list, json_type_array);
    *length = is_list ? json_object_array_length(list) : 0;
    return is_list || !list || refuse(path, key, list, "a list");
}

static bool read_missing(const char *path, json_object *root, struct statistics *statistics)
{
    size_t open = 0;
    if (!read_length(path, root, "missing_ranks", &statistics->missing_count) ||
        !read_length(path, root, "missing_endpoints", &open))
        return false;
    statistics->missing_endpoints = open;
    statistics->missing_ranks = allocated(calloc(statistics->missing_count + 1, sizeof(uint64_t)));
    for (size_t i = 0; i < statistics->missing_count; i++)
        if (!read_count(path, "missing_ranks",
                        json_object_array_get_idx(member(root, "missing_ranks"), i),
                        &statistics->missing_ranks[i]))
            return false;
    json_object *partial = member(root, "partial");
    if (partial && !json_object_is_type(partial, json_type_boolean))
        return refuse(path, "partial", partial, "true or false");
    statistics->keeps_last_counters = partial != NULL;
    statistics->partial =
        json_object_get_boolean(partial) || open > 0 || statistics->missing_count > 0;
    return true;
}

static int by_number(const void *first, const void *second)
{
    const struct rank_readings *a = first, *b = second;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

static bool read_ranks(const char *path, json_object *root, struct statistics *statistics)
{
    size_t count = 0;
    if (!read_length(path, root, "by_rank", &count))
        return false;
    statistics->by_rank = allocated(calloc(count + 1, sizeof *statistics->by_rank));
    for (size_t i = 0; i < count; i++) {
        json_object *entry = json_object_array_get_idx(member(root, "by_rank"), i);
        struct rank_readings *rank = &statistics->by_rank[statistics->listed_count++];
        if (!json_object_is_type(member(entry, "counters"), json_type_object))
            return refuse(path, "by_rank", entry, "objects with a rank, a host and counters");
        rank->host = name_of(json_object_get_string(member(entry, "host")));
        if (!read_count(path, "rank", member(entry, "rank"), &rank->rank) ||
            !read_counters(path, member(entry, "counters"), &rank->counters))
            return false;
    }
    qsort(statistics->by_rank, count, sizeof *statistics->by_rank, by_number);
    return true;
}

static bool read_all(const char *path, json_object *root, struct statistics *statistics)
{
    json_object *format = member(root, "format");
    if (is_count(format) && json_object_get_uint64(format) > STATS_FORMAT) {
        complain("%s has format %s, and this release reads %d; upgrade Weir", path,
                 json_object_get_string(format), STATS_FORMAT);
        return false;
    }
    /* The other commands' JSON has a format too. */
    static const char *const required[] = {"format", "ranks", "endpoints", "matched_engine"};
    for (size_t i = 0; i < sizeof required / sizeof *required; i++) {
        if (!json_object_object_get_ex(root, required[i], NULL)) {
            complain("%s holds no statistics, since it lacks \"%s\"; %s", path, required[i],
                     REMEDY);
            return false;
        }
    }
    if (!is_count(format) || json_object_get_uint64(format) != STATS_FORMAT)
        return refuse(path, "format", format, "1");
    statistics->job = name_of(json_object_get_string(member(root, "job")));
    statistics->adapter = name_of(json_object_get_string(member(root, "adapter")));
    return read_count(path, "ranks", member(root, "ranks"), &statistics->ranks) &&
           read_count(path, "endpoints", member(root, "endpoints"), &statistics->endpoints) &&
           read_counters(path, root, &statistics->totals) && read_missing(path, root, statistics) &&
           read_ranks(path, root, statistics);
}

bool statistics_load(struct statistics *statistics, const char *path)
{
    *statistics = (struct statistics){0};
    size_t length = 0;
    char *text = read_text(path, &length);
    json_object *root = text ? parse(path, text, length) : NULL;
    const bool good = root && read_all(path, root, statistics);
    json_object_put(root);
    free(text);
    return good;
}
