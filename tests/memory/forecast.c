/* Prediction, on a simulated clock and with a helper that is always on time. */
#include <string.h>

#include "host/memory/domain.h"
#include "tests/memory/mock.h"
#include "tests/support/seed.h"

enum { BUFFERS = 8, WARM_UP = 4, ROUNDS = 50 };

#define TRANSFER (100 * MICROSECOND)

static struct simulation {
    struct history history;
    struct entry entries[BUFFERS];
    uint64_t now;
    unsigned uses, misses, most_pinned;
} simulation;

static bool pinned_now(const struct entry *entry)
{
    uint64_t now = simulation.now;
    return now < entry->unpin_at || (entry->wanted_from < now && now < entry->wanted_until);
}

static void transfer(size_t buffer, uint64_t after)
{
    struct entry *entry = &simulation.entries[buffer];
    simulation.now += after;
    unsigned pinned = 0;
    for (size_t i = 0; i < BUFFERS; i++)
        pinned += i == buffer || pinned_now(&simulation.entries[i]);
    bool missed = entry->used_at && !pinned_now(entry);
    simulation.most_pinned = (unsigned)larger(simulation.most_pinned, pinned);
    simulation.misses += missed;
    simulation.uses++;
    forecast_acquired(&simulation.history, entry, missed, simulation.now);
    simulation.now += TRANSFER;
    entry->used_at = simulation.now;
    entry->unpin_at = forecast_unpin_time(&simulation.history, entry, simulation.now);
}

static void restart_counts(void)
{
    simulation.uses = simulation.misses = simulation.most_pinned = 0;
}

static int start(void **state)
{
    (void)state;
    memset(&simulation, 0, sizeof simulation);
    simulation.now = SECOND;
    return 0;
}

/* A capital is a use after 8 to 10 ms of computing; a small letter follows at once. */
static void repeat(const char *pattern, int rounds)
{
    uint64_t random = test_seed();
    for (int round = 0; round < rounds; round++) {
        if (round == WARM_UP)
            restart_counts();
        for (const char *letter = pattern; *letter; letter++) {
            if (*letter >= 'a')
                transfer((size_t)(*letter - 'a'), MICROSECOND);
            else
                transfer((size_t)(*letter - 'A'),
                         9 * MILLISECOND + random_below(&random, MILLISECOND));
        }
    }
}

static void learns_cycles(void **state)
{
    static const struct {
        const char *pattern;
        unsigned most_pinned;
    } cycles[] = {{"ABCDEF", 1},      {"A", 1},      {"ABACAD", 1},
                  {"AAABBBCCC", 1},   {"AbCdEf", 2}, {"AaaaBbCccccc", 1},
                  {"AbAbAbCdCdCd", 2}};
    for (size_t i = 0; i < COUNT_OF(cycles); i++) {
        start(state);
        repeat(cycles[i].pattern, ROUNDS);
        if (simulation.misses > 0 || simulation.most_pinned > cycles[i].most_pinned)
            fail_msg("%s: %u misses, %u pinned at once", cycles[i].pattern, simulation.misses,
                     simulation.most_pinned);
    }
}

/* Each buffer is used twice, about a worthwhile gap apart, and now and then the program stalls. */
static void bears_jitter(void **state)
{
    (void)state;
    uint64_t random = test_seed();
    for (size_t step = 0; step < 6000; step++) {
        if (step == 60)
            restart_counts();
        transfer(step % 6, 5 * MILLISECOND);
        transfer(step % 6, step % 101 ? random_below(&random, 2 * MILLISECOND) : 20 * MILLISECOND);
    }
    assert_in_range(simulation.misses, 0, simulation.uses / 50);
    assert_in_range(simulation.most_pinned, 1, 3);
}

static void keeps_busy_buffers_pinned(void **state)
{
    (void)state;
    repeat("abc", 1000);
    assert_int_equal(simulation.misses, 0);
    assert_int_equal(simulation.history.length, 3);
}

static void follows_a_new_order(void **state)
{
    (void)state;
    repeat("ABCDEF", ROUNDS);
    repeat("FEDCBA", 4 * ROUNDS);
    restart_counts();
    repeat("FEDCBA", ROUNDS);
    assert_int_equal(simulation.misses, 0);
    assert_int_equal(simulation.most_pinned, 1);
}

static void stops_unpinning_what_it_cannot_predict(void **state)
{
    (void)state;
    uint64_t random = test_seed();
    for (int i = 0; i < 10000; i++)
        transfer(random_below(&random, BUFFERS), MILLISECOND);
    assert_in_range(simulation.misses, 1, simulation.uses / 20);
}

static void passes_what_it_knows_to_a_merged_entry(void **state)
{
    (void)state;
    repeat("ABC", ROUNDS);
    forecast_replace(&simulation.history, &simulation.entries[1], &simulation.entries[3]);
    restart_counts();
    repeat("ADC", 1);
    assert_int_equal(simulation.misses, 0);
}

static void forgets_an_entry_after_any_number_of_bursts(void **state)
{
    (void)state;
    repeat("AB", 2);
    simulation.entries[0].usage.bursts = UINT32_MAX;
    repeat("AB", 1);
    forecast_replace(&simulation.history, &simulation.entries[0], NULL);
    for (size_t i = 0; i < HISTORY_SIZE; i++)
        assert_ptr_not_equal(simulation.history.entries[i], &simulation.entries[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(learns_cycles),
        cmocka_unit_test_setup(bears_jitter, start),
        cmocka_unit_test_setup(keeps_busy_buffers_pinned, start),
        cmocka_unit_test_setup(follows_a_new_order, start),
        cmocka_unit_test_setup(stops_unpinning_what_it_cannot_predict, start),
        cmocka_unit_test_setup(passes_what_it_knows_to_a_merged_entry, start),
        cmocka_unit_test_setup(forgets_an_entry_after_any_number_of_bursts, start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
