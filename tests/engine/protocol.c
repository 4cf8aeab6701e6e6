/* What the engine does with commands that no correct host sends. tests/simulation has the rest. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "engine/protocol.h"
#include "host/match/overflow.h"

static void count_event(void *context, const struct event *event)
{
    (void)event;
    ++*(int *)context;
}

static void illegal_commands_change_nothing(void **state)
{
    (void)state;
    static const struct command illegal[] = {
        {COMMAND_POST, 0, 1, {1, 0, 1, 2}},          /* a stamp from the future */
        {COMMAND_POST, 0, 0, {1, 0, 1, NO_RECEIVE}}, /* no id */
        {COMMAND_POST, 0, 0, {1, 0, 1, 2}},          /* one more than the engine holds */
        {(enum command_kind)99, 0, 0, {1, 0, 1, 1}},
    };
    struct hashed *posted = table_create(HASHED_POSTED, 1);
    struct linked_engine linked, before;
    int events = 0;
    memset(&linked, 0, sizeof linked);
    engine_link(&linked, hashed_list(posted), (struct match_list){0}, NULL, 0, count_event,
                &events);
    for (size_t i = 0; i < COUNT_OF(illegal); i++) {
        if (i == 2)
            assert_int_equal(
                engine_execute(&linked, &(struct command){COMMAND_POST, 0, 0, {1, 0, 1, 1}}),
                COMMAND_LISTED);
        memcpy(&before, &linked, sizeof linked);
        assert_int_equal(engine_execute(&linked, &illegal[i]), COMMAND_ILLEGAL);
        assert_memory_equal(&before, &linked, sizeof linked);
        assert_int_equal(posted->count, i >= 2);
    }
    assert_int_equal(events, 0);
    table_destroy(posted);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(illegal_commands_change_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
