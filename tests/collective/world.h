/* Simulated ranks, each with its memory and the schedule that the real builders make for it. */
#ifndef WEIR_TESTS_COLLECTIVE_WORLD_H
#define WEIR_TESTS_COLLECTIVE_WORLD_H

#include "host/collective/algorithms/build.h"
#include "tests/collective/example.h"

enum placement { ONE_NODE, OWN_NODES, IN_BLOCKS, IN_TURN, AT_RANDOM, PLACEMENTS };

struct member {
    struct problem problem;
    struct draft draft;
    struct schedule schedule;
    uint8_t *memory[SCHEDULE_KEYS];
    uint64_t *arrays[2]; /* behind the lengths and offsets of each side */
    uint32_t *neighbors[2];
};

struct world {
    const struct example *example;
    enum placement placement;
    struct node_map map;
    uint32_t fullest; /* the ranks of the node that has most */
    struct member *members;
};

/* `per_node` is the mean, where the placement leaves it open. Ranks differ in their gaps. */
struct world *world_make(uint64_t *random, const struct example *example, enum placement placement,
                         uint32_t per_node);
void world_free(struct world *world);

/* Sets the inputs, and blanks the rest. */
void world_fill(const struct world *world);
/* Every output, and the gaps between its blocks. */
void world_check(const struct world *world);

struct costs {
    uint32_t rounds;    /* the longest chain of messages in which each waits for the one before */
    uint32_t in_flight; /* the most messages that one rank had started and not ended */
};

/*
 * Ends the steps that have started in a random order, and a send only together with its receive.
 * Fails on a deadlock, on lengths that disagree, and on two steps that race for memory.
 */
struct costs world_run(uint64_t *random, const struct world *world);

#define EXPECT(world, condition)                                                                   \
    CHECK(condition, "%s, placement %d on %u nodes: %s is false", example_name((world)->example),  \
          (world)->placement, (world)->map.nodes, #condition)

#endif
