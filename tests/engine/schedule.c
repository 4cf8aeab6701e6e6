/* Schedules as untrusted input: each fault is named, and what passes can be run to its end. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "engine/schedule.h"
#include "tests/support/seed.h"

enum { EXTENT = 64, COUNTERS = 3, STEPS = 4 };

struct example {
    struct schedule schedule;
    struct schedule_step steps[STEPS];
};

static const struct example SOUND = {
    {.ranks = 2,
     .step_count = STEPS,
     .counter_count = COUNTERS,
     .element = 8,
     .extents = {EXTENT, EXTENT, EXTENT}},
    {{.action = SCHEDULE_SEND, .peer = 1, .length = 32},
     {.action = SCHEDULE_RECEIVE, .peer = 1, .length = 32, .to = {32, SCHEDULE_SCRATCH}},
     {.action = SCHEDULE_REDUCE,
      .threshold = 2,
      .raises = 1,
      .length = 32,
      .to = {32, SCHEDULE_SCRATCH},
      .with = {32, SCHEDULE_SCRATCH}},
     {.action = SCHEDULE_COPY,
      .awaits = 1,
      .threshold = 1,
      .raises = 2,
      .length = 32,
      .to = {0, SCHEDULE_OUTPUT},
      .from = {32, SCHEDULE_SCRATCH}}},
};

static enum schedule_fault check(const struct example *example)
{
    uint32_t tallies[COUNTERS];
    return schedule_check(&example->schedule, example->steps, tallies);
}

#define EXPECT(change, fault)                                                                      \
    do {                                                                                           \
        struct example example = SOUND;                                                            \
        example.change;                                                                            \
        assert_int_equal(check(&example), fault);                                                  \
    } while (0)

static void each_fault_is_named(void **state)
{
    (void)state;
    assert_int_equal(check(&SOUND), SCHEDULE_SOUND);
    EXPECT(schedule.step_count = UINT32_MAX, SCHEDULE_TOO_LARGE);
    EXPECT(steps[0].action = SCHEDULE_ACTIONS, SCHEDULE_BAD_ACTION);
    EXPECT(steps[0].peer = 0, SCHEDULE_BAD_PEER);
    EXPECT(steps[1].peer = 2, SCHEDULE_BAD_PEER);
    EXPECT(steps[3].raises = COUNTERS, SCHEDULE_BAD_COUNTER);
    EXPECT(steps[3].awaits = 2, SCHEDULE_NEVER_STARTS);
    EXPECT(steps[1].to.offset = 33, SCHEDULE_OUT_OF_BOUNDS);
    EXPECT(steps[2].with.offset = UINT64_MAX - 8, SCHEDULE_OUT_OF_BOUNDS);
    EXPECT(steps[1].to.key = SCHEDULE_INPUT, SCHEDULE_WRITES_INPUT);
    EXPECT(steps[2].with.offset = 24, SCHEDULE_OVERLAPS);
    EXPECT(schedule.element = 0, SCHEDULE_SPLITS_ELEMENT);
    EXPECT(steps[2].length = 12, SCHEDULE_SPLITS_ELEMENT);
}

static void expect_within(struct schedule_place place, uint64_t length)
{
    assert_true(place.key < SCHEDULE_KEYS && place.offset <= EXTENT && length <= EXTENT &&
                place.offset + length <= EXTENT);
}

static void run_to_the_end(const struct example *example)
{
    _Atomic uint32_t counters[COUNTERS] = {0};
    uint32_t cursor = 0;
    for (const struct schedule_step *step;
         (step = schedule_next(&example->schedule, example->steps, counters, &cursor));) {
        if (step->action != SCHEDULE_SEND)
            expect_within(step->to, step->length);
        if (step->action != SCHEDULE_RECEIVE)
            expect_within(step->from, step->length);
        if (step->action == SCHEDULE_REDUCE)
            expect_within(step->with, step->length);
        assert_true(step->raises < COUNTERS);
        schedule_end(step, counters, cursor % 2);
    }
    assert_int_equal(cursor, STEPS);
}

static void damaged_ones_are_refused_or_harmless(void **state)
{
    (void)state;
    static const uint32_t values[] = {0, 1, 2, 3, 4, 8, 31, 32, 33, 64, 65, 1u << 31, UINT32_MAX};
    uint64_t random = test_seed();
    unsigned sound = 0, refused = 0;
    for (int trial = 0; trial < 200000; trial++) {
        struct example example = SOUND;
        for (int change = 0; change <= trial % 3; change++)
            memcpy((char *)example.steps + random_next(&random) % (sizeof example.steps / 4) * 4,
                   &values[random_next(&random) % (sizeof values / sizeof *values)], 4);
        if (check(&example)) {
            refused++;
        } else {
            sound++;
            run_to_the_end(&example);
        }
    }
    assert_true(sound > 1000 && refused > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_fault_is_named),
                                       cmocka_unit_test(damaged_ones_are_refused_or_harmless)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
