/* Ranks that die, leave or disagree. */
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/collective/running.h"

static void expect_survivors_to_go_on(struct rank *rank, weir_team *team, uint32_t number)
{
    CHECK_THAT(sum_run(rank, team, rank->count, FEW, 0) < 0);
    CHECK_OK(weir_team_free(team));
    team = team_of(rank, rank->count - 1, number);
    CHECK_OK(sum_run(rank, team, rank->count - 1, FEW, 1));
    CHECK_OK(sum_run(rank, team, rank->count - 1, VAST, 2));
}

/* The others stay, so that only the news of the death can end anyone's wait. */
static void a_rank_never_comes(struct rank *rank, bool dies)
{
    const size_t sizes[] = {FEW, MANY, VAST};
    weir_team *teams[COUNT_OF(sizes)];
    struct sum *sums[COUNT_OF(sizes)];
    for (uint32_t i = 0; i < COUNT_OF(sizes); i++)
        teams[i] = team_of(rank, rank->count, i);
    CHECK_OK(sum_run(rank, teams[0], rank->count, FEW, 9));
    meet(rank);
    if (rank->index == rank->count - 1) {
        if (dies)
            rank_die(rank);
        rank_leave(rank);
        rank_close(rank);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        sums[i] = sum_start(rank, teams[i], sizes[i], i);
    for (uint32_t i = 0; i < COUNT_OF(sizes); i++) {
        const int status = sum_await(rank, sums[i]);
        CHECK(status == WEIR_EPEER || status == WEIR_ECLOSED || status == WEIR_EUNREACHABLE,
              "the status is %d", status);
        sum_free(sums[i]);
    }
    meet(rank);
    for (uint32_t i = 0; i < COUNT_OF(sizes); i++)
        expect_survivors_to_go_on(rank, teams[i], i);
}

static void a_rank_is_dead(struct rank *rank)
{
    a_rank_never_comes(rank, true);
}

static void a_rank_has_closed(struct rank *rank)
{
    a_rank_never_comes(rank, false);
}

static void die_now(int signal)
{
    (void)signal;
    kill(getpid(), SIGKILL);
}

/* At any instruction, so also with a claim on another rank's step. */
static void a_rank_dies_midway(struct rank *rank)
{
    weir_team *team = team_of(rank, rank->count, 0);
    CHECK_OK(sum_run(rank, team, rank->count, VAST, 0));
    meet(rank);
    if (rank->index == rank->count - 1) {
        rank_leave(rank);
        signal(SIGALRM, die_now);
        setitimer(ITIMER_REAL,
                  &(struct itimerval){.it_value.tv_usec = 1 + (long)(rank->job->seed % 20000)},
                  NULL);
    }
    int status = WEIR_OK;
    for (uint64_t stamp = 1; !status; stamp++) {
        struct sum *sum = sum_start(rank, team, stamp % 4 ? VAST : FEW, stamp);
        if (rank->index == 0)
            usleep(700);
        CHECK_THAT((status = sum_await(rank, sum)) || sum_is_right(sum, rank->count));
        sum_free(sum);
    }
    CHECK_EQUAL(status, WEIR_EPEER);
    meet(rank);
    expect_survivors_to_go_on(rank, team, 0);
}

/* Its buffers are freed at once, which the sanitizers watch. */
static void closing_drops_collectives(struct rank *rank)
{
    weir_team *team = team_of(rank, rank->count, 0);
    struct sum *sums[] = {sum_start(rank, team, VAST, 1), sum_start(rank, team, MANY, 2),
                          rank->index ? sum_start(rank, team, VAST, 3) : NULL};
    if (rank->index == 0) {
        rank_leave(rank);
        rank_close(rank);
    }
    for (size_t i = 0; i < COUNT_OF(sums) && sums[i]; i++) {
        if (rank->index != 0)
            CHECK_THAT(sum_await(rank, sums[i]) || (i < 2 && sum_is_right(sums[i], rank->count)));
        sum_free(sums[i]);
    }
}

static void lengths_disagree(struct rank *rank)
{
    const size_t sizes[] = {FEW, SOME, VAST};
    weir_team *team = team_of(rank, rank->count, 0);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const size_t words = sizes[i] + (rank->index == 1 ? (size_t)rank->count : 0);
        CHECK_EQUAL(sum_run(rank, team, rank->count, words, i), WEIR_ETRUNCATED);
        CHECK_OK(sum_run(rank, team, rank->count, sizes[i], i));
    }
    struct sum *sum = sum_create(rank, SOME, 5);
    sum->call.input.length -= rank->index == 0 ? sizeof(uint64_t) : 0;
    CHECK_EQUAL(weir_collective_run(team, &sum->call), WEIR_ETRUNCATED);
    sum_free(sum);
}

/* So widely that the ranks choose different algorithms. */
static void algorithms_disagree(struct rank *rank)
{
    const size_t sizes[][2] = {{FEW, VAST}, {VAST, FEW}, {MANY, VAST}};
    for (uint32_t i = 0; i < COUNT_OF(sizes); i++) {
        weir_team *team = team_of(rank, rank->count, i);
        CHECK_EQUAL(sum_run(rank, team, rank->count, sizes[i][rank->index == 1], i),
                    WEIR_ETRUNCATED);
    }
}

const struct scenario failure_scenarios[] = {
    SCENARIO(a_rank_is_dead, 9, PROCESSES_ONLY),
    SCENARIO(a_rank_has_closed, 4),
    SCENARIO(a_rank_dies_midway, 3, PROCESSES_ONLY),
    SCENARIO(closing_drops_collectives, 3),
    SCENARIO(lengths_disagree, 4),
    {"two_lengths_disagree", lengths_disagree, 2, 0, NULL},
    SCENARIO(algorithms_disagree, 4),
    {"two_algorithms_disagree", algorithms_disagree, 2, 0, NULL},
    {0},
};
