/*
 * After a burst, matching must return to the engine, though a message arrives at every tick and
 * the link is never empty.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "host/base/base.h"
#include "host/match/overflow.h"
#include "host/match/spill.h"

enum { CAPACITY = 64, DELAY = 5, LEAD = 4 * DELAY, BURST = 500, TICKS = 4000, MEASURED = 1000 };

enum { MOST_WINDOW = 64 };

struct packet {
    uint32_t sent_at;
    union {
        struct command command;
        struct event event;
    };
};

struct wire {
    unsigned first, end;
    struct packet packets[1024];
};

struct run {
    struct spill spill;
    struct linked_engine engine;
    struct wire commands, events;
    struct counters counters;
    uint32_t now;
    uint64_t posted, arrived;
};

static void wire_put(struct wire *wire, struct packet packet)
{
    assert_true(wire->end - wire->first < COUNT_OF(wire->packets));
    wire->packets[wire->end++ % COUNT_OF(wire->packets)] = packet;
}

static void emit(void *context, const struct event *event)
{
    struct run *run = context;
    wire_put(&run->events, (struct packet){run->now, .event = *event});
}

static void on_command(void *context, const struct command *command, uint64_t receive)
{
    struct run *run = context;
    (void)receive;
    wire_put(&run->commands, (struct packet){run->now, .command = *command});
}

static void on_matched(void *context, uint64_t receive, const struct match_entry *header,
                       bool in_engine)
{
    (void)context;
    (void)in_engine;
    assert_int_equal(receive, header->cookie);
}

static bool take_due(struct run *run, struct wire *wire, struct packet *packet)
{
    *packet = wire->packets[wire->first % COUNT_OF(wire->packets)];
    const bool is_due = wire->first != wire->end && packet->sent_at + DELAY <= run->now;
    wire->first += is_due;
    return is_due;
}

static void post(struct run *run)
{
    const struct match_entry key = {0, 0, 1, run->posted++};
    struct match_entry header;
    uint32_t hint;
    if (spill_receive(&run->spill, &key, &header, &hint))
        on_matched(run, key.cookie, &header, false);
}

static void arrive(struct run *run)
{
    engine_arrive(&run->engine, &(struct match_entry){0, 0, 1, run->arrived++});
}

/* The application works a burst off at half the pace of the traffic, until it leads a little. */
static void tick(struct run *run)
{
    const uint64_t goal = run->arrived + LEAD;
    const uint32_t odd = run->now++ % 2;
    for (uint32_t i = run->posted < goal ? 1 + odd : run->posted == goal ? 1 : odd; i > 0; i--)
        post(run);
    arrive(run);
    struct packet packet;
    while (take_due(run, &run->commands, &packet))
        assert_int_not_equal(engine_execute(&run->engine, &packet.command), COMMAND_ILLEGAL);
    while (take_due(run, &run->events, &packet))
        assert_int_equal(spill_event(&run->spill, &packet.event), 0);
}

/* The engine's share of the last matches, in percent. */
static uint64_t share_after(void (*burst)(struct run *run), uint32_t window_size)
{
    static const struct spill_handlers handlers = {on_command, on_matched, NULL};
    struct window_entry window[MOST_WINDOW];
    struct hashed *posted = table_create(HASHED_POSTED, CAPACITY);
    struct hashed *unexpected = table_create(HASHED_UNEXPECTED, CAPACITY);
    struct run run = {0};
    assert_int_equal(spill_init(&run.spill, CAPACITY, &handlers, &run, &run.counters), 0);
    engine_link(&run.engine, hashed_list(posted), hashed_list(unexpected), window, window_size,
                emit, &run);
    for (size_t i = 0; i < BURST; i++)
        burst(&run);
    while (run.now < TICKS - MEASURED)
        tick(&run);
    assert_true(run.counters.spilled_posted + run.counters.spilled_unexpected >= BURST - CAPACITY);
    run.counters = (struct counters){0};
    while (run.now < TICKS)
        tick(&run);
    assert_in_range(run.counters.matched_engine + run.counters.matched_host, MEASURED - CAPACITY,
                    MEASURED + CAPACITY);
    spill_destroy(&run.spill);
    table_destroy(posted);
    table_destroy(unexpected);
    return 100 * run.counters.matched_engine / MEASURED;
}

static void the_engine_recovers(void **state)
{
    (void)state;
    assert_in_range(share_after(arrive, MOST_WINDOW), 99, 100);
    assert_in_range(share_after(post, MOST_WINDOW), 99, 100);
}

/* This shows that the traffic above is hard enough. */
static void without_a_window_it_never_does(void **state)
{
    (void)state;
    assert_int_equal(share_after(arrive, 0), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_engine_recovers),
        cmocka_unit_test(without_a_window_it_never_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
