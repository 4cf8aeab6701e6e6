/* One thread at a time is inside a gate, while passes are granted, revoked and suspended. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <unistd.h>

#include "host/core/gate.h"
#include "tests/support/seed.h"

enum { MOST_THREADS = GATE_PASSES + 4, BURSTS = 30, LONGEST_BURST = 2000 };

static struct gate gate;
static _Atomic int running; /* orders nothing, so that it hides no race */
/* The gate alone guards these. */
static volatile uint64_t entries;
static uint64_t overlaps, entries_by_pass;

struct visitor {
    pthread_t thread;
    uint64_t random, entries;
};

static void stay(struct visitor *visitor)
{
    const uint64_t mine = entries + 1;
    entries = mine;
    if (random_below(&visitor->random, 4096) == 0)
        usleep(1);
    overlaps += entries != mine;
    visitor->entries++;
}

static void *visit(void *argument)
{
    struct visitor *visitor = argument;
    for (int burst = 0; burst < BURSTS; burst++) {
        for (uint64_t left = random_below(&visitor->random, LONGEST_BURST); left; left--) {
            if (!gate_enter(&gate))
                continue;
            stay(visitor);
            entries_by_pass += gate.shown != NULL;
            gate_leave(&gate);
        }
        usleep(100);
    }
    atomic_fetch_sub_explicit(&running, 1, memory_order_relaxed);
    return NULL;
}

enum safety { UNSAFE, SAFE, MADE_SAFE };

/* This thread plays the service thread, which sometimes gives up at once. */
static void crowd(enum safety safety, int count)
{
    struct visitor visitors[MOST_THREADS], service = {.random = test_seed()};
    gate = (struct gate){0};
    entries = overlaps = entries_by_pass = 0;
    gate_init(&gate, safety == SAFE);
    if (safety == MADE_SAFE)
        gate_make_thread_safe(&gate);
    gate_prepare(&gate);
    running = count;
    for (int i = 0; i < count; i++) {
        visitors[i] = (struct visitor){.random = random_next(&service.random)};
        assert_int_equal(pthread_create(&visitors[i].thread, NULL, visit, &visitors[i]), 0);
    }
    while (atomic_load_explicit(&running, memory_order_relaxed) || !service.entries) {
        if (gate_seize(&gate, now_ns() + random_below(&service.random, 2) * MILLISECOND)) {
            stay(&service);
            gate_release(&gate);
        }
        usleep(20);
    }
    uint64_t total = service.entries;
    for (int i = 0; i < count; i++) {
        assert_int_equal(pthread_join(visitors[i].thread, NULL), 0);
        assert_true(visitors[i].entries > 0);
        total += visitors[i].entries;
    }
    assert_int_equal(overlaps, 0);
    assert_int_equal(entries, total);
    gate_destroy(&gate);
}

static void one_thread_and_the_service(void **state)
{
    (void)state;
    crowd(UNSAFE, 1);
}

static void a_lone_thread_earns_a_pass(void **state)
{
    (void)state;
    crowd(SAFE, 1);
    assert_true(entries_by_pass > 0 || !gate.can_fence);
}

static void threads_take_passes_from_each_other(void **state)
{
    (void)state;
    for (int round = 0; round < 10; round++)
        crowd(SAFE, 3);
    crowd(SAFE, MOST_THREADS);
}

static void a_gate_becomes_thread_safe(void **state)
{
    (void)state;
    crowd(MADE_SAFE, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_thread_and_the_service),
        cmocka_unit_test(a_lone_thread_earns_a_pass),
        cmocka_unit_test(threads_take_passes_from_each_other),
        cmocka_unit_test(a_gate_becomes_thread_safe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
