#include "tests/collective/world.h"

#include <stdlib.h>
#include <string.h>

#include "tests/conformance/job.h"

enum { BLANK = 0xa5 };

static void place_ranks(uint64_t *random, struct world *world, uint32_t per_node)
{
    const uint32_t ranks = world->example->ranks, hosts = (ranks + per_node - 1) / per_node;
    uint32_t *node_of = allocate(4 * (size_t)ranks + 1, sizeof *node_of),
             *members = node_of + ranks;
    uint32_t *numbers = members + ranks, *first = numbers + ranks, nodes = 0;
    for (uint32_t rank = 0; rank < ranks; rank++) {
        const uint64_t host[] = {0, rank, rank / per_node, rank % hosts,
                                 random_below(random, hosts)};
        uint32_t *number = &numbers[host[world->placement]];
        if (!*number)
            *number = ++nodes;
        node_of[rank] = *number - 1;
    }
    for (uint32_t node = 0, count = 0; node < nodes; node++) {
        for (uint32_t rank = 0; rank < ranks; rank++)
            if (node_of[rank] == node)
                members[count++] = rank;
        first[node + 1] = count;
        world->fullest = (uint32_t)larger(world->fullest, count - first[node]);
    }
    world->map = (struct node_map){nodes, node_of, members, first};
}

/* With gaps, the blocks also lie in reverse. */
static struct side lay_out(const struct example *example, struct member *member,
                           enum direction direction, uint32_t key, bool gaps)
{
    const uint32_t rank = member->problem.rank, count = example_blocks(example, rank, direction);
    struct side side = {.key = key, .count = count, .length = example->block};
    uint64_t *lengths = member->arrays[direction] = allocate(2 * (size_t)count, sizeof *lengths);
    uint64_t *offsets = lengths + count, end = 0;
    gaps &= count > 1;
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t block = gaps ? count - 1 - i : i;
        offsets[block] = end + (gaps ? example->element : 0);
        lengths[block] = example_length(example, rank, direction, block);
        end = offsets[block] + lengths[block];
    }
    if (count && (gaps || example->varying)) {
        side.lengths = lengths;
        side.offsets = offsets;
    }
    member->schedule.extents[key] = larger(member->schedule.extents[key], end);
    return side;
}

static void lay_out_sides(uint64_t *random, const struct example *example, struct member *member)
{
    struct problem *problem = &member->problem;
    const uint32_t kind = example->kind;
    if (problem->in_place && kind == WEIR_REDUCE_SCATTER) {
        problem->input = lay_out(example, member, INPUT, SCHEDULE_OUTPUT, false);
        problem->output = lay_out(example, member, OUTPUT, SCHEDULE_OUTPUT, false);
        return;
    }
    if (!problem->in_place || kind == WEIR_SCATTER)
        problem->input = lay_out(example, member, INPUT, SCHEDULE_INPUT, random_below(random, 2));
    if (!problem->in_place || kind != WEIR_SCATTER)
        problem->output =
            lay_out(example, member, OUTPUT, SCHEDULE_OUTPUT, random_below(random, 2));
    if (!problem->in_place || kind == WEIR_SCATTER)
        return;
    problem->input = problem->output;
    if (kind == WEIR_GATHER || kind == WEIR_ALLGATHER) {
        problem->input.count = 1;
        problem->input.lengths = member->arrays[OUTPUT] + problem->rank;
        problem->input.offsets = problem->input.lengths + problem->ranks;
    }
}

static void make_member(uint64_t *random, const struct world *world, uint32_t rank)
{
    const struct example *example = world->example;
    struct member *member = &world->members[rank];
    struct problem *problem = &member->problem;
    *problem = (struct problem){.kind = example->kind,
                                .rank = rank,
                                .ranks = example->ranks,
                                .root = example->root,
                                .in_place = example_in_place(example, rank),
                                .varying = example->varying,
                                .element = example->element,
                                .block = example->varying ? 0 : example->block,
                                .map = &world->map};
    problem->destinations = member->neighbors[INPUT] =
        example_neighbors(example, rank, INPUT, &problem->destination_count);
    problem->sources = member->neighbors[OUTPUT] =
        example_neighbors(example, rank, OUTPUT, &problem->source_count);
    lay_out_sides(random, example, member);
    build_schedule(problem, &member->draft);
    EXPECT(world, !member->draft.failed && !member->draft.disagrees);
    EXPECT(world, member->draft.pattern == world->members[0].draft.pattern);

    struct schedule *schedule = &member->schedule;
    schedule->rank = rank;
    schedule->ranks = example->ranks;
    schedule->step_count = member->draft.step_count;
    schedule->counter_count = member->draft.counter_count;
    schedule->operation = example->operation;
    schedule->type = example->type;
    schedule->element = example->element;
    schedule->extents[SCHEDULE_SCRATCH] = member->draft.scratch;
    uint32_t *tallies = allocate(schedule->counter_count, sizeof *tallies);
    EXPECT(world, schedule_check(schedule, member->draft.steps, tallies) == SCHEDULE_SOUND);
    free(tallies);
    for (int key = 0; key < SCHEDULE_KEYS; key++)
        member->memory[key] = allocate(schedule->extents[key], 1);
}

struct world *world_make(uint64_t *random, const struct example *example, enum placement placement,
                         uint32_t per_node)
{
    struct world *world = allocate(1, sizeof *world);
    world->example = example;
    world->placement = placement;
    world->members = allocate(example->ranks, sizeof *world->members);
    place_ranks(random, world, per_node);
    for (uint32_t rank = 0; rank < example->ranks; rank++)
        make_member(random, world, rank);
    return world;
}

void world_free(struct world *world)
{
    for (uint32_t rank = 0; rank < world->example->ranks; rank++) {
        struct member *member = &world->members[rank];
        for (int key = 0; key < SCHEDULE_KEYS; key++)
            free(member->memory[key]);
        for (int direction = INPUT; direction <= OUTPUT; direction++) {
            free(member->arrays[direction]);
            free(member->neighbors[direction]);
        }
        free(member->draft.steps);
    }
    free((void *)world->map.node_of);
    free(world->members);
    free(world);
}

static uint8_t *block_at(const struct member *member, const struct side *side, uint32_t block)
{
    return member->memory[side->key] + side_place(side, block).offset;
}

void world_fill(const struct world *world)
{
    const struct example *example = world->example;
    for (uint32_t rank = 0; rank < example->ranks; rank++) {
        const struct member *member = &world->members[rank];
        for (int key = 0; key < SCHEDULE_KEYS; key++)
            memset(member->memory[key], BLANK, member->schedule.extents[key]);
        const bool broadcasts = example->kind == WEIR_BROADCAST && rank == example->root;
        const struct side *side = broadcasts ? &member->problem.output : &member->problem.input;
        for (uint32_t block = 0; block < side->count; block++)
            example_fill(example, rank, block, block_at(member, side, block));
    }
}

void world_check(const struct world *world)
{
    const struct example *example = world->example;
    for (uint32_t rank = 0; rank < example->ranks; rank++) {
        const struct member *member = &world->members[rank];
        const struct side *side = &member->problem.output;
        if (rank && example->kind == WEIR_ALLREDUCE) {
            EXPECT(world, !memcmp(member->memory[SCHEDULE_OUTPUT],
                                  world->members[0].memory[SCHEDULE_OUTPUT], example->block));
            continue;
        }
        const bool gaps = side->offsets && side->count > 1 && side->offsets[0];
        for (uint32_t block = 0; block < side->count; block++) {
            const uint8_t *bytes = block_at(member, side, block);
            EXPECT(world, example_is_right(example, rank, block, bytes, BLANK));
            EXPECT(world, !gaps || (bytes[-1] == BLANK && *(bytes - example->element) == BLANK));
        }
    }
}
