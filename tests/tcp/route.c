/* What fits in a contact comes back out of it, and any other bytes are refused or harmless. */
#include <arpa/inet.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

#include "host/transport/tcp/route.h"
#include "tests/support/seed.h"

static void check_round_trip(const struct route *route)
{
    uint8_t bytes[TRANSPORT_ROUTE_SIZE];
    struct route copy;
    tcp_route_pack(route, bytes);
    assert_true(tcp_route_unpack(bytes, &copy));
    assert_true(copy.port == route->port && copy.count == route->count);
    assert_memory_equal(copy.addresses, route->addresses, route->count * sizeof *copy.addresses);
}

/* The last one of each list is too many. */
static void what_fits(void **state)
{
    (void)state;
    static const char *const lists[][6] = {
        {"::ffff:10.0.0.1", "::ffff:10.1.0.1", "::ffff:192.168.1.1", "::ffff:172.17.0.1", "::1"},
        {"fd12:3456:789a:bcde:1122:3344:5566:7788", "::ffff:10.0.0.1"},
        {"fd00:1::1", "fd00:2::1", "fd00:3::1", "::1"},
        {"::ffff:10.0.0.1", "2001:db8:1234:5678::102", "::1"},
    };
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        struct route route = {.port = 50000};
        for (const char *const *text = lists[i]; *text; text++) {
            struct in6_addr address;
            assert_int_equal(inet_pton(AF_INET6, *text, &address), 1);
            assert_int_equal(tcp_route_add(&route, &address), text[1] != NULL);
            check_round_trip(&route);
        }
    }
}

static void any_bytes(void **state)
{
    (void)state;
    uint64_t seed = test_seed();
    unsigned valid = 0;
    for (int round = 0; round < 100000; round++) {
        uint8_t bytes[TRANSPORT_ROUTE_SIZE];
        struct route route;
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = random_below(&seed, 2) ? (uint8_t)random_next(&seed) : 0;
        if (tcp_route_unpack(bytes, &route)) {
            check_round_trip(&route);
            valid++;
        }
    }
    assert_in_range(valid, 100, 90000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(what_fits), cmocka_unit_test(any_bytes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
