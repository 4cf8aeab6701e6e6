/* The study of small traces whose answers are known, of random ones, and of the generators. */
#include "host/cli/size/study.h"
#include "host/cli/size/patterns.h"
#include "tests/support/seed.h"
#include "tests/trace/scratch.h"

static const struct question usual = {.costs = {10, 20, 2000}};
static struct study study;

static uint32_t post(struct trace *trace, uint64_t source, uint64_t tag, size_t length)
{
    uint32_t serial = 0;
    trace_post(trace, &(struct match_entry){.tag = tag, .source = source}, length, &serial);
    return serial;
}

static struct workload *finish(struct trace *trace, const struct question *question)
{
    trace_close(trace);
    for (int rank = 1; rank < 4; rank++)
        trace_close(scratch_trace(1, rank));
    struct workload *workload = recorded_open(scratch.trace);
    assert_non_null(workload);
    study_make(&study, workload, question);
    return workload;
}

static void assert_capacity(struct capacity capacity, uint32_t posted, uint32_t unexpected)
{
    assert_int_equal(capacity.posted, posted);
    assert_int_equal(capacity.unexpected, unexpected);
}

static void a_reversed_queue_offloads_its_capacity(void **state)
{
    (void)state;
    struct trace *trace = scratch_trace(1, 0);
    for (uint64_t tag = 0; tag < 200; tag++)
        post(trace, tag < 150 ? 3 : 2, tag, 1024);
    for (uint64_t tag = 200; tag-- > 0;)
        trace_arrival(trace, tag < 150 ? 3 : 2, tag, 1024);
    struct workload *workload = finish(trace, &usual);
    const struct queue_profile *posted = &study.profile.queues[QUEUE_POSTED];
    assert_int_equal(posted->median, 100);
    assert_int_equal(posted->p99, 198);
    assert_int_equal(posted->peak, 200);
    assert_int_equal(source_of(workload, &posted->sources.rows[0]).rank, 2);
    assert_int_equal(posted->sources.rows[0].count, 150);
    assert_int_equal(posted->tags.distinct, 200);
    assert_int_equal(study.profile.peers, 2);
    for (size_t i = 0; i < study.point_count; i++)
        assert_int_equal(study.points[i].outcomes[MODEL_EMBEDDED].matched_engine,
                         smaller(study.points[i].capacity.posted, 200));
    assert_capacity(study.targets[0].capacity, 180, 0);
    assert_capacity(study.targets[1].capacity, 198, 0);
    assert_capacity(study.targets[2].capacity, 200, 0);
    assert_capacity(study.sufficient, 201, 0);
    assert_capacity(study.recommended, 1024, 1024);
    assert_true(study.defaults_suffice);
    assert_int_equal(study.profile.fates[CARD_FROM_1KIB][FATE_CARD], 127);
    assert_int_equal(study.profile.fates[CARD_FROM_1KIB][FATE_FULL], 73);
    /* With no room: 400 events, 200 receives held, and 200 matches on the host. */
    assert_true(matching_ns(&study.points[0].outcomes[MODEL_EMBEDDED], &usual.costs) == 12000);
    workload_close(workload);
}

static void a_wildcard_keeps_later_receives_off_the_card(void **state)
{
    (void)state;
    struct trace *trace = scratch_trace(1, 0);
    trace_arrival(trace, 2, 0, 8);
    post(trace, 2, 0, 1024);
    post(trace, 2, 1, 1024);
    const uint32_t wildcard = post(trace, MATCH_ANY_SOURCE, 9, 1024);
    post(trace, 2, 2, 1024);
    trace_arrival(trace, 2, 2, 8);
    trace_cancel(trace, &(struct match_entry){.tag = 9}, wildcard);
    post(trace, 2, 3, 1023);
    post(trace, MATCH_ANY_SOURCE, 4, 1024);
    for (uint64_t tag = 1; tag <= 4; tag += 1 + (tag == 1))
        trace_arrival(trace, 2, tag, 8);
    workload_close(finish(trace, &usual));
    const uint64_t expected[CARDS][FATES] = {{2, 1, 1, 0, 0, 1}, {1, 1, 1, 1, 0, 1}};
    assert_memory_equal(study.profile.fates, expected, sizeof expected);
    assert_int_equal(study.profile.any_source, 2);
}

static void a_cancel_finds_a_receive_from_long_ago(void **state)
{
    (void)state;
    struct trace *trace = scratch_trace(1, 0);
    const uint32_t old = post(trace, 2, 7, 8);
    for (int i = 0; i < HINTS + 10; i++) {
        post(trace, 2, 0, 8);
        trace_arrival(trace, 2, 0, 8);
    }
    trace_cancel(trace, &(struct match_entry){.tag = 7, .source = 2}, old);
    trace_arrival(trace, 2, 7, 8);
    workload_close(finish(trace, &usual));
    assert_int_equal(study.profile.matches, HINTS + 10);
    assert_int_equal(study.points[0].outcomes[MODEL_EMBEDDED].matched_host, HINTS + 10);
}

static void a_probe_over_a_link_puts_everything_out_of_reach(void **state)
{
    (void)state;
    struct trace *trace = scratch_trace(1, 0);
    trace_arrival(trace, 2, 0, 8);
    trace_probe(trace, &(struct match_entry){.source = 2}, true);
    workload_close(finish(trace, &(struct question){.costs = usual.costs, .model = MODEL_LINKED}));
    assert_false(study.targets[0].reachable);
    assert_int_equal(study.best.matched_host, 1);
    assert_int_equal(study.best.crossings, 2);
}

static bool reaches(struct workload *workload, struct capacity capacity, unsigned percent)
{
    const struct outcome outcome = replay_embedded(workload, 0, capacity);
    return outcome.matched_engine * 100 >= study.profile.matches * percent;
}

static void random_traffic_matches_alike_at_every_capacity(void **state)
{
    (void)state;
    uint64_t random = test_seed();
    struct trace *trace = scratch_trace(1, 0);
    for (int i = 0; i < 3000; i++) {
        const uint64_t tag = random_below(&random, 6), source = 1 + random_below(&random, 3);
        if (random_below(&random, 2))
            trace_arrival(trace, source, tag, 8);
        else
            post(trace, random_below(&random, 4) ? source : MATCH_ANY_SOURCE, tag, 8);
    }
    struct workload *workload = finish(trace, &(struct question){.costs.link_ns = 0});
    for (size_t i = 0; i < study.point_count; i++) {
        const struct outcome *outcomes = study.points[i].outcomes;
        const struct outcome direct = replay_embedded(workload, 0, study.points[i].capacity);
        assert_int_equal(outcomes[MODEL_EMBEDDED].matched_engine, direct.matched_engine);
        /* A link with no delay is no link. */
        for (enum model model = 0; model < MODELS; model++) {
            assert_int_equal(outcomes[model].matched_engine, direct.matched_engine);
            assert_int_equal(outcomes[model].matched_engine + outcomes[model].matched_host,
                             study.profile.matches);
        }
    }
    assert_int_equal(replay_embedded(workload, 0, study.sufficient).spills, 0);
    for (size_t i = 0; i < TARGETS; i++) {
        const struct target *target = &study.targets[i];
        assert_true(reaches(workload, target->capacity, target->percent));
        assert_false(reaches(
            workload, (struct capacity){target->capacity.posted - 1, target->capacity.unexpected},
            target->percent));
    }
    workload_close(workload);
}

static void generators_receive_all_that_they_send(void **state)
{
    (void)state;
    static const uint32_t sizes[] = {2, 3, 7, 27, 64};
    for (enum pattern pattern = 0; pattern <= PATTERN_MANY_TO_ONE; pattern++) {
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            struct workload *workload =
                pattern_open(&(struct scenario){pattern, sizes[i], 0, 50000});
            profile_make(&study.profile, workload);
            workload_close(workload);
            assert_true(study.profile.matches > 0);
            assert_int_equal(study.profile.events, 2 * study.profile.matches);
        }
        assert_int_equal(study.profile.peers, ((uint32_t[]){26, 63, 4, 63})[pattern]);
    }
}

static void delay_starves_a_small_engine(void **state)
{
    (void)state;
    struct workload *workload = pattern_open(&(struct scenario){PATTERN_WAVEFRONT, 16, 0, 0});
    const struct capacity one = {1, 16};
    const struct outcome near = replay_linked(workload, 5, one, 0);
    const struct outcome far = replay_linked(workload, 5, one, 100000);
    assert_true(far.matched_engine < near.matched_engine);
    assert_int_equal(far.matched_engine + far.matched_host,
                     near.matched_engine + near.matched_host);
    workload_close(workload);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_reversed_queue_offloads_its_capacity),
        SCRATCH_TEST(a_wildcard_keeps_later_receives_off_the_card),
        SCRATCH_TEST(a_cancel_finds_a_receive_from_long_ago),
        SCRATCH_TEST(a_probe_over_a_link_puts_everything_out_of_reach),
        SCRATCH_TEST(random_traffic_matches_alike_at_every_capacity),
        cmocka_unit_test(generators_receive_all_that_they_send),
        cmocka_unit_test(delay_starves_a_small_engine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
