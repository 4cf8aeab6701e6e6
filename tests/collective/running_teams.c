/* Teams and plans: what keeps their messages apart, and what their calls refuse. */
#include <pthread.h>

#include "tests/collective/running.h"

static const size_t SIZES[] = {FEW, VAST / 4, SOME, MANY};

static void wildcards_see_nothing(struct rank *rank)
{
    weir_team *team = team_of(rank, rank->count, 0);
    struct weir_completion found = {.size = sizeof found};
    for (uint32_t stream = 0; stream <= WEIR_UNTAGGED; stream += WEIR_UNTAGGED)
        CHECK_OK(weir_receive(rank->endpoint, WEIR_ANY_PEER, NULL, 0, 0, UINT64_MAX, stream, rank));
    for (size_t i = 0; i < COUNT_OF(SIZES); i++)
        CHECK_OK(sum_run(rank, team, rank->count, SIZES[i], i));
    for (int stream = 0; stream < 2; stream++) {
        CHECK_OK(weir_cancel(rank->endpoint, rank));
        while (!weir_poll(rank->endpoint, &found, 1)) {
        }
        CHECK_EQUAL(found.status, WEIR_ECANCELLED);
    }
}

/* More large ones than the room has slots, and a rank that starts late so that they pile up. */
static void many_in_flight(struct rank *rank)
{
    struct sum *sums[160];
    weir_team *team = team_of(rank, rank->count, 0);
    if (rank->index == 0)
        meet_idly(rank);
    for (size_t i = 0; i < COUNT_OF(sums); i++)
        sums[i] = sum_start(rank, team, SIZES[i % 3 ? 1 : i % COUNT_OF(SIZES)], i);
    CHECK_OK(weir_team_free(team));
    if (rank->index != 0)
        meet_idly(rank);
    for (size_t i = COUNT_OF(sums); i-- > 0;)
        sum_finish(rank, sums[i], rank->count);
}

static void plans_start_in_any_order(struct rank *rank)
{
    enum { PLANS = 8 };
    struct sum *sums[PLANS];
    weir_plan *plans[PLANS];
    weir_team *team = team_of(rank, rank->count, 0);
    for (size_t i = 0; i < PLANS; i++) {
        sums[i] = sum_create(rank, SIZES[i / 2], 0);
        CHECK_OK(weir_plan_create(team, &sums[i]->call, &plans[i]));
    }
    for (size_t round = 0; round < 6; round++) {
        for (size_t turn = 0; turn < PLANS; turn++) {
            const size_t i = (turn * (2 * (size_t)rank->index + 1) + round * rank->index) % PLANS;
            sum_fill(rank, sums[i], round * PLANS + i);
            CHECK_OK(weir_plan_start(plans[i], 0, sums[i]));
            if (round == 5)
                CHECK_OK(weir_plan_free(plans[i]));
        }
        CHECK_OK(sum_run(rank, team, rank->count, FEW, round));
        for (size_t i = 0; i < PLANS; i++)
            CHECK_THAT(!sum_await(rank, sums[i]) && sum_is_right(sums[i], rank->count));
    }
    for (size_t i = 0; i < PLANS; i++)
        sum_free(sums[i]);
}

/* The root never waits, so it is many teams ahead. */
static void numbers_are_reused(struct rank *rank)
{
    for (uint64_t round = 1; round <= 300; round++) {
        const int ranks = rank->count - (int)(round % 2);
        if (rank->index >= ranks)
            continue;
        uint64_t word = rank->index == 0 ? round : 0;
        weir_team *team = team_of(rank, ranks, 7);
        CHECK_OK(weir_collective_run(
            team, &(struct weir_collective){.size = sizeof(struct weir_collective),
                                            .kind = WEIR_BROADCAST,
                                            .output = {.base = &word, .length = sizeof word}}));
        CHECK_EQUAL(word, round);
        CHECK_OK(weir_team_free(team));
    }
}

/* The other rank's message is in the ring by then. */
static void a_start_may_end_at_once(struct rank *rank)
{
    weir_team *team = team_of(rank, 2, 0);
    unsigned ended = 0;
    CHECK_OK(sum_run(rank, team, 2, FEW, 0));
    for (uint64_t stamp = 1; stamp <= 8; stamp++) {
        struct sum *sum = sum_create(rank, SOME, stamp);
        if (rank->index == 1)
            meet_idly(rank);
        const int status = weir_collective_start(team, &sum->call, WEIR_MAY_END, sum);
        if (rank->index == 0)
            meet_idly(rank);
        CHECK_THAT(status >= 0);
        ended += sum->ended = status == WEIR_ENDED;
        sum_finish(rank, sum, 2);
        meet_idly(rank);
    }
    CHECK_THAT(ended || rank->index == 0 || !setting_is("TRANSPORT", "auto", "auto"));
    CHECK_EQUAL(weir_poll(rank->endpoint,
                          &(struct weir_completion){.size = sizeof(struct weir_completion)}, 1),
                0);
}

/* As the MPI libraries add, so that a program's results keep their last bits. */
static void short_sums_go_in_pairs(struct rank *rank)
{
    enum { MOST = 8, NUMBERS = 16 };
    uint64_t random = rank->job->seed;
    /* Between nodes, the order is theirs only for a power of two. */
    const bool one_node = setting_is("TRANSPORT", "auto", "auto");
    for (int ranks = MOST; ranks > 2 && rank->index < ranks; ranks -= one_node ? 1 : ranks / 2) {
        double terms[MOST][NUMBERS], sums[NUMBERS];
        for (int i = 0; i < ranks * NUMBERS; i++)
            terms[i / NUMBERS][i % NUMBERS] = 1 / (1 + (double)random_below(&random, 1000));
        const struct weir_collective call = {.size = sizeof call,
                                             .kind = WEIR_ALLREDUCE,
                                             .operation = WEIR_SUM,
                                             .type = WEIR_DOUBLE,
                                             .input = {terms[rank->index], .length = sizeof sums},
                                             .output = {sums, .length = sizeof sums}};
        CHECK_OK(weir_collective_run(team_of(rank, ranks, (uint32_t)ranks), &call));
        const size_t core = ranks == 8 ? 8 : ranks >= 4 ? 4 : 2, extra = (size_t)ranks - core;
        for (size_t n = 0; n < NUMBERS; n++) {
            double v[MOST] = {0};
            for (size_t i = 0; i < core; i++)
                v[i] = i < extra ? terms[2 * i][n] + terms[2 * i + 1][n] : terms[i + extra][n];
            CHECK_THAT(sums[n] ==
                       ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7])));
        }
    }
}

struct lane {
    struct rank *rank;
    weir_team *team;
};

static void *run_lane(void *argument)
{
    const struct lane *lane = argument;
    for (size_t i = 0; i < 24; i++)
        CHECK_OK(sum_run(lane->rank, lane->team, lane->rank->count, SIZES[i % COUNT_OF(SIZES)], i));
    return NULL;
}

static void a_team_for_each_thread(struct rank *rank)
{
    struct lane lanes[3];
    pthread_t threads[COUNT_OF(lanes)];
    for (uint32_t i = 0; i < COUNT_OF(lanes); i++) {
        lanes[i] = (struct lane){rank, team_of(rank, rank->count, i)};
        CHECK_OK(pthread_create(&threads[i], NULL, run_lane, &lanes[i]));
    }
    for (size_t i = 0; i < COUNT_OF(lanes); i++)
        pthread_join(threads[i], NULL);
}

static void refuse_teams(struct rank *rank)
{
    const weir_peer own = rank->peers[rank->index], other = rank->peers[!rank->index];
    const weir_peer lists[][2] = {{own, own}, {own, 1000}, {other, other}};
    struct weir_team_options options = {.size = sizeof options, .ranks = 2};
    weir_team *team = NULL;
    CHECK_EQUAL(weir_team_create(rank->endpoint, &options, &team), WEIR_EINVAL);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        options.peers = lists[i];
        options.ranks = i == 2 ? 1 : 2;
        CHECK_EQUAL(weir_team_create(rank->endpoint, &options, &team), WEIR_EINVAL);
    }
    CHECK_EQUAL(weir_team_create(rank->endpoint, NULL, &team), WEIR_EINVAL);
    CHECK_EQUAL(weir_team_free(NULL), WEIR_EINVAL);
    CHECK_EQUAL(weir_plan_start(NULL, 0, NULL), WEIR_EINVAL);
}

/* Only one rank makes them, so none may count as a call. */
static void refuse_calls(weir_team *team, const struct sum *sum)
{
    struct weir_collective bad[11];
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        bad[i] = sum->call;
    bad[0].size = 8;
    bad[1].kind = 99;
    bad[2].flags = WEIR_VARYING;
    bad[3].operation = WEIR_REPLACE;
    bad[4].input.length = bad[4].output.length = 7;
    bad[5].output.base = NULL;
    bad[6].input.length = bad[6].output.length = SIZE_MAX - 7;
    bad[7].kind = bad[8].kind = WEIR_REDUCE;
    bad[7].root = 2;
    bad[8].root = 1;
    bad[8].flags = WEIR_IN_PLACE;
    bad[9].kind = bad[10].kind = WEIR_NEIGHBOR_ALLGATHER;
    bad[9].source_count = bad[10].source_count = 1;
    bad[10].sources = (const uint32_t[]){2};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK(weir_collective_run(team, &bad[i]) == WEIR_EINVAL, "bad call %zu was taken", i);
    CHECK_EQUAL(weir_collective_start(team, &sum->call, WEIR_INJECT, NULL), WEIR_EINVAL);
}

static void bad_arguments(struct rank *rank)
{
    weir_team *team = team_of(rank, 2, 0);
    struct sum *sum = sum_create(rank, FEW, 1);
    weir_plan *plan = NULL;
    refuse_teams(rank);
    CHECK_OK(weir_plan_create(team, &sum->call, &plan));
    if (rank->index == 0) {
        refuse_calls(team, sum);
        CHECK_OK(weir_plan_start(plan, 0, sum));
        CHECK_EQUAL(weir_plan_start(plan, 0, sum), WEIR_EINVAL);
    }
    CHECK_OK(sum_run(rank, team, 2, FEW, 2));
    if (rank->index == 1)
        CHECK_OK(weir_plan_start(plan, 0, sum));
    sum_finish(rank, sum, 2);
}

const struct scenario team_scenarios[] = {
    SCENARIO(wildcards_see_nothing, 3),
    SCENARIO(many_in_flight, 3),
    SCENARIO(plans_start_in_any_order, 4),
    SCENARIO(numbers_are_reused, 4),
    SCENARIO(a_start_may_end_at_once, 2),
    SCENARIO(a_team_for_each_thread, 2, THREAD_SAFE),
    SCENARIO(short_sums_go_in_pairs, 8),
    SCENARIO(bad_arguments, 2),
    {0},
};
