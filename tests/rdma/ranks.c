/* What the fabric's faults, and the kernel's gaps, mean for whole ranks and their weir-dpu. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/core/endpoint.h"
#include "tests/dpu/daemon.h"
#include "tests/mlx5-model/counts.h"

/* Of tests/memory/routes.h, whose `struct route` is not the library's. */
void forbid_userfaultfd(void);

/* Each test has three of the model's hosts. The first two are functions of one card. */
static int first_host;
enum { HOST, DPU, OTHER_HOST, HOSTS };
enum { LARGE = 1 << 20, UNSENT_TAG = 99 };

static char from[LARGE], to[LARGE];
static int daemon_log = -1;

static struct rank {
    weir_endpoint *endpoint;
    weir_peer peer;
} near, far;

static void move_to(int host)
{
    char number[16];
    snprintf(number, sizeof number, "%d", first_host + host);
    setenv("MLX5_MODEL_HOST", number, 1);
    snprintf(number, sizeof number, "%d", first_host + (host == DPU ? HOST : host));
    setenv("MLX5_MODEL_CARD", number, 1);
}

static void strike_card(const char *event)
{
    assert_true(mlx5_model_event(first_host + HOST, event) &&
                mlx5_model_event(first_host + DPU, event));
}

static void start_daemon(const char *options)
{
    char all[128];
    daemon_log = memfd_create("log", 0);
    snprintf(all, sizeof all, "--transport mlx5 %s 2>/proc/self/fd/%d", options, daemon_log);
    move_to(DPU);
    daemon_start(all);
}

static void open_rank(struct rank *rank, int host, const char *settings, const char *more)
{
    char all[160];
    snprintf(all, sizeof all, "transport=mlx5,dpu_fallback=off,log=error,%s,%s", settings, more);
    move_to(host);
    if (daemon_open(all, &rank->endpoint))
        fail_msg("%s", weir_last_error());
}

static void meet(struct rank *rank, const struct rank *other)
{
    char address[WEIR_ADDRESS_SIZE];
    assert_int_equal(weir_address(other->endpoint, address), WEIR_OK);
    assert_int_equal(weir_peer_add(rank->endpoint, address, &rank->peer), WEIR_OK);
}

static struct weir_completion next_completion(const struct rank *rank)
{
    struct weir_completion completion = {.size = sizeof completion};
    int count;
    AWAIT((count = weir_poll(rank->endpoint, &completion, 1)), );
    assert_int_equal(count, 1);
    return completion;
}

static void post(const struct rank *receiver, weir_peer source, size_t length, uint64_t tag)
{
    assert_int_equal(weir_receive(receiver->endpoint, source, to, length, tag, 0, 0, NULL), 0);
}

static void send_off(const struct rank *sender, size_t length)
{
    memset(from, from[0] + 1, length);
    assert_int_equal(weir_send(sender->endpoint, sender->peer, from, length, 0, 0, 0, NULL), 0);
}

static void finish(const struct rank *sender, const struct rank *receiver, size_t length)
{
    assert_int_equal(next_completion(receiver).status, WEIR_OK);
    assert_int_equal(next_completion(sender).status, WEIR_OK);
    assert_true(memcmp(from, to, length) == 0);
}

static void transfer(const struct rank *sender, const struct rank *receiver, size_t length)
{
    post(receiver, receiver->peer, length, 0);
    send_off(sender, length);
    finish(sender, receiver, length);
}

static void open_ranks(const char *near_engine, const char *settings)
{
    open_rank(&near, HOST, near_engine, settings);
    open_rank(&far, OTHER_HOST, "engine=embedded", settings);
    meet(&near, &far);
    meet(&far, &near);
    transfer(&near, &far, 8);
    transfer(&far, &near, 8);
}

static int tear_down(void **state)
{
    if (near.endpoint)
        weir_close(near.endpoint);
    if (far.endpoint)
        weir_close(far.endpoint);
    near = far = (struct rank){0};
    if (daemon_log >= 0)
        close(daemon_log);
    daemon_log = -1;
    return daemon_stop(state);
}

static uint64_t counter(const struct rank *rank, const char *name)
{
    uint64_t value;
    assert_int_equal(weir_counter(rank->endpoint, name, &value), WEIR_OK);
    return value;
}

/* A rank with its engine in the daemon may hear of that one's end first. */
static void assert_ranks_fail(const char *cause)
{
    const struct weir_completion own = next_completion(&near), other = next_completion(&far);
    assert_true(own.status == WEIR_ESYSTEM || own.status == WEIR_EENGINE);
    assert_says(own.reason, own.status == WEIR_ESYSTEM ? cause : "weir-dpu");
    assert_int_equal(other.status, WEIR_EPEER);
    assert_true(other.reason && *other.reason);
}

/* Each rank waits for a message that would never have come, and has no work on any queue pair. */
static void lose_card(const char *event, const char *undo, const char *cause)
{
    char log[1024] = "";
    start_daemon("--retry-timeout 1");
    open_ranks("engine=dpu", "retry_timeout=1");
    post(&near, WEIR_ANY_PEER, 8, UNSENT_TAG);
    post(&far, far.peer, 8, UNSENT_TAG);
    strike_card(event);
    assert_ranks_fail(cause);
    const int status = daemon_await_end();
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == EXIT_FAILURE);
    assert_true(pread(daemon_log, log, sizeof log - 1, 0) > 0);
    assert_says(log, "so as to be restarted");
    assert_says(log, cause);
    tear_down(NULL);

    if (undo)
        strike_card(undo);
    start_daemon("");
    open_ranks("engine=dpu", "");
}

static void a_port_that_stays_down_ends_ranks_and_daemon(void **state)
{
    (void)state;
    lose_card("down", "up", "has been down for over 1 s");
}

static void a_reset_card_ends_ranks_and_daemon(void **state)
{
    (void)state;
    lose_card("reset", NULL, "the card was reset");
}

static void a_changed_address_ends_ranks_and_daemon(void **state)
{
    (void)state;
    lose_card("address", "address", "has a new address");
}

/* With default settings. False if the test itself was held up for so long that it shows nothing. */
static bool survive_outage(void)
{
    start_daemon("");
    open_ranks("engine=dpu", "");
    post(&near, WEIR_ANY_PEER, LARGE, 0);
    const uint64_t began = now_ns();
    strike_card("down");
    send_off(&far, LARGE);
    sleep(5);
    strike_card("up");
    if (now_ns() - began > 6 * SECOND)
        return false;
    finish(&far, &near, LARGE);
    transfer(&near, &far, LARGE);
    assert_int_equal(daemon_count("dropped"), 0);
    return true;
}

static void ranks_and_daemon_survive_an_outage_of_five_seconds(void **state)
{
    while (!survive_outage())
        tear_down(state);
}

/* Of the calling thread. */
static _Thread_local unsigned detours;
static int (*real_poll)(struct transport *transport);

static int count_poll(struct transport *transport)
{
    detours++;
    return real_poll(transport);
}

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
__typeof__(*(struct transport_ops){0}.send) __real_rdma_send, __wrap_rdma_send;

int __wrap_rdma_send(struct connection *connection, const struct transport_header *header,
                     const void *payload, size_t length, unsigned flags)
{
    detours++;
    return __real_rdma_send(connection, header, payload, length, flags);
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */

/* Now and then a send may have to wait for credits. */
static void a_short_send_neither_polls_nor_takes_the_general_path(void **state)
{
    enum { ROUNDS = 40 };
    static struct transport_ops ops;
    (void)state;
    open_ranks("engine=embedded", "");
    struct transport *card = near.endpoint->messenger.worker.paths[PATH_NETWORK].transport;
    ops = *card->ops;
    real_poll = ops.poll;
    ops.poll = count_poll;
    __atomic_store_n(&card->ops, &ops, __ATOMIC_RELEASE);
    unsigned straight = 0;
    for (int round = 0; round < ROUNDS; round++) {
        post(&far, far.peer, 8, 0);
        const unsigned before = detours;
        send_off(&near, 8);
        straight += detours == before;
        finish(&near, &far, 8);
        transfer(&far, &near, 8);
    }
    assert_true(detours); /* the receives have polled */
    assert_in_range(straight, ROUNDS * 3 / 4, ROUNDS);
}

static _Atomic int warnings;

static void count_warning(void *context, int level, const char *text)
{
    (void)context;
    warnings += level == WEIR_LOG_WARNING && strstr(text, "has no userfaultfd");
}

static void without_userfaultfd_a_rank_warns_and_pins_less(void **state)
{
    (void)state;
    forbid_userfaultfd();
    weir_set_log(count_warning, NULL);
    open_ranks("engine=embedded", "log=warning");
    assert_int_equal(warnings, 1);
    post(&far, far.peer, 256 << 10, 0);
    assert_int_equal(counter(&far, "registrations"), 0); /* so it was not published */
    send_off(&near, 256 << 10);
    finish(&near, &far, 256 << 10);
    assert_int_equal(counter(&near, "registrations") + counter(&far, "registrations"), 0);
    transfer(&near, &far, LARGE);
    assert_int_equal(counter(&near, "registrations"), 1);
    assert_int_equal(counter(&far, "matched_tuple"), 0);
}

int main(int count, char **words)
{
#define TEST(name) cmocka_unit_test_teardown(name, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(without_userfaultfd_a_rank_warns_and_pins_less),
        TEST(a_short_send_neither_polls_nor_takes_the_general_path),
        TEST(a_port_that_stays_down_ends_ranks_and_daemon),
        TEST(a_reset_card_ends_ranks_and_daemon),
        TEST(a_changed_address_ends_ranks_and_daemon),
        TEST(ranks_and_daemon_survive_an_outage_of_five_seconds),
    };
    if (count < 2) {
        fputs("usage: with-mlx5-model test-rdma-ranks WEIR_DPU [GLOB]\n", stderr);
        return 2;
    }
    daemon_program = words[1];
    if (count > 2)
        cmocka_set_test_filter(words[2]);
    /* The tests mostly wait, so each has a process, and all run at once. */
    for (size_t index = 0; index < COUNT_OF(tests); index++) {
        const struct CMUnitTest one[] = {tests[index]};
        const pid_t child = fork();
        first_host = 1 + HOSTS * (int)index;
        if (child <= 0)
            return child < 0 || cmocka_run_group_tests(one, NULL, NULL);
    }
    int failed = 0;
    for (int status; wait(&status) > 0;)
        failed |= status;
    return failed != 0;
}
