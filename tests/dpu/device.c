/* The daemon's card fails, on the model. Its clients are on hosts whose cards stay well. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/dpu/daemon.h"
#include "tests/mlx5-model/counts.h"

enum { OUTAGE_US = 300000 };

static int dpu = 10; /* its host on the model: each test spoils one */
static weir_endpoint *ranks[2];
static weir_peer receiver;

static void move_to(int host)
{
    char number[16];
    snprintf(number, sizeof number, "%d", host);
    assert_int_equal(setenv("MLX5_MODEL_HOST", number, true), 0);
}

/* The receiver's engine is in the daemon. Both ranks have a receive posted. */
static void start(int retry_timeout)
{
    char text[128], address[WEIR_ADDRESS_SIZE];
    weir_peer sender;
    move_to(dpu);
    snprintf(text, sizeof text, "--transport mlx5 --lcores 2 --log none --retry-timeout %d",
             retry_timeout);
    daemon_start(text);
    for (int i = 0; i < 2; i++) {
        move_to(1 + i);
        snprintf(text, sizeof text, "transport=mlx5,dpu_fallback=off,log=none,retry_timeout=%d%s",
                 retry_timeout, i ? ",engine=embedded" : "");
        if (daemon_open(text, &ranks[i]))
            fail_msg("%s", weir_last_error());
    }
    weir_address(ranks[0], address);
    assert_int_equal(weir_peer_add(ranks[1], address, &receiver), WEIR_OK);
    weir_address(ranks[1], address);
    assert_int_equal(weir_peer_add(ranks[0], address, &sender), WEIR_OK);
    assert_int_equal(weir_receive(ranks[0], sender, NULL, 0, 9, 0, 0, NULL), WEIR_OK);
    assert_int_equal(weir_receive(ranks[1], receiver, NULL, 0, 9, 0, 0, NULL), WEIR_OK);
}

static struct weir_completion complete(weir_endpoint *endpoint)
{
    struct weir_completion completion = {.size = sizeof completion};
    AWAIT(weir_poll(endpoint, &completion, 1), );
    return completion;
}

static void begin_trade(char word[5])
{
    assert_int_equal(weir_receive(ranks[0], WEIR_ANY_PEER, word, 4, 1, 0, 0, NULL), WEIR_OK);
    assert_int_equal(weir_send(ranks[1], receiver, "word", 4, 1, 0, 0, NULL), WEIR_OK);
}

static void end_trade(const char word[5])
{
    assert_int_equal(complete(ranks[1]).status, WEIR_OK);
    assert_int_equal(complete(ranks[0]).status, WEIR_OK);
    assert_string_equal(word, "word");
}

static void trade(void)
{
    char word[5] = "";
    begin_trade(word);
    end_trade(word);
}

static int tear_down(void **state)
{
    for (int i = 0; i < 2; i++)
        if (ranks[i])
            weir_close(ranks[i]);
    ranks[0] = ranks[1] = NULL;
    return daemon_stop(state);
}

static void it_exits_and_its_clients_fail(void **state)
{
    start(1);
    trade();
    assert_true(mlx5_model_event(dpu, *state));
    const int status = daemon_await_end();
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), EXIT_FAILURE);
    const struct weir_completion own = complete(ranks[0]);
    assert_int_equal(own.status, WEIR_EENGINE);
    assert_says(own.reason, "weir-dpu");
    assert_true(complete(ranks[1]).status < 0);
}

static void a_short_outage_is_survived(void **state)
{
    char word[5] = "";
    (void)state;
    start(20);
    trade();
    assert_true(mlx5_model_event(dpu, "down"));
    begin_trade(word);
    usleep(OUTAGE_US);
    assert_int_equal(daemon_count("matched"), 1);
    assert_true(mlx5_model_event(dpu, "up"));
    end_trade(word);
    assert_int_equal(daemon_count("dropped"), 0);
}

int main(int count, char **words)
{
    if (count != 2 || mlx5_model_count("violations") < 0) {
        fputs("usage: with-mlx5-model test-dpu-device WEIR_DPU\n", stderr);
        return 2;
    }
    daemon_program = words[1];
    const struct CMUnitTest tests[] = {
        {"a_reset_ends_it", it_exits_and_its_clients_fail, NULL, tear_down, "reset"},
        {"a_new_address_ends_it", it_exits_and_its_clients_fail, NULL, tear_down, "address"},
        {"a_port_that_stays_down_ends_it", it_exits_and_its_clients_fail, NULL, tear_down, "down"},
        cmocka_unit_test_teardown(a_short_outage_is_survived, tear_down),
    };
    /* They mostly wait for timeouts, so each has a process. */
    for (size_t i = 0; i < COUNT_OF(tests); i++, dpu++) {
        const struct CMUnitTest one[] = {tests[i]};
        const pid_t child = fork();
        if (child <= 0)
            return child < 0 || cmocka_run_group_tests_name("device", one, NULL, NULL);
    }
    int failures = 0;
    for (int status; wait(&status) > 0;)
        failures += status != 0;
    return failures;
}
