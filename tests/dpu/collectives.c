/* A job that hangs here has failed. */
#include "tests/dpu/collectives.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "host/wire/schedules.h"

/* In words: a cache line, and many chunks with a short last. */
enum { FEW = 3, VAST = 20001 };

static const char *const ONE_DAEMON[] = {"", NULL};
static const char *const THREE_LCORES[] = {"--lcores 2", "", NULL};

static void run_each_kind(struct rank *rank, weir_team *team, int ranks, uint64_t stamp)
{
    for (size_t i = 0; i < 2 * (size_t)TRIAL_KINDS; i++) {
        struct trial *trial = trial_create(rank, ranks, trial_kinds[i / 2], i % 2 ? VAST : FEW);
        trial_start(trial, team, stamp + i);
        trial_finish(rank, trial);
        trial_free(trial);
    }
}

static void resume_when_done(struct rank *rank, int ranks, uint64_t collectives)
{
    for (int other = 0; other < ranks; other++)
        while (!is_stopped(rank_process(rank, other)))
            usleep(500);
    while (daemons_count("dpu_collectives") < collectives)
        usleep(2000);
    for (int other = 0; other < ranks; other++)
        CHECK_OK(kill(rank_process(rank, other), SIGCONT));
}

/* A stopped process has no service thread either. The last rank is no member, and resumes them. */
static void stopped_ranks(struct rank *rank, const char *const *daemons, const char *homes)
{
    open_with_daemons(rank, daemons, homes);
    const int ranks = rank->count - 1;
    if (!can_attach(rank_process(rank, !rank->index)))
        rank_skip("cross-memory attach is refused");
    weir_team *team = rank->index < ranks ? team_of(rank, ranks, 0) : NULL;
    uint64_t each = 0;
    for (size_t i = 0; i < 4 * (size_t)TRIAL_KINDS; i++) {
        struct trial *trial = trial_create(rank, ranks, trial_kinds[i / 4], i % 2 ? VAST : FEW);
        if (team && i % 4 >= 2)
            CHECK_OK(weir_plan_create(team, &trial->call, &trial->plan));
        /* The first call may have to connect. */
        if (team) {
            trial_start(trial, team, 2 * i);
            trial_finish(rank, trial);
        }
        meet(rank);
        each += 2;
        if (team) {
            trial_start(trial, team, 2 * i + 1);
            raise(SIGSTOP);
            CHECK_THAT(trial_is_right(trial));
            trial_finish(rank, trial);
            CHECK_EQUAL(counter_of(rank, "dpu_collectives"), each);
        } else {
            resume_when_done(rank, ranks, each * (uint64_t)ranks);
        }
        trial_free(trial);
    }
    /* Each call has used its schedule twice. */
    CHECK_EQUAL(2 * daemons_count("schedules"), each * (uint64_t)ranks);
    close_with_daemons(rank);
}

static void stopped_on_one_lcore(struct rank *rank)
{
    stopped_ranks(rank, ONE_DAEMON, "000-");
}

static void stopped_on_three_lcores(struct rank *rank)
{
    stopped_ranks(rank, THREE_LCORES, "0101-");
}

/* Sums of doubles of all magnitudes, whose last bits depend on the order. */
static void the_bits_are_the_hosts(struct rank *rank)
{
    open_with_daemons(rank, THREE_LCORES, "01001");
    weir_team *team = team_of(rank, rank->count, 0);
    const size_t sizes[] = {FEW, 700, VAST};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct trial *trial = trial_create(rank, rank->count, WEIR_ALLREDUCE, sizes[i]);
        const size_t bytes = sizes[i] * sizeof(double);
        double *input = allocate(sizes[i], sizeof *input), *on_host = allocate(1, bytes);
        for (size_t j = 0; j < sizes[i]; j++)
            input[j] = (double)random_next(&rank->random) /
                       (double)(UINT64_C(3) << random_below(&rank->random, 40));
        trial->call.type = WEIR_DOUBLE;
        trial->call.input.base = input;
        CHECK_OK(weir_collective_run(team, &trial->call));
        memcpy(on_host, trial->output, bytes);
        memset(trial->output, 0, bytes);
        trial_start(trial, team, i);
        CHECK_OK(trial_await(rank, trial));
        CHECK_THAT(memcmp((void *)on_host, trial->output, bytes) == 0);
        CHECK_EQUAL(counter_of(rank, "dpu_collectives"), i + 1);
        free(on_host);
        free(input);
        trial_free(trial);
    }
    close_with_daemons(rank);
}

/* A type that the daemon lacks stays on the host, and a root's buffer may be read-only. */
static void odd_types_and_buffers(struct rank *rank)
{
    open_with_daemons(rank, ONE_DAEMON, "000");
    weir_team *team = team_of(rank, rank->count, 0);
    struct trial *trial = trial_create(rank, rank->count, WEIR_ALLREDUCE, FEW);
    long double one = 1.5L, sum = 0;
    trial->call.type = WEIR_LONG_DOUBLE;
    trial->call.input = (struct weir_blocks){.base = &one, .length = sizeof one};
    trial->call.output = (struct weir_blocks){.base = &sum, .length = sizeof sum};
    trial_start(trial, team, 0);
    CHECK_OK(trial_await(rank, trial));
    CHECK_THAT(sum == one * rank->count && !counter_of(rank, "dpu_collectives"));
    trial_free(trial);

    const size_t bytes = VAST * sizeof(uint64_t);
    trial = trial_create(rank, rank->count, WEIR_BROADCAST, VAST);
    void *fixed = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK_THAT(fixed != MAP_FAILED);
    trial_fill(trial, 1);
    CHECK_OK(mprotect(memcpy(fixed, trial->output, bytes), bytes, PROT_READ));
    if (rank->index == 0)
        trial->call.output.base = fixed;
    trial_start(trial, team, 1);
    trial_finish(rank, trial);
    CHECK_EQUAL(counter_of(rank, "dpu_collectives"), 1);
    munmap(fixed, bytes);
    trial_free(trial);
    close_with_daemons(rank);
}

/* One rank has no daemon and one keeps its collectives. Nobody calls until the result is there. */
static void hosts_and_daemons_mix(struct rank *rank)
{
    if (rank->index == 1)
        setenv("WEIR_DPU_COLLECTIVES", "off", true);
    open_with_daemons(rank, THREE_LCORES, "0100-");
    for (int ranks = rank->count - 1; ranks <= rank->count; ranks++) {
        weir_team *team = rank->index < ranks ? team_of(rank, ranks, 0) : NULL;
        for (size_t i = 0; team && i < TRIAL_KINDS; i++) {
            struct trial *trial = trial_create(rank, ranks, trial_kinds[i], VAST);
            trial_start(trial, team, i);
            while (!trial_is_right(trial))
                usleep(500);
            trial_finish(rank, trial);
            trial_free(trial);
        }
        if (team)
            run_each_kind(rank, team, ranks, 10);
        if (ranks < rank->count)
            CHECK_EQUAL(counter_of(rank, "dpu_collectives"),
                        team && rank->index != 1 ? 3 * TRIAL_KINDS : 0);
    }
    close_with_daemons(rank);
}

/* The root has sent its data and freed its team before any daemon asks. It then makes no call. */
static void a_blocking_root_has_gone_ahead(struct rank *rank)
{
    open_with_daemons(rank, THREE_LCORES, "010");
    for (uint64_t stamp = 0; stamp < 2; stamp++) {
        weir_team *team = team_of(rank, rank->count, 0);
        struct trial *trial = trial_create(rank, rank->count, WEIR_BROADCAST, FEW);
        if (rank->index == 0) {
            trial_fill(trial, stamp);
            CHECK_OK(weir_collective_run(team, &trial->call));
            CHECK_OK(weir_team_free(team));
        }
        meet(rank);
        if (rank->index != 0) {
            trial_start(trial, team, stamp);
            trial_finish(rank, trial);
            CHECK_OK(weir_team_free(team));
        }
        meet_idly(rank);
        trial_free(trial);
    }
    close_with_daemons(rank);
}

/* The root of each broadcast is early for the next team, whose first call has the same tag. */
static void tags_come_back(struct rank *rank)
{
    open_with_daemons(rank, THREE_LCORES, "0101");
    struct trial *trial = trial_create(rank, rank->count, WEIR_BROADCAST, FEW);
    for (uint64_t stamp = 0; stamp < scaled(rank, 60); stamp++) {
        weir_team *team = team_of(rank, rank->count, 0);
        if (stamp % 2)
            CHECK_OK(weir_plan_create(team, &trial->call, &trial->plan));
        for (uint64_t start = 0; start <= 2 * (stamp % 2); start++) {
            if (!random_below(&rank->random, 4))
                usleep(1000);
            trial_fill(trial, 3 * stamp + start);
            if ((trial->ended = !trial->plan && random_below(&rank->random, 2)))
                trial->status = weir_collective_run(team, &trial->call);
            else
                trial_start(trial, team, trial->stamp);
            trial_finish(rank, trial);
        }
        if (trial->plan)
            CHECK_OK(weir_plan_free(trial->plan));
        trial->plan = NULL;
        CHECK_OK(weir_team_free(team));
    }
    trial_free(trial);
    close_with_daemons(rank);
}

/* Rank 0 comes late, so that the others have more under way than the daemon holds. */
static void more_runs_than_plans(struct rank *rank)
{
    open_with_daemons(rank, THREE_LCORES, "010");
    weir_team *team = team_of(rank, rank->count, 0);
    struct trial *trials[MOST_PLANS + 8];
    if (rank->index == 0)
        meet(rank);
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        trials[i] = trial_create(rank, rank->count, trial_kinds[i % TRIAL_KINDS], 1 + i);
        trial_start(trials[i], team, i);
    }
    if (rank->index != 0)
        meet(rank);
    for (size_t i = 0; i < COUNT_OF(trials); i++)
        trial_finish(rank, trials[i]);
    for (size_t i = 0; i < COUNT_OF(trials); i++)
        trial_free(trials[i]);
    if (rank->index != 0)
        CHECK_EQUAL(counter_of(rank, "dpu_collectives"), MOST_PLANS);
    const uint64_t before = counter_of(rank, "dpu_collectives");
    run_each_kind(rank, team, rank->count, 100);
    CHECK_EQUAL(counter_of(rank, "dpu_collectives") - before, 2 * TRIAL_KINDS);
    close_with_daemons(rank);
}

/* The second daemon's user has room for an engine and some plans, but not for a reduction. */
static void a_quota_is_used_up(struct rank *rank)
{
    open_with_daemons(rank, (const char *[]){"", "--memory 16M --user-share 1", NULL}, "010");
    weir_team *team = team_of(rank, rank->count, 0);
    run_each_kind(rank, team, rank->count, 0);
    CHECK_EQUAL(counter_of(rank, "dpu_collectives"), 2 * (TRIAL_KINDS - (rank->index == 1)));
    meet(rank);
    CHECK_EQUAL(daemons_count("refused_collectives"), 2);
    close_with_daemons(rank);
}

static void expect_failure(struct rank *rank, struct trial *trial, int status, const char *word)
{
    CHECK(trial_await(rank, trial) == status && strstr(trial->reason, word),
          "the status is %d, and the reason \"%s\"", trial->status, trial->reason);
}

static void calls_disagree(struct rank *rank)
{
    open_with_daemons(rank, THREE_LCORES, "0101");
    weir_team *team = team_of(rank, rank->count, 0);
    for (size_t i = 0; i < 2; i++) {
        struct trial *trial =
            trial_create(rank, rank->count, WEIR_ALLREDUCE,
                         (i ? VAST : FEW) + (rank->index == 1 ? (size_t)rank->count : 0));
        trial_start(trial, team, i);
        expect_failure(rank, trial, WEIR_ETRUNCATED, "lengths of a collective disagree");
        CHECK_THAT(!trial->output[trial->words]);
        trial_free(trial);
    }
    run_each_kind(rank, team, rank->count, 2);
    struct trial *trial =
        trial_create(rank, rank->count, rank->index == 2 ? WEIR_ALLGATHER : WEIR_ALLTOALL, VAST);
    meet(rank);
    trial_start(trial, team, 20);
    CHECK_EQUAL(trial_await(rank, trial), WEIR_ETRUNCATED);
    trial_free(trial);
    close_with_daemons(rank);
}

static void die_now(int signal)
{
    (void)signal;
    kill(getpid(), SIGKILL);
}

/* The survivors free their buffers at once, and their daemons still serve them. */
static void a_rank_dies_midway(struct rank *rank)
{
    open_with_daemons(rank, THREE_LCORES, "0101");
    weir_team *team = team_of(rank, rank->count, 0);
    run_each_kind(rank, team, rank->count, 0);
    meet(rank);
    if (rank->index == rank->count - 1) {
        rank_leave(rank);
        signal(SIGALRM, die_now);
        setitimer(ITIMER_REAL,
                  &(struct itimerval){.it_value.tv_usec = 1 + (long)(rank->job->seed % 20000)},
                  NULL);
    }
    for (uint64_t stamp = 0, failed = false; !failed; stamp++) {
        struct trial *trial = trial_create(rank, rank->count, trial_kinds[stamp % 4], VAST);
        trial_start(trial, team, stamp);
        if ((failed = trial_await(rank, trial)))
            expect_failure(rank, trial, WEIR_EPEER, "peer ");
        else
            CHECK_THAT(trial_is_right(trial));
        trial_free(trial);
    }
    const uint64_t before = counter_of(rank, "dpu_collectives");
    run_each_kind(rank, team_of(rank, rank->count - 1, 0), rank->count - 1, 0);
    CHECK_EQUAL(counter_of(rank, "dpu_collectives") - before, 2 * TRIAL_KINDS);
    close_with_daemons(rank);
}

/* Rank 0 never starts, so the others' runs are under way, with some pairs that have met. */
static void a_daemon_dies(struct rank *rank)
{
    open_with_daemons(rank, (const char *[]){"", "", NULL}, "0011");
    weir_team *team = team_of(rank, rank->count, 0);
    run_each_kind(rank, team, rank->count, 0);
    struct trial *trial = trial_create(rank, rank->count, WEIR_ALLREDUCE, VAST);
    if (rank->index != 0)
        trial_start(trial, team, 20);
    meet(rank);
    if (rank->index == 0)
        daemon_kill(1);
    else if (rank->index == 1)
        expect_failure(rank, trial, WEIR_EPEER, "peer ");
    else /* unless rank 1 has heard of it first */
        CHECK_THAT(trial_await(rank, trial) == WEIR_EPEER ||
                   (trial->status == WEIR_EENGINE && strstr(trial->reason, "weir-dpu")));
    trial_free(trial);
    if (rank->index >= 2)
        rank_close(rank);
    else
        run_each_kind(rank, team_of(rank, 2, 0), 2, 30);
    close_with_daemons(rank);
}

/* Its buffers are freed at once, which the sanitizers and the model of the card watch. */
static void a_rank_closes_midway(struct rank *rank)
{
    open_with_daemons(rank, THREE_LCORES, "0101");
    weir_team *team = team_of(rank, rank->count, 0);
    struct trial *trial = trial_create(rank, rank->count, WEIR_ALLREDUCE, VAST);
    if (rank->index != 0)
        trial_start(trial, team, 0);
    if (rank->index == rank->count - 1)
        rank_close(rank);
    else if (rank->index != 0)
        CHECK_THAT(trial_await(rank, trial) == WEIR_ECLOSED || trial->status == WEIR_EPEER);
    trial_free(trial);
    if (rank->endpoint)
        run_each_kind(rank, team_of(rank, rank->count - 1, 0), rank->count - 1, 1);
    close_with_daemons(rank);
}

int main(int count, char **arguments)
{
    enum { OWN = OPENS_ITSELF | PROCESSES_ONLY };
    static const struct scenario scenarios[] = {
        SCENARIO(stopped_on_one_lcore, 4, OWN),
        SCENARIO(stopped_on_three_lcores, 5, OWN),
        SCENARIO(the_bits_are_the_hosts, 5, OWN),
        SCENARIO(odd_types_and_buffers, 3, OWN),
        SCENARIO(hosts_and_daemons_mix, 5, OWN),
        SCENARIO(a_blocking_root_has_gone_ahead, 3, OWN),
        SCENARIO(tags_come_back, 4, OWN),
        SCENARIO(more_runs_than_plans, 3, OWN),
        SCENARIO(a_quota_is_used_up, 3, OWN, "posted=4,unexpected=4"),
        SCENARIO(calls_disagree, 4, OWN),
        SCENARIO(a_rank_dies_midway, 4, OWN),
        SCENARIO(a_daemon_dies, 4, OWN),
        SCENARIO(a_rank_closes_midway, 4, OWN),
        {0},
    };
    return run_scenarios((const struct scenario *const[]){scenarios, NULL}, count, arguments);
}
