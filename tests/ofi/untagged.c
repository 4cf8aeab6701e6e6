/* FI_MSG and FI_MULTI_RECV. */
#include "rig.h"

#include <string.h>

static char out[LARGE];

static void post(struct rig *rig, struct iovec buffer, uint64_t flags)
{
    struct fi_msg message = {&buffer, NULL, 1, FI_ADDR_UNSPEC, buffer.iov_base, 0};
    OK(fi_recvmsg(rig->receiver.endpoint, &message, flags));
}

static void send_bytes(struct rig *rig, size_t from, size_t length)
{
    OK(fi_send(rig->sender.endpoint, out + from, length, NULL, RECEIVER, NULL));
}

static struct fi_cq_err_entry expect(struct rig *rig, char *buffer, size_t length, uint64_t flags)
{
    struct fi_cq_err_entry entry = rig_expect(rig, rig->receiver.receives, buffer, 0);
    assert_int_equal(entry.len, length);
    assert_int_equal(entry.flags, FI_MSG | FI_RECV | flags);
    return entry;
}

static void the_two_streams_stay_apart(void **state)
{
    (void)state;
    struct rig rig = rig_open((struct shape){0});
    char tagged[8], untagged[8];
    OK(fi_trecv(rig.receiver.endpoint, tagged, 8, NULL, FI_ADDR_UNSPEC, 0, UINT64_MAX, tagged));
    OK(fi_senddata(rig.sender.endpoint, out, 3, NULL, 0, RECEIVER, out));
    assert_int_equal(rig_expect(&rig, rig.sender.sends, out, 0).flags, FI_MSG | FI_SEND);
    rig_expect_nothing(&rig, rig.receiver.receives);
    OK(fi_recv(rig.receiver.endpoint, untagged, 8, NULL, SENDER, untagged));
    assert_int_equal(expect(&rig, untagged, 3, FI_REMOTE_CQ_DATA).data, 0);
    rig_close(&rig);
}

static void messages_share_a_buffer_until_it_is_nearly_full(void **state)
{
    (void)state;
    struct rig rig = rig_open((struct shape){0});
    struct fid *endpoint = &rig.receiver.endpoint->fid;
    char first[100], second[100], plain[100];
    size_t least = 30, size = sizeof least;
    OK(fi_setopt(endpoint, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, size));
    OK(fi_getopt(endpoint, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, &size));
    assert_int_equal(least, 30);
    post(&rig, PIECE(first), FI_MULTI_RECV);
    post(&rig, PIECE(plain), 0);
    post(&rig, PIECE(second), FI_MULTI_RECV);
    for (size_t i = 0; i < 5; i++)
        send_bytes(&rig, 25 * i, 25);
    assert_ptr_equal(expect(&rig, first, 25, 0).buf, first);
    assert_ptr_equal(expect(&rig, first, 25, 0).buf, first + 25);
    assert_ptr_equal(expect(&rig, first, 25, FI_MULTI_RECV).buf, first + 50);
    expect(&rig, plain, 25, 0);
    expect(&rig, second, 25, 0);
    assert_memory_equal(first, out, 75);
    assert_memory_equal(plain, out + 75, 25);

    send_bytes(&rig, 0, 80);
    struct fi_cq_err_entry entry = rig_expect(&rig, rig.receiver.receives, second, FI_ETRUNC);
    assert_true(entry.len == 75 && entry.olen == 5 && (entry.flags & FI_MULTI_RECV));
    rig_close(&rig);
}

/* A small message that fills the buffer lands before a large one that is still on its way. */
static void a_buffer_is_released_by_its_last_arrival(void **state)
{
    (void)state;
    static char buffer[LARGE];
    struct rig rig = rig_open((struct shape){0});
    send_bytes(&rig, 0, LARGE - 100);
    send_bytes(&rig, LARGE - 100, 100);
    rig_expect_nothing(&rig, rig.receiver.receives);
    post(&rig, PIECE(buffer), FI_MULTI_RECV);
    assert_false(rig_expect(&rig, rig.receiver.receives, buffer, 0).flags & FI_MULTI_RECV);
    assert_true(rig_expect(&rig, rig.receiver.receives, buffer, 0).flags & FI_MULTI_RECV);
    assert_memory_equal(buffer, out, LARGE);
    rig_close(&rig);
}

static void a_shared_buffer_can_be_cancelled(void **state)
{
    (void)state;
    struct rig rig = rig_open((struct shape){0});
    char cancelled[1000], left[1000];
    post(&rig, PIECE(cancelled), FI_MULTI_RECV);
    post(&rig, PIECE(left), FI_MULTI_RECV);
    OK(fi_cancel(&rig.receiver.endpoint->fid, cancelled));
    assert_true(rig_expect(&rig, rig.receiver.receives, cancelled, FI_ECANCELED).flags &
                FI_MULTI_RECV);
    send_bytes(&rig, 0, 0);
    expect(&rig, left, 0, 0);
    rig_close(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_two_streams_stay_apart),
        cmocka_unit_test(messages_share_a_buffer_until_it_is_nearly_full),
        cmocka_unit_test(a_buffer_is_released_by_its_last_arrival),
        cmocka_unit_test(a_shared_buffer_can_be_cancelled),
    };
    for (size_t i = 0; i < LARGE; i++)
        out[i] = (char)(i % 251);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
