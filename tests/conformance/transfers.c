/* Sends and receives: every size, every flag, and truncation. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/conformance/suite.h"

enum { MOST_SIZES = 128, USER_FLAG = 0x40010000 };

/* Each power of two with its neighbours, and what fills a ring or leaves an odd last chunk. */
static size_t list_sizes(const struct rank *rank, size_t sizes[MOST_SIZES])
{
    static const size_t odd[] = {0, 1, 2, 24, 40, 48, 8168, 12289, 40448, 40449, 3 * MIB + 5};
    const size_t limit = larger(scaled(rank, 4 * MIB), 256 * KIB);
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(odd); i++)
        if (odd[i] <= limit)
            sizes[count++] = odd[i];
    for (size_t power = 4; power <= smaller(limit, MIB); power *= 2)
        for (size_t size = power - 1; size <= power + 1; size++)
            sizes[count++] = size;
    return count;
}

static void move_every_size(struct rank *rank, int from, int to, bool posted_first)
{
    size_t sizes[MOST_SIZES];
    struct operation *sends[MOST_SIZES], *receives[MOST_SIZES];
    const size_t count = list_sizes(rank, sizes);
    const size_t sending = rank->index == from ? count : 0, taking = rank->index == to ? count : 0;
    for (size_t i = 0; posted_first && i < taking; i++)
        receives[i] = start_receive(rank, from, sizes[i] + i % 2 * 100, 7, 0, 0);
    meet(rank);
    for (size_t i = 0; i < sending; i++)
        sends[i] = start_send(rank, to, sizes[i], 7, i, 0);
    flush(rank, from, to);
    for (size_t i = 0; !posted_first && i < taking; i++)
        receives[i] = start_receive(rank, from, sizes[i] + i % 2 * 100, 7, 0, 0);
    for (size_t i = 0; i < taking; i++)
        expect_message(rank, receives[i], from, sizes[i], 7, i);
    expect_all_sent(rank, sends, sending);
}

static void every_size(struct rank *rank)
{
    move_every_size(rank, SENDER, RECEIVER, true);
    move_every_size(rank, SENDER, RECEIVER, false);
    size_t sizes[MOST_SIZES];
    const size_t messages = 2 * (list_sizes(rank, sizes) + 1);
    if (rank->index == SENDER) {
        CHECK_EQUAL(matched(rank), 0);
        CHECK_THAT(counter(rank, "sent_eager") > 0 && counter(rank, "sent_rendezvous") > 0);
        return;
    }
    CHECK_EQUAL(matched(rank), messages);
    if (rank->job->capacity == 0)
        CHECK_EQUAL(matched_off_host(rank), 0);
    else if (rank->job->capacity == DEFAULT_CAPACITY)
        CHECK_EQUAL(matched_off_host(rank), messages);
}

static void every_size_to_self(struct rank *rank)
{
    move_every_size(rank, 0, 0, true);
    move_every_size(rank, 0, 0, false);
}

/* Both ranks send first, on first contact too, and an empty message needs no buffer. */
static void exchange(struct rank *rank)
{
    const int other = !rank->index;
    for (size_t i = COUNT_OF(kinds); i-- > 0;) {
        struct operation *send = start_send(rank, other, kinds[i], i, i, 0);
        receive_now(rank, other, kinds[i], i, i);
        expect_sent(rank, send);
    }
    CHECK_OK(weir_send(rank->endpoint, rank->peers[other], NULL, 0, 1, 2, WEIR_INJECT, NULL));
    struct operation receive = {0};
    CHECK_OK(try_receive(rank, &receive, other, 1, 0));
    CHECK_OK(finish(rank, &receive)->status);
    CHECK_EQUAL(receive.completion.data, 2);
}

static void synchronous(struct rank *rank)
{
    const size_t count = scaled(rank, 1500) + COUNT_OF(kinds);
    struct operation **sends = allocate(count, sizeof(void *));
    for (size_t i = 0; rank->index == SENDER && i < count; i++)
        sends[i] = start_send(rank, RECEIVER, i < COUNT_OF(kinds) ? kinds[i] : i % 9, i, i,
                              WEIR_SYNCHRONOUS);
    flush(rank, SENDER, RECEIVER);
    /* Receives the even tags, and then the odd ones. Neither a probe nor a neighbour counts. */
    for (size_t parity = 0; parity < 2; parity++) {
        if (rank->index == RECEIVER)
            await_probe(rank, SENDER, 1, 0, 0);
        flush(rank, RECEIVER, SENDER);
        for (size_t i = parity; rank->index == SENDER && i < count; i += 1 + parity)
            CHECK(!sends[i]->done, "synchronous send %zu completed before its receive", i);
        meet(rank);
        struct operation **receives = sends;
        for (size_t i = parity; rank->index == RECEIVER && i < count; i += 2)
            receives[i] = start_receive(rank, SENDER, i < COUNT_OF(kinds) ? LARGE : 8, i, 0, 0);
        for (size_t i = parity; i < count; i += 2)
            if (rank->index == SENDER)
                expect_sent(rank, sends[i]);
            else
                expect_message(rank, receives[i], SENDER, i < COUNT_OF(kinds) ? kinds[i] : i % 9, i,
                               i);
    }
    free(sends);
}

static size_t injected_length(size_t number)
{
    return number % 7 ? number % 100 : WEIR_INJECT_SIZE - number % 3;
}

/* More than any ring or allowance holds, at first to a receiver that makes no call. */
static void injected(struct rank *rank)
{
    const size_t count = scaled(rank, 12000), unattended = smaller(count, 1000);
    if (rank->index == RECEIVER)
        meet_idly(rank);
    for (size_t i = 0; i < count; i++) {
        if (rank->index == RECEIVER) {
            receive_now(rank, SENDER, injected_length(i), 3, i);
            continue;
        }
        inject(rank, RECEIVER, injected_length(i), 3, i);
        if (i + 1 == unattended)
            meet(rank);
    }
}

static void quiet(struct rank *rank)
{
    struct operation *silent[COUNT_OF(kinds)];
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        silent[i] = rank->index == SENDER ? start_send(rank, RECEIVER, kinds[i], 1, i, WEIR_QUIET)
                                          : start_receive(rank, SENDER, kinds[i], 1, 0, WEIR_QUIET);
    /* A failure is reported all the same. */
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (rank->index == SENDER)
            expect_sent(rank, start_send(rank, RECEIVER, kinds[i] + 1, 2, i, WEIR_SYNCHRONOUS));
        else
            expect_message(rank, start_receive(rank, SENDER, kinds[i], 2, 0, WEIR_QUIET), SENDER,
                           kinds[i] + 1, 2, i);
    uint8_t *expected = allocate(LARGE, 1);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        pattern_fill(expected, kinds[i], i);
        while (memcmp(silent[i]->buffer, expected, kinds[i]) != 0)
            progress(rank);
    }
    free(expected);
    cancel_now(rank, start_receive(rank, ANY_RANK, TINY, 9, 0, WEIR_QUIET));
    flush(rank, RECEIVER, SENDER);
    meet(rank);
    rank_close(rank);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        CHECK(!silent[i]->done, "a quiet operation reported its success");
        operation_free(silent[i]);
    }
}

static void untagged(struct rank *rank)
{
    enum { COUNT = COUNT_OF(kinds) };
    struct operation *operations[2 * COUNT];
    if (rank->index == SENDER) {
        meet(rank);
        for (size_t i = 0; i < 2 * COUNT; i++)
            operations[i] =
                start_send(rank, RECEIVER, kinds[i % COUNT], 5, i, WEIR_UNTAGGED | USER_FLAG);
        send_now(rank, RECEIVER, TINY, 5, 99);
        expect_all_sent(rank, operations, 2 * COUNT);
        return;
    }
    struct operation *tagged = start_receive(rank, ANY_RANK, TINY, 0, ANY_TAG, USER_FLAG);
    for (size_t i = 0; i < COUNT; i++)
        operations[i] = start_receive(rank, ANY_RANK, LARGE, 0, ANY_TAG, WEIR_UNTAGGED);
    meet(rank);
    expect_message(rank, tagged, SENDER, TINY, 5, 99);
    CHECK_EQUAL(await_probe(rank, SENDER, 5, 0, WEIR_UNTAGGED).data, COUNT);
    struct weir_completion found = {.size = sizeof found};
    CHECK_EQUAL(weir_probe(rank->endpoint, WEIR_ANY_PEER, 0, ANY_TAG, 0, &found), 0);
    for (size_t i = COUNT; i < 2 * COUNT; i++)
        operations[i] = start_receive(rank, SENDER, LARGE, 5, 0, WEIR_UNTAGGED);
    for (size_t i = 0; i < 2 * COUNT; i++)
        expect_message(rank, operations[i], SENDER, kinds[i % COUNT], 5, i);
    cancel_now(rank, start_receive(rank, SENDER, TINY, 5, 0, WEIR_UNTAGGED));
    CHECK_EQUAL(matched(rank), 1);
}

/* Each message meets a buffer that is empty, tiny, half as long and one short, and then its own. */
static void truncate_all(struct rank *rank, bool posted_first)
{
    enum { CUTS = 5, COUNT = (COUNT_OF(kinds) - 1) * CUTS };
    struct operation *operations[COUNT];
    const bool sends = rank->index == SENDER;
    if (sends == posted_first)
        flush(rank, !rank->index, rank->index);
    for (size_t i = 0; i < COUNT; i++) {
        const size_t length = kinds[1 + i / CUTS];
        const size_t room[CUTS] = {0, 1, length / 2, length - 1, length};
        operations[i] = sends ? start_send(rank, RECEIVER, length, 4, i, 0)
                              : start_receive(rank, SENDER, room[i % CUTS], 4, 0, 0);
    }
    if (sends != posted_first)
        flush(rank, rank->index, !rank->index);
    for (size_t i = 0; i < COUNT; i++)
        if (sends)
            expect_sent(rank, operations[i]);
        else
            expect_message(rank, operations[i], SENDER, kinds[1 + i / CUTS], 4, i);
}

static void truncation(struct rank *rank)
{
    truncate_all(rank, true);
    truncate_all(rank, false);
}

/* The sender touches only a mark in each mebibyte, and the last page. */
static void beyond_4_gib(struct rank *rank)
{
    enum { MARK = 64 };
    const size_t length = ((size_t)4096 + 3) * MIB + MARK;
    uint8_t *buffer = mmap(NULL, length, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (buffer == MAP_FAILED)
        rank_skip("there is no room for a buffer beyond 4 GiB");
    struct operation *operation = operation_new(buffer, length, 0);
    if (rank->index == SENDER) {
        for (size_t offset = 0; offset < length; offset += MIB)
            pattern_fill(buffer + offset, MARK, offset);
        CHECK_OK(try_send(rank, operation, RECEIVER, 1, 0));
        expect_sent(rank, operation);
        return;
    }
    madvise(buffer, length, MADV_HUGEPAGE);
    CHECK_EQUAL(await_probe(rank, SENDER, 1, 0, 0).message_length, length);
    CHECK_OK(try_receive(rank, operation, SENDER, 1, 0));
    CHECK_OK(finish(rank, operation)->status);
    CHECK_EQUAL(operation->completion.length, length);
    for (size_t offset = 0; offset < length; offset += MIB)
        pattern_check(buffer + offset, MARK, offset);
    operation_free(operation);
}

const struct scenario transfer_scenarios[] = {
    SCENARIO(every_size, 2),
    {"every_size_in_two_copies", every_size, 2, 0, "single_copy=off"},
    SCENARIO(every_size_to_self, 1),
    SCENARIO(exchange, 2),
    {"exchange_never_eagerly", exchange, 2, 0, "eager_limit=0"},
    SCENARIO(synchronous, 2),
    SCENARIO(injected, 2),
    {"injected_with_no_memory", injected, 2, 0, "unexpected_memory=0"},
    SCENARIO(quiet, 2),
    SCENARIO(untagged, 2),
    SCENARIO(truncation, 2),
    {"truncation_in_two_copies", truncation, 2, 0, "single_copy=off"},
    SCENARIO(beyond_4_gib, 2, .flags = ONLY_BY_NAME),
    {0},
};
