/* The daemon against clients that make mistakes, ask for too much, or stop. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/dpu/raw.h"

enum { ROUTE = 7, LARGE = 300000 };

static void connect_pair(struct raw *sender, struct raw *receiver)
{
    raw_open_route(sender, ROUTE, receiver->identity);
    assert_memory_equal(raw_expect(receiver, LINK_INTRODUCE)->payload, sender->address,
                        WEIR_ADDRESS_SIZE);
}

static void send_word(struct raw *sender, uint64_t tag)
{
    raw_send(sender, (union wire_header){.type = WIRE_EAGER, .length = 4, .id = ROUTE, .tag = tag},
             "word", 4);
}

static void assert_quiet(struct raw *receiver)
{
    raw_send(receiver, (union wire_header){.type = LINK_SYNC}, NULL, 0);
    raw_expect(receiver, LINK_SYNCED);
}

/* The match and the payload are one message. */
static void assert_served(struct raw *sender, struct raw *receiver, uint64_t id)
{
    raw_post(receiver, id, (struct wire_post){.id = id});
    assert_quiet(receiver);
    send_word(sender, id);
    const struct heard *delivery = raw_expect(receiver, LINK_DELIVER);
    assert_string_equal(delivery->payload, "word");
    assert_int_equal(delivery->header.tag, id);
    assert_quiet(receiver);
}

static const struct mistake {
    union wire_header header;
    size_t length;
    union {
        struct wire_post post;
        struct wire_rts rts;
        char bytes[WEIR_ADDRESS_SIZE];
    };
    const char *reason;
} mistakes[] = {
    {{.type = 0}, .reason = "a type"},
    {{.type = LINK_HELLO}, .reason = "a type"},
    {{.type = LINK_MATCH}, .reason = "a type"},
    {{.type = WIRE_FIRST_RMA}, .reason = "a type"},
    {{.type = LINK_ATTACH}, .reason = "second"},
    {{.type = LINK_OPEN, .id = 9}, 63, .reason = "not its own"},
    {{.type = LINK_OPEN, .id = 9}, 64, .reason = "not its own"},
    {{.type = LINK_SYNC}, 1, .reason = "wrong length"},
    {{.type = LINK_POST}, 47, .post = {.id = 2}, "wrong length"},
    {{.type = LINK_POST, .flags = 4}, 48, .post = {.id = 2}, "impossible name, flag"},
    {{.type = LINK_POST, .id = 1 << 30}, 48, .post = {.id = 2}, "impossible name"},
    {{.type = LINK_POST}, 48, .post = {.id = 2, .address = 2, .length = UINT64_MAX}, "buffer"},
    {{.type = LINK_POST}, 48, .post = {.id = 0}, "impossible id"},
    {{.type = LINK_POST}, 48, .post = {.id = 2, .stamp = 1}, "stamp"},
    {{.type = WIRE_EAGER}, .reason = "no route"},
    {{.type = WIRE_EAGER, .id = ROUTE, .length = 3}, 4, .reason = "impossible length"},
    {{.type = WIRE_EAGER, .id = ROUTE, .length = EAGER_MOST + 1}, .reason = "impossible length"},
    {{.type = WIRE_EAGER, .id = ROUTE, .flags = WIRE_SENDER_WRITES}, .reason = "flag"},
    {{.type = WIRE_MORE, .id = ROUTE}, 1, .reason = "impossible length"},
    {{.type = WIRE_RTS, .id = ROUTE}, 23, .reason = "impossible length"},
    {{.type = WIRE_RTS, .id = ROUTE}, 24, .rts = {.send = 1 << 30}, "impossible"},
    {{.type = WIRE_RTS, .id = ROUTE}, 24, .rts = {UINT64_MAX, 2, 1, 1}, "buffer"},
    {{.type = TUPLE_KNOWN, .id = ROUTE}, .reason = "impossible"},
};

static void a_malformed_message_drops_its_client_alone(void **state)
{
    (void)state;
    daemon_start("");
    struct raw *sender = raw_greet(), *receiver = raw_attach(4);
    connect_pair(sender, receiver);
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        struct raw *culprit = raw_attach(4);
        connect_pair(culprit, receiver);
        raw_post(culprit, 0, (struct wire_post){.id = 1});
        raw_send(culprit, mistakes[i].header, mistakes[i].bytes, mistakes[i].length);
        raw_expect_drop(culprit, mistakes[i].reason);
        assert_int_equal(raw_expect(receiver, LINK_GONE)->header.tag, -WEIR_EPEER);
        assert_served(sender, receiver, i + 1);
    }
    daemon_await_count("clients", 2);
    assert_int_equal(daemon_count("routes"), 1);
    raw_close(sender);
    raw_close(receiver);
}

static void a_message_out_of_turn_drops_its_client(void **state)
{
    (void)state;
    daemon_start("");
    struct raw *receiver = raw_attach(4), *raw = raw_connect();
    raw_send(raw, (union wire_header){.type = LINK_ATTACH}, NULL, 0);
    raw_expect_drop(raw, "before its hello");

    raw_open_route(raw = raw_greet(), ROUTE, receiver->identity);
    raw_send(raw, (union wire_header){.type = LINK_ATTACH}, &raw->ticket, sizeof raw->ticket);
    raw_expect_drop(raw, "late or malformed attach");

    raw_post(raw = raw_greet(), 0, (struct wire_post){.id = 1});
    raw_expect_drop(raw, "does not have");

    raw = raw_attach(1);
    raw_post(raw, 0, (struct wire_post){.id = 1});
    raw_post(raw, 0, (struct wire_post){.id = 2});
    raw_expect_drop(raw, "beyond its capacity");

    raw = raw_greet();
    raw_send(raw, (union wire_header){.type = LINK_OPEN, .id = 1, .tag = receiver->identity},
             receiver->address, WEIR_ADDRESS_SIZE);
    raw_expect_drop(raw, "not its own");

    for (uint32_t id = ROUTE; id <= ROUTE + 1; id++) {
        raw_open_route(raw = raw_greet(), ROUTE, receiver->identity);
        raw_open_route(raw, id, receiver->identity);
        raw_expect_drop(raw, id == ROUTE ? "in use" : "second route");
    }

    raw_open_route(raw = raw_greet(), ROUTE, receiver->identity);
    raw_send(raw, (union wire_header){.type = WIRE_EAGER, .length = 9, .id = ROUTE}, "part", 4);
    send_word(raw, 0);
    raw_expect_drop(raw, "impossible");
    raw_close(receiver);
}

static void another_version_is_refused_by_name(void **state)
{
    (void)state;
    daemon_start("");
    struct raw *raw = raw_connect();
    raw_send(raw, (union wire_header){.type = LINK_HELLO, .tag = 99}, "elder", 5);
    assert_int_equal(raw_expect(raw, LINK_REFUSED)->header.tag, -WEIR_EVERSION);
    raw_expect_drop(raw, "host elder speaks Weir's wire version 99, and weir-dpu on host");
}

static void only_the_key_reaches_an_endpoint(void **state)
{
    (void)state;
    daemon_start("");
    struct raw *sender = raw_greet(), *receiver = raw_attach(4), *stranger = raw_greet();
    connect_pair(sender, receiver);
    const uint64_t wrong[] = {receiver->identity ^ 1, 0, sender->identity};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        send_word(stranger, 1); /* on the id of another client's route */
        raw_open_route(stranger, ROUTE, wrong[i]);
        assert_int_equal(raw_expect(stranger, LINK_CLOSED)->header.id, ROUTE);
    }
    assert_quiet(receiver);
    assert_served(sender, receiver, 1);
    raw_close(stranger);
    raw_close(sender);
    raw_close(receiver);
}

static uint32_t expose(struct raw *raw, void *buffer, unsigned access)
{
    struct transport_region *region;
    assert_int_equal(
        raw->transport->ops->register_memory(raw->transport, buffer, LARGE, access, &region), 0);
    return region->key;
}

/* Sends LARGE bytes with one of the two keys wrong, and returns the side that survives. */
static struct raw *relay_with_wrong_key(bool of_sender, char *to)
{
    static char from[LARGE];
    struct raw *sender = raw_greet(), *receiver = raw_attach(4);
    struct raw *culprit = of_sender ? sender : receiver, *other = of_sender ? receiver : sender;
    memset(from, 1, LARGE);
    connect_pair(sender, receiver);
    const struct wire_rts rts = {
        LARGE, (uintptr_t)from, expose(sender, from, TRANSPORT_REMOTE_READ) + of_sender, .send = 1};
    const uint32_t key = expose(receiver, to, TRANSPORT_REMOTE_WRITE) + !of_sender;
    raw_post(receiver, 0,
             (struct wire_post){.id = 1, .address = (uintptr_t)to, .length = LARGE, .key = key});
    assert_quiet(receiver);
    raw_send(sender, (union wire_header){.type = WIRE_RTS, .id = ROUTE}, &rts, sizeof rts);
    AWAIT(culprit->ended, (raw_poll(sender), raw_poll(receiver)));
    raw_close(culprit);
    return other;
}

static void a_wrong_memory_key_ends_its_owner_and_moves_nothing(void **state)
{
    static char to[LARGE], zeros[LARGE];
    (void)state;
    daemon_start("");
    struct raw *sender = relay_with_wrong_key(false, to);
    raw_expect(sender, LINK_CLOSED);
    assert_false(sender->ended);
    raw_close(sender);

    /* The daemon's buffers now hold the first sender's bytes. */
    struct raw *receiver = relay_with_wrong_key(true, to);
    raw_expect(receiver, WIRE_RTS);
    assert_true(raw_expect(receiver, LINK_MATCH)->header.flags & LINK_RELAYING);
    raw_expect(receiver, LINK_GONE);
    assert_quiet(receiver);
    assert_int_equal(receiver->immediates, 0);
    assert_memory_equal(to, zeros, LARGE);
    raw_close(receiver);
}

static void assert_attach_refused(struct raw *raw, uint64_t capacity, const char *reason)
{
    raw_send(raw, (union wire_header){.type = LINK_ATTACH, .tag = capacity, .data = 1},
             &raw->ticket, sizeof raw->ticket);
    const struct heard *refusal = raw_expect(raw, LINK_REFUSED);
    assert_int_equal(refusal->header.tag, -WEIR_ELIMIT);
    assert_says(refusal->payload, reason);
}

static void quotas_and_limits_are_named(void **state)
{
    (void)state;
    daemon_start("--posted 20000 --memory 2MiB --endpoints 2 --clients 3 --routes 1");
    struct raw *sender = raw_greet(), *first = raw_attach(4);
    assert_attach_refused(sender, 20001, "over the quota of 20000");
    assert_attach_refused(sender, 20000, "raise its --memory");
    struct raw *second = raw_attach(4);
    assert_attach_refused(sender, 4, "raise its --endpoints");
    raw_expect_drop(raw_greet(), "raise its --clients");

    connect_pair(sender, first);
    raw_open_route(sender, ROUTE + 1, second->identity);
    assert_says(raw_expect(sender, LINK_CLOSED)->payload, "quota of routes");
    assert_served(sender, first, 1);

    /* What a client gives up is there for the next. */
    raw_close(first);
    assert_int_equal(raw_expect(sender, LINK_CLOSED)->header.tag, -WEIR_ECLOSED);
    connect_pair(sender, second);
    raw_close(raw_attach(4));
    raw_close(second);
    raw_close(sender);
}

static void a_client_beyond_its_credits_is_dropped(void **state)
{
    (void)state;
    daemon_start("");
    struct raw *sender = raw_greet(), *receiver = raw_attach(4);
    connect_pair(sender, receiver);
    for (size_t i = 0; i < 2 * LINK_MOST_CREDITS / LINK_OVERHEAD; i++)
        send_word(sender, i);
    raw_expect_drop(sender, "credits");
    raw_close(receiver);
}

static void what_was_sent_before_leaving_is_delivered(void **state)
{
    (void)state;
    daemon_start("");
    struct raw *sender = raw_greet(), *receiver = raw_attach(2000);
    connect_pair(sender, receiver);
    uint64_t sent = 0;
    while (sender->credits >= link_cost(4) && sent < 1800)
        send_word(sender, sent++);
    raw_close(sender);

    /* The receiver has read nothing, and holds up nobody else. */
    struct raw *other = raw_attach(4);
    connect_pair(other, other);
    assert_served(other, other, 1);
    raw_close(other);

    for (uint64_t tag = 0; tag < sent; tag++)
        assert_int_equal(raw_expect(receiver, WIRE_EAGER)->header.tag, tag);
    for (uint64_t number = 1; number <= sent; number++)
        assert_int_equal(raw_expect(receiver, LINK_FORWARD)->header.data, number);
    assert_int_equal(raw_expect(receiver, LINK_GONE)->header.tag, -WEIR_ECLOSED);
    raw_close(receiver);
}

static void ping(struct raw *raw)
{
    raw_send(raw, (union wire_header){.type = LINK_PING}, NULL, 0);
    usleep(1000);
}

static void silent_and_deaf_clients_are_freed(void **state)
{
    weir_endpoint *endpoint;
    (void)state;
    daemon_start("--silence 5");
    struct raw *silent = raw_attach(4), *deaf = raw_attach(4);
    assert_int_equal(daemon_open("dpu_fallback=off", &endpoint), WEIR_OK);
    AWAIT(daemon_count("clients") == 1, ping(deaf));
    raw_expect_drop(silent, "been silent for 5 seconds");
    raw_close(deaf);
    /* The library speaks up by itself, though its application has made no call. */
    assert_int_equal(daemon_count("dropped"), 2);
    assert_int_equal(daemon_count("endpoints"), 1);
    weir_close(endpoint);
}

static void a_killed_client_is_freed(void **state)
{
    (void)state;
    daemon_start("");
    struct raw *receiver = raw_attach(4);
    const pid_t child = fork();
    if (child == 0) {
        struct raw *victim = raw_attach(4);
        raw_open_route(victim, ROUTE, receiver->identity);
        for (;;)
            pause();
    }
    raw_expect(receiver, LINK_INTRODUCE);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_int_equal(raw_expect(receiver, LINK_GONE)->header.tag, -WEIR_EPEER);
    daemon_await_count("endpoints", 1);
    assert_int_equal(daemon_count("clients"), 1);
    assert_int_equal(daemon_count("routes"), 0);
    raw_close(receiver);
}

static void the_link_delay_counts_each_way(void **state)
{
    (void)state;
    daemon_start("--link-delay 50000");
    struct raw *raw = raw_attach(4);
    const uint64_t start = now_ns();
    assert_quiet(raw);
    assert_true(now_ns() - start >= 100 * MILLISECOND);
    raw_close(raw);
}

int run_client_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_malformed_message_drops_its_client_alone, daemon_stop),
        cmocka_unit_test_teardown(a_message_out_of_turn_drops_its_client, daemon_stop),
        cmocka_unit_test_teardown(another_version_is_refused_by_name, daemon_stop),
        cmocka_unit_test_teardown(only_the_key_reaches_an_endpoint, daemon_stop),
        cmocka_unit_test_teardown(a_wrong_memory_key_ends_its_owner_and_moves_nothing, daemon_stop),
        cmocka_unit_test_teardown(quotas_and_limits_are_named, daemon_stop),
        cmocka_unit_test_teardown(a_client_beyond_its_credits_is_dropped, daemon_stop),
        cmocka_unit_test_teardown(what_was_sent_before_leaving_is_delivered, daemon_stop),
        cmocka_unit_test_teardown(silent_and_deaf_clients_are_freed, daemon_stop),
        cmocka_unit_test_teardown(a_killed_client_is_freed, daemon_stop),
        cmocka_unit_test_teardown(the_link_delay_counts_each_way, daemon_stop),
    };
    return cmocka_run_group_tests_name("clients", tests, NULL, NULL);
}
