/* Peers that close, exit or die. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/conformance/suite.h"

enum { BYSTANDER = 2, LAST_WORDS = 300 };

/* The failure may come from the call or in the completion. Returns its status. */
static int failure_of(struct rank *rank, struct operation *operation, int status)
{
    const char *reason = weir_last_error();
    if (!status) {
        status = finish(rank, operation)->status;
        reason = operation->completion.reason;
    }
    CHECK(status && strstr(reason, "peer"), "status %d: \"%s\"", status, status ? reason : "");
    operation_free(operation);
    return status;
}

static void check_ended(struct rank *rank, int other, int status)
{
    struct operation *receive = operation_new(NULL, TINY, 0), *send = operation_new(NULL, TINY, 0);
    struct weir_completion found = {.size = sizeof found};
    CHECK_EQUAL(failure_of(rank, receive, try_receive(rank, receive, other, 55, 0)), status);
    CHECK_EQUAL(failure_of(rank, send, try_send(rank, send, other, 55, 0)), status);
    CHECK_EQUAL(weir_probe(rank->endpoint, rank->peers[other], 55, 0, 0, &found), status);
}

static void trade_with(struct rank *rank, int other)
{
    struct operation *send = start_send(rank, other, LARGE, 8, 8, 0);
    receive_now(rank, other, LARGE, 8, 8);
    expect_sent(rank, send);
}

/* The sender leaves with operations of every kind waiting on it. Other pairs go on. */
static void outlive_the_sender(struct rank *rank, int status)
{
    if (rank->index == BYSTANDER) {
        meet(rank);
        trade_with(rank, RECEIVER);
        return;
    }
    if (rank->index == SENDER) {
        struct operation *unfinished = start_send(rank, RECEIVER, LARGE, 2, 0, 0);
        send_now(rank, RECEIVER, SMALL, 3, 4);
        flush(rank, SENDER, RECEIVER);
        meet(rank);
        if (status == WEIR_EPEER)
            rank_die(rank);
        rank_close(rank);
        operation_free(unfinished);
        return;
    }
    struct operation *pending[] = {
        start_receive(rank, SENDER, TINY, 1, 0, 0),
        start_receive(rank, SENDER, LARGE, 1, 0, 0),
        start_receive(rank, SENDER, TINY, 1, 0, WEIR_UNTAGGED),
        start_receive(rank, SENDER, TINY, 1, 0, WEIR_QUIET),
        start_send(rank, SENDER, LARGE, 1, 0, 0),
        start_send(rank, SENDER, TINY, 1, 0, WEIR_SYNCHRONOUS),
    };
    struct operation *wildcard = start_receive(rank, ANY_RANK, TINY, 1, 0, 0);
    struct operation *unrelated = start_receive(rank, BYSTANDER, TINY, 1, 0, 0);
    flush(rank, SENDER, RECEIVER);
    meet(rank);
    for (size_t i = 0; i < COUNT_OF(pending); i++)
        CHECK_EQUAL(failure_of(rank, pending[i], WEIR_OK), status);
    /* The message that a wildcard waits for may have died; a peer that closed owed none. */
    if (status == WEIR_EPEER)
        expect_failure(rank, wildcard, status);
    else
        cancel_now(rank, wildcard);
    check_ended(rank, SENDER, status);
    receive_now(rank, SENDER, SMALL, 3, 4);
    expect_failure(rank, start_receive(rank, SENDER, LARGE, 2, 0, 0), status);
    trade_with(rank, BYSTANDER);
    cancel_now(rank, unrelated);
}

static void dead_peer(struct rank *rank)
{
    outlive_the_sender(rank, WEIR_EPEER);
}

static void closed_peer(struct rank *rank)
{
    outlive_the_sender(rank, WEIR_ECLOSED);
}

static void closed_without_a_word(struct rank *rank)
{
    if (rank->index == SENDER)
        rank_close(rank);
    meet_idly(rank);
    if (rank->index == SENDER)
        return;
    struct operation *receive = operation_new(NULL, TINY, 0);
    const int status = failure_of(rank, receive, try_receive(rank, receive, SENDER, 1, 0));
    /* On a network, silence may also mean that there is no path. */
    CHECK(status == WEIR_ECLOSED || status == WEIR_EUNREACHABLE, "%s", weir_strerror(status));
}

static void dead_before_first_contact(struct rank *rank)
{
    if (rank->index == SENDER)
        rank_die(rank);
    meet_idly(rank);
    struct operation *receive = operation_new(NULL, TINY, 0);
    const int status = failure_of(rank, receive, try_receive(rank, receive, SENDER, 1, 0));
    /* On a network, silence may also mean that there is no path. */
    CHECK(status == WEIR_EPEER || status == WEIR_EUNREACHABLE, "%s", weir_strerror(status));
    check_ended(rank, SENDER, status);
}

/* More than a ring holds is still in the sender's hands when it leaves. */
static void receive_last_words(struct rank *rank)
{
    if (rank->index == SENDER)
        for (size_t i = 0; i < LAST_WORDS; i++)
            inject(rank, RECEIVER, i, 1, i);
    meet_idly(rank);
    for (size_t i = 0; rank->index == RECEIVER && i < LAST_WORDS; i++)
        receive_now(rank, SENDER, i, 1, i);
}

static void close_hands_over(struct rank *rank)
{
    receive_last_words(rank);
    if (rank->index == SENDER)
        rank_close(rank);
    else
        check_ended(rank, SENDER, WEIR_ECLOSED);
}

static void exit_hands_over(struct rank *rank)
{
    receive_last_words(rank);
    if (rank->index == SENDER) {
        rank_leave(rank);
        exit(EXIT_SUCCESS);
    }
}

/* The sender has come and gone before the receiver's first call. */
static void closed_before_first_contact(struct rank *rank)
{
    if (rank->index == SENDER) {
        send_now(rank, RECEIVER, SMALL, 1, 2);
        rank_close(rank);
    }
    meet_idly(rank);
    if (rank->index == RECEIVER)
        receive_now(rank, SENDER, SMALL, 1, 2);
}

/* The receiver closes under a stream of large messages, and watches its buffers afterwards. */
static void close_frees_the_buffers(struct rank *rank)
{
    enum { COUNT = 8, LENGTH = MIB };
    struct operation *operations[COUNT];
    const bool sends = rank->index == SENDER;
    for (size_t i = 0; !sends && i < COUNT; i++)
        operations[i] = start_receive(rank, SENDER, LENGTH, 1, 0, 0);
    flush(rank, RECEIVER, SENDER);
    if (sends) {
        for (size_t i = 0; i < COUNT; i++)
            pattern_fill((operations[i] = operation_new(NULL, LENGTH, 0))->buffer, LENGTH, i);
        meet(rank);
        int statuses[COUNT];
        for (size_t i = 0; i < COUNT; i++)
            statuses[i] = try_send(rank, operations[i], RECEIVER, 1, i);
        for (size_t i = 0; i < COUNT; i++) {
            const int status = statuses[i] ? statuses[i] : finish(rank, operations[i])->status;
            CHECK(status == WEIR_OK || status == WEIR_ECLOSED, "%s", weir_strerror(status));
        }
    } else {
        meet(rank);
        usleep((useconds_t)random_below(&rank->random, 1000));
        rank_close(rank);
        for (size_t i = COUNT; i-- > 0;)
            pattern_fill(operations[i]->buffer, LENGTH, 99);
    }
    meet(rank);
    for (size_t i = 0; i < COUNT; i++) {
        pattern_check(operations[i]->buffer, LENGTH, sends ? i : 99);
        operation_free(operations[i]);
    }
}

const struct scenario ending_scenarios[] = {
    SCENARIO(dead_peer, 3, .flags = PROCESSES_ONLY),
    SCENARIO(closed_peer, 3),
    SCENARIO(dead_before_first_contact, 2, .flags = PROCESSES_ONLY),
    SCENARIO(closed_without_a_word, 2, .flags = ONE_CAPACITY),
    SCENARIO(close_hands_over, 2),
    SCENARIO(exit_hands_over, 2, .flags = PROCESSES_ONLY),
    SCENARIO(closed_before_first_contact, 2),
    SCENARIO(close_frees_the_buffers, 2),
    {0},
};
