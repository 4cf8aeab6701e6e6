/* MPI's order under random traffic, from one thread and from several. */
#include "tests/conformance/suite.h"
#include "tests/conformance/traffic.h"

enum { EACH = 100 };

static void random_order(struct rank *rank)
{
    const size_t rounds = scaled(rank, 12);
    for (size_t round = 0; round < rounds; round++)
        traffic_round(rank, round, EACH, &rank->random);
    CHECK_EQUAL(matched(rank), rounds * EACH * (size_t)rank->count);
}

static void random_order_in_threads(struct rank *rank)
{
    const uint64_t rounds = traffic_in_threads(rank, 0, scaled(rank, 5), EACH);
    CHECK_EQUAL(matched(rank), rounds * EACH * (size_t)rank->count);
}

const struct scenario order_scenarios[] = {
    SCENARIO(random_order, 3),
    {"random_order_in_little_room", random_order, 2, 0,
     "unexpected_memory=0,eager_limit=256,single_copy=off"},
    SCENARIO(random_order_in_threads, 2, .flags = THREAD_SAFE),
    {0},
};
