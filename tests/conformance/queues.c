/* Deep queues: backlogs, floods, long runs, the range of tags, and the way back to the engine. */
#include <inttypes.h>
#include <stdlib.h>

#include "tests/conformance/suite.h"

static size_t mixed_length(size_t number)
{
    return number % 97 == 0 ? 70000 : number % 13 == 0 ? PIECES : number % 600;
}

static size_t *shuffled(struct rank *rank, size_t count)
{
    size_t *order = allocate(count, sizeof *order);
    for (size_t i = 0; i < count; i++) {
        const size_t other = random_below(&rank->random, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    return order;
}

static void stuck_behind_unmatched(struct rank *rank)
{
    const size_t count = scaled(rank, 4000);
    struct operation **operations = allocate(count, sizeof(void *));
    for (size_t i = 0; rank->index == SENDER && i < count; i++)
        operations[i] = start_send(rank, RECEIVER, mixed_length(i), i, i, 0);
    flush(rank, SENDER, RECEIVER);
    if (rank->index == SENDER) {
        expect_all_sent(rank, operations, count);
    } else {
        size_t *order = shuffled(rank, count);
        for (size_t i = 0; i < count; i++)
            operations[order[i]] = start_receive(rank, i % 2 ? SENDER : ANY_RANK,
                                                 mixed_length(order[i]), order[i], 0, 0);
        for (size_t i = 0; i < count; i++)
            expect_message(rank, operations[i], SENDER, mixed_length(i), i, i);
        CHECK_THAT(counter(rank, "peak_unexpected") >= count);
        CHECK_THAT(counter(rank, "spilled_unexpected") + 1024 >= count);
        free(order);
    }
    free(operations);
}

enum { FLOOD_BUDGET = 2 * MIB, FLOOD_LENGTH = 16000 };

/* Senders offer some fifty times the budget, each from one buffer. */
static void flood(struct rank *rank)
{
    const size_t count = larger(scaled(rank, 1500), 100);
    struct operation **operations = allocate(count, sizeof(void *));
    for (int sender = SENDER; sender < rank->count; sender++)
        flush(rank, sender, RECEIVER);
    const size_t before = resident_bytes();
    meet(rank);
    if (rank->index != RECEIVER) {
        uint8_t payload[FLOOD_LENGTH];
        pattern_fill(payload, sizeof payload, (uint64_t)rank->index);
        for (size_t i = 0; i < count; i++) {
            operations[i] = operation_new(payload, sizeof payload, 0);
            CHECK_OK(try_send(rank, operations[i], RECEIVER, i, (uint64_t)rank->index));
        }
        flush(rank, rank->index, RECEIVER);
        expect_all_sent(rank, operations, count);
        free(operations);
        return;
    }
    for (int sender = SENDER; sender < rank->count; sender++)
        flush(rank, sender, RECEIVER);
    const uint64_t peak = counter(rank, "peak_unexpected_bytes");
    CHECK(peak > 0 && peak <= FLOOD_BUDGET, "unexpected payloads took %" PRIu64 " bytes", peak);
    CHECK(rank->job->in_threads || resident_bytes() < before + FLOOD_BUDGET + 8 * MIB,
          "the receiver grew by %zu bytes", resident_bytes() - before);
    for (int sender = SENDER; sender < rank->count; sender++) {
        for (size_t i = 0; i < count; i++)
            operations[i] = start_receive(rank, sender, FLOOD_LENGTH, 0, ANY_TAG, 0);
        for (size_t i = 0; i < count; i++)
            expect_message(rank, operations[i], sender, FLOOD_LENGTH, i, (uint64_t)sender);
    }
    free(operations);
}

/* Each sender takes all that the receiver will keep, before the next makes its first contact. */
static void flood_by_latecomers(struct rank *rank)
{
    enum { COUNT = FLOOD_BUDGET / FLOOD_LENGTH, BATCH = 4 };
    struct operation *operations[COUNT];
    for (int sender = SENDER; sender < rank->count; sender++) {
        for (size_t i = 0; i < COUNT; i++) {
            if (rank->index == sender)
                operations[i] = start_send(rank, RECEIVER, FLOOD_LENGTH, i, i, 0);
            if (i % BATCH == (COUNT - 1) % BATCH) { /* there and back, for the allowance */
                flush(rank, sender, RECEIVER);
                flush(rank, RECEIVER, sender);
            }
        }
        meet(rank);
    }
    if (rank->index != RECEIVER) {
        expect_all_sent(rank, operations, COUNT);
        return;
    }
    const uint64_t peak = counter(rank, "peak_unexpected_bytes");
    CHECK(peak > FLOOD_BUDGET / 2 && peak <= FLOOD_BUDGET,
          "unexpected payloads took %" PRIu64 " bytes", peak);
    for (int sender = SENDER; sender < rank->count; sender++)
        for (size_t i = 0; i < COUNT; i++)
            receive_now(rank, sender, FLOOD_LENGTH, i, i);
}

static void too_many_receives(struct rank *rank)
{
    const size_t count = scaled(rank, 30000);
    if (rank->index == SENDER) {
        meet(rank);
        for (size_t i = 0; i < count; i++)
            inject(rank, RECEIVER, TINY, i % 3, i);
        return;
    }
    struct operation **receives = allocate(count, sizeof(void *));
    for (size_t i = 0; i < count; i++)
        receives[i] =
            start_receive(rank, i % 7 ? SENDER : ANY_RANK, TINY, i % 3, i % 5 ? 0 : ANY_TAG, 0);
    meet(rank);
    for (size_t i = 0; i < count; i++)
        expect_message(rank, receives[i], SENDER, TINY, i % 3, i);
    CHECK_EQUAL(counter(rank, "peak_posted"), count);
    CHECK_THAT(counter(rank, "spilled_posted") + 1024 >= count);
    CHECK_EQUAL(matched(rank), count);
    free(receives);
}

/* More large receives, and more large sends, than shared memory has keys for. */
static void too_many_large_operations(struct rank *rank)
{
    enum { LENGTH = 100 };
    const size_t count = scaled(rank, 18000);
    struct operation **operations = allocate(count, sizeof(void *));
    for (int first = 0; first < 2; first++) {
        if (rank->index != first)
            flush(rank, first, rank->index);
        for (size_t i = 0; i < count; i++)
            operations[i] = rank->index == SENDER ? start_send(rank, RECEIVER, LENGTH, 1, i, 0)
                                                  : start_receive(rank, SENDER, LENGTH, 1, 0, 0);
        if (rank->index == first)
            flush(rank, first, !first);
        if (rank->index == SENDER)
            expect_all_sent(rank, operations, count);
        for (size_t i = 0; rank->index == RECEIVER && i < count; i++)
            expect_message(rank, operations[i], SENDER, LENGTH, 1, i);
    }
    free(operations);
}

/* Past 2^16 messages twice over, with a change of protocol now and then and at each wrap. */
static void counter_wrap(struct rank *rank)
{
    enum { WINDOW = 2048 };
    const size_t count = scaled(rank, 140000);
    struct operation *window[WINDOW];
    for (size_t i = 0; i < count + WINDOW; i++) {
        struct operation **place = &window[i % WINDOW];
        const size_t old = i - WINDOW, length = (i + 2) % 1024 < 4 ? kinds[1 + i % 4] : TINY;
        if (i >= WINDOW && rank->index == SENDER)
            expect_sent(rank, *place);
        else if (i >= WINDOW)
            expect_message(rank, *place, SENDER, (*place)->length, 1, old);
        if (i < count && rank->index == SENDER)
            *place = start_send(rank, RECEIVER, length, 1, i, i % 4099 ? 0 : WEIR_SYNCHRONOUS);
        else if (i < count)
            *place = start_receive(rank, SENDER, length, 1, 0, 0);
    }
}

/* Zero, all ones, each bit alone, each bit missing, and many communicators in the top half. */
static uint64_t tag_number(size_t number)
{
    if (number < 128)
        return number < 64 ? UINT64_C(1) << number : ~(UINT64_C(1) << (number - 64));
    return number < 130 ? 128 - (uint64_t)number : (uint64_t)number << 40 | 5;
}

static void tag_range(struct rank *rank)
{
    enum { COUNT = 400 };
    struct operation *receives[COUNT];
    for (int posted_first = 0; posted_first < 2; posted_first++) {
        if (posted_first == (rank->index == SENDER))
            flush(rank, !rank->index, rank->index);
        for (size_t i = 0; i < COUNT; i++)
            if (rank->index == SENDER)
                inject(rank, RECEIVER, TINY, tag_number(i), i);
            else
                receives[COUNT - 1 - i] =
                    start_receive(rank, SENDER, TINY, tag_number(COUNT - 1 - i), 0, 0);
        if (posted_first != (rank->index == SENDER))
            flush(rank, rank->index, !rank->index);
        for (size_t i = 0; rank->index == RECEIVER && i < COUNT; i++)
            expect_message(rank, receives[i], SENDER, TINY, tag_number(i), i);
    }
}

/* Each receive ignores a bit of its own, so there are far more masks than any table has classes. */
static void every_ignore_bit(struct rank *rank)
{
    struct operation *receives[64];
    const bool receiving = rank->index == RECEIVER;
    for (size_t bit = 0; receiving && bit < 64; bit++)
        receives[bit] = start_receive(rank, SENDER, TINY, 0, UINT64_C(1) << bit, 0);
    meet(rank);
    for (size_t bit = 128; !receiving && bit-- > 0;)
        inject(rank, RECEIVER, TINY, UINT64_C(1) << bit % 64, bit);
    flush(rank, SENDER, RECEIVER);
    for (size_t bit = 0; receiving && bit < 64; bit++) {
        const uint64_t mask = UINT64_C(1) << bit;
        expect_message(rank, receives[bit], SENDER, TINY, mask, 64 + bit);
        expect_message(rank, start_receive(rank, ANY_RANK, TINY, 0, mask, 0), SENDER, TINY, mask,
                       bit);
    }
}

static void trade(struct rank *rank, uint64_t number)
{
    const int other = !rank->index;
    struct operation *receive = start_receive(rank, other, TINY, 1, 0, 0);
    inject(rank, other, TINY, 1, number);
    expect_message(rank, receive, other, TINY, 1, number);
}

/* In a trade, two messages can reach a remote engine before the first one's receive. Here, one. */
static void trade_in_turn(struct rank *rank, uint64_t number)
{
    if (rank->index == 0) {
        trade(rank, number);
    } else {
        receive_now(rank, 0, TINY, 1, number);
        inject(rank, 0, TINY, 1, number);
    }
}

/* Both lists overflow and drain again while the two ranks trade messages without a pause. */
static void back_to_the_engine(struct rank *rank)
{
    enum { BURST = 1200, STEP = 60, CALM = 100, UNEXPECTED = 2, POSTED = 3 };
    const int other = !rank->index;
    struct operation *receives[BURST];
    uint64_t trades = 0;
    for (size_t i = 0; i < 2 * BURST; i++) {
        if (i < BURST) {
            inject(rank, other, TINY, UNEXPECTED, i);
            receives[i] = start_receive(rank, other, TINY, POSTED, 0, 0);
        } else {
            receive_now(rank, other, TINY, UNEXPECTED, i - BURST);
            inject(rank, other, TINY, POSTED, i - BURST);
        }
        if (i % STEP == 0)
            trade(rank, trades++);
    }
    for (size_t i = 0; i < BURST; i++)
        expect_message(rank, receives[i], other, TINY, POSTED, i);
    CHECK_THAT(counter(rank, "spilled_posted") > 0 && counter(rank, "spilled_unexpected") > 0);
    const uint64_t before = matched_off_host(rank);
    for (size_t i = 0; i < CALM; i++)
        (rank->job->capacity == 1 ? trade_in_turn : trade)(rank, trades++);
    const uint64_t share = matched_off_host(rank) - before;
    CHECK(rank->job->capacity == 0 ? share == 0 : share >= CALM * 9 / 10,
          "the engine matched %" PRIu64 " of %d", share, CALM);
}

const struct scenario queue_scenarios[] = {
    SCENARIO(stuck_behind_unmatched, 2),
    {"stuck_behind_a_full_budget", stuck_behind_unmatched, 2, 0, "unexpected_memory=512KiB"},
    SCENARIO(flood, 5, .settings = "unexpected_memory=2MiB"),
    SCENARIO(flood_by_latecomers, 5, .settings = "unexpected_memory=2MiB"),
    SCENARIO(too_many_receives, 2),
    SCENARIO(too_many_large_operations, 2, .settings = "eager_limit=64"),
    SCENARIO(counter_wrap, 2),
    SCENARIO(tag_range, 2),
    SCENARIO(every_ignore_bit, 2),
    SCENARIO(back_to_the_engine, 2),
    {0},
};
