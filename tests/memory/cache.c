/* Lookup, merging, eviction and the budget. */
#include <dirent.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "host/memory/domain.h"
#include "tests/memory/mock.h"

#define UNIT ((size_t)256 * KIB)

static size_t count_threads(void)
{
    size_t count = 0;
    DIR *tasks = opendir("/proc/self/task");
    assert_non_null(tasks);
    while (readdir(tasks))
        count++;
    closedir(tasks);
    return count;
}

static void passes_through_where_nothing_is_pinned(void **state)
{
    (void)state;
    size_t threads = count_threads();
    mock.transport.pins = false;
    struct memory_domain *domain = open_domain(MEMORY_HELPER, 1);
    char *bytes = map_alone(UNIT);
    memory_expect(domain, bytes, UNIT, 0);
    assert_false(key_lives(use(domain, bytes, UNIT, WRITABLE)));
    assert_int_equal(mock.registrations, 1);
    assert_int_equal(memory_piece(domain), SIZE_MAX);
    assert_int_equal(count_threads(), threads);
}

static void hits_and_merges(void **state)
{
    (void)state;
    need_watching();
    struct memory_domain *domain = open_domain(MEMORY_CACHE, 0);
    char *bytes = map_alone(4 * UNIT);
    uint32_t low = use(domain, bytes + 100, UNIT - 200, READABLE);
    assert_int_equal(use(domain, bytes + 5000, 100, READABLE), low);
    assert_int_equal(use(domain, bytes + UNIT - 50, 50, READABLE), low);
    const struct transport_region *high = borrow(domain, bytes + 2 * UNIT, UNIT, WRITABLE);

    uint32_t merged = use(domain, bytes + UNIT / 2, 2 * UNIT, READABLE);
    assert_int_equal(use(domain, bytes, 3 * UNIT, READABLE | WRITABLE), merged);
    assert_false(key_lives(low));
    assert_true(key_lives(high->key));
    memory_release(domain, high);

    struct memory_counters counters = counters_of(domain);
    assert_int_equal(mock.pinned, 3 * UNIT);
    assert_int_equal(counters.registered_bytes, mock.pinned);
    assert_int_equal(counters.registered_peak_bytes, mock.peak);
    assert_int_equal(counters.registrations, 3);
    assert_int_equal(counters.registrations_waited, 3);
    assert_int_equal(counters.registration_hits, 3);
    assert_true(counters.registration_wait_ns > 0);
}

static void asks_for_no_more_than_it_may(void **state)
{
    (void)state;
    struct memory_domain *domain = open_domain(MEMORY_CACHE, 0);
    char *bytes = map_alone(3 * UNIT);
    use(domain, bytes, 2 * UNIT, WRITABLE);
    assert_int_equal(mprotect(bytes + UNIT, 2 * UNIT, PROT_READ), 0);
    use(domain, bytes + UNIT, 2 * UNIT, READABLE);
    use(domain, bytes, UNIT, WRITABLE);

    const struct transport_region *region;
    assert_int_equal(memory_acquire(domain, bytes, 2 * UNIT, WRITABLE, &region), WEIR_EACCESS);
    assert_int_equal(memory_acquire(domain, bytes - 1, 2, READABLE, &region), WEIR_EACCESS);
    assert_int_equal(memory_acquire(domain, bytes, SIZE_MAX, READABLE, &region), WEIR_EACCESS);
    assert_int_equal(memory_acquire(domain, NULL, 0, WRITABLE, &region), WEIR_OK);
    memory_release(domain, region);
}

static void evicts_the_least_recently_used_of_all_domains(void **state)
{
    (void)state;
    need_watching();
    struct memory_domain *one = open_domain(MEMORY_CACHE, 3 * UNIT);
    struct memory_domain *other = open_domain(MEMORY_CACHE, 0);
    char *bytes = map_alone(4 * UNIT);
    uint32_t first = use(one, bytes, UNIT, READABLE);
    uint32_t second = use(one, bytes + UNIT, UNIT, READABLE);
    uint32_t third = use(other, bytes + 2 * UNIT, UNIT, READABLE);
    use(one, bytes, UNIT, READABLE);
    use(other, bytes + 3 * UNIT, UNIT, READABLE);
    assert_true(key_lives(first) && !key_lives(second) && key_lives(third));
    use(one, bytes + UNIT, UNIT, READABLE);
    assert_int_equal(mock.peak, 3 * UNIT);
}

/* Moves through more memory than fits, four pieces at a time. */
static void use_in_pieces(struct memory_domain *domain)
{
    size_t piece = memory_piece(domain);
    char *bytes = map_alone(12 * piece + 1);
    for (size_t first = 0; first < 12; first += 4) {
        const struct transport_region *regions[4];
        for (size_t i = 0; i < 4; i++)
            regions[i] = borrow(domain, bytes + 1 + (first + i) * piece, piece, WRITABLE);
        for (size_t i = 0; i < 4; i++)
            memory_release(domain, regions[i]);
    }
}

static void assert_too_much(struct memory_domain *domain, size_t length, const char *remedy)
{
    const struct transport_region *region;
    assert_int_equal(memory_acquire(domain, map_alone(length), length, WRITABLE, &region),
                     WEIR_ELIMIT);
    assert_error_mentions(remedy);
}

static void names_its_own_limit(void **state)
{
    (void)state;
    struct memory_domain *domain = open_domain(MEMORY_CACHE, 4 * UNIT);
    assert_too_much(domain, 5 * UNIT, "--registration-limit");
    const struct transport_region *held = borrow(domain, map_alone(3 * UNIT), 3 * UNIT, READABLE);
    assert_too_much(domain, 2 * UNIT, "1048576");
    assert_true(key_lives(held->key));
    memory_release(domain, held);
    use_in_pieces(domain);
    assert_true(mock.peak <= 4 * UNIT);
}

static void respects_ulimit(void **state)
{
    (void)state;
    struct memory_domain *domain = open_domain(MEMORY_CACHE, 0);
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_MEMLOCK, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){MIB, before.rlim_max}), 0);
    assert_too_much(domain, MIB, "ulimit -l");
    assert_error_mentions("1024 KiB");
    use_in_pieces(domain);
    assert_in_range(mock.peak, MIB / 2, MIB);
    assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &before), 0);
}

static void gives_way_when_the_system_refuses(void **state)
{
    (void)state;
    struct memory_domain *domain = open_domain(MEMORY_CACHE, 0);
    mock.limit = 2 * UNIT;
    for (int i = 0; i < 5; i++)
        use(domain, map_alone(UNIT), UNIT, WRITABLE);
    assert_too_much(domain, 4 * UNIT, "ulimit -l");
    assert_error_mentions("the mock is full");
    assert_in_range(memory_piece(domain), 1, UNIT);
}

static void shares_keep_their_room(void **state)
{
    (void)state;
    struct memory_domain *domain = open_domain(MEMORY_CACHE, 3 * UNIT);
    struct memory_share share, second;
    const struct transport_region *pin, *excess;
    char *bytes = map_alone(3 * UNIT);
    use(domain, bytes, 3 * UNIT, READABLE);
    assert_int_equal(memory_reserve(domain, 2 * UNIT, &share), WEIR_OK);
    assert_int_equal(mock.pinned, 0);
    assert_int_equal(memory_reserve(domain, 2 * UNIT, &second), WEIR_ELIMIT);
    assert_too_much(domain, 2 * UNIT, "--registration-limit");

    assert_int_equal(memory_pin(domain, &share, bytes + 8, 2 * UNIT - 8, WRITABLE, &pin), WEIR_OK);
    assert_true(pin->address == bytes + 8 && pin->length == 2 * UNIT - 8);
    assert_int_equal(memory_pin(domain, &share, bytes, 1, WRITABLE, &excess), WEIR_ELIMIT);
    uint32_t key = pin->key;
    memory_unpin(domain, pin);
    assert_false(key_lives(key));
    memory_unreserve(domain, &share);
    /* Left for memory_close(). */
    assert_int_equal(memory_pin(domain, NULL, bytes, 3 * UNIT, WRITABLE, &pin), WEIR_OK);
}

static void bounds_its_records(void **state)
{
    (void)state;
    need_watching();
    size_t page = (size_t)getpagesize(), total = MAX_ENTRIES + 50;
    struct memory_domain *domain = open_domain(MEMORY_HELPER, 16 * page);
    char *bytes = map_alone(total * page);
    for (size_t i = 0; i < total; i++)
        use(domain, bytes + i * page, 100, READABLE);
    assert_int_equal(domain->count, MAX_ENTRIES);
}

static void weighs_the_mean_by_time(void **state)
{
    (void)state;
    struct memory_domain *domain = open_domain(MEMORY_CACHE, 0);
    const struct transport_region *pin;
    assert_int_equal(memory_pin(domain, NULL, map_alone(UNIT), UNIT, 0, &pin), WEIR_OK);
    usleep(2000);
    assert_in_range(counters_of(domain).registered_mean_bytes, UNIT - 1, UNIT);
    memory_unpin(domain, pin);
    EVENTUALLY(counters_of(domain).registered_mean_bytes < UNIT / 4);
    assert_int_equal(counters_of(domain).registered_peak_bytes, UNIT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MOCK_TEST(passes_through_where_nothing_is_pinned),
        MOCK_TEST(hits_and_merges),
        MOCK_TEST(asks_for_no_more_than_it_may),
        MOCK_TEST(evicts_the_least_recently_used_of_all_domains),
        MOCK_TEST(names_its_own_limit),
        MOCK_TEST(respects_ulimit),
        MOCK_TEST(gives_way_when_the_system_refuses),
        MOCK_TEST(shares_keep_their_room),
        MOCK_TEST(bounds_its_records),
        MOCK_TEST(weighs_the_mean_by_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
