/* Collectives go on while ranks make no call. A job that hangs here has failed. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/collective/running.h"

static const size_t SIZES[] = {FEW, SOME, MANY, VAST};

static void everyone_sleeps(struct rank *rank)
{
    weir_team *team = team_of(rank, rank->count, 0);
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        struct sum *sum = sum_start(rank, team, SIZES[i], i);
        while (!sum_is_right(sum, rank->count))
            usleep(500);
        meet_idly(rank);
        sum_finish(rank, sum, rank->count);
    }
    CHECK_EQUAL(counter_of(rank, "collectives"), COUNT_OF(SIZES));
}

static void one_sleeps(struct rank *rank)
{
    weir_team *team = team_of(rank, rank->count, 0);
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        const bool sleeps = (size_t)rank->index == i % (size_t)rank->count;
        struct sum *sum = sum_start(rank, team, SIZES[i], i);
        if (!sleeps)
            CHECK_OK(sum_await(rank, sum));
        meet_idly(rank);
        sum_finish(rank, sum, rank->count);
    }
}

/* A stopped process has no service thread either, so only the other rank can do its steps. */
static void a_waiting_rank_does_the_steps(struct rank *rank)
{
    const pid_t other = rank_process(rank, !rank->index);
    if (!can_attach(other))
        rank_skip("cross-memory attach is refused");
    weir_team *team = team_of(rank, 2, 0);
    CHECK_OK(sum_run(rank, team, 2, VAST, 1));
    meet(rank);
    if (rank->index == 0) {
        struct sum *sum = sum_start(rank, team, VAST, 2);
        raise(SIGSTOP);
        sum_finish(rank, sum, 2);
    } else {
        while (!is_stopped(other))
            usleep(500);
        CHECK_OK(sum_run(rank, team, 2, VAST, 2));
        kill(other, SIGCONT);
    }
}

static void drain_waits_for_collectives(struct rank *rank)
{
    weir_team *team = team_of(rank, rank->count, 0);
    struct sum *small = sum_start(rank, team, FEW, 1), *large = sum_start(rank, team, VAST, 2);
    CHECK_OK(weir_drain(rank->endpoint));
    CHECK_THAT(sum_is_right(small, rank->count) && sum_is_right(large, rank->count));
    sum_finish(rank, small, rank->count);
    sum_finish(rank, large, rank->count);
    CHECK_OK(sum_run(rank, team, rank->count, MANY, 3));
}

const struct scenario progress_scenarios[] = {
    SCENARIO(everyone_sleeps, 5),
    {"everyone_sleeps_in_two_copies", everyone_sleeps, 3, THREAD_SAFE, "single_copy=off"},
    SCENARIO(one_sleeps, 4),
    SCENARIO(a_waiting_rank_does_the_steps, 2, PROCESSES_ONLY | NOT_OVER_RDMA),
    SCENARIO(drain_waits_for_collectives, 3),
    {0},
};
