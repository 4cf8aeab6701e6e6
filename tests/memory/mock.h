/* A transport that only keeps the books of pinning, and a fixture around it. */
#ifndef WEIR_TESTS_MEMORY_MOCK_H
#define WEIR_TESTS_MEMORY_MOCK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>
#include <weir.h>

#include <cmocka.h>

#include "host/base/base.h"
#include "host/memory/memory.h"
#include "tests/memory/routes.h"

enum { KIB = 1 << 10, MIB = 1 << 20 };
enum {
    READABLE = TRANSPORT_REMOTE_READ,
    WRITABLE = TRANSPORT_LOCAL_WRITE | TRANSPORT_REMOTE_WRITE
};

/* All atomics are sequentially consistent. */
struct mock {
    struct transport transport;
    _Atomic size_t pinned, peak;
    _Atomic size_t limit;  /* zero: none */
    _Atomic bool stalling; /* a registration does not return while this is set */
    _Atomic unsigned begun, registrations;
};

extern struct mock mock;

/* Opens a domain on the mock; tear_down() closes it, and checks that nothing stays pinned. */
struct memory_domain *open_domain(enum memory_policy policy, uint64_t limit);
int set_up(void **state);
int tear_down(void **state);
#define MOCK_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

/* Skips the test where nothing can be cached. */
void need_watching(void);

/* Checks that the region is live, covers the range, and allows the access. */
const struct transport_region *borrow(struct memory_domain *domain, const void *bytes,
                                      size_t length, unsigned access);
/* Borrows and releases; returns the key. */
uint32_t use(struct memory_domain *domain, const void *bytes, size_t length, unsigned access);
bool key_lives(uint32_t key);
/* The first word of the region at the time of its registration. */
uint64_t word_when_pinned(uint32_t key);

struct memory_counters counters_of(struct memory_domain *domain);
void assert_error_mentions(const char *text);

#define EVENTUALLY(condition)                                                                      \
    for (uint64_t deadline = now_ns() + 60 * SECOND; !(condition); usleep(200))                    \
    assert_true(now_ns() < deadline)

#endif
