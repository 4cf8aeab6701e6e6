/* A published receive whose sender has gone ends only when no match can be on its way. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "host/match/spill.h"

enum { RECEIVE = 77, ID = 1 };

static struct host {
    struct spill spill;
    struct counters counters;
    uint32_t hint;
    unsigned retires, syncs, matches, cancels;
} host;

static void on_command(void *context, const struct command *command, uint64_t receive)
{
    (void)context, (void)receive;
    host.retires += command->kind == COMMAND_RETIRE;
    host.syncs += command->kind == COMMAND_SYNC;
}

static void on_matched(void *context, uint64_t receive, const struct match_entry *header,
                       bool in_engine)
{
    (void)context, (void)header, (void)in_engine;
    host.matches += receive == RECEIVE;
}

static void on_cancelled(void *context, uint64_t receive)
{
    (void)context;
    host.cancels += receive == RECEIVE;
}

static void hear(enum event_kind kind)
{
    assert_int_equal(spill_event(&host.spill, &(struct event){.kind = kind, .id = ID}), 0);
}

static int publish(void **state)
{
    static const struct spill_handlers handlers = {on_command, on_matched, on_cancelled};
    struct match_entry header;
    (void)state;
    host = (struct host){0};
    assert_int_equal(spill_init(&host.spill, 4, &handlers, NULL, &host.counters), 0);
    const struct match_entry key = {.cookie = RECEIVE};
    assert_int_equal(spill_receive(&host.spill, &key, &header, &host.hint), 0);
    hear(EVENT_PUBLISHED);
    return 0;
}

static int destroy(void **state)
{
    (void)state;
    spill_destroy(&host.spill);
    return 0;
}

static void a_match_that_was_on_its_way_counts(void **state)
{
    (void)state;
    spill_abandon(&host.spill, host.hint);
    hear(EVENT_MATCH);
    hear(EVENT_SYNCED);
    assert_int_equal(host.matches, 1);
    assert_int_equal(host.cancels, 0);
}

static void the_answer_to_an_earlier_cancel_does_not_end_it(void **state)
{
    (void)state;
    spill_cancel(&host.spill, host.hint);
    spill_abandon(&host.spill, host.hint);
    spill_abandon(&host.spill, host.hint);
    assert_int_equal(host.retires, 1);
    assert_int_equal(host.syncs, 2);
    hear(EVENT_SYNCED);
    assert_int_equal(host.cancels, 0);
    hear(EVENT_SYNCED);
    assert_int_equal(host.cancels, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_match_that_was_on_its_way_counts, publish, destroy),
        cmocka_unit_test_setup_teardown(the_answer_to_an_earlier_cancel_does_not_end_it, publish,
                                        destroy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
