/* Collectives of each length and form, and one whose lengths vary and whose blocks have gaps. */
#include <weir_coll.h>

#include "tests/core/trade.h"
#include "tests/core/workloads.h"

enum { MOST_WORDS = 40000 };
enum form { BLOCKING, STARTED, PERSISTENT, FORMS };

struct teamwork {
    struct trade trade;
    weir_team *team;
    uint64_t input[MOST_WORDS], output[MOST_WORDS];
};

#define TRY(call) trade_succeeds(&work->trade, call)

static bool carry_out(struct teamwork *work, const struct weir_collective *call, enum form form)
{
    weir_plan *plan = NULL;
    if (form == BLOCKING)
        return TRY(weir_collective_run(work->team, call));
    if (form == STARTED)
        return TRY(weir_collective_start(work->team, call, 0, NULL)) &&
               trade_complete(&work->trade, 1);
    return TRY(weir_plan_create(work->team, call, &plan)) && TRY(weir_plan_start(plan, 0, NULL)) &&
           trade_complete(&work->trade, 1) && TRY(weir_plan_free(plan));
}

static bool add_up(struct teamwork *work, size_t words, enum form form)
{
    const struct weir_collective call = {
        .size = sizeof call,
        .kind = WEIR_ALLREDUCE,
        .operation = WEIR_SUM,
        .type = WEIR_UINT64,
        .input = {.base = work->input, .length = words * sizeof(uint64_t)},
        .output = {.base = work->output, .length = words * sizeof(uint64_t)}};
    for (size_t i = 0; i < words; i++)
        work->input[i] = (i + words + form) << work->trade.rank->index;
    if (!carry_out(work, &call, form))
        return false;
    for (size_t i = 0; i < words; i++)
        CHECK_EQUAL(work->output[i], 3 * (i + words + form));
    return true;
}

/* Rank 0 gives one word and rank 1 two, which land in every second word. */
static void gather_with_gaps(struct teamwork *work)
{
    const size_t word = sizeof(uint64_t), lengths[] = {word, 2 * word};
    const int index = work->trade.rank->index;
    const struct weir_layout_item item = {.size = sizeof item, .count = 1, .length = word};
    struct weir_collective call = {.size = sizeof call,
                                   .kind = WEIR_ALLGATHER,
                                   .flags = WEIR_VARYING,
                                   .input = {.base = work->input, .length = lengths[index]},
                                   .output = {.base = work->output,
                                              .lengths = lengths,
                                              .displacements = (const int64_t[]){0, 16}}};
    work->input[0] = 10 + (uint64_t)index;
    work->input[1] = 12;
    if (TRY(weir_layout_create(&item, 1, 16, &call.output.layout)) &&
        carry_out(work, &call, STARTED))
        CHECK_THAT(work->output[0] == 10 && work->output[2] == 11 && work->output[4] == 12);
    weir_layout_free(call.output.layout);
}

bool run_collectives(struct rank *rank, struct notices *notices)
{
    static const size_t words[] = {1, 3000, MOST_WORDS};
    static struct teamwork state, *work = &state;
    const struct weir_team_options options = {.size = sizeof options, rank->peers, 2};
    (void)notices;
    work->trade = (struct trade){.rank = rank};
    bool goes_on = trade_open_both(&work->trade) &&
                   TRY(weir_team_create(rank->endpoint, &options, &work->team));
    for (size_t i = 0; goes_on && i < COUNT_OF(words) * FORMS; i++)
        goes_on = add_up(work, words[i / FORMS], i % FORMS);
    if (goes_on)
        gather_with_gaps(work);
    trade_close(&work->trade);
    return work->trade.status;
}
