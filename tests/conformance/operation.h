/*
 * Sends and receives that check themselves. A payload is a pattern that follows from the message's
 * `data`, and a receive's buffer starts blank, between guards.
 */
#ifndef WEIR_TESTS_CONFORMANCE_OPERATION_H
#define WEIR_TESTS_CONFORMANCE_OPERATION_H

#include <stdatomic.h>

#include "tests/conformance/job.h"

enum { ANY_RANK = -1 };

#define ANY_TAG UINT64_MAX /* as an ignore mask */

/* The context of a call. The functions that expect an outcome free it. */
struct operation {
    _Atomic bool done; /* seq_cst; publishes the completion to the thread that waits */
    struct weir_completion completion;
    uint8_t *buffer;
    size_t length;
    size_t guard; /* blank bytes on each side of a buffer that is the operation's own */
    uint32_t flags;
};

void pattern_fill(uint8_t *buffer, size_t length, uint64_t data);
void pattern_check(const uint8_t *buffer, size_t length, uint64_t data);

/* A NULL buffer gives the operation a blank one of its own, at an odd address now and then. */
struct operation *operation_new(void *buffer, size_t length, uint32_t flags);
void operation_free(struct operation *operation);

weir_peer peer_of(const struct rank *rank, int index);

/* These two return the call's status. A send leaves the buffer as it is. */
int try_send(struct rank *rank, struct operation *send, int to, uint64_t tag, uint64_t data);
int try_receive(struct rank *rank, struct operation *receive, int from, uint64_t tag,
                uint64_t ignore);

struct operation *start_send(struct rank *rank, int to, size_t length, uint64_t tag, uint64_t data,
                             uint32_t flags);
struct operation *start_receive(struct rank *rank, int from, size_t length, uint64_t tag,
                                uint64_t ignore, uint32_t flags);
struct operation *start_claimed(struct rank *rank, weir_message message, size_t length);
void inject(struct rank *rank, int to, size_t length, uint64_t tag, uint64_t data);

/* Polls once, and returns what weir_poll() does. The second demands that it succeeds. */
int try_progress(struct rank *rank);
int progress(struct rank *rank);

/* Polls until it has completed. */
const struct weir_completion *finish(struct rank *rank, struct operation *operation);

/* Polls until a probe finds a message. */
struct weir_completion await_probe(struct rank *rank, int from, uint64_t tag, uint64_t ignore,
                                   uint32_t flags);

/* For a receive that has its message: the status, the lengths, the payload and the guards. */
void check_payload(const struct operation *receive);
void check_untouched(const struct operation *receive);

void expect_sent(struct rank *rank, struct operation *send);
void expect_all_sent(struct rank *rank, struct operation **sends, size_t count);
/* `length` is the sender's; the receive is truncated if its buffer is shorter. */
void expect_message(struct rank *rank, struct operation *receive, int from, size_t length,
                    uint64_t tag, uint64_t data);
void expect_failure(struct rank *rank, struct operation *operation, int status);
void cancel_now(struct rank *rank, struct operation *receive);

void send_now(struct rank *rank, int to, size_t length, uint64_t tag, uint64_t data);
void receive_now(struct rank *rank, int from, size_t length, uint64_t tag, uint64_t data);

/* Returns once everything that `from` sent to `to` before its own call has arrived. */
void flush(struct rank *rank, int from, int to);

uint64_t counter(struct rank *rank, const char *name);
/* Matches that the host did not make, and all matches. */
uint64_t matched_off_host(struct rank *rank);
uint64_t matched(struct rank *rank);

#endif
