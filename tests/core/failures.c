/*
 * Fails each allocation and system call of one rank in turn, from weir_open() to weir_close(). Each
 * rank must finish or get an error with a cause, deliver no wrong data, and give everything back.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>
#include <unistd.h>

#include "tests/core/leftovers.h"
#include "tests/core/sabotage.h"
#include "tests/core/trade.h"

struct outcome {
    struct sabotage sabotage;
    _Atomic int errors; /* read once the ranks have ended */
    pid_t processes[2];
};

static void trade_despite_failures(struct rank *rank)
{
    static struct trade trade;
    struct outcome *outcome = rank->job->argument;
    const size_t descriptors = open_descriptors();
    outcome->processes[rank->index] = getpid();
    trade = (struct trade){.rank = rank, .depth = rank->job->divisor};
    if (rank->index == 0)
        sabotage_set(&outcome->sabotage);
    const int status = rank_open(rank);
    CHECK(!status || strlen(weir_last_error()) > 10, "status %d came with no cause", status);
    if (!status && rank->peers[!rank->index] != WEIR_ANY_PEER)
        trade_round(&trade, 0, ANY_RANK);
    trade_close(&trade);
    sabotage_set(NULL);
    outcome->errors += status || trade.status;
    CHECK_EQUAL(open_descriptors(), descriptors);
    CHECK_EQUAL(segments_attached(), 0);
}

static void fail_in_turn(const char *settings, int capacity, unsigned depth, long count)
{
    const struct scenario scenario = {"failures", trade_despite_failures, 2, OPENS_ITSELF,
                                      settings};
    struct outcome *outcome = allocate_shared(sizeof *outcome);
    const struct job job = {&scenario,     capacity,    .divisor = depth,
                            .seconds = 30, test_seed(), outcome};
    long first = 0, noticed = 0;
    do {
        *outcome = (struct outcome){.sabotage = {++first, count, 0, NULL}};
        if (job_run(&job) != JOB_PASSED)
            fail_msg("with %ld failures from call %ld on, which was %s()", count, first,
                     outcome->sabotage.victim ? outcome->sabotage.victim : "none");
        for (size_t i = 0; i < COUNT_OF(outcome->processes); i++)
            assert_int_equal(segments_made_by(outcome->processes[i]), 0);
        noticed += outcome->errors > 0;
    } while (outcome->sabotage.victim);
    print_message("%ld calls failed in turn; %ld ended in an error\n", first - 1, noticed);
    assert_int_equal(outcome->errors, 0);
    assert_true(noticed >= 10);
}

static void each_call_fails_alone(void **state)
{
    (void)state;
    fail_in_turn(NULL, DEFAULT_CAPACITY, 0, 1);
}

/* Enough messages to fill a ring, and to make the pool of requests and the host's lists grow. */
static void each_call_fails_under_deep_queues(void **state)
{
    (void)state;
    fail_in_turn("single_copy=off", 1, 170, 1);
}

/* The way out of a failure must need nothing that can fail. */
static void everything_fails_from_each_call_on(void **state)
{
    (void)state;
    fail_in_turn(NULL, 1, 0, INT32_MAX);
}

int main(int count, char **arguments)
{
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_call_fails_alone),
        cmocka_unit_test(each_call_fails_under_deep_queues),
        cmocka_unit_test(everything_fails_from_each_call_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
