/* The cache is never stale. With --forbid, the kernel refuses userfaultfd. */
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/memory/mock.h"

static void check_route(struct memory_domain *domain, const struct route *route, bool held)
{
    static uint64_t stamp;
    uint64_t *words = route->make();
    for (int round = 0; round < 2; round++) {
        *words = ++stamp;
        const struct transport_region *region = borrow(domain, words, ROUTE_BYTES, WRITABLE);
        if (word_when_pinned(region->key) != stamp)
            fail_msg("stale after %s", route->name);
        bool cached = use(domain, words, ROUTE_BYTES, WRITABLE) == region->key;
        if (cached != (route->cacheable && userfaultfd_works()))
            fail_msg("%scached before %s", cached ? "" : "not ", route->name);
        if (!held)
            memory_release(domain, region);
        route->change(words);
        if (held) {
            assert_true(key_lives(region->key));
            assert_int_not_equal(use(domain, words, ROUTE_BYTES, WRITABLE), region->key);
            memory_release(domain, region);
            return;
        }
    }
}

static void never_stale_by_any_route(void **state)
{
    (void)state;
    for (int policy = MEMORY_CACHE; policy <= MEMORY_HELPER; policy++) {
        struct memory_domain *domain = open_domain(policy, 0);
        for (const struct route *route = routes; route->name; route++) {
            check_route(domain, route, false);
            check_route(domain, route, true);
        }
    }
}

static void caches_nothing_if_told_not_to_watch(void **state)
{
    (void)state;
    struct memory_domain *domain;
    struct memory_config config = {.helper_core = -1, .unwatched = true};
    assert_int_equal(memory_open(&mock.transport, &config, &domain), WEIR_OK);
    assert_false(key_lives(use(domain, map_alone(ROUTE_BYTES), ROUTE_BYTES, WRITABLE)));
    memory_close(domain);
}

static void unpins_freed_memory_without_a_call(void **state)
{
    (void)state;
    void *bytes = map_alone(ROUTE_BYTES);
    use(open_domain(MEMORY_CACHE, 0), bytes, ROUTE_BYTES, WRITABLE);
    assert_int_equal(munmap(bytes, ROUTE_BYTES), 0);
    EVENTUALLY(mock.pinned == 0);
}

static void leaves_the_mapping_in_one_piece(void **state)
{
    (void)state;
    char *bytes = map_alone(ROUTE_BYTES);
    use(open_domain(MEMORY_CACHE, 0), bytes + ROUTE_BYTES / 2, 1, WRITABLE);
    assert_ptr_not_equal(mremap(bytes, ROUTE_BYTES, 2 * (size_t)ROUTE_BYTES, MREMAP_MAYMOVE),
                         MAP_FAILED);
}

/* The calls are raw, so that a sanitizer neither orders them nor maps anything in between. */
static void *replace(void *bytes)
{
    syscall(SYS_mmap, bytes, ROUTE_BYTES, PROT_READ | PROT_WRITE,
            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    return NULL;
}

/* The new pages are in use here while the thread that made the change is still in the kernel. */
static void sees_a_change_that_is_not_yet_reported(void **state)
{
    (void)state;
    struct memory_domain *domain = open_domain(MEMORY_CACHE, 0);
    volatile uint64_t *word = map_alone(ROUTE_BYTES);
    for (int round = 0; round < 300; round++) {
        *word = 1;
        uint32_t old = use(domain, (void *)word, ROUTE_BYTES, WRITABLE);
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, replace, (void *)word), 0);
        for (unsigned spins = 1; *word; spins++)
            if (spins % 100000 == 0)
                sched_yield();
        uint32_t new = use(domain, (void *)word, ROUTE_BYTES, WRITABLE);
        pthread_join(thread, NULL);
        assert_int_not_equal(new, old);
    }
}

static bool child_starts_afresh(struct memory_domain *inherited, uint64_t *words)
{
    const struct transport_region *region;
    if (*words != 7 || memory_acquire(inherited, words, 8, WRITABLE, &region) != WEIR_EFORKED)
        return false;
    memory_close(inherited);
#ifndef __SANITIZE_THREAD__ /* which cannot start threads in the child of a threaded process */
    struct memory_domain *own = open_domain(MEMORY_CACHE, 0);
    uint32_t key = use(own, words, ROUTE_BYTES, WRITABLE);
    routes[0].change(words);
    return use(own, words, ROUTE_BYTES, WRITABLE) != key;
#else
    return munmap(words, ROUTE_BYTES) == 0;
#endif
}

static void survives_fork(void **state)
{
    (void)state;
    struct memory_domain *domain = open_domain(MEMORY_HELPER, 0);
    uint64_t *words = map_alone(ROUTE_BYTES);
    *words = 7;
    const struct transport_region *region = borrow(domain, words, ROUTE_BYTES, WRITABLE);
    pid_t child = fork();
    if (child == 0)
        _exit(!child_starts_afresh(domain, words));
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    memory_release(domain, region);
    check_route(domain, &routes[0], false);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "--forbid") == 0)
        forbid_userfaultfd();
    const struct CMUnitTest tests[] = {
        MOCK_TEST(never_stale_by_any_route),
        MOCK_TEST(caches_nothing_if_told_not_to_watch),
        MOCK_TEST(unpins_freed_memory_without_a_call),
        MOCK_TEST(leaves_the_mapping_in_one_piece),
        MOCK_TEST(sees_a_change_that_is_not_yet_reported),
        MOCK_TEST(survives_fork),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
