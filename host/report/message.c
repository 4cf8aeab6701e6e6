#include "host/report/message.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/report/tally.h"

static const char FORMAT[] = "weir-report-1";

#define LONGEST_PAIR(field, help) " " #field "=18446744073709551615"
_Static_assert(sizeof(COUNTERS_TABLE(LONGEST_PAIR, LONGEST_PAIR)) + 256 < MESSAGE_SIZE,
               "every counter fits in a message");

size_t message_acknowledgement(char text[MESSAGE_SIZE], const char *token, bool closed)
{
    return (size_t)snprintf(text, MESSAGE_SIZE, "%s %.*s %s", FORMAT, TOKEN_LENGTH, token,
                            closed ? "close" : "open");
}

size_t message_write(char text[MESSAGE_SIZE], const char *token, const struct event *event)
{
    size_t length = event_is_progress(event)
                        ? (size_t)snprintf(text, MESSAGE_SIZE, "%s %.*s progress %" PRIu64, FORMAT,
                                           TOKEN_LENGTH, token, event->sequence)
                        : message_acknowledgement(text, token, event->closed);
    length += (size_t)snprintf(text + length, MESSAGE_SIZE - length, " %" PRIu64 " %d %d %d %s",
                               event->identity, event->origin.rank, event->size, event->origin.pid,
                               event->origin.host);
    if (event->adapter != ADAPTER_NONE)
        length +=
            (size_t)snprintf(text + length, MESSAGE_SIZE - length, " adapter=%d", event->adapter);
    for (size_t i = 0; i < counter_row_count; i++) {
        uint64_t value = counter_get(&event->counters, &counter_rows[i]);
        if (value != 0)
            length += (size_t)snprintf(text + length, MESSAGE_SIZE - length, " %s=%" PRIu64,
                                       counter_rows[i].name, value);
    }
    return length;
}

static const char *next_word(char **text)
{
    const char *word = strsep(text, " ");
    return word ? word : "";
}

/* Takes the same time wherever the two differ. */
static bool is_token(const char *word, const char *token)
{
    if (strlen(word) != TOKEN_LENGTH)
        return false;
    int difference = 0;
    for (size_t i = 0; i < TOKEN_LENGTH; i++)
        difference |= word[i] ^ token[i];
    return difference == 0;
}

static bool read_count(const char *word, uint64_t *value)
{
    char *end = NULL;
    errno = 0;
    *value = strtoull(word, &end, 10);
    return *word >= '0' && *word <= '9' && !*end && errno == 0;
}

static bool read_integer(const char *word, long least, long most, int32_t *value)
{
    char *end = NULL;
    long number = strtol(word, &end, 10);
    *value = (int32_t)number;
    return *word && !*end && number >= least && number <= most;
}

static bool read_counter(char *pair, struct event *event)
{
    const char *name = strsep(&pair, "=");
    uint64_t value = 0;
    if (!pair || !read_count(pair, &value))
        return false;
    const struct counter_row *row = counter_find(name, strlen(name));
    if (row)
        counter_set(&event->counters, row, value);
    else if (strcmp(name, "adapter") == 0 && value < ADAPTERS)
        event->adapter = (enum adapter)value;
    return true;
}

bool message_read(char *text, const char *token, struct event *event)
{
    memset(event, 0, sizeof *event);
    if (strcmp(next_word(&text), FORMAT) != 0 || !is_token(next_word(&text), token))
        return false;
    const char *kind = next_word(&text);
    event->closed = strcmp(kind, "close") == 0;
    bool known = strcmp(kind, "progress") == 0 ? read_count(next_word(&text), &event->sequence)
                                               : event->closed || strcmp(kind, "open") == 0;
    if (!known || !read_count(next_word(&text), &event->identity) ||
        !read_integer(next_word(&text), NO_RANK, MOST_RANKS - 1, &event->origin.rank) ||
        !read_integer(next_word(&text), 0, MOST_RANKS, &event->size) ||
        !read_integer(next_word(&text), 1, INT32_MAX, &event->origin.pid))
        return false;
    const char *host = next_word(&text);
    size_t length = strspn(host, HOST_LETTERS);
    if (length == 0 || length >= HOST_NAME_SIZE || host[length])
        return false;
    memcpy(event->origin.host, host, length);
    while (text)
        if (!read_counter(strsep(&text, " "), event))
            return false;
    return true;
}
