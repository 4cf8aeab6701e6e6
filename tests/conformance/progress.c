/* One side starts its operations and makes no further call; the other side's must still end. */
#include <stdlib.h>

#include "tests/conformance/suite.h"

struct batch {
    size_t count, length;
    uint32_t flags;
    size_t decoys; /* receives that are posted first, and that nothing matches */
};

static void run_batch(struct rank *rank, int sleeper, struct batch batch)
{
    struct operation **operations = allocate(batch.count + batch.decoys, sizeof(void *));
    struct operation **decoys = operations + batch.count;
    const bool sends = rank->index == SENDER;
    if (rank->index != sleeper)
        meet_idly(rank);
    for (size_t i = 0; !sends && i < batch.decoys; i++)
        decoys[i] = start_receive(rank, ANY_RANK, TINY, 99, 0, 0);
    for (size_t i = 0; i < batch.count; i++)
        operations[i] = sends ? start_send(rank, RECEIVER, batch.length, 1, i, batch.flags)
                              : start_receive(rank, ANY_RANK, batch.length, 1, 0, 0);
    if (rank->index == sleeper)
        meet_idly(rank);
    else
        for (size_t i = 0; i < batch.count; i++)
            finish(rank, operations[i]);
    meet_idly(rank);

    for (size_t i = 0; i < batch.count; i++)
        if (sends)
            expect_sent(rank, operations[i]);
        else
            expect_message(rank, operations[i], SENDER, batch.length, 1, i);
    for (size_t i = 0; !sends && i < batch.decoys; i++)
        cancel_now(rank, decoys[i]);
    free(operations);
    meet(rank);
}

static void run_batches(struct rank *rank, int sleeper)
{
    run_batch(rank, sleeper, (struct batch){1, MIB, 0, 0});
    run_batch(rank, sleeper, (struct batch){1, TINY, WEIR_SYNCHRONOUS, 0});
    run_batch(rank, sleeper, (struct batch){1, 0, WEIR_SYNCHRONOUS, 0});
    run_batch(rank, sleeper, (struct batch){scaled(rank, 3000), TINY, 0, 0});
    run_batch(rank, sleeper, (struct batch){scaled(rank, 40), PIECES, 0, 0});
    run_batch(rank, sleeper, (struct batch){scaled(rank, 80), 40000, 0, 0});
    run_batch(rank, sleeper, (struct batch){2, LARGE, 0, 1100});
}

static void receiver_sleeps(struct rank *rank)
{
    run_batches(rank, RECEIVER);
}

static void sender_sleeps(struct rank *rank)
{
    run_batches(rank, SENDER);
}

static void sender_sleeps_after_one_small_send(struct rank *rank)
{
    run_batch(rank, SENDER, (struct batch){1, TINY, 0, 0});
}

static void receiver_sleeps_on_spilled_receives(struct rank *rank)
{
    run_batch(rank, RECEIVER, (struct batch){1, LARGE, 0, 1100});
    if (rank->index == RECEIVER)
        CHECK_EQUAL(counter(rank, "matched_host"), 1);
}

/* The offer is there first, so the receive matches in its own call, and then the rank sleeps. */
static void receiver_sleeps_after_a_late_receive(struct rank *rank)
{
    struct operation *operation;
    if (rank->index == SENDER) {
        send_now(rank, RECEIVER, MIB, 1, 2);
        meet_idly(rank);
        return;
    }
    await_probe(rank, SENDER, 1, 0, 0);
    operation = start_receive(rank, SENDER, MIB, 1, 0, 0);
    meet_idly(rank);
    expect_message(rank, operation, SENDER, MIB, 1, 2);
}

/* A receive that names its source may be in that source's hands. */
static void cancel_while_the_sender_sleeps(struct rank *rank)
{
    flush(rank, SENDER, RECEIVER);
    struct operation *receive =
        rank->index == RECEIVER ? start_receive(rank, SENDER, LARGE, 1, 0, 0) : NULL;
    flush(rank, RECEIVER, SENDER);
    meet(rank);
    if (receive)
        cancel_now(rank, receive);
    meet_idly(rank);
}

const struct scenario progress_scenarios[] = {
    SCENARIO(receiver_sleeps, 2),
    {"receiver_sleeps_in_two_copies", receiver_sleeps, 2, 0, "single_copy=off"},
    {"receiver_sleeps_thread_safely", receiver_sleeps, 2, THREAD_SAFE, NULL},
    SCENARIO(sender_sleeps, 2),
    {"sender_sleeps_in_two_copies", sender_sleeps, 2, 0, "single_copy=off"},
    SCENARIO(sender_sleeps_after_one_small_send, 2),
    SCENARIO(receiver_sleeps_on_spilled_receives, 2),
    SCENARIO(receiver_sleeps_after_a_late_receive, 2),
    SCENARIO(cancel_while_the_sender_sleeps, 2),
    {0},
};
