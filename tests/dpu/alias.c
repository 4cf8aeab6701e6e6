/* Payloads in one step, on the model of the card. A host and its DPU are two functions of one card.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/transport/alias/alias.h"
#include "tests/dpu/daemon.h"
#include "tests/mlx5-model/counts.h"
#include "tests/support/seed.h"

enum { SMALL = 70001, LARGE = 5 * 1024 * 1024 + 13, MANY = 24 };

/* Each is a list of the model's settings. */
#define HOST "HOST=1 CARD=1"
#define DPU "HOST=2 CARD=1"
#define OTHER_HOST "HOST=3"
#define THIRD_HOST "HOST=4"

static uint64_t randomness;

/* What the next exports of this process get wrong. */
static enum { HONEST, WRONG_SECRET, WRONG_CARD } _Atomic fault;
static struct exporter *last_exporter;
static struct exporter *_Atomic silent_exporter; /* it announces no end of an export */

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
__typeof__(exporter_card) __real_exporter_card, __wrap_exporter_card;
__typeof__(exporter_share) __real_exporter_share, __wrap_exporter_share;
__typeof__(exporter_next_ended) __real_exporter_next_ended, __wrap_exporter_next_ended;

uint64_t __wrap_exporter_card(const struct exporter *exporter)
{
    const uint64_t card = __real_exporter_card(exporter);
    return fault == WRONG_CARD ? (card & ~UINT64_C(0xff)) | 1 : card;
}

int __wrap_exporter_share(struct exporter *exporter, const struct transport_region *region,
                          bool writable, unsigned reader, struct export_name *name,
                          struct alias_grant *grant)
{
    const int result = __real_exporter_share(exporter, region, writable, reader, name, grant);
    last_exporter = exporter;
    if (result > 0 && fault == WRONG_SECRET)
        grant->secret[random_next(&randomness) % ALIAS_SECRET_SIZE] ^= 1;
    return result;
}

bool __wrap_exporter_next_ended(struct exporter *exporter, struct export_name *name)
{
    return exporter != silent_exporter && __real_exporter_next_ended(exporter, name);
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */

static void set_model(const char *settings, bool on)
{
    char name[64] = "MLX5_MODEL_", value[32];
    for (int used;
         sscanf(settings, " %40[^=]=%31s%n", name + strlen("MLX5_MODEL_"), value, &used) == 2;
         settings += used)
        assert_int_equal(on ? setenv(name, value, 1) : unsetenv(name), 0);
}

static void start_on(const char *model, const char *options)
{
    char all[128];
    snprintf(all, sizeof all, "--transport mlx5 --retry-timeout 1 %s", options);
    set_model(model, true);
    daemon_start(all);
    set_model(model, false);
}

static weir_endpoint *endpoints[4];
static size_t endpoint_count;

static weir_endpoint *open_on(const char *model, const char *settings)
{
    char all[128];
    weir_endpoint *endpoint;
    snprintf(all, sizeof all, "transport=mlx5,dpu_fallback=off,retry_timeout=1,log=error,%s",
             settings);
    set_model(model, true);
    if (daemon_open(all, &endpoint))
        fail_msg("%s", weir_last_error());
    set_model(model, false);
    return endpoints[endpoint_count++] = endpoint;
}

static weir_endpoint *open_remote_sender(void)
{
    return open_on(OTHER_HOST, "engine=embedded");
}

static void close_endpoints(void)
{
    while (endpoint_count)
        weir_close(endpoints[--endpoint_count]);
}

static int tear_down(void **state)
{
    fault = HONEST;
    silent_exporter = NULL;
    close_endpoints();
    return daemon_stop(state) || mlx5_model_count("violations");
}

static uint64_t counter(weir_endpoint *endpoint, const char *name)
{
    uint64_t value;
    assert_int_equal(weir_counter(endpoint, name, &value), WEIR_OK);
    return value;
}

static int complete(weir_endpoint *endpoint)
{
    struct weir_completion completion = {.size = sizeof completion};
    AWAIT(weir_poll(endpoint, &completion, 1), );
    return completion.status;
}

static weir_peer meet(weir_endpoint *endpoint, weir_endpoint *other)
{
    char address[WEIR_ADDRESS_SIZE];
    weir_peer peer;
    weir_address(other, address);
    assert_int_equal(weir_peer_add(endpoint, address, &peer), WEIR_OK);
    return peer;
}

/* The buffers start at odd addresses, each on pages of its own. */
struct transfer {
    weir_endpoint *sender, *receiver;
    uint8_t *from, *to;
    size_t length;
    uint64_t tag;
};

enum { MARGIN = 77 };

static uint8_t *map(size_t length)
{
    uint8_t *memory = mmap(NULL, length + 2 * (size_t)MARGIN, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(memory, MAP_FAILED);
    return memory + MARGIN;
}

static struct transfer prepare(weir_endpoint *sender, weir_endpoint *receiver, size_t length)
{
    static uint64_t tag;
    return (struct transfer){sender, receiver, map(length), map(length), length, ++tag};
}

static void discard(const struct transfer *transfer)
{
    munmap(transfer->from - MARGIN, transfer->length + 2 * (size_t)MARGIN);
    munmap(transfer->to - MARGIN, transfer->length + 2 * (size_t)MARGIN);
}

/* A receive from any source is not published, so its payload is the daemon's to move. */
static void post(const struct transfer *transfer)
{
    assert_int_equal(weir_receive(transfer->receiver, WEIR_ANY_PEER, transfer->to, transfer->length,
                                  transfer->tag, 0, 0, NULL),
                     WEIR_OK);
}

static void send_off(const struct transfer *transfer)
{
    for (size_t i = 0; i < transfer->length; i++)
        transfer->from[i] = (uint8_t)random_next(&randomness);
    assert_int_equal(weir_send(transfer->sender, meet(transfer->sender, transfer->receiver),
                               transfer->from, transfer->length, transfer->tag, 0, 0, NULL),
                     WEIR_OK);
}

static void check_data(const struct transfer *transfer)
{
    assert_true(memcmp(transfer->to, transfer->from, transfer->length) == 0);
    assert_int_equal(transfer->to[-1] | transfer->to[transfer->length], 0);
}

static void finish(const struct transfer *transfer)
{
    assert_int_equal(complete(transfer->receiver), WEIR_OK);
    check_data(transfer);
    assert_int_equal(complete(transfer->sender), WEIR_OK);
}

static void run(const struct transfer *transfer)
{
    post(transfer);
    send_off(transfer);
    finish(transfer);
}

static void run_afresh(weir_endpoint *sender, weir_endpoint *receiver, size_t length)
{
    const struct transfer transfer = prepare(sender, receiver, length);
    run(&transfer);
    discard(&transfer);
}

static void assert_all_direct(weir_endpoint *receiver, uint64_t moves)
{
    assert_int_equal(counter(receiver, "direct_moves"), moves);
    assert_int_equal(daemon_count("direct_moves"), moves);
    assert_int_equal(daemon_count("relayed_bytes"), 0);
}

static void assert_nothing_is_left(void)
{
    close_endpoints();
    daemon_await_count("clients", 0);
    assert_int_equal(daemon_count("aliases") + daemon_count("dropped"), 0);
    assert_int_equal(mlx5_model_count("alias_keys") + mlx5_model_count("made_keys"), 0);
}

static void a_payload_from_another_host_takes_one_step_even_at_first(void **state)
{
    (void)state;
    start_on(DPU " FIRMWARE_US=5000 MAX_MESSAGE=2000000", "");
    const struct transfer transfer = prepare(open_remote_sender(), open_on(HOST, ""), LARGE);
    post(&transfer);
    send_off(&transfer);
    daemon_await_count("direct_moves", 1); /* while neither side calls */
    finish(&transfer);
    const int64_t commands = mlx5_model_count("firmware_commands");
    send_off(&transfer);
    usleep(20000);
    post(&transfer);
    finish(&transfer);
    assert_int_equal(mlx5_model_count("firmware_commands"), commands);
    assert_all_direct(transfer.receiver, 2);
    assert_int_equal(daemon_count("direct_bytes"), 2 * LARGE);
    assert_int_equal(mlx5_model_count("made_keys"), 1); /* the sender exports nothing */
    assert_nothing_is_left();
    discard(&transfer);
}

/* Returns the bytes that the copy engine has moved. */
static int64_t exchange_within_the_host(const char *dpu, const char *host)
{
    start_on(dpu, "--lcores 2");
    weir_endpoint *sender = open_on(host, ""), *receiver = open_on(host, "");
    run_afresh(sender, receiver, SMALL); /* the sender learns of the card */
    const int64_t before = mlx5_model_count("bytes.rc.copy");
    run_afresh(sender, receiver, LARGE);
    assert_all_direct(receiver, 2);
    assert_nothing_is_left();
    return mlx5_model_count("bytes.rc.copy") - before;
}

static void within_a_host_the_card_copies(void **state)
{
    (void)state;
    assert_int_equal(exchange_within_the_host(DPU, HOST), LARGE);
}

static void without_a_copy_engine_it_reads(void **state)
{
    (void)state;
    assert_int_equal(exchange_within_the_host(DPU " COPY_ENGINE=0", HOST), 0);
}

static void a_card_that_exports_no_indirect_key_gets_pages(void **state)
{
    (void)state;
    assert_int_equal(exchange_within_the_host(DPU, HOST " ALIAS_INDIRECT=0"), LARGE);
}

static void more_moves_than_a_lane_holds_wait_their_turn(void **state)
{
    struct transfer transfers[MANY];
    (void)state;
    start_on(DPU, "");
    weir_endpoint *sender = open_remote_sender(), *receiver = open_on(HOST, "");
    for (size_t i = 0; i < MANY; i++) {
        transfers[i] = prepare(sender, receiver, SMALL + i);
        post(&transfers[i]);
    }
    for (size_t i = 0; i < MANY; i++)
        send_off(&transfers[i]);
    for (size_t i = 0; i < MANY; i++)
        assert_int_equal(complete(receiver) | complete(sender), WEIR_OK);
    for (size_t i = 0; i < MANY; i++) {
        check_data(&transfers[i]);
        discard(&transfers[i]);
    }
    assert_all_direct(receiver, MANY);
}

/* Addresses and keys come back. A firmware may also keep a key for as long as it has an alias. */
static void an_alias_ends_with_its_registration(void **state)
{
    enum { ROUNDS = 8 };
    (void)state;
    start_on(DPU, "");
    weir_endpoint *sender = open_remote_sender();
    weir_endpoint *receivers[] = {open_on(HOST, ""), open_on(HOST " ALIAS_HOLDS=1", ""),
                                  open_on(HOST " ALIAS_INDIRECT=0", "registration_watch=off")};
    for (size_t round = 0; round < ROUNDS * COUNT_OF(receivers); round++)
        run_afresh(sender, receivers[round % COUNT_OF(receivers)], SMALL);
    assert_int_equal(daemon_count("direct_moves"), ROUNDS * COUNT_OF(receivers));
    assert_int_equal(daemon_count("alias_failures"), 0);
    AWAIT(mlx5_model_count("alias_keys") + mlx5_model_count("made_keys") == 0, usleep(10000));
}

/* The relay takes over, and in the end nobody asks the firmware again. */
static void refusals_leave_it_to_the_relay(void **state)
{
    static const char *const cases[][3] = {
        {DPU " DEVX=0 DYNAMIC_UAR=0", HOST, ""},
        {DPU " ALIAS_BITS=0", HOST, ""},
        {DPU " ALIAS_IMPORT=0", HOST, ""},
        {DPU " ALIAS_SOUND=0", HOST, ""},
        {DPU " ALIAS_USE=0", HOST, ""},
        {DPU, HOST " DEVX=0", ""},
        {DPU, HOST " ALIAS_BITS=0", ""},
        {DPU, HOST " ALIAS_EXPORT=0", ""},
        {DPU, THIRD_HOST, ""},
        {DPU, HOST, "alias_keys=off"},
    };
    enum { ROUNDS = 5, MOST_ROUNDS = 20 };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        print_message("daemon %s; host %s %s\n", cases[i][0], cases[i][1], cases[i][2]);
        start_on(cases[i][0], "");
        weir_endpoint *sender = open_remote_sender(), *receiver = open_on(cases[i][1], cases[i][2]);
        int64_t commands = 0;
        uint64_t rounds = 0;
        /* A thread cleans up after the last attempt, which may spill into later rounds. */
        while (rounds < ROUNDS || mlx5_model_count("firmware_commands") != commands) {
            assert_true(rounds++ < MOST_ROUNDS);
            commands = mlx5_model_count("firmware_commands");
            run_afresh(sender, receiver, SMALL);
        }
        assert_int_equal(counter(receiver, "direct_moves"), 0);
        daemon_await_count("relayed_bytes", rounds * SMALL);
        assert_int_equal(tear_down(state), 0);
    }
}

/*
 * One sender serves two receivers over one lane, whose reads are slow enough to queue up. The first
 * is at fault. Its payload is relayed, and the other's still takes one step.
 */
static void check_bystander(const struct transfer *guilty, weir_endpoint *bystander)
{
    const struct transfer innocent = prepare(guilty->sender, bystander, SMALL);
    const uint64_t direct = counter(bystander, "direct_moves");
    post(&innocent);
    send_off(guilty);
    send_off(&innocent);
    finish(guilty);
    finish(&innocent);
    assert_int_equal(counter(bystander, "direct_moves"), direct + 1);
    assert_int_equal(counter(guilty->receiver, "direct_moves"), 0);
    daemon_await_count("relayed_bytes", SMALL);
    assert_int_equal(daemon_count("alias_failures"), 1);
    assert_int_equal(daemon_count("dropped"), 0);
    discard(&innocent);
    discard(guilty);
}

#define SLOW_DPU DPU " DELAY_US=30000 DELAY_TO=3"

static void a_wrong_secret_harms_nobody(void **state)
{
    (void)state;
    start_on(SLOW_DPU, "");
    const struct transfer guilty = prepare(open_remote_sender(), open_on(HOST, ""), SMALL);
    fault = WRONG_SECRET;
    post(&guilty);
    fault = HONEST;
    check_bystander(&guilty, open_on(HOST, ""));
}

/* Its function's number and its key's may well be those of a bystander on the daemon's card. */
static void a_key_of_another_card_harms_nobody(void **state)
{
    (void)state;
    start_on(SLOW_DPU, "");
    weir_endpoint *sender = open_remote_sender(), *bystander = open_on(HOST, "");
    const struct transfer untouched = prepare(sender, bystander, SMALL);
    post(&untouched);
    fault = WRONG_CARD;
    struct transfer guilty = prepare(sender, open_on(THIRD_HOST, ""), SMALL);
    post(&guilty);
    fault = HONEST;
    check_bystander(&guilty, bystander);
    for (size_t i = 0; i < SMALL; i++)
        assert_int_equal(untouched.to[i], 0);
}

static void a_revoked_key_harms_nobody(void **state)
{
    (void)state;
    start_on(SLOW_DPU, "");
    weir_endpoint *sender = open_remote_sender(), *bystander = open_on(HOST, "");
    run_afresh(sender, bystander, SMALL);
    daemon_await_count("aliases", 0);
    const struct transfer guilty = prepare(sender, open_on(HOST, ""), SMALL);
    post(&guilty);
    daemon_await_count("aliases", 1);
    silent_exporter = last_exporter;
    exporter_revoke(silent_exporter, 0);
    const int64_t errors = mlx5_model_count("error_completions");
    check_bystander(&guilty, bystander);
    assert_true(mlx5_model_count("error_completions") > errors);
}

static void be_receiver(int address_pipe)
{
    char address[WEIR_ADDRESS_SIZE];
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    weir_endpoint *endpoint = open_on(HOST, "");
    if (weir_receive(endpoint, WEIR_ANY_PEER, map(LARGE), LARGE, 0, 0, 0, NULL) ||
        weir_address(endpoint, address) || write(address_pipe, address, sizeof address) < 0)
        _exit(EXIT_FAILURE);
    for (;;)
        pause();
}

static void a_host_that_dies_during_a_read_harms_nobody(void **state)
{
    char address[WEIR_ADDRESS_SIZE];
    int ends[2];
    (void)state;
    /* Each piece is delayed, so the read takes ten seconds unless its receiver dies. */
    start_on(SLOW_DPU " MAX_MESSAGE=16384", "");
    assert_int_equal(pipe(ends), 0);
    const pid_t child = fork();
    if (!child)
        be_receiver(ends[1]);
    close(ends[1]);
    assert_int_equal(read(ends[0], address, sizeof address), sizeof address);
    close(ends[0]);
    const struct transfer innocent = prepare(open_remote_sender(), open_on(HOST, ""), SMALL);
    weir_peer doomed;
    const int64_t before = mlx5_model_count("alias_bytes");
    assert_int_equal(weir_peer_add(innocent.sender, address, &doomed), WEIR_OK);
    assert_int_equal(weir_send(innocent.sender, doomed, map(LARGE), LARGE, 0, 0, 0, NULL), WEIR_OK);
    AWAIT(mlx5_model_count("alias_bytes") > before, usleep(2000));
    post(&innocent);
    send_off(&innocent);
    daemon_await_count("matched", 2);
    kill(child, SIGKILL);
    assert_int_equal(waitpid(child, NULL, 0), child);

    assert_int_equal(complete(innocent.receiver), WEIR_OK);
    check_data(&innocent);
    const int first = complete(innocent.sender), second = complete(innocent.sender);
    assert_true(!first != !second && first + second == WEIR_EPEER);
    run(&innocent);
    assert_int_equal(counter(innocent.receiver, "direct_moves"), 2);
    assert_int_equal(daemon_count("alias_failures"), 1);
    discard(&innocent);
    assert_nothing_is_left();
}

/* The receive fails, and its buffer is the program's again, while the daemon may still be reading.
 */
static void a_closed_endpoint_is_written_no_more(void **state)
{
    (void)state;
    start_on(SLOW_DPU " MAX_MESSAGE=16384", "");
    weir_endpoint *sender = open_remote_sender(); /* first, so that the receiver is the last */
    const struct transfer transfer = prepare(sender, open_on(HOST, ""), LARGE);
    const int64_t before = mlx5_model_count("alias_bytes");
    post(&transfer);
    send_off(&transfer);
    AWAIT(mlx5_model_count("alias_bytes") > before, usleep(2000));
    weir_close(endpoints[--endpoint_count]);
    memset(transfer.to, 0, LARGE);
    assert_int_not_equal(complete(transfer.sender), WEIR_OK);
    assert_nothing_is_left();
    assert_true(!transfer.to[0] && memcmp(transfer.to, transfer.to + 1, LARGE - 1) == 0);
    discard(&transfer);
}

int main(int count, char **words)
{
#define TEST(name) cmocka_unit_test_teardown(name, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_payload_from_another_host_takes_one_step_even_at_first),
        TEST(within_a_host_the_card_copies),
        TEST(without_a_copy_engine_it_reads),
        TEST(a_card_that_exports_no_indirect_key_gets_pages),
        TEST(more_moves_than_a_lane_holds_wait_their_turn),
        TEST(an_alias_ends_with_its_registration),
        TEST(refusals_leave_it_to_the_relay),
        TEST(a_wrong_secret_harms_nobody),
        TEST(a_key_of_another_card_harms_nobody),
        TEST(a_revoked_key_harms_nobody),
        TEST(a_host_that_dies_during_a_read_harms_nobody),
        TEST(a_closed_endpoint_is_written_no_more),
    };
    if (count < 2) {
        fputs("usage: with-mlx5-model test-dpu-alias WEIR_DPU [GLOB]\n", stderr);
        return 2;
    }
    daemon_program = words[1];
    if (count > 2)
        cmocka_set_test_filter(words[2]);
    randomness = test_seed();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
