/* Tagged messages, on the direct path to a shared queue and on the general one to split queues. */
#include "rig.h"

#include <stdlib.h>
#include <string.h>

static struct rig rig;
static struct fid_cq *sends, *receives;
static char out[LARGE], in[LARGE];
static struct shape shape;

static int set_up(void **state)
{
    (void)state;
    rig = rig_open(shape);
    sends = rig.sender.sends;
    receives = rig.receiver.receives;
    for (size_t i = 0; i < LARGE; i++)
        out[i] = (char)(1 + i % 251);
    memset(in, 0, LARGE);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    rig_close(&rig);
    return 0;
}

static void entries_describe_the_message(void **state)
{
    (void)state;
    for (size_t length = 0; length <= LARGE; length = length * 9 + 1) {
        OK(fi_trecv(rig.receiver.endpoint, in, LARGE, NULL, FI_ADDR_UNSPEC, 0xff00, 0xff, in));
        OK(fi_tsenddata(rig.sender.endpoint, out, length, NULL, ~length, RECEIVER, 0xff42, out));
        struct fi_cq_err_entry entry = rig_expect(&rig, receives, in, 0);
        assert_int_equal(entry.flags, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
        assert_true(entry.len == length && entry.tag == 0xff42 && entry.data == ~length);
        assert_memory_equal(in, out, length);
        assert_int_equal(rig_expect(&rig, sends, out, 0).flags, FI_TAGGED | FI_SEND);
    }
}

static void an_inject_frees_its_buffer_and_is_silent(void **state)
{
    (void)state;
    size_t most = rig.info->tx_attr->inject_size;
    memcpy(in, out, most);
    while (fi_tinject(rig.sender.endpoint, in, most, RECEIVER, 1) == -FI_EAGAIN)
        rig_progress(&rig);
    memset(in, 0, most);
    OK(post_tagged(&rig.receiver, PIECE(in), 1, 0, in));
    assert_int_equal(rig_expect(&rig, receives, in, 0).flags, FI_TAGGED | FI_RECV);
    assert_memory_equal(in, out, most);
    rig_expect_nothing(&rig, sends);

    /* As a flag, it does not take the completion away. */
    OK(send_tagged(&rig.sender, NO_PIECE, 2, FI_INJECT, out));
    rig_expect(&rig, sends, out, 0);
    rig_expect_nothing(&rig, sends);
}

static void truncation_keeps_its_place_among_entries(void **state)
{
    (void)state;
    static const size_t lengths[] = {100, LARGE};
    for (int i = 0; i < 2; i++) {
        OK(post_tagged(&rig.receiver, (struct iovec){in, 10}, 7, 0, in));
        OK(send_tagged(&rig.sender, (struct iovec){out, lengths[i]}, 7, FI_REMOTE_CQ_DATA, out));
        struct fi_cq_err_entry entry = rig_expect(&rig, receives, in, FI_ETRUNC);
        assert_true(entry.len == 10 && entry.olen == lengths[i] - 10);
        assert_true(entry.tag == 7 && entry.data == 1007 && in[9] == out[9] && in[10] == 0);
        rig_expect(&rig, sends, out, 0);
    }
    for (int i = 0; i < 3; i++) {
        OK(post_tagged(&rig.receiver, (struct iovec){in, 1}, 8, 0, in + i));
        OK(send_tagged(&rig.sender, (struct iovec){out, 1 + i % 2}, 8, 0, out));
        rig_expect(&rig, sends, out, 0);
    }
    struct fi_cq_tagged_entry entries[3];
    assert_int_equal(fi_cq_read(receives, entries, 3), 1);
    rig_expect(&rig, receives, in + 1, FI_ETRUNC);
    rig_expect(&rig, receives, in + 2, 0);
}

static struct fi_cq_err_entry peek_until_found(uint64_t tag, uint64_t flags, void *context)
{
    struct fi_cq_err_entry entry;
    do {
        rig_progress(&rig);
        OK(post_tagged(&rig.receiver, NO_PIECE, tag, FI_PEEK | flags, context));
        entry = rig_next(&rig, receives);
    } while (entry.err == FI_ENOMSG);
    assert_true(entry.err == 0 && entry.op_context == context && entry.tag == tag);
    return entry;
}

static void expect_no_message(uint64_t tag)
{
    OK(post_tagged(&rig.receiver, NO_PIECE, tag, FI_PEEK, &rig));
    rig_expect(&rig, receives, &rig, FI_ENOMSG);
}

static void a_claim_belongs_to_its_context(void **state)
{
    (void)state;
    struct fi_context first, second;
    expect_no_message(3);
    OK(send_tagged(&rig.sender, PIECE(out), 3, FI_REMOTE_CQ_DATA, NULL));
    OK(send_tagged(&rig.sender, (struct iovec){out, 5}, 3, 0, NULL));
    struct fi_cq_err_entry entry = peek_until_found(3, 0, &rig);
    assert_true(entry.len == LARGE && entry.data == 1003);
    assert_int_equal(peek_until_found(3, FI_CLAIM, &first).len, LARGE);
    assert_int_equal(peek_until_found(3, FI_CLAIM, &second).len, 5);
    expect_no_message(3);
    OK(post_tagged(&rig.receiver, PIECE(in), 0, FI_CLAIM, &second));
    assert_int_equal(rig_expect(&rig, receives, &second, 0).len, 5);
    OK(post_tagged(&rig.receiver, PIECE(in), 0, FI_CLAIM, &first));
    assert_int_equal(rig_expect(&rig, receives, &first, 0).len, LARGE);
    assert_memory_equal(in, out, LARGE);
}

static void a_discard_releases_the_sender(void **state)
{
    (void)state;
    struct fi_context claim;
    OK(send_tagged(&rig.sender, PIECE(out), 4, 0, out));
    assert_int_equal(peek_until_found(4, FI_DISCARD, &claim).len, LARGE);
    rig_expect(&rig, sends, out, 0);
    OK(send_tagged(&rig.sender, PIECE(out), 4, 0, out));
    peek_until_found(4, FI_CLAIM, &claim);
    OK(post_tagged(&rig.receiver, PIECE(in), 0, FI_CLAIM | FI_DISCARD, &claim));
    rig_expect(&rig, receives, &claim, 0);
    rig_expect(&rig, sends, out, 0);
    expect_no_message(4);
    assert_int_equal(in[0], 0);
}

static void a_cancelled_receive_completes_once(void **state)
{
    (void)state;
    OK(post_tagged(&rig.receiver, PIECE(in), 5, 0, in));
    OK(fi_cancel(&rig.receiver.endpoint->fid, in));
    assert_int_equal(rig_expect(&rig, receives, in, FI_ECANCELED).flags & ~FI_REMOTE_CQ_DATA,
                     FI_TAGGED | FI_RECV);
    REFUSED(fi_cancel(&rig.receiver.endpoint->fid, in), FI_ENOENT);
    OK(send_tagged(&rig.sender, (struct iovec){out, 8}, 5, 0, NULL));
    rig_expect_nothing(&rig, receives);
    assert_int_equal(in[0], 0);
}

static void match_complete_waits_for_the_receive(void **state)
{
    (void)state;
    OK(send_tagged(&rig.sender, NO_PIECE, 6, FI_MATCH_COMPLETE, out));
    rig_expect_nothing(&rig, sends);
    OK(post_tagged(&rig.receiver, NO_PIECE, 6, 0, in));
    rig_expect(&rig, sends, out, 0);
}

static void receives_from_a_closed_peer_wait_for_their_cancel(void **state)
{
    (void)state;
    OK(send_tagged(&rig.sender, NO_PIECE, 1, 0, out));
    rig_expect(&rig, sends, out, 0);
    OK(post_tagged(&rig.receiver, NO_PIECE, 1, 0, in));
    rig_expect(&rig, receives, in, 0);
    OK(post_tagged(&rig.receiver, NO_PIECE, 2, 0, in));
    OK(post_tagged(&rig.receiver, NO_PIECE, 2, 0, in + 1));
    port_close(&rig.sender);
    OK(fi_cancel(&rig.receiver.endpoint->fid, in));
    rig_expect(&rig, receives, in, FI_ECANCELED);

    /* The failure of a large send shows that the close has been noticed, and says why. */
    struct fid_ep *endpoint = rig.receiver.endpoint;
    ssize_t result = fi_tsend(endpoint, out, LARGE, NULL, SENDER, 0, out);
    if (result == 0) {
        struct fi_cq_err_entry entry = rig_expect(&rig, rig.receiver.sends, out, FI_ESHUTDOWN);
        assert_non_null(
            strstr(fi_cq_strerror(receives, entry.prov_errno, entry.err_data, NULL, 0), "closed"));
    } else {
        REFUSED(result, FI_ESHUTDOWN);
    }
    OK(fi_tsend(endpoint, out, 8, NULL, SENDER, 0, out));
    rig_expect(&rig, rig.receiver.sends, out, 0);
    expect_no_message(2);
    for (int i = 2; i < 30; i++)
        OK(post_tagged(&rig.receiver, NO_PIECE, 2, 0, in + i));
    rig_expect_nothing(&rig, receives);
    for (int i = 1; i < 29; i++) {
        OK(fi_cancel(&endpoint->fid, in + i));
        rig_expect(&rig, receives, in + i, FI_ECANCELED);
    }
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(entries_describe_the_message),
        TEST(an_inject_frees_its_buffer_and_is_silent),
        TEST(truncation_keeps_its_place_among_entries),
        TEST(a_claim_belongs_to_its_context),
        TEST(a_discard_releases_the_sender),
        TEST(a_cancelled_receive_completes_once),
        TEST(match_complete_waits_for_the_receive),
        TEST(receives_from_a_closed_peer_wait_for_their_cancel),
    };
    int failures = cmocka_run_group_tests_name("direct", tests, NULL, NULL);
    shape = (struct shape){.split_queues = true, .thread_safe = true};
    return failures + cmocka_run_group_tests_name("general", tests, NULL, NULL);
}
