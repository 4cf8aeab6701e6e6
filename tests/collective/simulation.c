/* The real builders and the engine's real interpreter, on up to 1,000 simulated ranks. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "host/collective/algorithms/draft.h"
#include "tests/collective/world.h"
#include "tests/conformance/job.h"

#include <cmocka.h>

static uint64_t state;

static uint32_t below(uint64_t bound)
{
    return (uint32_t)random_below(&state, bound);
}

static uint32_t log2_up(uint32_t count)
{
    return count > 1 ? 32 - (uint32_t)__builtin_clz(count - 1) : 0;
}

static uint64_t total_of(const struct example *example, enum direction direction)
{
    uint64_t total = 0;
    for (uint32_t i = 0; i < example_blocks(example, 0, direction); i++)
        total += example_length(example, 0, direction, i);
    return total;
}

/* What the manual promises. Where each pair of ranks needs a message, it promises nothing. */
static uint64_t most_rounds(const struct world *world)
{
    const struct example *example = world->example;
    const uint32_t kind = example->kind, nodes = world->map.nodes;
    const uint64_t upper = log2_up(nodes > 1 ? nodes : example->ranks);
    const uint64_t lower = nodes > 1 ? log2_up(world->fullest) : 0;
    const uint64_t segments = total_of(example, INPUT) / SEGMENT + 1;
    const bool is_short = example->block <= SHORT_MESSAGE;
    switch (kind) {
    case WEIR_BARRIER:
        return upper + 2 * lower;
    case WEIR_BROADCAST:
    case WEIR_REDUCE:
        return is_short ? upper + lower : 2 * (upper + lower) * segments;
    case WEIR_ALLREDUCE:
        return is_short ? upper + 1 + 2 * lower : (2 * upper + 3 * lower) * segments;
    case WEIR_REDUCE_SCATTER:
        return (upper + 3 * lower) * segments;
    case WEIR_GATHER:
    case WEIR_SCATTER:
        return upper + lower;
    case WEIR_ALLGATHER:
        return total_of(example, OUTPUT) <= SEGMENT ? upper + 2 * lower : UINT64_MAX;
    case WEIR_ALLTOALL:
        return !example->varying && example->block <= 256 ? upper + 2 * lower : UINT64_MAX;
    default:
        return UINT64_MAX;
    }
}

static void expect_one_speaker_for_each_node(const struct world *world)
{
    const struct node_map *map = &world->map;
    for (uint32_t node = 0; node < map->nodes; node++) {
        uint32_t speakers = 0;
        for (uint32_t i = map->first[node]; i < map->first[node + 1]; i++) {
            const struct draft *draft = &world->members[map->members[i]].draft;
            bool speaks = false;
            for (const struct schedule_step *step = draft->steps;
                 step < draft->steps + draft->step_count; step++)
                speaks |= step->action <= SCHEDULE_RECEIVE && map->node_of[step->peer] != node;
            speakers += speaks;
        }
        EXPECT(world, speakers <= 1);
    }
}

static bool promises_two_levels(const struct example *example)
{
    switch (example->kind) {
    case WEIR_GATHER:
    case WEIR_SCATTER:
    case WEIR_ALLTOALL:
        return !example->varying && example->block <= 256 && example->ranks > FLAT_RANKS &&
               (example->kind != WEIR_ALLTOALL || example->ranks <= 64);
    case WEIR_ALLGATHER:
        return example->ranks > 3;
    default:
        return example->kind < WEIR_NEIGHBOR_ALLGATHER;
    }
}

static void simulate(const struct example *example, enum placement placement, uint32_t per_node)
{
    struct world *world = world_make(&state, example, placement, per_node);
    world_fill(world);
    const struct costs costs = world_run(&state, world);
    world_check(world);
    CHECK(costs.rounds <= most_rounds(world), "%s, placement %d on %u nodes: %u rounds",
          example_name(example), placement, world->map.nodes, costs.rounds);
    EXPECT(world, costs.in_flight <= ROUND_STEPS + 1);
    for (uint32_t rank = 0; rank < example->ranks; rank++)
        EXPECT(world, world->members[rank].draft.scratch <= 2 * SEGMENT + MIB);
    if (promises_two_levels(example))
        expect_one_speaker_for_each_node(world);
    world_free(world);
}

static void simulate_any(uint32_t kind, uint32_t ranks, size_t block, enum placement placement)
{
    struct example example = example_draw(&state, kind, ranks, block);
    simulate(&example, placement, 2 + below(ranks > 100 ? 30 : 1 + ranks / 2));
    example_free(&example);
}

static bool has_one_block(uint32_t kind)
{
    return kind <= WEIR_ALLREDUCE;
}

static void every_count_of_ranks_and_every_placement(void **unused)
{
    (void)unused;
    static const size_t blocks[] = {0, 1, 8, 8, 24, 100, 256, 300};
    for (uint32_t ranks = 1; ranks <= 70; ranks += ranks < 20 ? 1 : 1 + below(12))
        for (uint32_t kind = 1; kind <= KINDS; kind++)
            for (uint32_t i = 0; i < (ranks < 20 ? 3u : 1u) * PLACEMENTS; i++)
                simulate_any(kind, ranks, blocks[below(COUNT_OF(blocks))], i % PLACEMENTS);
}

static void long_messages(void **unused)
{
    (void)unused;
    for (uint32_t kind = WEIR_BROADCAST; kind <= KINDS; kind++)
        for (uint32_t i = 0; i < 4 * PLACEMENTS; i++) {
            const uint32_t ranks = 1 + below(has_one_block(kind) ? 20 : 11);
            const size_t most = kind == WEIR_BROADCAST ? 600000
                                : has_one_block(kind)  ? 70000
                                                       : 14000;
            simulate_any(kind, ranks, most / 6 + below(most), i % PLACEMENTS);
        }
}

/* These go through scratch in segments, or avoid it. */
static void more_than_a_segment(void **unused)
{
    (void)unused;
    static const uint32_t kinds[] = {WEIR_REDUCE, WEIR_ALLREDUCE, WEIR_ALLGATHER,
                                     WEIR_REDUCE_SCATTER};
    for (size_t i = 0; i < 2 * COUNT_OF(kinds); i++) {
        const uint32_t kind = kinds[i / 2], ranks = 4 + below(3);
        simulate_any(kind, ranks, (SEGMENT + SEGMENT / 4) / (has_one_block(kind) ? 1 : ranks),
                     i % 2 ? IN_BLOCKS + below(3) : below(2));
    }
    for (uint32_t kind = WEIR_ALLTOALL; kind <= WEIR_REDUCE_SCATTER; kind++) {
        struct example example = example_draw(&state, kind, 2, SEGMENT + 64 * below(2));
        example.in_place = true;
        simulate(&example, ONE_NODE, 2);
    }
}

/* Only the schedules are made: their memory is never touched. */
static void scratch_does_not_grow_with_the_data(void **unused)
{
    (void)unused;
    static const uint32_t node_of[] = {0, 1, 0, 1, 2}, members[] = {0, 2, 1, 3, 4},
                          first[] = {0, 2, 4, 5};
    const struct node_map map = {3, node_of, members, first};
    for (uint32_t kind = WEIR_BROADCAST; kind <= WEIR_REDUCE_SCATTER; kind++)
        for (uint32_t rank = 0; rank < COUNT_OF(node_of); rank++) {
            const uint64_t block = UINT64_C(5) << 30;
            const bool in_place = kind == WEIR_ALLREDUCE || kind == WEIR_ALLTOALL;
            const struct problem problem = {
                .kind = kind,
                .rank = rank,
                .ranks = 5,
                .root = 3,
                .element = 8,
                .block = block,
                .in_place = in_place,
                .map = &map,
                .input = {.key = in_place ? SCHEDULE_OUTPUT : SCHEDULE_INPUT, .length = block},
                .output = {.key = SCHEDULE_OUTPUT, .length = block}};
            struct draft draft = {0};
            build_schedule(&problem, &draft);
            assert_false(draft.failed);
            assert_in_range(draft.scratch, 0, 2 * SEGMENT + MIB);
            free(draft.steps);
        }
}

static void a_thousand_ranks(void **unused)
{
    (void)unused;
    for (uint32_t kind = 1; kind <= KINDS; kind++) {
        const bool is_quadratic = kind >= WEIR_ALLGATHER && kind <= WEIR_REDUCE_SCATTER;
        if (is_quadratic || kind >= WEIR_NEIGHBOR_ALLGATHER)
            simulate_any(kind, 1000, 4, below(PLACEMENTS));
        else
            for (enum placement placement = 0; placement < PLACEMENTS; placement++)
                simulate_any(kind, 1000, 24, placement);
    }
    simulate_any(WEIR_ALLREDUCE, 1000, 33000, OWN_NODES + below(PLACEMENTS - 1));
}

static uint8_t *bits_of_last_rank(const struct example *example, uint64_t placement_seed)
{
    struct world *world = world_make(&placement_seed, example, placement_seed % PLACEMENTS, 3);
    world_fill(world);
    world_run(&state, world);
    uint8_t *bits = allocate(example->block, 1);
    memcpy(bits, world->members[example->ranks - 1].memory[SCHEDULE_OUTPUT], example->block);
    world_free(world);
    return bits;
}

static void neither_timing_nor_in_place_changes_a_bit(void **unused)
{
    (void)unused;
    static const uint32_t kinds[] = {WEIR_REDUCE, WEIR_ALLREDUCE, WEIR_REDUCE_SCATTER};
    for (int tried = 0; tried < 90;) {
        struct example example =
            example_draw(&state, kinds[tried % 3], 3 + below(12), below(4) ? 128 : 33000);
        if (!example.rounds || example.varying)
            continue;
        example.root = example.ranks - 1;
        const uint64_t placement_seed = random_next(&state);
        uint8_t *first = bits_of_last_rank(&example, placement_seed);
        example.in_place = !example.in_place;
        uint8_t *second = bits_of_last_rank(&example, placement_seed);
        CHECK(!memcmp(first, second, example.block), "%s: other bits", example_name(&example));
        free(first);
        free(second);
        tried++;
    }
}

/* A digest of each rank's messages, without their lengths. */
static uint64_t shape_of(struct problem problem, uint64_t block, uint32_t *pattern)
{
    uint64_t shape = 0;
    problem.block = problem.input.length = problem.output.length = block;
    for (problem.rank = 0; problem.rank < problem.ranks; problem.rank++) {
        struct draft draft = {0};
        build_schedule(&problem, &draft);
        for (const struct schedule_step *step = draft.steps; step < draft.steps + draft.step_count;
             step++)
            if (step->action <= SCHEDULE_RECEIVE)
                shape += random_next(
                    &(uint64_t){(uint64_t)problem.rank << 32 | step->peer << 1 | step->action});
        *pattern = draft.pattern;
        free(draft.steps);
    }
    return shape;
}

/* Otherwise ranks whose lengths disagree could wait for each other for ever. */
static void other_messages_make_another_pattern(void **unused)
{
    (void)unused;
    size_t alike = 0;
    for (uint32_t i = 0; i < 400; i++) {
        struct example barrier = example_draw(&state, WEIR_BARRIER, 2 + below(22), 0);
        struct world *world = world_make(&state, &barrier, below(PLACEMENTS), 2 + below(4));
        const struct problem problem = {.kind = WEIR_BROADCAST + i % 8,
                                        .ranks = barrier.ranks,
                                        .root = barrier.root,
                                        .element = 4,
                                        .map = &world->map,
                                        .input.key = SCHEDULE_INPUT,
                                        .output.key = SCHEDULE_OUTPUT};
        uint32_t pattern = 0, last_pattern = 0;
        uint64_t last_shape = shape_of(problem, 0, &last_pattern);
        for (uint64_t block = 4; block <= 3 * (uint64_t)SEGMENT;
             block += round_up(1 + below(2 * block), 4)) {
            const uint64_t shape = shape_of(problem, block, &pattern);
            CHECK(shape == last_shape || pattern != last_pattern,
                  "kind %u on %u ranks and %u nodes changes unnoticed below %zu bytes",
                  problem.kind, problem.ranks, world->map.nodes, (size_t)block);
            alike += pattern == last_pattern;
            last_shape = shape;
            last_pattern = pattern;
        }
        world_free(world);
    }
    assert_true(alike > 2000);
}

static void mutate(struct schedule_step *step)
{
    uint32_t *narrow[] = {&step->action, &step->peer,   &step->awaits,   &step->threshold,
                          &step->raises, &step->to.key, &step->from.key, &step->with.key};
    uint64_t *wide[] = {&step->length, &step->to.offset, &step->from.offset, &step->with.offset};
    const uint64_t changes[] = {1,
                                UINT64_MAX,
                                8,
                                below(300),
                                -(uint64_t)below(300),
                                UINT64_C(1) << below(64),
                                random_next(&state)};
    if (below(2))
        *narrow[below(COUNT_OF(narrow))] += (uint32_t)changes[below(COUNT_OF(changes))];
    else
        *wide[below(COUNT_OF(wide))] += changes[below(COUNT_OF(changes))];
}

static bool is_inside(const struct schedule *schedule, struct schedule_place place, uint64_t length)
{
    return place.key < SCHEDULE_KEYS &&
           (unsigned __int128)place.offset + length <= schedule->extents[place.key];
}

/* Walks it as a runner would whose peers always answer. */
static void expect_harmless(const struct schedule *schedule, const struct schedule_step *steps)
{
    _Atomic uint32_t counter = 0;
    assert_int_equal(schedule->counter_count, 1);
    for (uint32_t cursor = 0; cursor < schedule->step_count;) {
        assert_true(steps[cursor].awaits == 0 && steps[cursor].raises == 0);
        const struct schedule_step *step = schedule_next(schedule, steps, &counter, &cursor);
        CHECK_THAT(step && step->action < SCHEDULE_ACTIONS);
        const bool local = step->action == SCHEDULE_COPY || step->action == SCHEDULE_REDUCE;
        assert_true(local || (step->peer < schedule->ranks && step->peer != schedule->rank));
        if (step->action != SCHEDULE_SEND)
            assert_true(is_inside(schedule, step->to, step->length) &&
                        (step->to.key != SCHEDULE_INPUT || !step->length));
        if (step->action != SCHEDULE_RECEIVE)
            assert_true(is_inside(schedule, step->from, step->length));
        if (step->action == SCHEDULE_REDUCE)
            assert_true(is_inside(schedule, step->with, step->length) &&
                        step->length % schedule->element == 0);
        schedule_end(step, &counter, true);
    }
}

static void no_mutant_that_passes_the_check_does_harm(void **unused)
{
    (void)unused;
    size_t passed = 0, refused = 0;
    for (uint32_t i = 0; i < 200; i++) {
        struct example example = example_draw(&state, 1 + i % KINDS, 2 + below(10), 1 + below(200));
        struct world *world = world_make(&state, &example, below(PLACEMENTS), 3);
        for (int j = 0; j < 500; j++) {
            const struct member *member = &world->members[below(example.ranks)];
            if (!member->draft.step_count)
                continue;
            struct schedule_step *step = &member->draft.steps[below(member->draft.step_count)];
            const struct schedule_step original = *step;
            for (uint32_t changes = 1 + below(3); changes--;)
                mutate(step);
            uint32_t tally;
            const bool sound = !schedule_check(&member->schedule, member->draft.steps, &tally);
            if (sound)
                expect_harmless(&member->schedule, member->draft.steps);
            ++*(sound ? &passed : &refused);
            *step = original;
        }
        world_free(world);
        example_free(&example);
    }
    assert_true(passed > 1000 && refused > 1000);
}

int main(void)
{
    state = test_seed();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_count_of_ranks_and_every_placement),
        cmocka_unit_test(long_messages),
        cmocka_unit_test(more_than_a_segment),
        cmocka_unit_test(scratch_does_not_grow_with_the_data),
        cmocka_unit_test(a_thousand_ranks),
        cmocka_unit_test(neither_timing_nor_in_place_changes_a_bit),
        cmocka_unit_test(other_messages_make_another_pattern),
        cmocka_unit_test(no_mutant_that_passes_the_check_does_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
