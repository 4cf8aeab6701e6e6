/* A sender that has done all the work itself leaves the receiver's service thread asleep. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <weir.h>

#include "host/base/base.h"

enum { ROUNDS = 40, MOST_ATTEMPTS = 20, BYTES = 64 * 1024 };

/* Several times the patience after which a peer is woken. */
#define COMPUTING_NS (5 * MILLISECOND)

static void await_one(weir_endpoint *endpoint)
{
    struct weir_completion done = {.size = sizeof done};
    int count;
    while ((count = weir_poll(endpoint, &done, 1)) == 0)
        continue;
    assert_int_equal(count, 1);
    assert_int_equal(done.status, WEIR_OK);
}

static uint64_t runs_if_matched_by_the_sender(void)
{
    static uint8_t in[BYTES], out[BYTES];
    const struct weir_options options = {sizeof options, 0, "transport=shm,engine=embedded"};
    weir_endpoint *sender, *receiver;
    char address[WEIR_ADDRESS_SIZE];
    weir_peer peer;
    assert_int_equal(weir_open(&options, &sender), WEIR_OK);
    assert_int_equal(weir_open(&options, &receiver), WEIR_OK);
    assert_int_equal(weir_address(receiver, address), WEIR_OK);
    assert_int_equal(weir_peer_add(sender, address, &peer), WEIR_OK);

    for (int round = 1; round <= ROUNDS; round++) {
        out[BYTES - 1] = (uint8_t)round;
        assert_int_equal(weir_receive(receiver, WEIR_ANY_PEER, in, BYTES, 1, 0, 0, NULL), WEIR_OK);
        assert_int_equal(weir_send(sender, peer, out, BYTES, 1, 0, 0, NULL), WEIR_OK);
        await_one(sender);
        for (const uint64_t end = now_ns() + COMPUTING_NS; now_ns() < end;)
            assert_int_equal(weir_poll(sender, NULL, 0), 0);
        await_one(receiver);
        assert_int_equal(in[BYTES - 1], round);
    }
    uint64_t runs;
    assert_int_equal(weir_counter(receiver, "service_runs", &runs), WEIR_OK);
    assert_int_equal(weir_close(sender), WEIR_OK);
    assert_int_equal(weir_close(receiver), WEIR_OK);
    return runs;
}

/* The waiting side finds an RTS and asks for pieces, which never come. That is no reason either. */
static uint64_t runs_if_exchanged_by_one_side(void)
{
    static uint8_t in[2][BYTES], out[2][BYTES];
    const struct weir_options options = {sizeof options, 0, "transport=shm,engine=embedded"};
    enum { ABSENT, WAITING };
    weir_endpoint *sides[2];
    char address[WEIR_ADDRESS_SIZE];
    weir_peer peers[2];
    for (int side = 0; side < 2; side++)
        assert_int_equal(weir_open(&options, &sides[side]), WEIR_OK);
    for (int side = 0; side < 2; side++) {
        assert_int_equal(weir_address(sides[!side], address), WEIR_OK);
        assert_int_equal(weir_peer_add(sides[side], address, &peers[side]), WEIR_OK);
    }
    for (int round = 1; round <= ROUNDS; round++) {
        for (int side = 0; side < 2; side++) {
            out[side][BYTES - 1] = (uint8_t)round;
            assert_int_equal(weir_receive(sides[side], peers[side], in[side], BYTES, 1, 0, 0, NULL),
                             WEIR_OK);
            assert_int_equal(weir_send(sides[side], peers[side], out[side], BYTES, 1, 0, 0, NULL),
                             WEIR_OK);
        }
        await_one(sides[WAITING]);
        await_one(sides[WAITING]);
        for (const uint64_t end = now_ns() + COMPUTING_NS; now_ns() < end;)
            assert_int_equal(weir_poll(sides[WAITING], NULL, 0), 0);
        await_one(sides[ABSENT]);
        await_one(sides[ABSENT]);
        assert_int_equal(in[ABSENT][BYTES - 1], round);
        assert_int_equal(in[WAITING][BYTES - 1], round);
    }
    uint64_t runs;
    assert_int_equal(weir_counter(sides[ABSENT], "service_runs", &runs), WEIR_OK);
    for (int side = 0; side < 2; side++)
        assert_int_equal(weir_close(sides[side]), WEIR_OK);
    return runs;
}

/*
 * The thread rightly runs for the first contact, by its slow timer, and when the side that does the
 * work loses its core. A busy machine only adds runs, so the quietest attempt counts.
 */
static void expect_few(uint64_t (*attempt)(void))
{
    uint64_t runs = attempt();
    for (int attempts = 1; runs > ROUNDS / 2 && attempts < MOST_ATTEMPTS; attempts++)
        runs = attempt();
    assert_in_range(runs, 0, ROUNDS / 2);
}

static void matched_by_the_sender(void **state)
{
    (void)state;
    expect_few(runs_if_matched_by_the_sender);
}

static void exchanged_by_one_side(void **state)
{
    (void)state;
    expect_few(runs_if_exchanged_by_one_side);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(matched_by_the_sender),
                                       cmocka_unit_test(exchanged_by_one_side)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
