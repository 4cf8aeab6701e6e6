/* Probes, claims and cancels. */
#include <stdlib.h>
#include <unistd.h>

#include "tests/conformance/suite.h"

static int probe_once(struct rank *rank, int from, uint64_t tag, uint64_t ignore, uint32_t flags)
{
    struct weir_completion found = {.size = sizeof found};
    return weir_probe(rank->endpoint, peer_of(rank, from), tag, ignore, flags, &found);
}

/* The sender's half of a scenario: one message of each kind, whose tag and data are its place. */
static bool sends_each_kind(struct rank *rank)
{
    if (rank->index != SENDER)
        return false;
    struct operation *sends[COUNT_OF(kinds)];
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        sends[i] = start_send(rank, RECEIVER, kinds[i], i, i, 0);
    expect_all_sent(rank, sends, COUNT_OF(kinds));
    return true;
}

static void probe(struct rank *rank)
{
    CHECK_EQUAL(probe_once(rank, ANY_RANK, 0, ANY_TAG, 0), 0);
    meet(rank);
    if (sends_each_kind(rank))
        return;
    await_probe(rank, SENDER, COUNT_OF(kinds) - 1, 0, 0);
    CHECK_EQUAL(probe_once(rank, SENDER, 99, 0, 0), 0);
    CHECK_EQUAL(probe_once(rank, RECEIVER, 0, ANY_TAG, 0), 0);
    CHECK_EQUAL(matched(rank), 0);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        /* It is known to have arrived, so one look must do. */
        CHECK_EQUAL(probe_once(rank, SENDER, i, 0, WEIR_NO_PROGRESS), 1);
        const struct weir_completion found = await_probe(rank, ANY_RANK, 0, ANY_TAG, 0);
        CHECK_EQUAL(found.peer, rank->peers[SENDER]);
        CHECK_EQUAL(found.tag, i);
        CHECK_EQUAL(found.data, i);
        CHECK_EQUAL(found.message_length, kinds[i]);
        receive_now(rank, SENDER, found.message_length, found.tag, i);
    }
    CHECK_EQUAL(probe_once(rank, ANY_RANK, 0, ANY_TAG, 0), 0);
}

/* A receive has completed, so all that its sender sent before has arrived. */
static void probe_misses_nothing(struct rank *rank)
{
    for (size_t round = 0; round < scaled(rank, 40); round++) {
        struct operation *later =
            rank->index == RECEIVER ? start_receive(rank, SENDER, TINY, 2, 0, 0) : NULL;
        flush(rank, RECEIVER, SENDER);
        if (!later) {
            inject(rank, RECEIVER, TINY, 1, round);
            inject(rank, RECEIVER, TINY, 2, round);
            continue;
        }
        expect_message(rank, later, SENDER, TINY, 2, round);
        CHECK_EQUAL(probe_once(rank, round % 2 ? SENDER : ANY_RANK, 1, 0, 0), 1);
        receive_now(rank, SENDER, TINY, 1, round);
    }
}

static void claim(struct rank *rank)
{
    if (sends_each_kind(rank))
        return;
    weir_message messages[COUNT_OF(kinds)];
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const struct weir_completion found = await_probe(rank, ANY_RANK, 0, ANY_TAG, WEIR_CLAIM);
        CHECK_EQUAL(found.tag, i);
        messages[i] = found.message;
    }
    struct operation *bystander = start_receive(rank, ANY_RANK, LARGE, 0, ANY_TAG, 0);
    for (size_t i = COUNT_OF(kinds); i-- > 0;) {
        expect_message(rank, start_claimed(rank, messages[i], LARGE), SENDER, kinds[i], i, i);
        CHECK_EQUAL(weir_receive_claimed(rank->endpoint, messages[i], NULL, 0, 0, NULL),
                    WEIR_EINVAL);
    }
    cancel_now(rank, bystander);
    CHECK_EQUAL(matched(rank), COUNT_OF(kinds));
}

static void discard(struct rank *rank)
{
    if (sends_each_kind(rank))
        return;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const weir_message message = await_probe(rank, SENDER, i, 0, WEIR_CLAIM).message;
        expect_message(rank, start_claimed(rank, message, 0), SENDER, kinds[i], i, i);
    }
    CHECK_EQUAL(probe_once(rank, ANY_RANK, 0, ANY_TAG, 0), 0);
}

static void claim_behind_a_backlog(struct rank *rank)
{
    const size_t depth = scaled(rank, 3000);
    if (rank->index == SENDER) {
        struct operation **sends = allocate(depth + 2, sizeof(void *));
        for (size_t i = 0; i < depth + 2; i++)
            sends[i] = start_send(rank, RECEIVER, i < depth ? TINY : LARGE + i - depth,
                                  i < depth ? 1 : 2, i, 0);
        expect_all_sent(rank, sends, depth + 2);
        free(sends);
        return;
    }
    const struct weir_completion found = await_probe(rank, ANY_RANK, 2, 0, WEIR_CLAIM);
    CHECK_EQUAL(found.peer, rank->peers[SENDER]);
    CHECK_EQUAL(found.message_length, LARGE);
    receive_now(rank, SENDER, LARGE + 1, 2, depth + 1);
    expect_message(rank, start_claimed(rank, found.message, LARGE), SENDER, LARGE, 2, depth);
    for (size_t i = 0; i < depth; i++)
        receive_now(rank, SENDER, TINY, 1, i);
}

/* Cancels two in three of a row of receives, in the engine and spilled; the rest close ranks. */
static void cancel(struct rank *rank)
{
    const size_t kept = scaled(rank, 400);
    if (rank->index == SENDER) {
        meet(rank);
        for (size_t i = 0; i < kept; i++)
            inject(rank, RECEIVER, TINY, 6, i);
        return;
    }
    struct operation **receives = allocate(3 * kept, sizeof(void *));
    for (size_t i = 0; i < 3 * kept; i++)
        receives[i] =
            start_receive(rank, i % 5 == 4 ? ANY_RANK : SENDER, i % 50 ? TINY : LARGE, 6, 0, 0);
    for (size_t i = 0; i < kept; i++) {
        CHECK_OK(weir_cancel(rank->endpoint, receives[3 * i]));
        CHECK_OK(weir_cancel(rank->endpoint, receives[3 * (kept - i) - 1]));
    }
    for (size_t i = 0; i < 3 * kept; i++) {
        if (i % 3 == 1)
            continue;
        finish(rank, receives[i]);
        CHECK_EQUAL(weir_cancel(rank->endpoint, receives[i]), WEIR_ENOTFOUND);
        expect_failure(rank, receives[i], WEIR_ECANCELLED);
    }
    meet(rank);
    for (size_t i = 0; i < kept; i++)
        expect_message(rank, receives[3 * i + 1], SENDER, TINY, 6, i);
    free(receives);
}

/* The message is on its way. Either this receive gets it, or is cancelled and the next one does. */
static void cancel_or_get(struct rank *rank, struct operation *receive, int from, size_t length,
                          uint64_t tag, uint64_t data)
{
    const int status = weir_cancel(rank->endpoint, receive);
    CHECK_THAT(status == WEIR_OK || status == WEIR_ENOTFOUND);
    if (finish(rank, receive)->status != WEIR_ECANCELLED) {
        expect_message(rank, receive, from, length, tag, data);
        return;
    }
    CHECK_OK(status);
    receive_now(rank, from, length, tag, data);
    expect_failure(rank, receive, WEIR_ECANCELLED);
}

static void cancel_race(struct rank *rank)
{
    const size_t count = scaled(rank, 300);
    for (size_t i = 0; i < count; i++) {
        const size_t length = kinds[i % COUNT_OF(kinds)];
        if (rank->index == SENDER) {
            receive_now(rank, RECEIVER, 0, 1, i);
            send_now(rank, RECEIVER, length, 2, i);
            continue;
        }
        struct operation *receive = start_receive(rank, SENDER, i % 3 ? LARGE : length, 2, 0, 0);
        inject(rank, SENDER, 0, 1, i);
        const uint64_t until = now_ns() + (UINT64_C(1) << random_below(&rank->random, 18));
        while (now_ns() < until)
            if (i % 2)
                progress(rank);
        cancel_or_get(rank, receive, SENDER, length, 2, i);
    }
    CHECK_EQUAL(matched(rank), count);
}

/* A rank's message to itself is still on its way to weir-dpu when the cancel follows it there. */
static void cancel_overtaken(struct rank *rank)
{
    for (size_t i = 0; i < scaled(rank, 200); i++) {
        struct operation *receive = start_receive(rank, RECEIVER, TINY, 2, 0, 0);
        inject(rank, RECEIVER, TINY, 2, i);
        cancel_or_get(rank, receive, RECEIVER, TINY, 2, i);
    }
}

/* Whatever comes between the probe and the receive, the message has arrived by the probe. */
static void probed_message_stays_first(struct rank *rank)
{
    for (size_t round = 0; round < 60; round++) {
        const int first = 1 + (int)round % 2, second = 3 - first;
        const size_t length = kinds[round % COUNT_OF(kinds)], room = round % 3 ? LARGE : PIECES;
        struct operation *send = NULL, *receive = NULL;
        meet(rank);
        meet_idly(rank);
        if (rank->index == first)
            send = start_send(rank, RECEIVER, smaller(length, room), 1, round, 0);
        meet_idly(rank);
        struct weir_completion found = {.size = sizeof found};
        for (int hits = rank->index != RECEIVER; !hits;)
            CHECK_THAT((hits = weir_probe(rank->endpoint, WEIR_ANY_PEER, 1, 0, 0, &found)) >= 0);
        meet_idly(rank);
        if (rank->index == second)
            send = start_send(rank, RECEIVER, room, 1, round, 0);
        if (rank->index == RECEIVER)
            receive = start_receive(rank, ANY_RANK, room, 1, 0, 0);
        meet_idly(rank);
        if (rank->index != RECEIVER) {
            expect_sent(rank, send);
            continue;
        }
        usleep(200);
        if (round % 4 == 0)
            weir_cancel(rank->endpoint, receive);
        expect_message(rank, receive, first, smaller(length, room), 1, round);
        receive_now(rank, second, room, 1, round);
    }
}

static void probe_tells_of_completions(struct rank *rank)
{
    if (rank->index == SENDER) {
        flush(rank, RECEIVER, SENDER);
        inject(rank, RECEIVER, TINY, 2, 0);
        return;
    }
    CHECK_EQUAL(probe_once(rank, SENDER, 1, 0, WEIR_POLL_FIRST), 0);
    flush(rank, RECEIVER, SENDER);
    struct operation *receive = start_receive(rank, SENDER, TINY, 2, 0, 0);
    int hits;
    while (!(hits = probe_once(rank, SENDER, 1, 0, WEIR_POLL_FIRST | WEIR_PATIENT)))
        continue;
    CHECK_EQUAL(hits, WEIR_EAGAIN);
    CHECK_EQUAL(probe_once(rank, SENDER, 1, 0, WEIR_PATIENT), 0);
    expect_message(rank, receive, SENDER, TINY, 2, 0);
}

/* A loop that probes and polls only when it must still sees everything. */
static void idleness_hides_nothing(struct rank *rank)
{
    if (rank->index == SENDER) {
        flush(rank, RECEIVER, SENDER);
        inject(rank, RECEIVER, TINY, 1, 0);
        return;
    }
    flush(rank, RECEIVER, SENDER);
    while (weir_is_idle(rank->endpoint) || !probe_once(rank, SENDER, 1, 0, WEIR_PATIENT))
        continue;
    CHECK_EQUAL(weir_is_idle(rank->endpoint), 0);
    struct operation *receive = start_receive(rank, SENDER, TINY, 1, 0, 0);
    CHECK_EQUAL(weir_is_idle(rank->endpoint), 0);
    expect_message(rank, receive, SENDER, TINY, 1, 0);
    CHECK_EQUAL(weir_is_idle(NULL), 0);
}

const struct scenario probe_scenarios[] = {
    SCENARIO(idleness_hides_nothing, 2),
    SCENARIO(probe, 2),
    SCENARIO(probe_misses_nothing, 2),
    SCENARIO(probed_message_stays_first, 3),
    SCENARIO(probe_tells_of_completions, 2),
    SCENARIO(claim, 2),
    SCENARIO(discard, 2),
    SCENARIO(claim_behind_a_backlog, 2),
    SCENARIO(cancel, 2),
    SCENARIO(cancel_race, 2),
    SCENARIO(cancel_overtaken, 1),
    {0},
};
