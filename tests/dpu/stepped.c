/* Services that this thread steps, on a clock of its own, behind a transport that it plays. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "dpu/arena.h"
#include "tests/dpu/fuzz.h"

enum { ROUTE = 7, BURST_OF_WORDS = 1500 };

struct daemon {
    struct options options;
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
static char last_warning[ERROR_TEXT_SIZE];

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
    (void)payload, (void)length, (void)flags;
    if (host->stopped)
        return WEIR_EAGAIN;
    host->heard[header.type]++;
    if (header.type == LINK_CLOSED)
        host->closed = -(int)header.tag;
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
    assert_int_equal(service_open(&daemon->service, &daemon->options), WEIR_OK);
    daemon->service.clock = virtual_clock;
    assert_int_equal(service_add_transport(&daemon->service, PATH_LOCAL, &daemon->transport), 0);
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

static void attach(struct host *host, struct daemon *daemon)
{
    connect_host(host, daemon);
    say(host, (union wire_header){.type = LINK_HELLO, .tag = WIRE_VERSION}, "node7", 5);
    say(host, (union wire_header){.type = LINK_ATTACH, .tag = 4, .data = 4}, NULL, 0);
    run(daemon, 0);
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
    service_close(&daemon.service);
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
    service_close(&daemon.service);
}

static size_t resident_bytes(char *memory, size_t size)
{
    const size_t page = (size_t)getpagesize();
    size_t bytes = 0;
    for (char *at = memory - (uintptr_t)memory % page; at < memory + size; at += page) {
        unsigned char state;
        assert_int_equal(mincore(at, page, &state), 0);
        bytes += state & 1 ? page : 0;
    }
    return bytes;
}

static void the_memory_of_a_burst_goes_back(void **state)
{
    static struct daemon daemon;
    struct host host;
    (void)state;
    start(&daemon, NULL);
    attach(&host, &daemon);
    open_route(&host, &host);
    send_burst(&host);
    char *inbox = ((struct client *)host.connection.owner)->inbox.bytes;
    assert_true(resident_bytes(inbox, INBOX_BYTES) >= BURST_OF_WORDS * link_cost(4));
    run(&daemon, 2);
    assert_int_equal(host.heard[WIRE_EAGER], BURST_OF_WORDS);
    /* Reserved huge pages are never given back. */
    assert_true(arena_is_huge() || resident_bytes(inbox, INBOX_BYTES) <= 2 * (size_t)getpagesize());
    service_close(&daemon.service);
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
    service_close(&daemon.service);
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
    service_close(&near.service);
    service_close(&far.service);
}

int run_stepped_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stopped_receiver_gets_what_a_sender_left),
        cmocka_unit_test(a_close_is_no_death_even_before_first_contact),
        cmocka_unit_test(the_memory_of_a_burst_goes_back),
        cmocka_unit_test(nobody_is_left_waiting_at_a_full_daemon),
        cmocka_unit_test(two_services_follow_one_virtual_clock),
    };
    return cmocka_run_group_tests_name("stepped", tests, NULL, NULL);
}
