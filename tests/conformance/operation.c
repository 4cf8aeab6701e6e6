#include "tests/conformance/operation.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { BLANK = 0xee, GUARD = 32, BATCH = 16 };

#define FLUSH_TAG UINT64_C(0xf1a5f1a5f1a5f1a5)

static uint64_t pattern_word(uint64_t data, size_t offset)
{
    return ((data + 1) * 0x9e3779b97f4a7c15 + offset) * 0xd6e8feb86659fd93;
}

void pattern_fill(uint8_t *buffer, size_t length, uint64_t data)
{
    size_t offset = 0;
    uint64_t word;
    for (; word = pattern_word(data, offset), length - offset >= sizeof word; offset += sizeof word)
        memcpy(buffer + offset, &word, sizeof word);
    if (offset < length)
        memcpy(buffer + offset, &word, length - offset);
}

void pattern_check(const uint8_t *buffer, size_t length, uint64_t data)
{
    for (size_t offset = 0; offset < length; offset += sizeof(uint64_t)) {
        const uint64_t word = pattern_word(data, offset);
        const bool same = length - offset >= sizeof word
                              ? memcmp(buffer + offset, &word, sizeof word) == 0
                              : memcmp(buffer + offset, &word, length - offset) == 0;
        CHECK(same, "message %#" PRIx64 " of %zu bytes is wrong at %zu", data, length, offset);
    }
}

struct operation *operation_new(void *buffer, size_t length, uint32_t flags)
{
    const size_t guard = buffer ? 0 : GUARD + length % 3, own = buffer ? 0 : length + 2 * guard;
    struct operation *operation = allocate(1, sizeof *operation + own);
    memset(operation + 1, BLANK, own);
    operation->buffer = buffer ? buffer : (uint8_t *)(operation + 1) + guard;
    operation->length = length;
    operation->guard = guard;
    operation->flags = flags;
    return operation;
}

void operation_free(struct operation *operation)
{
    free(operation);
}

weir_peer peer_of(const struct rank *rank, int index)
{
    return index == ANY_RANK ? WEIR_ANY_PEER : rank->peers[index];
}

int try_send(struct rank *rank, struct operation *send, int to, uint64_t tag, uint64_t data)
{
    return weir_send(rank->endpoint, peer_of(rank, to), send->buffer, send->length, tag, data,
                     send->flags, send);
}

int try_receive(struct rank *rank, struct operation *receive, int from, uint64_t tag,
                uint64_t ignore)
{
    return weir_receive(rank->endpoint, peer_of(rank, from), receive->buffer, receive->length, tag,
                        ignore, receive->flags, receive);
}

struct operation *start_send(struct rank *rank, int to, size_t length, uint64_t tag, uint64_t data,
                             uint32_t flags)
{
    struct operation *send = operation_new(NULL, length, flags);
    pattern_fill(send->buffer, length, data);
    CHECK_OK(try_send(rank, send, to, tag, data));
    return send;
}

struct operation *start_receive(struct rank *rank, int from, size_t length, uint64_t tag,
                                uint64_t ignore, uint32_t flags)
{
    struct operation *receive = operation_new(NULL, length, flags);
    CHECK_OK(try_receive(rank, receive, from, tag, ignore));
    return receive;
}

struct operation *start_claimed(struct rank *rank, weir_message message, size_t length)
{
    struct operation *receive = operation_new(NULL, length, 0);
    CHECK_OK(weir_receive_claimed(rank->endpoint, message, receive->buffer, length, 0, receive));
    return receive;
}

void inject(struct rank *rank, int to, size_t length, uint64_t tag, uint64_t data)
{
    uint8_t buffer[WEIR_INJECT_SIZE];
    pattern_fill(buffer, length, data);
    int status;
    while ((status = weir_send(rank->endpoint, peer_of(rank, to), buffer, length, tag, data,
                               WEIR_INJECT, NULL)) == WEIR_EAGAIN)
        progress(rank);
    CHECK_OK(status);
    explicit_bzero(buffer, length);
}

int try_progress(struct rank *rank)
{
    struct weir_completion completions[BATCH];
    completions[0].size = sizeof completions[0];
    const int count = weir_poll(rank->endpoint, completions, BATCH);
    for (int i = 0; i < count; i++) {
        const struct weir_completion *completion = &completions[i];
        struct operation *operation = completion->context;
        CHECK(operation, "a completion for an injected message");
        CHECK(!operation->done, "an operation completed twice");
        CHECK_EQUAL(completion->flags, operation->flags);
        CHECK_THAT(completion->buffer == operation->buffer);
        CHECK_THAT(completion->status ? completion->reason && *completion->reason
                                      : !completion->reason);
        operation->completion = *completion;
        operation->done = true;
    }
    return count;
}

int progress(struct rank *rank)
{
    const int count = try_progress(rank);
    CHECK(count >= 0, "weir_poll: %s", weir_last_error());
    return count;
}

const struct weir_completion *finish(struct rank *rank, struct operation *operation)
{
    while (!operation->done)
        progress(rank);
    return &operation->completion;
}

struct weir_completion await_probe(struct rank *rank, int from, uint64_t tag, uint64_t ignore,
                                   uint32_t flags)
{
    struct weir_completion found = {.size = sizeof found};
    int status;
    while (!(status = weir_probe(rank->endpoint, peer_of(rank, from), tag, ignore, flags, &found)))
        if (flags & WEIR_NO_PROGRESS)
            progress(rank);
    CHECK_EQUAL(status, 1);
    CHECK_EQUAL(found.operation, WEIR_PROBE);
    CHECK_EQUAL(found.message != 0, (flags & WEIR_CLAIM) != 0);
    return found;
}

static void check_blank(const uint8_t *bytes, size_t count)
{
    CHECK(!count || (bytes[0] == BLANK && memcmp(bytes, bytes + 1, count - 1) == 0),
          "bytes outside the message have changed");
}

static void check_blank_from(const struct operation *receive, size_t offset)
{
    if (!receive->guard)
        return;
    check_blank(receive->buffer - receive->guard, receive->guard);
    check_blank(receive->buffer + offset, receive->length - offset + receive->guard);
}

void check_untouched(const struct operation *receive)
{
    check_blank_from(receive, 0);
}

static void check_status(const struct weir_completion *completion, int status)
{
    CHECK(completion->status == status, "an operation ended with \"%s\" (%s), not with \"%s\"",
          weir_strerror(completion->status), completion->reason ? completion->reason : "",
          weir_strerror(status));
}

void check_payload(const struct operation *receive)
{
    const struct weir_completion *completion = &receive->completion;
    check_status(completion,
                 completion->message_length > receive->length ? WEIR_ETRUNCATED : WEIR_OK);
    CHECK_EQUAL(completion->operation, WEIR_RECEIVE);
    CHECK_EQUAL(completion->length, smaller(completion->message_length, receive->length));
    pattern_check(receive->buffer, completion->length, completion->data);
    check_blank_from(receive, completion->length);
}

void expect_sent(struct rank *rank, struct operation *send)
{
    check_status(finish(rank, send), WEIR_OK);
    CHECK_EQUAL(send->completion.operation, WEIR_SEND);
    CHECK_EQUAL(send->completion.length, send->length);
    /* A transfer that still reads the buffer now delivers wrong data. */
    if (send->guard)
        explicit_bzero(send->buffer, send->length);
    operation_free(send);
}

void expect_all_sent(struct rank *rank, struct operation **sends, size_t count)
{
    for (size_t i = 0; i < count; i++)
        expect_sent(rank, sends[i]);
}

void expect_message(struct rank *rank, struct operation *receive, int from, size_t length,
                    uint64_t tag, uint64_t data)
{
    const struct weir_completion *completion = finish(rank, receive);
    check_payload(receive);
    CHECK_EQUAL(completion->data, data);
    CHECK_EQUAL(completion->tag, tag);
    CHECK_EQUAL(completion->peer, peer_of(rank, from));
    CHECK_EQUAL(completion->message_length, length);
    operation_free(receive);
}

void expect_failure(struct rank *rank, struct operation *operation, int status)
{
    check_status(finish(rank, operation), status);
    CHECK_EQUAL(operation->completion.length, 0);
    if (status == WEIR_ECANCELLED)
        check_untouched(operation);
    operation_free(operation);
}

void cancel_now(struct rank *rank, struct operation *receive)
{
    CHECK_OK(weir_cancel(rank->endpoint, receive));
    expect_failure(rank, receive, WEIR_ECANCELLED);
}

void send_now(struct rank *rank, int to, size_t length, uint64_t tag, uint64_t data)
{
    expect_sent(rank, start_send(rank, to, length, tag, data, 0));
}

void receive_now(struct rank *rank, int from, size_t length, uint64_t tag, uint64_t data)
{
    expect_message(rank, start_receive(rank, from, length, tag, 0, 0), from, length, tag, data);
}

void flush(struct rank *rank, int from, int to)
{
    struct operation *send = rank->index == from ? start_send(rank, to, 0, FLUSH_TAG, 0, 0) : NULL;
    if (rank->index == to)
        receive_now(rank, from, 0, FLUSH_TAG, 0);
    if (send)
        expect_sent(rank, send);
}

uint64_t counter(struct rank *rank, const char *name)
{
    uint64_t value = 0;
    CHECK_OK(weir_counter(rank->endpoint, name, &value));
    return value;
}

uint64_t matched_off_host(struct rank *rank)
{
    uint64_t by_tuple = 0;
    weir_counter(rank->endpoint, "matched_tuple", &by_tuple);
    return by_tuple + counter(rank, "matched_engine");
}

uint64_t matched(struct rank *rank)
{
    return matched_off_host(rank) + counter(rank, "matched_host");
}
