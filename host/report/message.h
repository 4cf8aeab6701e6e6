/*
 * What an endpoint tells a collector, as one line of text:
 *
 *   weir-report-1 TOKEN open|close IDENTITY RANK SIZE PID HOST [COUNTER=VALUE]...
 *   weir-report-1 TOKEN progress SEQUENCE IDENTITY RANK SIZE PID HOST [COUNTER=VALUE]...
 *
 * The adapter travels as one more counter, and a reader skips counters that it does not know. Over
 * the network, the collector acknowledges an opening or a closing by sending back the part before
 * IDENTITY.
 */
#ifndef WEIR_REPORT_MESSAGE_H
#define WEIR_REPORT_MESSAGE_H

#include <stddef.h>

#include "host/report/adapter.h"
#include "host/report/counters.h"
#include "host/report/job.h"

#define HOST_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

enum { TOKEN_LENGTH = 32, MESSAGE_SIZE = 8192 };

/* An endpoint has opened or closed, or tells its counters in between. */
struct event {
    bool closed;
    uint64_t identity;
    struct origin origin;
    int32_t size;
    enum adapter adapter;
    struct counters counters; /* since it opened */
    uint64_t sequence;        /* counts the events after the opening */
};

static inline bool event_is_progress(const struct event *event)
{
    return !event->closed && event->sequence > 0;
}

/* Returns the length. */
size_t message_write(char text[MESSAGE_SIZE], const char *token, const struct event *event);

/* False unless the message is well formed and carries the token. Cuts `text` into words. */
bool message_read(char *text, const char *token, struct event *event);

/* Returns the length. */
size_t message_acknowledgement(char text[MESSAGE_SIZE], const char *token, bool closed);

#endif
