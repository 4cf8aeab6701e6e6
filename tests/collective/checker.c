/*
 * Collectives drawn from a seed, against plain loops. Each runs twice, in forms and among others
 * that are drawn too, and must give the same bits both times.
 */
#include <stdlib.h>
#include <string.h>

#include "tests/collective/placed.h"
#include "tests/conformance/runner.h"

enum { BATCHES = 60, LARGEST_BATCH = 5, RUNS = 2, MOST_BYTES = 600 * KIB };

struct trial {
    struct example example;
    uint32_t rank; /* in the team */
    struct placed sides[2];
    struct weir_collective call;
    weir_plan *plan;
    bool under_way;
    uint64_t digest; /* of the result */
};

static _Thread_local uint32_t node_offset;

uint32_t __real_shm_node(void); /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */
uint32_t __wrap_shm_node(void); /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */
uint32_t __wrap_shm_node(void)  /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */
{
    return __real_shm_node() + node_offset;
}

/* Whatever this machine is like, the ranks of a pair come to every pair of verdicts on it. */
static _Thread_local uint64_t verdicts;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*) */
bool __wrap_shm_would_stream(void *connection);
bool __wrap_shm_would_stream(void *connection)
{
    (void)connection;
    return random_below(&verdicts, 3) > 0;
}

bool __wrap_idle_is_taking_turns(void);
bool __wrap_idle_is_taking_turns(void)
{
    return !random_below(&verdicts, 8);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

/* Around each length at which something is done another way. */
static size_t draw_block(uint64_t *random, uint32_t kind, uint32_t ranks)
{
    static const size_t lengths[] = {0,    8,    8,    32,    256,   700,   2048,
                                     4096, 8192, 8192, 20000, 32768, 70000, 300000};
    const size_t near = lengths[random_below(random, COUNT_OF(lengths))];
    const size_t length = near - smaller(near, random_below(random, 2) * 8) +
                          (random_below(random, 2) ? 0 : random_below(random, 20));
    return smaller(length, MOST_BYTES / (kind <= WEIR_ALLREDUCE ? 1 : ranks));
}

static void prepare(struct trial *trial, uint64_t *shared, uint64_t *own, uint32_t ranks)
{
    const uint32_t kind = 1 + (uint32_t)random_below(shared, KINDS);
    const struct example *example = &trial->example;
    trial->example = example_draw(shared, kind, ranks, draw_block(shared, kind, ranks));
    trial->sides[INPUT] = placed_draw(own, example, trial->rank, INPUT);
    trial->sides[OUTPUT] = placed_draw(own, example, trial->rank, OUTPUT);
    struct weir_collective *call = &trial->call;
    *call = (struct weir_collective){
        .size = sizeof *call,
        .kind = kind,
        .flags = (example->varying ? WEIR_VARYING : 0) |
                 (example_in_place(example, trial->rank) ? WEIR_IN_PLACE : 0),
        .root = example->root,
        .operation = example->operation,
        .type = example->type,
        .input = trial->sides[INPUT].blocks,
        .output = trial->sides[OUTPUT].blocks};
    call->destinations = example_neighbors(example, trial->rank, INPUT, &call->destination_count);
    call->sources = example_neighbors(example, trial->rank, OUTPUT, &call->source_count);
}

static void discard(struct trial *trial)
{
    if (trial->plan)
        CHECK_OK(weir_plan_free(trial->plan));
    free((void *)trial->call.sources);
    free((void *)trial->call.destinations);
    placed_free(&trial->sides[INPUT]);
    placed_free(&trial->sides[OUTPUT]);
    example_free(&trial->example);
}

static bool is_in_place(const struct trial *trial, uint32_t kind)
{
    return trial->call.flags & WEIR_IN_PLACE && trial->call.kind == kind;
}

static void fill(struct trial *trial)
{
    const struct example *example = &trial->example;
    const bool broadcasts = example->kind == WEIR_BROADCAST && trial->rank == example->root;
    const bool gathers = is_in_place(trial, WEIR_GATHER) || is_in_place(trial, WEIR_ALLGATHER);
    const bool in_output = broadcasts || gathers || is_in_place(trial, WEIR_REDUCE) ||
                           is_in_place(trial, WEIR_ALLREDUCE) || is_in_place(trial, WEIR_ALLTOALL);
    for (uint32_t i = 0; i < trial->sides[INPUT].count + broadcasts; i++) {
        const size_t length = example_length(example, trial->rank, INPUT, i);
        uint8_t *bytes = allocate(length + 1, 1);
        example_fill(example, trial->rank, i, bytes);
        placed_write(&trial->sides[in_output], gathers ? trial->rank : i, bytes, length);
        free(bytes);
    }
}

#define EXPECT(condition, what)                                                                    \
    CHECK(condition, "%s: %s, in block %u of the team's rank %u", example_name(example), what, i,  \
          trial->rank)

static void check_input(const struct trial *trial)
{
    const struct example *example = &trial->example;
    const struct placed *input = &trial->sides[INPUT];
    if (trial->call.flags & WEIR_IN_PLACE && example->kind != WEIR_SCATTER)
        return;
    for (uint32_t i = 0; i < input->count; i++) {
        const size_t length = input->lengths[i];
        uint8_t *bytes = allocate(2 * length + 1, 1);
        placed_read(input, i, bytes, length);
        example_fill(example, trial->rank, i, bytes + length);
        EXPECT(memcmp(bytes, bytes + length, length) == 0, "the input has changed");
        free(bytes);
    }
}

/* Returns a digest of the result, and leaves both sides blank. */
static uint64_t check(struct trial *trial)
{
    const struct example *example = &trial->example;
    const struct placed *result = &trial->sides[!is_in_place(trial, WEIR_REDUCE_SCATTER)];
    uint64_t digest = 0;
    uint32_t i = 0;
    for (; i < trial->sides[OUTPUT].count && !is_in_place(trial, WEIR_SCATTER); i++) {
        const size_t length = trial->sides[OUTPUT].lengths[i];
        uint64_t *words = allocate(length / sizeof *words + 1, sizeof *words);
        placed_read(result, i, (uint8_t *)words, length);
        EXPECT(example_is_right(example, trial->rank, i, (uint8_t *)words, BLANK), "wrong result");
        for (size_t word = 0; word <= length / sizeof *words; word++)
            digest = digest * 1000003 + words[word];
        free(words);
    }
    check_input(trial);
    EXPECT(placed_wipe(&trial->sides[INPUT]) && placed_wipe(&trial->sides[OUTPUT]),
           "a write outside the blocks");
    return digest;
}

static void await(struct rank *rank, const struct trial *trial)
{
    while (trial->under_way) {
        struct weir_completion completion = {.size = sizeof completion};
        const int count = weir_poll(rank->endpoint, &completion, 1);
        CHECK_THAT(count >= 0);
        if (!count)
            continue;
        struct trial *ended = completion.context;
        CHECK(!completion.status, "%s: %s", example_name(&ended->example), completion.reason);
        CHECK_THAT(completion.operation == WEIR_COLLECTIVE && ended->under_way);
        ended->under_way = false;
    }
}

static void note_start(struct trial *trial, uint32_t flags, int status)
{
    CHECK(!status || (status == WEIR_ENDED && flags), "%s: %s", example_name(&trial->example),
          weir_last_error());
    trial->under_way = !status;
}

/* Plans start first, in each rank's own order. Each rank also picks which of the others block. */
static void run_batch(struct rank *rank, weir_team *team, struct trial *trials, size_t count)
{
    const size_t first = random_below(&rank->random, count);
    const uint32_t flags = random_below(&rank->random, 2) ? WEIR_MAY_END : 0;
    for (size_t i = 0; i < count; i++)
        fill(&trials[i]);
    for (size_t i = 0; i < count; i++) {
        struct trial *trial = &trials[(first + i) % count];
        if (trial->plan)
            note_start(trial, flags, weir_plan_start(trial->plan, flags, trial));
    }
    for (struct trial *trial = trials; trial < trials + count; trial++) {
        if (trial->plan)
            continue;
        if (random_below(&rank->random, 2))
            note_start(trial, flags, weir_collective_start(team, &trial->call, flags, trial));
        else
            CHECK(!weir_collective_run(team, &trial->call), "%s: %s", example_name(&trial->example),
                  weir_last_error());
    }
    for (size_t i = 0; i < count; i++)
        await(rank, &trials[i]);
}

static void expect_alike_on_all_ranks(weir_team *team, const struct trial *trial)
{
    uint64_t digests[MOST_RANKS], own = trial->digest;
    const struct weir_collective call = {.size = sizeof call,
                                         .kind = WEIR_ALLGATHER,
                                         .input = {.base = &own, .length = sizeof own},
                                         .output = {.base = digests, .length = sizeof own}};
    CHECK_OK(weir_collective_run(team, &call));
    for (uint32_t i = 0; i < trial->example.ranks; i++)
        CHECK(digests[i] == own, "%s: rank %u has other bits", example_name(&trial->example), i);
}

static void check_batch(struct rank *rank, uint64_t *shared, weir_team *team, uint32_t own)
{
    struct trial trials[LARGEST_BATCH] = {0};
    const size_t count = random_below(shared, 2) ? 1 : 1 + random_below(shared, LARGEST_BATCH);
    for (size_t i = 0; i < count; i++) {
        trials[i].rank = own;
        prepare(&trials[i], shared, &rank->random, (uint32_t)rank->count);
    }
    for (int run = 0; run < RUNS; run++) {
        for (size_t i = 0; i < count; i++)
            if (!random_below(shared, 4) && !trials[i].plan)
                CHECK_OK(weir_plan_create(team, &trials[i].call, &trials[i].plan));
        run_batch(rank, team, trials, count);
        for (size_t i = 0; i < count; i++) {
            const uint64_t digest = check(&trials[i]);
            CHECK(!run || digest == trials[i].digest, "%s: other bits the second time",
                  example_name(&trials[i].example));
            trials[i].digest = digest;
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (trials[i].call.kind == WEIR_ALLREDUCE)
            expect_alike_on_all_ranks(team, &trials[i]);
        discard(&trials[i]);
    }
}

static void check_examples(struct rank *rank)
{
    verdicts = rank->job->seed + (uint64_t)rank->index;
    const uint32_t ranks = (uint32_t)rank->count;
    CHECK_THAT(ranks > 0);
    uint64_t shared = rank->job->seed * MOST_RANKS + ranks;
    const uint32_t shift = (uint32_t)random_below(&shared, ranks);
    weir_peer peers[MOST_RANKS];
    for (uint32_t i = 0; i < ranks; i++)
        peers[(i + shift) % ranks] = rank->peers[i];
    const struct weir_team_options options = {.size = sizeof options, peers, ranks};
    weir_team *team = NULL;
    CHECK_OK(weir_team_create(rank->endpoint, &options, &team));
    for (size_t left = scaled(rank, BATCHES); left; left--)
        check_batch(rank, &shared, team, ((uint32_t)rank->index + shift) % ranks);
    CHECK_OK(weir_team_free(team));
}

/* Ranks that believe themselves on different nodes use the network between them. */
static void check_on_nodes(struct rank *rank)
{
    uint64_t random = rank->job->seed;
    const uint64_t nodes = 2 + random_below(&random, (uint64_t)rank->count / 2);
    for (int i = 0; i <= rank->index; i++)
        node_offset = (uint32_t)(i < 2 ? (uint64_t)i : random_below(&random, nodes));
    CHECK_OK(rank_open(rank));
    check_examples(rank);
}

int main(int count, char **arguments)
{
    static const struct scenario scenarios[] = {
        {"ranks_1", check_examples, 1, 0, NULL},
        {"ranks_2", check_examples, 2, 0, NULL},
        {"ranks_3", check_examples, 3, 0, NULL},
        {"ranks_4", check_examples, 4, THREAD_SAFE, NULL},
        {"ranks_5", check_examples, 5, 0, NULL},
        {"ranks_6", check_examples, 6, 0, NULL},
        {"ranks_7", check_examples, 7, 0, NULL},
        {"ranks_8", check_examples, 8, 0, NULL},
        {"ranks_9", check_examples, 9, 0, NULL},
        {"in_two_copies", check_examples, 3, 0, "single_copy=off"},
        {"never_eager", check_examples, 3, 0, "eager_limit=0"},
        {"nodes_of_3", check_on_nodes, 3, OPENS_ITSELF | ONLY_BY_NAME, NULL},
        {"nodes_of_6", check_on_nodes, 6, OPENS_ITSELF | ONLY_BY_NAME, NULL},
        {"nodes_of_9", check_on_nodes, 9, OPENS_ITSELF | ONLY_BY_NAME, NULL},
        {0},
    };
    return run_scenarios((const struct scenario *const[]){scenarios, NULL}, count, arguments);
}
