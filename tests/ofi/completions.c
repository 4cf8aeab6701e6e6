/* Queues and counters. */
#include "rig.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static char marks[4];

static void selective_completion_hides_only_successes(void **state)
{
    (void)state;
    struct rig rig = rig_open((struct shape){.selective = true});
    OK(post_tagged(&rig.receiver, NO_PIECE, 0, 0, &marks[0]));
    OK(post_tagged(&rig.receiver, NO_PIECE, 0, 0, &marks[1]));
    OK(post_tagged(&rig.receiver, NO_PIECE, 0, FI_COMPLETION, &marks[2]));
    OK(fi_tsend(rig.sender.endpoint, NULL, 0, NULL, RECEIVER, 0, &marks[0]));
    OK(send_tagged(&rig.sender, PIECE(marks), 0, FI_COMPLETION, &marks[1]));
    uint64_t flags = FI_TRANSMIT | FI_COMPLETION;
    OK(fi_control(&rig.sender.endpoint->fid, FI_SETOPSFLAG, &flags));
    OK(fi_tsend(rig.sender.endpoint, NULL, 0, NULL, RECEIVER, 0, &marks[2]));
    rig_expect(&rig, rig.receiver.receives, &marks[1], FI_ETRUNC);
    rig_expect(&rig, rig.receiver.receives, &marks[2], 0);
    rig_expect(&rig, rig.sender.sends, &marks[1], 0);
    rig_expect(&rig, rig.sender.sends, &marks[2], 0);
    rig_expect_nothing(&rig, rig.sender.sends);
    rig_close(&rig);
}

static void counters_count_silent_operations(void **state)
{
    (void)state;
    struct rig rig = rig_open((struct shape){.selective = true, .counters = true});
    struct fid_cntr *received = rig.receiver.received;
    OK(send_tagged(&rig.sender, NO_PIECE, 0, 0, NULL));
    OK(fi_cntr_wait(rig.sender.sent, 1, PATIENCE_MS));
    OK(fi_tinject(rig.sender.endpoint, NULL, 0, RECEIVER, 0));
    OK(fi_tinject(rig.sender.endpoint, marks, 1, RECEIVER, 0));
    assert_int_equal(fi_cntr_read(rig.sender.sent), 3);
    for (int i = 0; i < 2; i++)
        OK(post_tagged(&rig.receiver, NO_PIECE, 0, 0, NULL));
    OK(fi_cntr_wait(received, 2, PATIENCE_MS));
    REFUSED(fi_cntr_wait(received, 3, 1), FI_ETIMEDOUT);
    rig_expect_nothing(&rig, rig.receiver.receives);
    OK(post_tagged(&rig.receiver, NO_PIECE, 0, 0, marks));
    REFUSED(fi_cntr_wait(received, 3, PATIENCE_MS), FI_EAVAIL);
    rig_expect(&rig, rig.receiver.receives, marks, FI_ETRUNC);
    OK(fi_cntr_add(received, 5));
    OK(fi_cntr_adderr(received, 2));
    assert_true(fi_cntr_read(received) == 7 && fi_cntr_readerr(received) == 3);
    OK(fi_cntr_set(received, 1));
    OK(fi_cntr_seterr(received, 0));
    assert_true(fi_cntr_read(received) == 1 && fi_cntr_readerr(received) == 0);
    rig_close(&rig);
}

/* One queue is never read, and holds far more than it began with. */
static void unread_entries_are_kept_in_order(void **state)
{
    (void)state;
    enum { COUNT = 5000 };
    static char contexts[COUNT];
    struct rig rig = rig_open((struct shape){.split_queues = true, .format = FI_CQ_FORMAT_CONTEXT});
    for (int i = 0; i < COUNT; i++) {
        OK(post_tagged(&rig.receiver, NO_PIECE, 0, 0, &contexts[i]));
        OK(send_tagged(&rig.sender, NO_PIECE, 0, 0, &contexts[i]));
        rig_progress(&rig);
    }
    struct fi_cq_entry entries[3] = {[2] = {marks}};
    for (int i = 0; i < COUNT; i += 2) {
        assert_int_equal(fi_cq_sread(rig.receiver.receives, entries, 2, (void *)2, PATIENCE_MS), 2);
        assert_true(entries[0].op_context == &contexts[i] &&
                    entries[1].op_context == &contexts[i + 1] && entries[2].op_context == marks);
    }
    rig_close(&rig);
}

static void a_queue_serves_several_endpoints_and_names_sources(void **state)
{
    (void)state;
    struct rig rig = rig_open((struct shape){.undirected = true});
    struct fid_ep *stranger;
    struct fi_cq_tagged_entry entry;
    fi_addr_t source;
    OK(fi_endpoint(rig.domain, rig.info, &stranger, NULL));
    OK(fi_ep_bind(stranger, &rig.vector->fid, 0));
    OK(fi_ep_bind(stranger, &rig.sender.sends->fid, FI_TRANSMIT | FI_RECV));
    OK(fi_enable(stranger));
    struct fid_ep *senders[] = {stranger, rig.sender.endpoint};
    for (int i = 0; i < 2; i++) {
        /* Without FI_DIRECTED_RECV the address is ignored. */
        OK(fi_trecv(rig.receiver.endpoint, NULL, 0, NULL, RECEIVER, 0, 0, NULL));
        OK(fi_tsend(senders[i], NULL, 0, NULL, RECEIVER, 0, &marks[i]));
        rig_expect(&rig, rig.sender.sends, &marks[i], 0);
        assert_int_equal(
            fi_cq_sreadfrom(rig.receiver.receives, &entry, 1, &source, NULL, PATIENCE_MS), 1);
        assert_int_equal(source, i == 0 ? FI_ADDR_NOTAVAIL : SENDER);
    }
    OK(fi_close(&stranger->fid));
    rig_close(&rig);
}

/* MPICH gives up its core whenever a read finds nothing. */
static void the_first_read_after_a_post_polls(void **state)
{
    (void)state;
    struct rig rig = rig_open((struct shape){0});
    struct fi_cq_tagged_entry entries[8];
    OK(send_tagged(&rig.sender, NO_PIECE, 0, 0, NULL));
    rig_expect(&rig, rig.sender.sends, NULL, 0);
    for (int i = 0; i < 3; i++) {
        OK(send_tagged(&rig.sender, NO_PIECE, 0, 0, NULL));
        assert_int_equal(fi_cq_read(rig.sender.sends, entries, 8), 1);
    }
    rig_close(&rig);
}

static void a_blocking_read_ends_by_timeout_or_signal(void **state)
{
    (void)state;
    struct rig rig = rig_open((struct shape){0});
    struct fi_cq_tagged_entry entry;
    REFUSED(fi_cq_sread(rig.sender.sends, &entry, 1, NULL, 5), FI_EAGAIN);
    OK(fi_cq_signal(rig.sender.sends));
    REFUSED(fi_cq_sread(rig.sender.sends, &entry, 1, NULL, -1), FI_EAGAIN);
    rig_close(&rig);
}

/* As in libfabric's own recv_cancel test, whose entry is whatever the stack held. */
static void routine_errors_write_through_no_pointer(void **state)
{
    (void)state;
    struct rig rig = rig_open((struct shape){0});
    OK(post_tagged(&rig.receiver, NO_PIECE, 0, FI_PEEK, NULL));
    OK(post_tagged(&rig.receiver, NO_PIECE, 0, 0, &rig));
    OK(fi_cancel(&rig.receiver.endpoint->fid, &rig));
    for (int i = 0; i < 2; i++) {
        char bystander[] = "-------";
        struct fi_cq_err_entry entry = {.err_data = bystander, .err_data_size = sizeof bystander};
        while (fi_cq_readerr(rig.receiver.receives, &entry, 0) == -FI_EAGAIN)
            rig_progress(&rig);
        assert_true(entry.err == (i ? FI_ECANCELED : FI_ENOMSG) && entry.err_data_size == 0);
        assert_string_equal(bystander, "-------");
    }
    rig_close(&rig);
}

static void a_peek_follows_the_send_that_it_answers(void **state)
{
    (void)state;
    static char message[LARGE];
    struct rig rig = rig_open((struct shape){0});
    struct fi_context peek;
    OK(post_tagged(&rig.receiver, PIECE(message), 0, 0, &marks[0]));
    OK(fi_tsend(rig.sender.endpoint, message, LARGE, NULL, RECEIVER, 0, &marks[1]));
    /* Only peeks make progress for the sender, so its send's entry is still within Weir. */
    struct fi_cq_tagged_entry entry;
    while (fi_cq_read(rig.receiver.receives, &entry, 1) != 1)
        continue;
    OK(fi_tinject(rig.receiver.endpoint, NULL, 0, SENDER, 1));
    const struct fi_msg_tagged reply = {.addr = RECEIVER, .tag = 1, .context = &peek};
    bool sent = false;
    for (struct fi_cq_err_entry next = {.err = FI_ENOMSG}; next.err;) {
        OK(fi_trecvmsg(rig.sender.endpoint, &reply, FI_PEEK | FI_COMPLETION));
        while ((next = rig_next(&rig, rig.sender.sends)).op_context == &marks[1])
            sent = true;
    }
    assert_true(sent);
    rig_close(&rig);
}

static size_t heap_bytes(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* A sanitizer has a heap of its own, and then this checks only that no entry is lost. */
static void a_queue_shrinks_after_a_burst(void **state)
{
    (void)state;
    enum { PEEKS = 100000 };
    struct rig rig = rig_open((struct shape){0});
    const size_t before = heap_bytes();
    for (uintptr_t i = 1; i <= PEEKS; i++)
        OK(post_tagged(&rig.receiver, NO_PIECE, 0, FI_PEEK, (void *)i));
    for (uintptr_t i = 1; i <= PEEKS; i++)
        rig_expect(&rig, rig.receiver.receives, (void *)i, FI_ENOMSG);
    assert_true(heap_bytes() < before + (2 << 20));
    rig_close(&rig);
}

/* More than the receiver's budget and the sender's queue hold together. */
static void injects_get_through_before_any_receive(void **state)
{
    (void)state;
    enum { MESSAGES = 20000 };
    static uint32_t message[1024];
    setenv("FI_WEIR_UNEXPECTED_MEMORY", "1MiB", 1);
    struct rig rig = rig_open((struct shape){0});
    unsetenv("FI_WEIR_UNEXPECTED_MEMORY");
    for (message[0] = 0; message[0] < MESSAGES; message[0]++) {
        ssize_t result;
        const time_t start = time(NULL);
        while ((result = fi_tinject(rig.sender.endpoint, message, sizeof message, RECEIVER, 0)) ==
                   -FI_EAGAIN &&
               time(NULL) - start < PATIENCE_MS / 1000)
            rig_progress(&rig);
        OK(result);
    }
    for (uint32_t i = 0; i < MESSAGES; i++) {
        OK(post_tagged(&rig.receiver, PIECE(message), 0, 0, message));
        rig_expect(&rig, rig.receiver.receives, message, 0);
        assert_int_equal(message[0], i);
    }
    rig_expect_nothing(&rig, rig.sender.sends);
    rig_close(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(selective_completion_hides_only_successes),
        cmocka_unit_test(counters_count_silent_operations),
        cmocka_unit_test(unread_entries_are_kept_in_order),
        cmocka_unit_test(a_queue_serves_several_endpoints_and_names_sources),
        cmocka_unit_test(the_first_read_after_a_post_polls),
        cmocka_unit_test(a_blocking_read_ends_by_timeout_or_signal),
        cmocka_unit_test(a_peek_follows_the_send_that_it_answers),
        cmocka_unit_test(a_queue_shrinks_after_a_burst),
        cmocka_unit_test(injects_get_through_before_any_receive),
        cmocka_unit_test(routine_errors_write_through_no_pointer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
