#include "tests/collective/running.h"

#include <stdlib.h>

void sum_fill(struct rank *rank, struct sum *sum, uint64_t stamp)
{
    sum->stamp = stamp;
    sum->ended = false;
    for (size_t i = 0; i < sum->words; i++)
        sum->input[i] = (stamp * 1000003 + i + 1) << rank->index;
}

struct sum *sum_create(struct rank *rank, size_t words, uint64_t stamp)
{
    struct sum *sum = allocate(1, sizeof *sum);
    const size_t bytes = words * sizeof(uint64_t);
    sum->input = allocate(words, sizeof(uint64_t));
    sum->output = allocate(words + 1, sizeof(uint64_t));
    sum->words = words;
    sum->call = (struct weir_collective){.size = sizeof sum->call,
                                         .kind = WEIR_ALLREDUCE,
                                         .operation = WEIR_SUM,
                                         .type = WEIR_UINT64,
                                         .input = {.base = sum->input, .length = bytes},
                                         .output = {.base = sum->output, .length = bytes}};
    sum_fill(rank, sum, stamp);
    return sum;
}

__attribute__((no_sanitize("thread"))) bool sum_is_right(const struct sum *sum, int ranks)
{
    const volatile uint64_t *output = sum->output;
    for (size_t i = 0; i < sum->words; i++)
        if (output[i] != (sum->stamp * 1000003 + i + 1) * ((UINT64_C(1) << ranks) - 1))
            return false;
    return true;
}

void sum_free(struct sum *sum)
{
    CHECK(!sum->output[sum->words], "a collective has written past its buffer");
    free(sum->input);
    free(sum->output);
    free(sum);
}

struct sum *sum_start(struct rank *rank, weir_team *team, size_t words, uint64_t stamp)
{
    struct sum *sum = sum_create(rank, words, stamp);
    sum->status = weir_collective_start(team, &sum->call, 0, sum);
    sum->ended = sum->status != WEIR_OK;
    return sum;
}

int sum_await(struct rank *rank, struct sum *sum)
{
    while (!sum->ended) {
        struct weir_completion completion = {.size = sizeof completion};
        const int count = weir_poll(rank->endpoint, &completion, 1);
        CHECK_THAT(count >= 0);
        if (!count)
            continue;
        struct sum *ended = completion.context;
        CHECK_EQUAL(completion.operation, WEIR_COLLECTIVE);
        CHECK_THAT(!ended->ended && !completion.reason == !completion.status);
        ended->ended = true;
        ended->status = completion.status;
    }
    return sum->status;
}

void sum_finish(struct rank *rank, struct sum *sum, int ranks)
{
    CHECK_OK(sum_await(rank, sum));
    CHECK(sum_is_right(sum, ranks), "a sum of %zu words is wrong", sum->words);
    sum_free(sum);
}

int sum_run(struct rank *rank, weir_team *team, int ranks, size_t words, uint64_t stamp)
{
    struct sum *sum = sum_create(rank, words, stamp);
    const int status = weir_collective_run(team, &sum->call);
    CHECK(status || sum_is_right(sum, ranks), "a sum of %zu words is wrong", words);
    sum_free(sum);
    return status;
}

uint64_t counter_of(struct rank *rank, const char *name)
{
    uint64_t value = 0;
    CHECK_OK(weir_counter(rank->endpoint, name, &value));
    return value;
}

int main(int count, char **arguments)
{
    static const struct scenario *const lists[] = {progress_scenarios, team_scenarios,
                                                   failure_scenarios, NULL};
    return run_scenarios(lists, count, arguments);
}
