/* The daemon as the library meets it: at work, full, draining and dead. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/daemon/place.h"
#include "host/wire/address.h"
#include "tests/dpu/daemon.h"
#include "tests/support/seed.h"

enum { LARGE = 5 * 1024 * 1024 + 13, RELAYED = 40000, ROUNDS = 300 };

static weir_endpoint *open_strictly(void)
{
    weir_endpoint *endpoint;
    if (daemon_open("dpu_fallback=off", &endpoint))
        fail_msg("%s", weir_last_error());
    return endpoint;
}

static weir_peer meet(weir_endpoint *endpoint, weir_endpoint *other)
{
    char address[WEIR_ADDRESS_SIZE];
    weir_peer peer;
    weir_address(other, address);
    assert_int_equal(weir_peer_add(endpoint, address, &peer), WEIR_OK);
    return peer;
}

static struct weir_completion complete(weir_endpoint *endpoint)
{
    struct weir_completion completion = {.size = sizeof completion};
    AWAIT(weir_poll(endpoint, &completion, 1), );
    return completion;
}

static uint64_t counter(weir_endpoint *endpoint, const char *name)
{
    uint64_t value;
    assert_int_equal(weir_counter(endpoint, name, &value), WEIR_OK);
    return value;
}

static void exchange(weir_endpoint *sender, weir_endpoint *receiver)
{
    char word[5] = "";
    assert_int_equal(weir_receive(receiver, WEIR_ANY_PEER, word, 4, 1, 0, 0, NULL), WEIR_OK);
    assert_int_equal(weir_send(sender, meet(sender, receiver), "word", 4, 1, 0, 0, NULL), WEIR_OK);
    assert_int_equal(complete(sender).status, WEIR_OK);
    assert_int_equal(complete(receiver).status, WEIR_OK);
    assert_string_equal(word, "word");
}

static void a_large_payload_moves_while_neither_side_calls(void **state)
{
    static uint8_t from[LARGE], to[LARGE];
    uint64_t random = test_seed();
    (void)state;
    daemon_start("--lcores 2");
    weir_endpoint *sender = open_strictly(), *receiver = open_strictly();
    const weir_peer peer = meet(sender, receiver);
    for (uint64_t round = 0; round < 2; round++) {
        for (size_t i = 0; i < LARGE; i++)
            from[i] = (uint8_t)random_next(&random);
        /* It matches on arrival in one round, and on the post in the other. */
        for (uint64_t step = 0; step < 2; step++) {
            assert_int_equal(step == round
                                 ? weir_receive(receiver, WEIR_ANY_PEER, to, LARGE, 1, 0, 0, NULL)
                                 : weir_send(sender, peer, from, LARGE, 1, 0, 0, NULL),
                             WEIR_OK);
            usleep(50000);
        }
        daemon_await_count("relayed", round + 1);
        assert_int_equal(daemon_count("relayed_bytes"), (round + 1) * LARGE);
        assert_int_equal(complete(receiver).length, LARGE);
        assert_int_equal(complete(sender).status, WEIR_OK);
        assert_memory_equal(to, from, LARGE);
    }
    assert_int_equal(counter(receiver, "relayed"), 2);
    weir_close(sender);
    weir_close(receiver);
}

/* The engine has room again, but the host that holds the receive is asleep. */
static void a_held_receive_is_filled_while_its_host_sleeps(void **state)
{
    static char from[LARGE], to[LARGE];
    char word[4];
    weir_endpoint *receiver;
    (void)state;
    daemon_start("");
    weir_endpoint *sender = open_strictly();
    assert_int_equal(daemon_open("posted=1", &receiver), WEIR_OK);
    const weir_peer peer = meet(sender, receiver);
    assert_int_equal(weir_receive(receiver, WEIR_ANY_PEER, word, 4, 1, 0, 0, NULL), WEIR_OK);
    assert_int_equal(weir_receive(receiver, WEIR_ANY_PEER, to, LARGE, 2, 0, 0, NULL), WEIR_OK);
    assert_int_equal(weir_send(sender, peer, "word", 4, 1, 0, WEIR_QUIET, NULL), WEIR_OK);
    assert_int_equal(weir_send(sender, peer, from, LARGE, 2, 0, 0, NULL), WEIR_OK);
    assert_int_equal(complete(sender).status, WEIR_OK);
    weir_close(sender);
    weir_close(receiver);
}

static uint64_t lcore_of(weir_endpoint *endpoint)
{
    uint8_t bytes[WEIR_ADDRESS_SIZE];
    struct address address;
    weir_address(endpoint, bytes);
    assert_int_equal(address_unpack(bytes, &address), WEIR_OK);
    return address.daemon.identity;
}

static void endpoints_are_spread_over_the_lcores_that_their_addresses_name(void **state)
{
    enum { LCORES = 3, ENDPOINTS = 2 * LCORES };
    weir_endpoint *endpoints[ENDPOINTS];
    (void)state;
    daemon_start("--lcores 3");
    usleep(1100000); /* it has been asked for its health, and expects no endpoint from that now */
    for (size_t i = 0; i < ENDPOINTS; i++)
        endpoints[i] = open_strictly();
    for (size_t i = 0; i < ENDPOINTS; i++) {
        size_t neighbours = 0;
        for (size_t j = 0; j < ENDPOINTS; j++) {
            neighbours += lcore_of(endpoints[i]) == lcore_of(endpoints[j]);
            if (i != j)
                exchange(endpoints[i], endpoints[j]);
        }
        assert_int_equal(neighbours, ENDPOINTS / LCORES);
    }
    assert_int_equal(daemon_count("lcores"), LCORES);
    assert_int_equal(daemon_count("endpoints"), ENDPOINTS);
    assert_int_equal(daemon_count("clients"), ENDPOINTS * LCORES);
    assert_int_equal(daemon_count("matched"), ENDPOINTS * (ENDPOINTS - 1));
    for (size_t i = 0; i < ENDPOINTS; i++)
        weir_close(endpoints[i]);
    daemon_await_count("clients", 0);
}

static void keep_warning(void *context, int level, const char *text)
{
    if (level == WEIR_LOG_WARNING)
        snprintf(context, 512, "%s", text);
}

static void a_full_daemon_leaves_the_endpoint_in_process(void **state)
{
    static char warning[512];
    weir_endpoint *second;
    (void)state;
    daemon_start("--endpoints 1");
    weir_endpoint *first = open_strictly();
    assert_int_equal(daemon_open("dpu_fallback=off", &second), WEIR_ELIMIT);
    assert_says(weir_last_error(), "it is full");

    weir_set_log(keep_warning, warning);
    assert_int_equal(daemon_open("dpu_fallback=on", &second), WEIR_OK);
    weir_set_log(NULL, NULL);
    assert_says(warning, "raise its --endpoints; this endpoint matches in process");
    assert_int_equal(counter(first, "dpu_fallbacks"), 0);
    assert_int_equal(counter(second, "dpu_fallbacks"), 1);
    exchange(second, first);
    exchange(first, second);
    assert_int_equal(daemon_count("matched"), 1);
    weir_close(first);
    weir_close(second);
}

static void assert_engine_lost(weir_endpoint *endpoint, const char *reason)
{
    const struct weir_completion completion = complete(endpoint);
    assert_int_equal(completion.status, WEIR_EENGINE);
    assert_says(completion.reason, reason);
    assert_int_equal(weir_receive(endpoint, WEIR_ANY_PEER, NULL, 0, 0, 0, 0, NULL), WEIR_EENGINE);
    weir_close(endpoint);
}

static weir_endpoint *open_waiting(void)
{
    weir_endpoint *endpoint = open_strictly();
    assert_int_equal(weir_receive(endpoint, WEIR_ANY_PEER, NULL, 0, 9, 0, 0, NULL), WEIR_OK);
    return endpoint;
}

static void a_dead_daemon_is_an_error(void **state)
{
    (void)state;
    daemon_start("");
    weir_endpoint *endpoint = open_waiting();
    const uint64_t start = now_ns();
    kill(daemon_pid, SIGKILL);
    assert_engine_lost(endpoint, "has died");
    assert_true(now_ns() - start < 20 * SECOND);
    daemon_await_end();
    assert_int_equal(daemon_open("dpu_fallback=off", &endpoint), WEIR_ENOTFOUND);
    assert_says(weir_last_error(), "no weir-dpu answers at");
}

static int check_health(void)
{
    int status;
    const pid_t child = fork();
    if (child == 0) {
        close(STDOUT_FILENO);
        execl(daemon_program, "weir-dpu", "--health", daemon_place, NULL);
        _exit(127);
    }
    waitpid(child, &status, 0);
    return WEXITSTATUS(status);
}

static void stall_daemon(void)
{
    kill(daemon_pid, SIGSTOP);
    assert_int_equal(waitpid(daemon_pid, NULL, WUNTRACED), daemon_pid);
}

static void a_stopped_daemon_is_awaited(void **state)
{
    static char warning[512];
    struct weir_completion completion = {.size = sizeof completion};
    (void)state;
    daemon_start("");
    weir_endpoint *endpoint = open_waiting();
    weir_set_log(keep_warning, warning);
    stall_daemon();
    assert_int_equal(weir_send(endpoint, meet(endpoint, endpoint), "", 0, 9, 0, WEIR_INJECT, NULL),
                     WEIR_OK);
    assert_int_equal(check_health(), EXIT_FAILURE);
    AWAIT(*warning, assert_int_equal(weir_poll(endpoint, &completion, 1), 0));
    kill(daemon_pid, SIGCONT);
    assert_int_equal(complete(endpoint).status, WEIR_OK);
    weir_close(endpoint);
    weir_set_log(NULL, NULL);
    assert_says(warning, "still waiting for weir-dpu");
}

/* Lets the daemon go on well after the receiver could have noticed that a sender is gone. */
static void outlast_stall(weir_endpoint *receiver, const char *word)
{
    struct weir_completion completion = {.size = sizeof completion};
    int early = 0;
    for (const uint64_t end = now_ns() + 2 * SECOND; !early && now_ns() < end; usleep(1000))
        early = weir_poll(receiver, &completion, 1);
    kill(daemon_pid, SIGCONT);
    assert_int_equal(early ? completion.status : complete(receiver).status, WEIR_OK);
    assert_string_equal(word, "word");
    weir_close(receiver);
}

/* Gives the time at which the close returned, or zero if it failed. */
static void *close_endpoint(void *endpoint)
{
    return (void *)(uintptr_t)(weir_close(endpoint) == WEIR_OK ? now_ns() : 0);
}

static void a_close_waits_for_a_stalled_daemon_to_open_its_route(void **state)
{
    char word[5] = "";
    pthread_t closer;
    void *closed_at;
    (void)state;
    daemon_start("");
    weir_endpoint *receiver = open_strictly(), *sender = open_strictly();
    const weir_peer from = meet(receiver, sender), to = meet(sender, receiver);
    assert_int_equal(weir_receive(receiver, from, word, 4, 1, 0, 0, NULL), WEIR_OK);
    stall_daemon();
    const uint64_t stalled_at = now_ns();
    assert_int_equal(weir_send(sender, to, "word", 4, 1, 0, WEIR_INJECT, NULL), WEIR_OK);
    assert_int_equal(pthread_create(&closer, NULL, close_endpoint, sender), 0);
    outlast_stall(receiver, word);
    pthread_join(closer, &closed_at);
    assert_true((uintptr_t)closed_at >= stalled_at + 2 * SECOND);
}

/* Publishes its address, stops, and once woken sends and dies. */
static int send_last_word(const char *receiver, int pipe)
{
    char address[WEIR_ADDRESS_SIZE];
    weir_endpoint *endpoint;
    weir_peer to;
    return daemon_open("dpu_fallback=off", &endpoint) || weir_address(endpoint, address) ||
           weir_peer_add(endpoint, receiver, &to) || write(pipe, address, sizeof address) < 0 ||
           raise(SIGSTOP) || weir_send(endpoint, to, "word", 4, 1, 0, WEIR_INJECT, NULL);
}

/* The receiver sees the death for itself, long before the daemon passes the message on. */
static void a_death_overtakes_no_message_at_a_stalled_daemon(void **state)
{
    char word[5] = "", address[WEIR_ADDRESS_SIZE];
    int ends[2], status;
    weir_peer from;
    (void)state;
    daemon_start("");
    weir_endpoint *receiver = open_strictly();
    weir_address(receiver, address);
    assert_int_equal(pipe(ends), 0);
    const pid_t sender = fork();
    if (sender == 0)
        _exit(send_last_word(address, ends[1]));
    close(ends[1]);
    assert_int_equal(read(ends[0], address, sizeof address), sizeof address);
    close(ends[0]);
    assert_int_equal(waitpid(sender, NULL, WUNTRACED), sender);
    assert_int_equal(weir_peer_add(receiver, address, &from), WEIR_OK);
    assert_int_equal(weir_receive(receiver, from, word, 4, 1, 0, 0, NULL), WEIR_OK);
    stall_daemon();
    kill(sender, SIGCONT);
    assert_int_equal(waitpid(sender, &status, 0), sender);
    outlast_stall(receiver, word);
    assert_int_equal(status, 0);
}

static void sigterm_drains(void **state)
{
    weir_endpoint *late;
    (void)state;
    daemon_start("--drain 600");
    weir_endpoint *first = open_strictly(), *second = open_strictly();
    assert_int_equal(check_health(), EXIT_SUCCESS);
    kill(daemon_pid, SIGTERM);
    AWAIT(check_health() == EXIT_FAILURE, );
    assert_int_equal(daemon_open("dpu_fallback=off", &late), WEIR_ELIMIT);
    assert_says(weir_last_error(), "draining");
    exchange(first, second);
    weir_close(first);
    weir_close(second);
    assert_int_equal(daemon_await_end(), 0);
}

/* A reply must not overtake the completion of the send that it answers. */
static void *answer_each(void *endpoint)
{
    static char buffer[RELAYED];
    for (int round = 0; round < ROUNDS; round++) {
        struct weir_completion completion = {.size = sizeof completion};
        if (weir_receive(endpoint, WEIR_ANY_PEER, buffer, RELAYED, 1, 0, 0, NULL))
            return endpoint;
        while (!weir_poll(endpoint, &completion, 1))
            continue;
        if (completion.status ||
            weir_send(endpoint, completion.peer, "", 0, 2, 0, WEIR_INJECT, NULL))
            return endpoint;
    }
    return NULL;
}

static void a_relayed_send_completes_before_its_reply(void **state)
{
    static char buffer[RELAYED];
    pthread_t answerer;
    void *failed;
    int late = 0;
    (void)state;
    daemon_start("");
    weir_endpoint *sender = open_strictly(), *receiver = open_strictly();
    const weir_peer peer = meet(sender, receiver);
    meet(receiver, sender);
    assert_int_equal(pthread_create(&answerer, NULL, answer_each, receiver), 0);
    for (int round = 0; round < ROUNDS; round++) {
        assert_int_equal(weir_receive(sender, peer, NULL, 0, 2, 0, 0, NULL), WEIR_OK);
        assert_int_equal(weir_send(sender, peer, buffer, RELAYED, 1, 0, 0, buffer), WEIR_OK);
        late += complete(sender).context != buffer;
        assert_int_equal(complete(sender).status, WEIR_OK);
    }
    pthread_join(answerer, &failed);
    assert_null(failed);
    assert_int_equal(late, 0);
    assert_true(daemon_count("relayed") > 0);
    weir_close(sender);
    weir_close(receiver);
}

static void a_drain_has_an_end(void **state)
{
    (void)state;
    daemon_start("--drain 1");
    weir_endpoint *endpoint = open_waiting();
    kill(daemon_pid, SIGTERM);
    assert_engine_lost(endpoint, "it has been stopped");
    assert_int_equal(daemon_await_end(), 0);
}

static uint64_t processor_time(void)
{
    clockid_t clock;
    struct timespec used;
    assert_int_equal(clock_getcpuclockid(daemon_pid, &clock), 0);
    assert_int_equal(clock_gettime(clock, &used), 0);
    return (uint64_t)used.tv_sec * SECOND + (uint64_t)used.tv_nsec;
}

/* This tells sleeping from spinning on any machine. bench/dpu holds it to its target. */
static void an_idle_daemon_sleeps(void **state)
{
    (void)state;
    daemon_start("--lcores 3");
    weir_endpoint *first = open_strictly(), *second = open_strictly();
    exchange(first, second);
    exchange(second, first);
    usleep(100000);
    const uint64_t before = processor_time();
    sleep(1);
    const uint64_t used = processor_time() - before;
    print_message("idle: %.2f%% of a core\n", 100.0 * (double)used / SECOND);
    assert_true(used < SECOND / 5);
    weir_close(first);
    weir_close(second);
}

/* Answers one caller at a place of its own, and returns what locating it gives. */
static int locate_impostor(const char *answer)
{
    struct place place;
    struct daemon_contacts contacts;
    snprintf(daemon_place, sizeof daemon_place, "@weir-impostor-%d", (int)getpid());
    assert_int_equal(place_parse(daemon_place, &place), WEIR_OK);
    const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_int_equal(bind(listener, &place.any, place.length) | listen(listener, 1), 0);
    const pid_t child = fork();
    if (child == 0)
        _exit(write(accept(listener, NULL, NULL), answer, strlen(answer)) < 0);
    close(listener);
    const int status = daemon_locate(daemon_place, &contacts);
    waitpid(child, NULL, 0);
    return status;
}

static void locating_names_what_is_wrong(void **state)
{
    struct daemon_contacts contacts;
    (void)state;
    assert_int_equal(locate_impostor("weir-dpu 99\nhost elder\nnew thing\n\n"), WEIR_EVERSION);
    assert_says(weir_last_error(), "weir-dpu on host elder version 99");
    assert_int_equal(locate_impostor("220 hello\n"), WEIR_EPEER);
    assert_says(weir_last_error(), "is not weir-dpu");
    assert_int_equal(daemon_locate("127.0.0.1:http", &contacts), WEIR_EINVAL);
    assert_int_equal(daemon_locate("", &contacts), WEIR_ENOTFOUND);
    assert_says(weir_last_error(), "/etc/weir.conf");
}

int run_life_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_large_payload_moves_while_neither_side_calls, daemon_stop),
        cmocka_unit_test_teardown(a_held_receive_is_filled_while_its_host_sleeps, daemon_stop),
        cmocka_unit_test_teardown(endpoints_are_spread_over_the_lcores_that_their_addresses_name,
                                  daemon_stop),
        cmocka_unit_test_teardown(a_full_daemon_leaves_the_endpoint_in_process, daemon_stop),
        cmocka_unit_test_teardown(a_dead_daemon_is_an_error, daemon_stop),
        cmocka_unit_test_teardown(a_stopped_daemon_is_awaited, daemon_stop),
        cmocka_unit_test_teardown(a_close_waits_for_a_stalled_daemon_to_open_its_route,
                                  daemon_stop),
        cmocka_unit_test_teardown(a_death_overtakes_no_message_at_a_stalled_daemon, daemon_stop),
        cmocka_unit_test_teardown(sigterm_drains, daemon_stop),
        cmocka_unit_test_teardown(a_relayed_send_completes_before_its_reply, daemon_stop),
        cmocka_unit_test_teardown(a_drain_has_an_end, daemon_stop),
        cmocka_unit_test_teardown(an_idle_daemon_sleeps, daemon_stop),
        cmocka_unit_test(locating_names_what_is_wrong),
    };
    return cmocka_run_group_tests_name("life", tests, NULL, NULL);
}
