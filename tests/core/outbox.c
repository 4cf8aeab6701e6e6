/* A peer can end while the outboxes are being flushed, as when a send runs out of memory. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <weir.h>

#include "host/worker/outbox.h"

static int send_nothing(struct connection *connection, const struct transport_header *header,
                        const void *payload, size_t length, unsigned flags)
{
    (void)connection, (void)header, (void)payload, (void)length, (void)flags;
    return WEIR_EAGAIN;
}

static void items_stay_when_their_peer_has_ended(void **state)
{
    (void)state;
    struct transport full = {.ops = &(struct transport_ops){.send = send_nothing}};
    struct task *tasks = NULL;
    struct outbox outbox;
    outbox_init(&outbox, &tasks);
    outbox.connection = &(struct connection){.transport = &full};
    assert_int_equal(outbox_post(&outbox, &(union wire_header){0}, "word", 4, 0), WEIR_OK);
    outbox.connection = NULL;
    assert_int_equal(tasks_run(&tasks), 0);
    assert_int_equal(outbox.count, 1);
    outbox_drop_all(&outbox, WEIR_EPEER);
    assert_null(outbox.first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(items_stay_when_their_peer_has_ended)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
