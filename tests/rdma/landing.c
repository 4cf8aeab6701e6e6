/*
 * TupleQ through the public API, by the card's own counts: a published receive takes its advert and
 * one transfer, which lands while the receiver is stopped and the sender makes no call.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weir.h>

#include "tests/rdma/rig.h"

enum { SENDER, RECEIVER, SHORTEST = 8, LONGEST = 16 << 20, GROWTH = 8, TAG = 7 };

/* Shared, so that the sender can see the data of a receiver that is stopped. */
static struct {
    _Atomic int present; /* its increments publish the addresses */
    uint8_t addresses[2][WEIR_ADDRESS_SIZE];
    uint8_t buffer[LONGEST];
} * shared;

static weir_endpoint *endpoint;
static weir_peer peer;

#define SLEEP_UNTIL(condition)                                                                     \
    for (int tries = 0; !(condition); usleep(1000))                                                \
    assert_true(tries++ < 30000)

static struct weir_completion next_completion(void)
{
    struct weir_completion completion = {.size = sizeof completion};
    SLEEP_UNTIL(weir_poll(endpoint, &completion, 1) == 1);
    assert_int_equal(completion.status, WEIR_OK);
    return completion;
}

static uint64_t counter(const char *name)
{
    uint64_t value;
    assert_int_equal(weir_counter(endpoint, name, &value), WEIR_OK);
    return value;
}

static void begin(int role)
{
    set_model_number("HOST", 1 + role);
    struct weir_options options = {.size = sizeof options,
                                   .settings = "transport=mlx5,tuple_threshold=0"};
    assert_int_equal(weir_open(&options, &endpoint), WEIR_OK);
    assert_int_equal(weir_address(endpoint, shared->addresses[role]), WEIR_OK);
    shared->present++;
    SLEEP_UNTIL(shared->present == 2);
    assert_int_equal(weir_peer_add(endpoint, shared->addresses[!role], &peer), WEIR_OK);
    assert_int_equal(weir_receive(endpoint, WEIR_ANY_PEER, NULL, 0, 0, 0, 0, NULL), WEIR_OK);
    assert_int_equal(weir_send(endpoint, peer, NULL, 0, 0, 0, 0, NULL), WEIR_OK);
    next_completion();
    next_completion();
}

static void receive_all(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    begin(RECEIVER);
    uint64_t count = 0;
    for (size_t length = SHORTEST; length <= LONGEST; length *= GROWTH) {
        raise(SIGSTOP);
        assert_int_equal(weir_receive(endpoint, peer, shared->buffer, length, TAG, 0, 0, NULL),
                         WEIR_OK);
        raise(SIGSTOP);
        assert_int_equal(next_completion().length, length);
        assert_int_equal(counter("matched_tuple"), ++count);
    }
    _exit(weir_close(endpoint) != WEIR_OK);
}

static int wait_for(pid_t receiver)
{
    int status;
    assert_int_equal(waitpid(receiver, &status, WUNTRACED), receiver);
    return status;
}

static int64_t count_of(pid_t process, const char *name)
{
    char qualified[64];
    snprintf(qualified, sizeof qualified, "pid.%d.%s", process, name);
    return mlx5_model_count(qualified);
}

struct traffic {
    int64_t sends, bytes;
};

/* Without the bare headers by which the transport returns credits, whenever it likes. */
static struct traffic traffic_of(pid_t process)
{
    for (;;) {
        const int64_t bare = count_of(process, "requests.xrc.send.upto_32");
        const struct traffic traffic = {count_of(process, "requests.xrc.send") - bare,
                                        count_of(process, "bytes.xrc.send") -
                                            bare * (int64_t)sizeof(struct wire_message)};
        if (bare == count_of(process, "requests.xrc.send.upto_32"))
            return traffic;
    }
}

static void send_one(pid_t receiver, uint8_t *data, size_t length)
{
    assert_true(WIFSTOPPED(wait_for(receiver)));
    const int64_t adverts = traffic_of(receiver).sends;
    const struct traffic before = traffic_of(getpid());
    kill(receiver, SIGCONT);
    assert_true(WIFSTOPPED(wait_for(receiver)));
    SLEEP_UNTIL(traffic_of(receiver).sends > adverts);

    memset(data, __builtin_ctzl(length), length);
    assert_int_equal(weir_send(endpoint, peer, data, length, TAG, 0, 0, NULL), WEIR_OK);
    SLEEP_UNTIL(traffic_of(getpid()).sends > before.sends);
    assert_true(memcmp(shared->buffer, data, length) == 0);
    assert_int_equal(traffic_of(receiver).sends, adverts + 1);
    const struct traffic after = traffic_of(getpid());
    assert_int_equal(after.sends, before.sends + 1);
    assert_int_equal(after.bytes, before.bytes + sizeof(struct wire_message) + length);
    next_completion();
    kill(receiver, SIGCONT);
}

static void data_lands_in_one_transfer_while_both_sleep(void **state)
{
    (void)state;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(shared != MAP_FAILED);
    pid_t receiver = fork();
    assert_true(receiver >= 0);
    if (receiver == 0)
        receive_all();
    static uint8_t data[LONGEST];
    begin(SENDER);
    for (size_t length = SHORTEST; length <= LONGEST; length *= GROWTH)
        send_one(receiver, data, length);
    assert_int_equal(counter("staged_bytes"), 0);
    assert_int_equal(weir_close(endpoint), WEIR_OK);
    assert_int_equal(wait_for(receiver), 0);
}

int main(void)
{
    set_model_number("MEMLOCK", 4L * LONGEST);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(data_lands_in_one_transfer_while_both_sleep)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
