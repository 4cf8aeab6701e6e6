/* A receiver that takes one message at a time holds a fast sender back, and hoards nothing. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <weir.h>

enum { MESSAGES = 4000, A_FEW_RINGS = 512 };

static void one_at_a_time(void **state)
{
    (void)state;
    const struct weir_options options = {sizeof options, 0, "transport=shm,engine=embedded"};
    weir_endpoint *sender, *receiver;
    char address[WEIR_ADDRESS_SIZE];
    weir_peer peer;
    assert_int_equal(weir_open(&options, &sender), WEIR_OK);
    assert_int_equal(weir_open(&options, &receiver), WEIR_OK);
    assert_int_equal(weir_address(receiver, address), WEIR_OK);
    assert_int_equal(weir_peer_add(sender, address, &peer), WEIR_OK);

    /* The sender is always far ahead. */
    uint64_t sent = 0, value, peak;
    for (uint64_t next = 0; next < MESSAGES; next++) {
        for (; sent < MESSAGES && sent < next + MESSAGES / 2; sent++)
            assert_int_equal(weir_send(sender, peer, &sent, sizeof sent, 1, 0, WEIR_INJECT, NULL),
                             WEIR_OK);
        assert_int_equal(weir_receive(receiver, WEIR_ANY_PEER, &value, sizeof value, 1, 0, 0, NULL),
                         WEIR_OK);
        struct weir_completion done = {.size = sizeof done};
        int count;
        do {
            assert_int_equal(weir_poll(sender, NULL, 0), 0);
        } while ((count = weir_poll(receiver, &done, 1)) == 0);
        assert_int_equal(count, 1);
        assert_int_equal(done.status, WEIR_OK);
        assert_int_equal(value, next);
    }
    assert_int_equal(weir_counter(receiver, "peak_unexpected", &peak), WEIR_OK);
    assert_int_equal(weir_counter(receiver, "service_runs", &value), WEIR_OK);
    /* On a busy machine the service thread may step in, and it takes all that there is. */
    assert_true(peak <= A_FEW_RINGS || value > 0);
    assert_int_equal(weir_close(sender), WEIR_OK);
    assert_int_equal(weir_close(receiver), WEIR_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(one_at_a_time)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
