/* Senders that outrun their receivers, and what is left of a burst once it is over. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/conformance/suite.h"

static void stays_eager_within_the_budget(struct rank *rank)
{
    enum { LENGTH = 4000 };
    const size_t count = scaled(rank, 3000);
    for (size_t i = 0; rank->index == SENDER && i < count; i++)
        send_now(rank, RECEIVER, LENGTH, 1, i);
    meet_idly(rank);
    for (size_t i = 0; rank->index == RECEIVER && i < count; i++)
        receive_now(rank, SENDER, LENGTH, 1, i);
    CHECK_EQUAL(counter(rank, "sent_rendezvous"), 0);
}

/* The receiver's pauses are long enough for the sender to wake its service thread. */
static void slow_receiver_slows_its_sender(struct rank *rank)
{
    const size_t count = scaled(rank, 400000);
    if (rank->index == SENDER)
        for (size_t i = 0; i < count; i++)
            inject(rank, RECEIVER, TINY, 1, i);
    for (size_t i = 0; rank->index == RECEIVER && i < count; i++) {
        receive_now(rank, SENDER, TINY, 1, i);
        if (i < 100)
            usleep(3000);
    }
    meet(rank);
    const uint64_t peak = counter(rank, "peak_unexpected");
    CHECK(peak < 200000, "the backlog reached %llu messages", (unsigned long long)peak);
}

static void buffered_flood_never_deadlocks(struct rank *rank)
{
    const size_t count = scaled(rank, 10000);
    for (size_t i = 0; i < count; i++)
        expect_sent(rank, start_send(rank, !rank->index, SMALL, 1, i, WEIR_BUFFERED));
    meet(rank);
    for (size_t i = 0; i < count; i++)
        receive_now(rank, !rank->index, SMALL, 1, i);
    meet(rank);
}

static void post_many(struct rank *rank, char *contexts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        CHECK_OK(weir_receive(rank->endpoint, rank->peers[SENDER], NULL, 0, 1, 0, WEIR_QUIET,
                              &contexts[i]));
}

static void cancel_at_random(struct rank *rank, char *contexts, size_t count)
{
    size_t *order = allocate(count, sizeof *order), cancelled = 0;
    for (size_t i = 0; i < count; i++) {
        const size_t other = random_below(&rank->random, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    for (size_t i = 0; i < count; i++) {
        CHECK_OK(weir_cancel(rank->endpoint, &contexts[order[i]]));
        CHECK_EQUAL(weir_cancel(rank->endpoint, &contexts[order[i]]), WEIR_ENOTFOUND);
    }
    while (cancelled < count) {
        struct weir_completion completion = {.size = sizeof completion};
        if (weir_poll(rank->endpoint, &completion, 1) != 1)
            continue;
        CHECK_EQUAL(completion.status, WEIR_ECANCELLED);
        CHECK_EQUAL(++*(char *)completion.context, 1);
        cancelled++;
    }
    free(order);
}

/* What the kernel may fill in at any time, to make the huge pages that were asked for. */
static size_t collapsible_bytes(void)
{
    FILE *file = fopen("/proc/self/smaps", "re");
    CHECK_THAT(file);
    char line[512];
    size_t size = 0, resident = 0, total = 0;
    while (fgets(line, sizeof line, file))
        if (strncmp(line, "Size:", 5) == 0)
            size = strtoul(line + 5, NULL, 10);
        else if (strncmp(line, "Rss:", 4) == 0)
            resident = strtoul(line + 4, NULL, 10);
        else if (strncmp(line, "VmFlags:", 8) == 0 && strstr(line, " hg") && resident)
            total += size - resident;
    fclose(file);
    return total * KIB;
}

static void await_memory(struct rank *rank, size_t bound)
{
    for (int turn = 0; resident_bytes() > bound; turn++) {
        CHECK(turn < 3000, "%zu bytes too many are still resident", resident_bytes() - bound);
        progress(rank);
        usleep(10 * 1000);
    }
}

/* With a linear search for each cancel, this would count as hung. A few receives outlive it all. */
static void burst_leaves_nothing_behind(struct rank *rank)
{
    enum { SURVIVORS = 8 };
    const size_t count = scaled(rank, 200000);
    flush(rank, SENDER, RECEIVER);
    const size_t bound = resident_bytes() + 6 * MIB;
    const size_t collapsible = collapsible_bytes(); /* an emulator has some of its own */
    if (rank->index == SENDER) {
        meet_idly(rank);
        for (size_t i = 0; i < count; i++)
            inject(rank, RECEIVER, 0, 1, 0);
        flush(rank, SENDER, RECEIVER);
        meet_idly(rank);
        for (size_t i = 0; i < SURVIVORS / 2; i++)
            send_now(rank, RECEIVER, TINY, 2, i);
        return;
    }
    struct operation *survivors[SURVIVORS];
    char *contexts = allocate(count, 1);
    for (size_t i = 0; i < SURVIVORS; i++) {
        post_many(rank, contexts + i * (count / SURVIVORS), count / SURVIVORS);
        survivors[i] = start_receive(rank, SENDER, TINY, 2, 0, 0);
    }
    cancel_at_random(rank, contexts, count / SURVIVORS * SURVIVORS);
    meet(rank);
    flush(rank, SENDER, RECEIVER);
    post_many(rank, contexts, count);
    await_memory(rank, bound);
    CHECK_THAT(collapsible_bytes() < collapsible + 8 * MIB);
    for (size_t i = 1; i < SURVIVORS; i += 2)
        cancel_now(rank, survivors[i]);
    meet(rank);
    for (size_t i = 0; i < SURVIVORS; i += 2)
        expect_message(rank, survivors[i], SENDER, TINY, 2, i / 2);
    free(contexts);
}

const struct scenario burst_scenarios[] = {
    SCENARIO(stays_eager_within_the_budget, 2, .flags = ONE_CAPACITY),
    SCENARIO(slow_receiver_slows_its_sender, 2, .flags = ONE_CAPACITY),
    SCENARIO(buffered_flood_never_deadlocks, 2, .settings = "unexpected_memory=1MiB"),
    SCENARIO(burst_leaves_nothing_behind, 2, .flags = PROCESSES_ONLY),
    {0},
};
