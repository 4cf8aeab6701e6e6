/*
 * usage: test-core-soak [SECONDS [PAUSE_MS]]. Threads, wildcards and tiny capacities, for so long,
 * with a pause between batches. Memory must stay where it was after the first quarter.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/conformance/traffic.h"
#include "tests/core/leftovers.h"

/* Pools keep the size of the deepest queue so far, and malloc keeps freed pages. */
enum { HEAP_SLACK = 256 * KIB, RESIDENT_SLACK = 16 * MIB, EACH = 40 };

static unsigned seconds = 4, pause_ms;

struct footprint {
    size_t heap, resident, descriptors;
};

static struct footprint measure(void)
{
    const struct mallinfo2 heap = mallinfo2();
    malloc_trim(0);
    return (struct footprint){heap.uordblks + heap.hblkhd, resident_bytes(), open_descriptors()};
}

/* Rank 0 keeps the time for all. */
static uint64_t run_for(struct rank *rank, uint64_t round, uint64_t duration)
{
    _Atomic bool *more = rank->job->argument; /* ordered by the barriers */
    const uint64_t deadline = now_ns() + duration;
    do {
        round = traffic_in_threads(rank, round, 4, EACH);
        meet(rank);
        usleep(pause_ms * 1000);
        if (rank->index == 0)
            *more = now_ns() < deadline;
        meet(rank);
    } while (*more);
    return round;
}

static void soak(struct rank *rank)
{
    uint64_t rounds = run_for(rank, 0, seconds * SECOND / 4);
    const struct footprint early = measure();
    rounds = run_for(rank, rounds, seconds * SECOND / 4 * 3);
    const struct footprint late = measure();
    print_message("rank %d: %" PRIu64 " messages; heap %zu to %zu KiB; resident %zu to %zu KiB\n",
                  rank->index, matched(rank), early.heap / KIB, late.heap / KIB,
                  early.resident / KIB, late.resident / KIB);
    CHECK_EQUAL(matched(rank), rounds * EACH * (size_t)rank->count);
    CHECK_THAT(late.heap <= early.heap + HEAP_SLACK);
    CHECK_THAT(late.resident <= early.resident + RESIDENT_SLACK);
    CHECK_EQUAL(late.descriptors, early.descriptors);
}

static void memory_stays_flat(void **state)
{
    (void)state;
    const struct scenario scenario = {"soak", soak, 3, THREAD_SAFE, "posted=2,unexpected=1"};
    const struct job job = {&scenario, DEFAULT_CAPACITY, .seconds = seconds + 120, test_seed(),
                            allocate_shared(sizeof(_Atomic bool))};
    assert_int_equal(job_run(&job), JOB_PASSED);
}

int main(int count, char **arguments)
{
    if (count > 1)
        seconds = (unsigned)atoi(arguments[1]);
    if (count > 2)
        pause_ms = (unsigned)atoi(arguments[2]);
    const struct CMUnitTest tests[] = {cmocka_unit_test(memory_stays_flat)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
