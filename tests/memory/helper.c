/* The helper thread, and the races between it, owners, pinners and the address space. */
#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "host/memory/pool.h"
#include "tests/memory/mock.h"
#include "tests/support/seed.h"

#define UNIT ((size_t)64 * KIB)

/* A number from the helper's status file, or -1 if there is no helper. */
static long helper_status(const char *field)
{
    long value = -1;
    DIR *tasks = opendir("/proc/self/task");
    assert_non_null(tasks);
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], text[4096] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/status", task->d_name);
        FILE *status = fopen(path, "re");
        if (status && fread(text, 1, sizeof text - 1, status) > 0 && strstr(text, "weir-helper"))
            value = strtol(strstr(text, field) + strlen(field), NULL, 10);
        if (status)
            fclose(status);
    }
    closedir(tasks);
    return value;
}

static void pins_ahead_and_unpins_behind(void **state)
{
    (void)state;
    need_watching();
    struct memory_domain *domain = open_domain(MEMORY_HELPER, 0);
    char *bytes = map_alone(4 * UNIT);
    /* A loaded machine can make the helper late for a while, but not for ever. */
    uint64_t hits = 0;
    for (int round = 0; hits < 4; round++) {
        assert_true(round < 200);
        uint64_t before = counters_of(domain).registration_hits;
        unsigned registrations = mock.registrations;
        for (size_t i = 0; i < 4; i++) {
            usleep(20000);
            use(domain, bytes + i * UNIT, UNIT, WRITABLE);
        }
        if (mock.registrations - registrations >= 3)
            hits = counters_of(domain).registration_hits - before;
    }
    EVENTUALLY(mock.pinned == 0);
}

static bool helper_slept_through(useconds_t time)
{
    const char *field = "\nvoluntary_ctxt_switches:";
    long before = helper_status(field);
    usleep(time);
    return before > 0 && helper_status(field) == before;
}

static void sleeps_when_idle(void **state)
{
    (void)state;
    use(open_domain(MEMORY_HELPER, 0), map_alone(UNIT), UNIT, WRITABLE);
    EVENTUALLY(helper_slept_through(300000));
}

static void binds_to_a_core(void **state)
{
    (void)state;
    struct memory_domain *domain;
    struct memory_config config = {.policy = MEMORY_HELPER, .helper_core = 100000};
    assert_int_equal(memory_open(&mock.transport, &config, &domain), WEIR_EINVAL);
    assert_error_mentions("--helper-core");
    EVENTUALLY(helper_status("\nPid:") < 0);

    config.helper_core = sched_getcpu();
    assert_int_equal(memory_open(&mock.transport, &config, &domain), WEIR_OK);
    cpu_set_t cores;
    assert_int_equal(sched_getaffinity((pid_t)helper_status("\nPid:"), sizeof cores, &cores), 0);
    assert_true(CPU_COUNT(&cores) == 1 && CPU_ISSET((size_t)config.helper_core, &cores));
    memory_close(domain);
}

static void takes_hints(void **state)
{
    (void)state;
    need_watching();
    struct memory_domain *domain = open_domain(MEMORY_CACHE, 0);
    char *bytes = map_alone(3 * UNIT);
    assert_int_equal(mprotect(bytes + UNIT, UNIT, PROT_READ), 0);
    memory_expect(domain, NULL, UNIT, 0);
    memory_expect(domain, bytes + 2 * UNIT, UNIT, UINT64_MAX);
    memory_expect(domain, bytes, UNIT, 0);
    memory_expect(domain, bytes + UNIT, UNIT, MILLISECOND);
    EVENTUALLY(counters_of(domain).registered_bytes == 2 * UNIT);
    use(domain, bytes, UNIT, WRITABLE);
    uint32_t kept = use(domain, bytes + UNIT, UNIT, READABLE);
    assert_int_equal(counters_of(domain).registrations_waited, 0);
    memory_done(domain, bytes, UNIT);
    EVENTUALLY(mock.pinned == UNIT);
    assert_true(key_lives(kept));
}

static void hits_without_the_lock(void **state)
{
    (void)state;
    need_watching();
    struct memory_domain *domain = open_domain(MEMORY_HELPER, 0);
    char *bytes = map_alone(UNIT);
    const struct transport_region *region = borrow(domain, bytes, UNIT, WRITABLE);
    pool_lock();
    assert_int_equal(use(domain, bytes, UNIT, WRITABLE), region->key);
    memory_release(domain, region);
    pool_unlock();
}

static void *end_stall(void *unused)
{
    usleep(20000);
    mock.stalling = false;
    return unused;
}

static void waits_for_a_pin_under_way(void **state)
{
    (void)state;
    need_watching();
    struct memory_domain *domain = open_domain(MEMORY_CACHE, 0);
    char *bytes = map_alone(UNIT);
    mock.stalling = true;
    memory_expect(domain, bytes, UNIT, 0);
    EVENTUALLY(mock.begun == 1);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, end_stall, NULL), 0);
    use(domain, bytes, UNIT, WRITABLE);
    pthread_join(thread, NULL);
    assert_int_equal(mock.registrations, 1);
}

enum { UNITS = 12, HELD = 3, WORKERS = 3, STEPS = 4000 };

#define STORM_BUDGET (16 * UNIT)

struct worker {
    struct memory_domain *domain, *neighbour;
    uint64_t random;
    char *bytes;
    uint32_t newest_key, outdated[UNITS]; /* keys up to this one have the unit's old pages */
    const struct transport_region *held[HELD];
    bool failed;
};

static void swap_loan(struct worker *worker, size_t unit, size_t length)
{
    const struct transport_region **held = &worker->held[random_below(&worker->random, HELD)];
    if (*held) {
        worker->failed |= !key_lives((*held)->key);
        memory_release(worker->domain, *held);
    }
    *held = NULL;
    unsigned access = random_below(&worker->random, 2) ? READABLE : WRITABLE;
    int status = memory_acquire(worker->domain, worker->bytes + unit * UNIT, length, access, held);
    if (status == WEIR_OK) {
        worker->failed |= (*held)->key <= worker->outdated[unit];
        worker->newest_key = (uint32_t)larger(worker->newest_key, (*held)->key);
    } else {
        worker->failed |= status != WEIR_ELIMIT;
    }
}

static void *storm(void *argument)
{
    struct worker *worker = argument;
    for (int step = 0; step < STEPS; step++) {
        size_t unit = random_below(&worker->random, UNITS - 1);
        size_t length = 1 + random_below(&worker->random, UNIT + UNIT / 8);
        char *bytes = worker->bytes + unit * UNIT;
        const struct transport_region *pin;
        switch (random_below(&worker->random, 16)) {
        case 0:
            madvise(bytes, UNIT, MADV_DONTNEED);
            worker->outdated[unit] = worker->newest_key;
            break;
        case 1:
            memory_expect(worker->domain, bytes, length, 0);
            break;
        case 2:
            memory_done(worker->domain, bytes, length);
            break;
        case 3:
            if (memory_pin(worker->neighbour, NULL, bytes, length, WRITABLE, &pin) == WEIR_OK)
                memory_unpin(worker->neighbour, pin);
            break;
        default:
            swap_loan(worker, unit, length);
        }
    }
    return NULL;
}

static void stays_right_in_a_storm(void **state)
{
    (void)state;
    struct worker workers[WORKERS];
    pthread_t threads[WORKERS];
    for (size_t i = 0; i < WORKERS; i++)
        workers[i] =
            (struct worker){.domain = open_domain(i ? MEMORY_HELPER : MEMORY_CACHE, STORM_BUDGET),
                            .random = test_seed() + i,
                            .bytes = map_alone(UNITS * UNIT)};
    for (size_t i = 0; i < WORKERS; i++) {
        workers[i].neighbour = workers[(i + 1) % WORKERS].domain;
        assert_int_equal(pthread_create(&threads[i], NULL, storm, &workers[i]), 0);
    }
    for (size_t i = 0; i < WORKERS; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < WORKERS; i++)
        assert_false(workers[i].failed);
    assert_in_range(mock.peak, UNIT, STORM_BUDGET);
    EVENTUALLY(counters_of(workers[0].domain).registered_bytes == mock.pinned);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MOCK_TEST(pins_ahead_and_unpins_behind),
        MOCK_TEST(sleeps_when_idle),
        MOCK_TEST(binds_to_a_core),
        MOCK_TEST(takes_hints),
        MOCK_TEST(hits_without_the_lock),
        MOCK_TEST(waits_for_a_pin_under_way),
        MOCK_TEST(stays_right_in_a_storm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
