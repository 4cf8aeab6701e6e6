/* What survives the end of an endpoint: its messages, and the operations of others. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/conformance/suite.h"

enum { BYSTANDER = 2, BEYOND_CREDITS = 200, BULKY = 4000 };

#define NO_ROOM "unexpected_memory=0"

static struct operation *receive_from(struct rank *rank, weir_peer source, uint64_t tag)
{
    struct operation *receive = operation_new(NULL, TINY, 0);
    CHECK_OK(weir_receive(rank->endpoint, source, receive->buffer, TINY, tag, 0, 0, receive));
    return receive;
}

/* Returns once this rank knows that the other has ended. */
static void await_end(struct rank *rank, int other)
{
    struct weir_completion found = {.size = sizeof found};
    while (weir_probe(rank->endpoint, rank->peers[other], 99, 0, 0, &found) == 0)
        progress(rank);
    progress(rank);
}

static void drain_finishes_sends(struct rank *rank)
{
    if (rank->index == SENDER) {
        struct operation *large = start_send(rank, RECEIVER, LARGE, 1, 2, 0);
        struct operation *synchronous = start_send(rank, RECEIVER, TINY, 1, 3, WEIR_SYNCHRONOUS);
        meet(rank);
        CHECK_OK(weir_drain(rank->endpoint));
        rank_close(rank);
        operation_free(large);
        operation_free(synchronous);
        return;
    }
    meet(rank);
    usleep(100 * 1000);
    receive_now(rank, SENDER, LARGE, 1, 2);
    receive_now(rank, SENDER, TINY, 1, 3);
}

/* Pending receives still get their messages. The others are refused, a claimed one too. */
static void both_drain(struct rank *rank)
{
    const int other = !rank->index;
    struct operation *wanted = start_receive(rank, other, LARGE, 1, 0, 0);
    struct operation *unwanted[] = {
        start_send(rank, other, LARGE, 2, 0, 0),
        start_send(rank, other, LARGE, 3, 0, 0),
        start_send(rank, other, TINY, 2, 0, WEIR_SYNCHRONOUS | WEIR_UNTAGGED),
    };
    await_probe(rank, other, 3, 0, WEIR_CLAIM);
    meet(rank);
    struct operation *send = start_send(rank, other, LARGE, 1, 4, 0);
    CHECK_OK(weir_drain(rank->endpoint));
    meet_idly(rank);
    expect_sent(rank, send);
    expect_message(rank, wanted, other, LARGE, 1, 4);
    for (size_t i = 0; i < COUNT_OF(unwanted); i++)
        expect_failure(rank, unwanted[i], WEIR_ECLOSED);
}

/* The receiver has nothing to drain, and then makes no call. */
static void drained_endpoint_refuses_by_itself(struct rank *rank)
{
    if (rank->index == RECEIVER)
        CHECK_OK(weir_drain(rank->endpoint));
    meet_idly(rank);
    if (rank->index == SENDER)
        expect_failure(rank, start_send(rank, RECEIVER, LARGE, 1, 0, 0), WEIR_ECLOSED);
    meet_idly(rank);
}

static void both_close_with_unreceived_messages(struct rank *rank)
{
    for (size_t i = 0; i < BEYOND_CREDITS; i++)
        inject(rank, !rank->index, BULKY, 1, i);
    meet(rank);
    rank_close(rank);
}

static void outwait(struct rank *rank, bool exits)
{
    if (rank->index == SENDER) {
        for (size_t i = 0; i < BEYOND_CREDITS; i++)
            inject(rank, RECEIVER, BULKY, 1, i);
        meet(rank);
        if (exits) {
            rank_leave(rank);
            exit(EXIT_SUCCESS);
        }
        rank_close(rank);
        return;
    }
    meet(rank);
    sleep(exits ? 2 : 12);
    for (size_t i = 0; i < BEYOND_CREDITS; i++)
        receive_now(rank, SENDER, BULKY, 1, i);
}

static void close_outwaits_a_slow_receiver(struct rank *rank)
{
    outwait(rank, false);
}

static void exit_outwaits_a_slow_receiver(struct rank *rank)
{
    outwait(rank, true);
}

static void be_patient(struct rank *rank, bool has_met)
{
    if (has_met)
        flush(rank, SENDER, RECEIVER);
    if (rank->index == SENDER) {
        meet(rank);
        rank_close(rank);
        meet_idly(rank);
        return;
    }
    struct operation *early =
        has_met ? start_receive(rank, SENDER, LARGE, 1, 0, WEIR_PATIENT) : NULL;
    meet(rank);
    meet_idly(rank);
    struct operation *middle = start_receive(rank, SENDER, TINY, 1, 0, WEIR_PATIENT);
    await_end(rank, SENDER);
    struct operation *late = start_receive(rank, SENDER, LARGE, 1, 0, WEIR_PATIENT);
    struct weir_completion found = {.size = sizeof found};
    CHECK_EQUAL(weir_probe(rank->endpoint, rank->peers[SENDER], 1, 0, WEIR_PATIENT, &found), 0);
    cancel_now(rank, late);
    cancel_now(rank, middle);
    if (early)
        cancel_now(rank, early);
}

static void patient_receive_outlasts_a_close(struct rank *rank)
{
    be_patient(rank, true);
}

static void patient_receive_from_a_stranger_that_closed(struct rank *rank)
{
    be_patient(rank, false);
}

static void death_fails_only_its_groups(struct rank *rank)
{
    if (rank->index != BYSTANDER)
        flush(rank, SENDER, RECEIVER);
    if (rank->index != RECEIVER) {
        meet(rank);
        if (rank->index == SENDER)
            rank_die(rank);
        receive_now(rank, RECEIVER, TINY, 2, 0);
        send_now(rank, RECEIVER, TINY, 1, 5);
        return;
    }
    weir_peer with, without;
    CHECK_OK(weir_group_open(rank->endpoint, rank->peers, 3, &with));
    CHECK_OK(weir_group_open(rank->endpoint, &rank->peers[BYSTANDER], 1, &without));
    struct operation *harmed = receive_from(rank, with, 7),
                     *spared = receive_from(rank, without, 1);
    struct operation *patient = start_receive(rank, SENDER, TINY, 8, 0, WEIR_PATIENT);
    struct operation *same_job = receive_from(rank, WEIR_ANY_IN_JOB, 9);
    meet(rank);
    expect_failure(rank, harmed, WEIR_EPEER);
    expect_failure(rank, patient, WEIR_EPEER);
    expect_failure(rank, same_job, WEIR_EPEER);
    send_now(rank, BYSTANDER, TINY, 2, 0);
    expect_message(rank, spared, BYSTANDER, TINY, 1, 5);
    CHECK_OK(weir_group_close(rank->endpoint, with));
    CHECK_EQUAL(weir_group_close(rank->endpoint, with), WEIR_EINVAL);
    CHECK_EQUAL(weir_receive(rank->endpoint, with, NULL, 0, 0, 0, 0, NULL), WEIR_EINVAL);
    CHECK_EQUAL(weir_send(rank->endpoint, without, NULL, 0, 0, 0, 0, NULL), WEIR_EINVAL);
    CHECK_EQUAL(weir_group_open(rank->endpoint, &without, 1, &with), WEIR_EINVAL);
}

static void death_in_another_job(struct rank *rank)
{
    setenv("PMIX_RANK", rank->index == SENDER ? "41" : "0", 1);
    setenv("PMIX_NAMESPACE", rank->index == SENDER ? "client" : "server", 1);
    CHECK_OK(rank_open(rank));
    flush(rank, SENDER, RECEIVER);
    if (rank->index == SENDER) {
        meet(rank);
        rank_die(rank);
    }
    struct operation *own = receive_from(rank, WEIR_ANY_IN_JOB, 1);
    struct operation *named = start_receive(rank, SENDER, TINY, 1, 0, 0);
    meet(rank);
    const char *reason = finish(rank, named)->reason;
    CHECK(reason && strstr(reason, "rank 41 of another job"), "%s", reason);
    operation_free(named);
    cancel_now(rank, own);
}

const struct scenario closing_scenarios[] = {
    SCENARIO(drain_finishes_sends, 2),
    SCENARIO(both_drain, 2),
    SCENARIO(drained_endpoint_refuses_by_itself, 2, .flags = ONE_CAPACITY),
    SCENARIO(both_close_with_unreceived_messages, 2, .settings = NO_ROOM),
    SCENARIO(close_outwaits_a_slow_receiver, 2, .flags = ONLY_BY_NAME, .settings = NO_ROOM),
    SCENARIO(exit_outwaits_a_slow_receiver, 2, .flags = PROCESSES_ONLY | ONLY_BY_NAME,
             .settings = NO_ROOM),
    SCENARIO(patient_receive_outlasts_a_close, 2),
    SCENARIO(patient_receive_from_a_stranger_that_closed, 2, .flags = ONE_CAPACITY),
    SCENARIO(death_fails_only_its_groups, 3, .flags = PROCESSES_ONLY),
    SCENARIO(death_in_another_job, 2, .flags = PROCESSES_ONLY | OPENS_ITSELF | ONE_CAPACITY),
    {0},
};
