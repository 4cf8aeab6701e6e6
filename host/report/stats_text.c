#include "host/report/stats_text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Ends an entry of a list. Each entry has one line, which stats_parse() relies on. */
static void print_counters(FILE *stream, const struct counters *counters)
{
    const char *separator = "";
    fputs("\"counters\": {", stream);
    for (size_t i = 0; i < counter_row_count; i++) {
        uint64_t value = counter_get(counters, &counter_rows[i]);
        if (value != 0) {
            fprintf(stream, "%s\"%s\": %" PRIu64, separator, counter_rows[i].name, value);
            separator = ", ";
        }
    }
    fputs("}}", stream);
}

static void print_open(FILE *stream, const struct tally *tally)
{
    fputs("  \"missing_endpoints\": [", stream);
    for (size_t i = 0; i < tally->open_count; i++) {
        const struct open_endpoint *entry = &tally->open[i];
        fprintf(stream,
                "%s\n    {\"rank\": %d, \"pid\": %d, \"host\": \"%s\", \"identity\": \"%" PRIu64
                "\", ",
                i ? "," : "", entry->origin.rank, entry->origin.pid, entry->origin.host,
                entry->identity);
        print_counters(stream, &entry->counters);
    }
    fputs(tally->open_count ? "\n  ]" : "]", stream);
}

static void print_ranks(FILE *stream, const struct tally *tally)
{
    const char *separator = "";
    fputs("  \"by_rank\": [", stream);
    for (int32_t rank = 0; rank < tally->ranks; rank++) {
        const struct rank_totals *totals = tally->by_rank[rank];
        if (totals) {
            fprintf(stream, "%s\n    {\"rank\": %d, \"host\": \"%s\", ", separator, rank,
                    totals->host);
            print_counters(stream, &totals->counters);
            separator = ",";
        }
    }
    fputs(*separator ? "\n  ]" : "]", stream);
}

void stats_print(FILE *stream, const struct tally *tally)
{
    fprintf(stream, "{\n  \"format\": %d,\n  \"job\": \"%s\",\n", STATS_FORMAT, tally->job.text);
    if (tally->adapter != ADAPTER_NONE)
        fprintf(stream, "  \"adapter\": \"%s\",\n", adapter_name(tally->adapter));
    fprintf(stream, "  \"partial\": %s,\n", tally_is_partial(tally) ? "true" : "false");
    fprintf(stream, "  \"ranks\": %d,\n  \"endpoints\": %" PRIu64 ",\n", tally->ranks,
            tally->endpoints);
    for (size_t i = 0; i < counter_row_count; i++)
        fprintf(stream, "  \"%s\": %" PRIu64 ",\n", counter_rows[i].name,
                counter_get(&tally->totals, &counter_rows[i]));
    fputs("  \"missing_ranks\": [", stream);
    const char *separator = "";
    for (int32_t rank = 0; rank < tally->ranks; rank++) {
        if (tally->missing[rank]) {
            fprintf(stream, "%s%d", separator, rank);
            separator = ", ";
        }
    }
    fputs("],\n", stream);
    print_open(stream, tally);
    fputs(",\n", stream);
    print_ranks(stream, tally);
    fputs("\n}\n", stream);
}

/* The text after a key, or "". */
static const char *after_key(const char *text, const char *key)
{
    char pattern[128];
    int length = snprintf(pattern, sizeof pattern, "\"%s\": ", key);
    const char *found = strstr(text, pattern);
    return found ? found + length : "";
}

static uint64_t number_at(const char *text, const char *key)
{
    const char *value = after_key(text, key);
    return strtoull(value + (*value == '"'), NULL, 10);
}

static void copy_name_at(const char *text, const char *key, char *name, size_t capacity)
{
    const char *value = after_key(text, key);
    value += *value == '"';
    snprintf(name, capacity, "%.*s", (int)strspn(value, HOST_LETTERS), value);
}

static void parse_missing_ranks(const char *list, struct tally *tally)
{
    for (int32_t rank = 0; rank < tally->ranks; rank++)
        tally->missing[rank] = false;
    while (*list == '[' || *list == ',') {
        char *end = NULL;
        long rank = strtol(++list, &end, 10);
        if (end != list && rank >= 0 && rank < tally->ranks)
            tally->missing[rank] = true;
        list = end;
    }
}

static void parse_counters(const char *line, struct counters *counters)
{
    for (const char *name = strchr(after_key(line, "counters"), '"'); name;) {
        const char *end = strstr(++name, "\": ");
        if (!end)
            return;
        const struct counter_row *row = counter_find(name, (size_t)(end - name));
        if (row)
            counter_set(counters, row, strtoull(end + strlen("\": "), NULL, 10));
        name = strchr(end + 1, '"');
    }
}

/* An open endpoint if the line has a process, and otherwise a rank. */
static bool parse_entry(const char *line, struct tally *tally)
{
    struct origin origin = {.rank = (int32_t)number_at(line, "rank"),
                            .pid = (int32_t)number_at(line, "pid")};
    copy_name_at(line, "host", origin.host, sizeof origin.host);
    if (origin.pid != 0) {
        struct open_endpoint *entry = tally_add_open(tally, &origin, number_at(line, "identity"));
        if (!entry)
            return false;
        parse_counters(line, &entry->counters);
    } else if (origin.rank >= 0 && origin.rank < tally->ranks) {
        struct rank_totals *totals = tally_add_rank(tally, &origin);
        if (!totals)
            return false;
        parse_counters(line, &totals->counters);
    }
    return true;
}

bool stats_parse(char *text, struct tally *tally)
{
    uint64_t ranks = number_at(text, "ranks");
    if (number_at(text, "format") != STATS_FORMAT || ranks > MOST_RANKS)
        return true;
    if (!tally_expect(tally, (int32_t)ranks))
        return false;
    copy_name_at(text, "job", tally->job.text, sizeof tally->job.text);
    char adapter[32];
    copy_name_at(text, "adapter", adapter, sizeof adapter);
    tally->adapter = adapter_named(adapter);
    tally->endpoints = number_at(text, "endpoints");
    for (size_t i = 0; i < counter_row_count; i++)
        counter_set(&tally->totals, &counter_rows[i], number_at(text, counter_rows[i].name));
    parse_missing_ranks(after_key(text, "missing_ranks"), tally);
    while (text) {
        const char *line = strsep(&text, "\n");
        if (strstr(line, "{\"rank\": ") && !parse_entry(line, tally))
            return false;
    }
    return true;
}
