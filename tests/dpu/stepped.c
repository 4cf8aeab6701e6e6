/* Services that this thread steps, on a clock of its own, behind a transport that it plays. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "dpu/arena.h"
#include "tests/dpu/fuzz.h"
#include "tests/support/seed.h"

enum { ROUTE = 7, BURST_OF_WORDS = 1500 };

struct daemon {
    struct options options;
    struct quotas quotas;
    struct transport transport;
    struct service service;
};

struct host {
    struct connection connection;
    struct daemon *daemon;
    bool stopped, disconnected;
    unsigned heard[UINT8_MAX + 1]; /* by type */
    int closed;                    /* the status in the last LINK_CLOSED */
};

static uint64_t virtual_now;
static int warning_count;
static char last_warning[ERROR_TEXT_SIZE], last_refusal[ERROR_TEXT_SIZE];

static uint64_t virtual_clock(void)
{
    return virtual_now;
}

static void on_log(void *context, int level, const char *text)
{
    (void)context;
    warning_count += level == WEIR_LOG_WARNING;
    snprintf(last_warning, sizeof last_warning, "%s", text);
}

static int hear(struct connection *connection, const struct transport_header *raw,
                const void *payload, size_t length, unsigned flags)
{
    struct host *host = (struct host *)connection;
    const union wire_header header = {.raw = *raw};
    (void)flags;
    if (host->stopped)
        return WEIR_EAGAIN;
    host->heard[header.type]++;
    if (header.type == LINK_CLOSED)
        host->closed = -(int)header.tag;
    if (header.type == LINK_CLOSED || header.type == LINK_REFUSED)
        snprintf(last_refusal, sizeof last_refusal, "%.*s", (int)length, (const char *)payload);
    return WEIR_OK;
}

static void disconnect(struct connection *connection)
{
    struct host *host = (struct host *)connection;
    assert_false(host->disconnected);
    host->disconnected = true;
}

static int poll_nothing(struct transport *transport)
{
    (void)transport;
    return 0;
}

static void tick_nothing(struct transport *transport, uint64_t now)
{
    (void)transport, (void)now;
}

static void close_nothing(struct transport *transport)
{
    (void)transport;
}

static void start(struct daemon *daemon, char *option)
{
    static const struct transport_ops ops = {.disconnect = disconnect,
                                             .send = hear,
                                             .poll = poll_nothing,
                                             .tick = tick_nothing,
                                             .close = close_nothing};
    fuzz_start_arena();
    weir_set_log(on_log, NULL);
    warning_count = 0;
    daemon->transport = (struct transport){.ops = &ops};
    assert_int_equal(options_parse((char *[]){option, NULL}, &daemon->options), WEIR_OK);
    quotas_open(&daemon->quotas, &daemon->options);
    assert_int_equal(service_open(&daemon->service, &daemon->quotas), WEIR_OK);
    daemon->service.clock = virtual_clock;
    assert_int_equal(service_add_transport(&daemon->service, PATH_LOCAL, &daemon->transport), 0);
}

static void stop(struct daemon *daemon)
{
    service_close(&daemon->service, "the test is over");
    for (size_t quota = 0; quota < QUOTAS; quota++)
        assert_int_equal(daemon->quotas.used[quota], 0);
    quotas_close(&daemon->quotas);
}

static void run(struct daemon *daemon, uint64_t seconds)
{
    for (const uint64_t end = virtual_now + seconds * SECOND;; virtual_now += SECOND) {
        service_tick(&daemon->service, virtual_now);
        while (service_turn(&daemon->service, virtual_now))
            continue;
        if (virtual_now == end)
            return;
    }
}

static void say(struct host *host, union wire_header header, const void *payload, size_t length)
{
    service_handlers.message(&host->daemon->service, &host->connection, &header.raw, payload,
                             length);
}

static void connect_host(struct host *host, struct daemon *daemon)
{
    static uint64_t identities;
    *host = (struct host){{&daemon->transport, .identity = ++identities}, .daemon = daemon};
    service_handlers.accepted(&daemon->service, &host->connection);
}

static void greet(struct host *host, struct daemon *daemon)
{
    connect_host(host, daemon);
    say(host, (union wire_header){.type = LINK_HELLO, .tag = WIRE_VERSION}, "node7", 5);
}

static void attach_as(struct host *host, struct daemon *daemon, struct caller caller,
                      uint32_t claim)
{
    const struct wire_ticket ticket = {quotas_ticket(&daemon->quotas, &caller), .uid = claim};
    greet(host, daemon);
    say(host, (union wire_header){.type = LINK_ATTACH, .tag = 4, .data = 4}, &ticket,
        sizeof ticket);
    run(daemon, 0);
}

static void attach(struct host *host, struct daemon *daemon)
{
    attach_as(host, daemon, (struct caller){.uid = geteuid()}, 0);
}

static void open_route(struct host *sender, const struct host *receiver)
{
    uint8_t address[WEIR_ADDRESS_SIZE];
    address_pack(&(struct address){.version = WIRE_VERSION,
                                   .identity = sender->connection.identity,
                                   .has_path = {true}},
                 address);
    say(sender,
        (union wire_header){.type = LINK_OPEN, .id = ROUTE, .tag = receiver->connection.identity},
        address, sizeof address);
    run(sender->daemon, 0);
}

static void send_burst(struct host *sender)
{
    for (int i = 0; i < BURST_OF_WORDS; i++)
        say(sender, (union wire_header){.type = WIRE_EAGER, .length = 4, .id = ROUTE}, "word", 4);
}

static void leave(struct host *host, int status)
{
    service_handlers.ended(&host->daemon->service, &host->connection, status, "it has left");
}

static void a_stopped_receiver_gets_what_a_sender_left(void **state)
{
    static struct daemon daemon;
    struct host sender, receiver;
    (void)state;
    start(&daemon, NULL);
    attach(&sender, &daemon);
    attach(&receiver, &daemon);
    open_route(&sender, &receiver);
    receiver.stopped = true;
    send_burst(&sender);
    run(&daemon, 3600);
    leave(&sender, WEIR_ECLOSED);
    run(&daemon, 3600);
    assert_int_equal(warning_count, 1);
    assert_non_null(strstr(last_warning, "waiting for a client on host node7"));
    receiver.stopped = false;
    run(&daemon, 0);
    assert_int_equal(receiver.heard[WIRE_EAGER], BURST_OF_WORDS);
    assert_int_equal(receiver.heard[LINK_GONE], 1);
    assert_int_equal(daemon.service.counts.dropped, 0);
    stop(&daemon);
}

/* The route is opened before the end, while the daemon winds the receiver up, and long after. */
static void a_close_is_no_death_even_before_first_contact(void **state)
{
    static const int ends[] = {WEIR_ECLOSED, WEIR_EPEER};
    static struct daemon daemon;
    struct host sender, receiver;
    (void)state;
    start(&daemon, "--clients=2");
    attach(&sender, &daemon);
    for (size_t round = 0; round < 3 * COUNT_OF(ends) * 100; round++) {
        const int status = ends[round % COUNT_OF(ends)];
        attach(&receiver, &daemon);
        sender.closed = WEIR_OK;
        if (round % 3 == 0)
            open_route(&sender, &receiver);
        if (round % 3 == 1) /* so that its turn comes first */
            say(&sender, (union wire_header){.type = LINK_PING}, NULL, 0);
        leave(&receiver, status);
        if (round % 3 != 1)
            run(&daemon, 2);
        if (round % 3 != 0)
            open_route(&sender, &receiver);
        assert_int_equal(sender.closed, status);
    }
    stop(&daemon);
}

static void a_queue_keeps_its_order_and_gives_its_memory_back(void **state)
{
    static char bytes[TRANSPORT_MAX_PAYLOAD + UINT8_MAX];
    struct queue queue = {0};
    uint64_t random = test_seed(), put = 0, taken = 0;
    (void)state;
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)random_next(&random);
    while (put < 20000 || queue.count) {
        const uint64_t draw = random_next(&random);
        if (put < 20000 && (!queue.count || draw % 4 < (put / 1000 % 2 ? 1 : 3))) {
            const size_t length = draw / 4 % (draw >> 60 ? 64 : TRANSPORT_MAX_PAYLOAD + 1);
            const union wire_header header = {.tag = put, .data = length};
            assert_non_null(queue_append(&queue, &header, bytes + (uint8_t)put++, length));
            continue;
        }
        const struct record *record = queue_first(&queue);
        assert_int_equal(record->header.tag, taken);
        assert_int_equal(record->length, record->header.data);
        assert_memory_equal(record->payload, bytes + (uint8_t)taken++, record->length);
        queue_remove(&queue);
        assert_true(queue.count || (!queue.first && !queue.last && !queue.bytes));
    }
}

static void assert_refusal(const char *part)
{
    if (!strstr(last_refusal, part))
        fail_msg("\"%s\" does not say \"%s\"", last_refusal, part);
    *last_refusal = '\0';
}

/* The kernel names a local user, whatever the endpoint says. A remote one is its host's word. */
static void one_user_cannot_take_every_endpoint(void **state)
{
    static struct daemon daemon;
    const struct caller local = {.uid = geteuid() + 1}, remote = {true, 0, {0, 1}};
    struct host hosts[8];
    (void)state;
    start(&daemon, "--endpoints=4");
    for (uint32_t i = 0; i < 3; i++) {
        attach_as(&hosts[i], &daemon, local, i);
        assert_int_equal(hosts[i].heard[LINK_ATTACHED], i < 2);
    }
    assert_refusal("has 2 endpoints there, and may have 2; raise its --user-share");
    leave(&hosts[0], WEIR_ECLOSED);
    run(&daemon, 0);
    for (uint32_t i = 3; i < 7; i++) {
        attach_as(&hosts[i], &daemon, remote, i < 6 ? 1000 : 1001);
        assert_int_equal(hosts[i].heard[LINK_ATTACHED], i != 5);
    }
    assert_refusal("user 1000 has 2 endpoints");

    greet(&hosts[7], &daemon);
    say(&hosts[7], (union wire_header){.type = LINK_ATTACH}, &(struct wire_ticket){.secret = 1},
        sizeof(struct wire_ticket));
    assert_refusal("no ticket");
    stop(&daemon);
}

static void senders_are_charged_to_the_user_that_they_send_to(void **state)
{
    static struct daemon daemon;
    struct host greedy, modest, senders[5];
    (void)state;
    start(&daemon, "--clients=8");
    attach_as(&greedy, &daemon, (struct caller){.uid = geteuid() + 1}, 0);
    for (size_t i = 0; i < 4; i++) {
        greet(&senders[i], &daemon);
        open_route(&senders[i], &greedy);
    }
    assert_int_equal(greedy.heard[LINK_INTRODUCE], 3);
    assert_int_equal(senders[3].closed, WEIR_ELIMIT);
    assert_refusal("has 4 clients there");
    attach_as(&modest, &daemon, (struct caller){.uid = geteuid() + 2}, 0);
    greet(&senders[4], &daemon);
    open_route(&senders[4], &modest);
    assert_int_equal(modest.heard[LINK_INTRODUCE], 1);
    stop(&daemon);
}

/* Strangers, whose routes wait too, are charged to the receiver's user. */
static void one_user_cannot_fill_the_memory_with_messages(void **state)
{
    enum { SENDERS = 16 };
    static struct daemon daemon;
    struct host receivers[2], senders[SENDERS + 1];
    (void)state;
    start(&daemon, "--backlog=512K");
    for (uint32_t i = 0; i < 2; i++) {
        attach_as(&receivers[i], &daemon, (struct caller){.uid = geteuid() + 1 + i}, 0);
    }
    for (int round = 0; round < 2; round++) {
        unsigned kept = 0;
        receivers[0].stopped = receivers[1].stopped = true;
        receivers[0].heard[WIRE_EAGER] = receivers[1].heard[WIRE_EAGER] = 0;
        for (size_t i = 0; i <= SENDERS; i++) {
            greet(&senders[i], &daemon);
            open_route(&senders[i], &receivers[i == SENDERS]);
            send_burst(&senders[i]);
            run(&daemon, 0);
            kept += i < SENDERS && !senders[i].disconnected;
        }
        assert_in_range(kept, 3, 7);
        assert_refusal("their 512 KiB there");
        receivers[0].stopped = receivers[1].stopped = false;
        run(&daemon, 0);
        assert_int_equal(receivers[0].heard[WIRE_EAGER], kept * BURST_OF_WORDS);
        assert_int_equal(receivers[1].heard[WIRE_EAGER], BURST_OF_WORDS);
        for (size_t i = 0; i <= SENDERS; i++)
            if (!senders[i].disconnected)
                leave(&senders[i], WEIR_ECLOSED);
        run(&daemon, 0);
    }
    stop(&daemon);
}

/* They all send while the receiver reads nothing. */
static void a_flood_from_many_senders_loses_nothing(void **state)
{
    enum { SENDERS = 20000, WORDS = 3 };
    static struct daemon daemon;
    static struct host senders[SENDERS];
    struct host receiver;
    (void)state;
    start(&daemon, NULL);
    attach(&receiver, &daemon);
    for (size_t i = 0; i < SENDERS; i++) {
        receiver.stopped = i >= SENDERS / 2;
        greet(&senders[i], &daemon);
        open_route(&senders[i], &receiver);
    }
    for (size_t i = 0; i < (size_t)SENDERS * WORDS; i++)
        say(&senders[i % SENDERS],
            (union wire_header){.type = WIRE_EAGER, .length = 4, .id = ROUTE}, "word", 4);
    for (size_t i = 0; i < SENDERS; i += 2)
        leave(&senders[i], WEIR_ECLOSED);
    run(&daemon, 2);
    /* Those that wait cost no time. */
    assert_ptr_equal(TAILQ_FIRST(&daemon.service.active),
                     TAILQ_LAST(&daemon.service.active, clients));
    receiver.stopped = false;
    run(&daemon, 0);
    assert_int_equal(receiver.heard[LINK_INTRODUCE], SENDERS);
    assert_int_equal(receiver.heard[WIRE_EAGER], SENDERS * WORDS);
    assert_int_equal(receiver.heard[LINK_GONE], SENDERS / 2);
    assert_int_equal(daemon.service.counts.routes, SENDERS / 2);
    assert_int_equal(daemon.service.counts.dropped, 0);
    stop(&daemon);
}

static void nobody_is_left_waiting_at_a_full_daemon(void **state)
{
    static struct daemon daemon;
    static struct host hosts[1100];
    (void)state;
    start(&daemon, "--clients=1");
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        connect_host(&hosts[i], &daemon);
    say(&hosts[COUNT_OF(hosts) - 1], (union wire_header){.type = LINK_PING}, NULL, 0);
    leave(&hosts[COUNT_OF(hosts) - 2], WEIR_EPEER);
    run(&daemon, 0);
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        assert_int_equal(hosts[i].disconnected, i > 0);

    /* The one that it took has never spoken, and makes way. */
    run(&daemon, 20);
    assert_true(hosts[0].disconnected);
    attach(&hosts[0], &daemon);
    run(&daemon, 3600);
    assert_int_equal(daemon.service.counts.endpoints, 1);
    stop(&daemon);
}

static void two_services_follow_one_virtual_clock(void **state)
{
    static struct daemon near, far;
    struct host at_near, at_far;
    (void)state;
    start(&near, NULL);
    start(&far, "--link-delay=1000000");
    attach(&at_near, &near);
    attach(&at_far, &far);
    assert_int_equal(at_near.heard[LINK_ATTACHED], 1);
    run(&far, 1);
    assert_int_equal(at_far.heard[LINK_ATTACHED], 0);
    run(&far, 1);
    assert_int_equal(at_far.heard[LINK_ATTACHED], 1);
    stop(&near);
    stop(&far);
}

int run_stepped_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stopped_receiver_gets_what_a_sender_left),
        cmocka_unit_test(a_close_is_no_death_even_before_first_contact),
        cmocka_unit_test(a_queue_keeps_its_order_and_gives_its_memory_back),
        cmocka_unit_test(one_user_cannot_take_every_endpoint),
        cmocka_unit_test(senders_are_charged_to_the_user_that_they_send_to),
        cmocka_unit_test(one_user_cannot_fill_the_memory_with_messages),
        cmocka_unit_test(a_flood_from_many_senders_loses_nothing),
        cmocka_unit_test(nobody_is_left_waiting_at_a_full_daemon),
        cmocka_unit_test(two_services_follow_one_virtual_clock),
    };
    return cmocka_run_group_tests_name("stepped", tests, NULL, NULL);
}
