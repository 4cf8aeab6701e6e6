/* Plain verbs, used correctly. */
#include "behaviour.h"
#include "ends.h"

#include <poll.h>

static const size_t sizes[] = {1, 32, 33, 1024, 1025, 300001};
enum { SIZES = sizeof sizes / sizeof *sizes };

static void sends_arrive_whole(STATE)
{
    connect_ends(IBV_QPT_RC);
    for (const size_t *size = sizes; size < sizes + SIZES; size++) {
        fill(near.buffer, *size + 1);
        post_receive(&far, *size, BUFFER_BYTES);
        post(&near, IBV_WR_SEND, *size);
        struct ibv_wc received = expect(&far, IBV_WC_SUCCESS);
        assert_int_equal(received.wr_id, *size);
        assert_int_equal(received.opcode, IBV_WC_RECV);
        assert_int_equal(received.byte_len, *size);
        assert_int_equal(received.qp_num, far.own.number);
        assert_false(received.wc_flags & IBV_WC_WITH_IMM);
        assert_memory_equal(far.buffer, near.buffer, *size);
        assert_int_equal(far.buffer[*size], 0);
        assert_int_equal(expect(&near, IBV_WC_SUCCESS).opcode, IBV_WC_SEND);
    }
}

static void writes_and_reads_need_no_receive(STATE)
{
    connect_ends(IBV_QPT_RC);
    for (const size_t *size = sizes; size < sizes + SIZES; size++) {
        fill(near.buffer, *size);
        post(&near, IBV_WR_RDMA_WRITE, *size);
        assert_int_equal(expect(&near, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
        assert_memory_equal(far.buffer, near.buffer, *size);
        fill(far.buffer, *size);
        post(&near, IBV_WR_RDMA_READ, *size);
        struct ibv_wc read = expect(&near, IBV_WC_SUCCESS);
        assert_int_equal(read.opcode, IBV_WC_RDMA_READ);
        assert_int_equal(read.byte_len, *size);
        assert_memory_equal(near.buffer, far.buffer, *size);
        assert_int_equal(near.buffer[*size] | far.buffer[*size], 0);
    }
    expect_nothing(&far);
}

static void immediate_data_arrives(STATE)
{
    connect_ends(IBV_QPT_RC);
    for (uint32_t round = 0; round < 4; round++) {
        bool writes = round & 1;
        struct ibv_sge local = piece(&near, 0, round & 2 ? 5000 : 0);
        struct ibv_send_wr request = request_to_peer(
            &near, writes ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_SEND_WITH_IMM, &local);
        request.imm_data = htobe32(0xabc00 + round);
        if (!local.length)
            request.wr.rdma.rkey = 0; /* an empty write needs no key */
        fill(near.buffer, local.length);
        post_receive(&far, round, writes ? 0 : local.length);
        post_request(&near, request);
        struct ibv_wc received = expect(&far, IBV_WC_SUCCESS);
        assert_int_equal(received.opcode, writes ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV);
        assert_true(received.wc_flags & IBV_WC_WITH_IMM);
        assert_int_equal(received.imm_data, request.imm_data);
        assert_int_equal(received.byte_len, local.length);
        assert_memory_equal(far.buffer, near.buffer, local.length);
        expect(&near, IBV_WC_SUCCESS);
    }
}

static void entries_gather_and_scatter(STATE)
{
    connect_ends(IBV_QPT_RC);
    fill(near.buffer, 8192);
    struct ibv_sge from[] = {piece(&near, 4000, 7), piece(&near, 0, 3000), piece(&near, 5000, 93)};
    struct ibv_sge to[] = {piece(&far, 9000, 3), piece(&far, 0, 2000), piece(&far, 4000, 2000)};
    post_scatter(&far, 1, to, 3);
    struct ibv_send_wr request = request_to_peer(&near, IBV_WR_SEND, from);
    request.num_sge = 3;
    post_request(&near, request);
    assert_int_equal(expect(&far, IBV_WC_SUCCESS).byte_len, 3100);
    assert_memory_equal(far.buffer + 9000, near.buffer + 4000, 3);
    assert_memory_equal(far.buffer, near.buffer + 4003, 4);
    assert_memory_equal(far.buffer + 4, near.buffer, 1996);
    assert_memory_equal(far.buffer + 4000, near.buffer + 1996, 1004);
    assert_memory_equal(far.buffer + 5004, near.buffer + 5000, 93);
    assert_true(is_clear(far.buffer + 5097, 1000));
}

/* The lengths differ, so that entries come to straddle the ring's end. */
static void inline_data_is_copied_when_posted(STATE)
{
    connect_ends(IBV_QPT_RC);
    for (uint32_t length = 1; length <= 200; length++) {
        uint8_t bytes[200], sent[200];
        fill(bytes, length);
        memcpy(sent, bytes, length);
        struct ibv_sge unregistered = {(uintptr_t)bytes, length, 0};
        struct ibv_send_wr request = request_to_peer(&near, IBV_WR_SEND, &unregistered);
        request.send_flags |= IBV_SEND_INLINE;
        post_receive(&far, length, length);
        post_request(&near, request);
        fill(bytes, length);
        assert_int_equal(expect(&far, IBV_WC_SUCCESS).byte_len, length);
        assert_memory_equal(far.buffer, sent, length);
        expect(&near, IBV_WC_SUCCESS);
    }
}

static uint64_t atomic(enum ibv_wr_opcode opcode, uint64_t compare_or_add, uint64_t swap)
{
    struct ibv_sge local = piece(&near, 0, 8);
    struct ibv_send_wr request = request_to_peer(&near, opcode, &local);
    request.wr.atomic.compare_add = compare_or_add;
    request.wr.atomic.swap = swap;
    post_request(&near, request);
    assert_int_equal(expect(&near, IBV_WC_SUCCESS).opcode,
                     opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? IBV_WC_FETCH_ADD : IBV_WC_COMP_SWAP);
    return *(uint64_t *)near.buffer;
}

static void atomics_return_the_old_value(STATE)
{
    connect_ends(IBV_QPT_RC);
    *(uint64_t *)far.buffer = 0x1ffffffff;
    assert_int_equal(atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, 3, 0), 0x1ffffffff);
    assert_int_equal(atomic(IBV_WR_ATOMIC_CMP_AND_SWP, 5, 6), 0x200000002);
    assert_int_equal(atomic(IBV_WR_ATOMIC_CMP_AND_SWP, 0x200000002, 7), 0x200000002);
    assert_int_equal(*(uint64_t *)far.buffer, 7);
}

static void only_signalled_requests_complete(STATE)
{
    connect_ends(IBV_QPT_RC);
    struct ibv_sge local = piece(&near, 0, 100);
    struct ibv_send_wr request = request_to_peer(&near, IBV_WR_SEND, &local);
    for (request.wr_id = 1; request.wr_id <= 24; request.wr_id++) {
        request.send_flags = request.wr_id % 8 ? 0 : IBV_SEND_SIGNALED;
        post_receive(&far, request.wr_id, 100);
        post_request(&near, request);
    }
    for (uint64_t id = 1; id <= 24; id++)
        assert_int_equal(expect(&far, IBV_WC_SUCCESS).wr_id, id);
    for (uint64_t id = 8; id <= 24; id += 8)
        assert_int_equal(expect(&near, IBV_WC_SUCCESS).wr_id, id);
    expect_nothing(&near);
}

static void a_send_waits_for_its_receive(STATE)
{
    connect_ends(IBV_QPT_RC);
    post(&near, IBV_WR_SEND, 100);
    post(&near, IBV_WR_RDMA_WRITE, 100);
    expect_nothing(&near);
    post_receive(&far, 1, 100);
    expect(&far, IBV_WC_SUCCESS);
    assert_int_equal(expect(&near, IBV_WC_SUCCESS).wr_id, IBV_WR_SEND);
    assert_int_equal(expect(&near, IBV_WC_SUCCESS).wr_id, IBV_WR_RDMA_WRITE);
}

static void deliver(unsigned flags)
{
    struct ibv_sge local = piece(&near, 0, 64);
    struct ibv_send_wr request = request_to_peer(&near, IBV_WR_SEND, &local);
    request.send_flags |= flags;
    post_request(&near, request);
    expect(&near, IBV_WC_SUCCESS);
}

static void a_shared_queue_warns_when_low(STATE)
{
    open_ends();
    end_share_receives(&far);
    connect_ends(IBV_QPT_RC);
    for (uint64_t id = 0; id < 4; id++)
        post_receive(&far, id, 64);
    assert_int_equal(
        ibv_modify_srq(far.shared, &(struct ibv_srq_attr){.srq_limit = 2}, IBV_SRQ_LIMIT), 0);
    for (uint64_t id = 0; id < 3; id++) {
        assert_int_equal(poll(&(struct pollfd){far.context->async_fd, POLLIN, 0}, 1, 0), 0);
        deliver(0);
        assert_int_equal(expect(&far, IBV_WC_SUCCESS).wr_id, id);
    }
    expect_async(&far, IBV_EVENT_SRQ_LIMIT_REACHED);
}

static void an_arming_gives_one_event(STATE)
{
    connect_ends(IBV_QPT_RC);
    for (uint64_t id = 0; id < 12; id++) {
        post_receive(&far, id, 64);
        if (id % 2)
            assert_int_equal(ibv_req_notify_cq(far.queue, 0), 0);
        deliver(0);
        if (id % 2)
            expect_event(&far);
        else
            expect_no_event(&far);
        expect(&far, IBV_WC_SUCCESS);
    }
}

static void only_a_solicited_send_wakes(STATE)
{
    connect_ends(IBV_QPT_RC);
    post_receive(&far, 1, 64);
    post_receive(&far, 2, 64);
    assert_int_equal(ibv_req_notify_cq(far.queue, 1), 0);
    deliver(0);
    expect_no_event(&far);
    deliver(IBV_SEND_SOLICITED);
    expect_event(&far);
}

static void a_queue_goes_with_its_unread_event(STATE)
{
    connect_ends(IBV_QPT_RC);
    post_receive(&far, 1, 64);
    assert_int_equal(ibv_req_notify_cq(far.queue, 0), 0);
    deliver(0);
    AWAIT(poll(&(struct pollfd){far.channel->fd, POLLIN, 0}, 1, 0) == 1);
    assert_int_equal(ibv_destroy_qp(far.pair), 0);
    assert_int_equal(ibv_destroy_cq(far.queue), 0);
    far.pair = NULL;
    far.queue = NULL;
    expect_no_event(&far);
}

static void a_datagram_can_be_answered(STATE)
{
    connect_ends(IBV_QPT_UD);
    fill(near.buffer, 500);
    post_receive(&far, 1, HEADER_BYTES + 500);
    post(&near, IBV_WR_SEND, 500);
    struct ibv_wc received = expect(&far, IBV_WC_SUCCESS);
    expect(&near, IBV_WC_SUCCESS);
    assert_int_equal(received.byte_len, HEADER_BYTES + 500);
    assert_int_equal(received.src_qp, near.own.number);
    assert_int_equal(!!(received.wc_flags & IBV_WC_GRH), near.attributes.ah_attr.is_global);
    assert_memory_equal(far.buffer + HEADER_BYTES, near.buffer, 500);

    assert_int_equal(ibv_destroy_ah(far.path), 0);
    far.path = ibv_create_ah_from_wc(far.domain, &received, (struct ibv_grh *)far.buffer, 1);
    assert_non_null(far.path);
    post_receive(&near, 2, 100);
    post(&far, IBV_WR_SEND, 10);
    assert_int_equal(expect(&near, IBV_WC_SUCCESS).src_qp, far.own.number);
}

static void a_reset_pair_connects_again(STATE)
{
    for (uint64_t id = 0; id < 2; id++) {
        connect_ends(IBV_QPT_RC);
        post_receive(&far, id, 64);
        post_receive(&far, 99, 64);
        deliver(0);
        assert_int_equal(expect(&far, IBV_WC_SUCCESS).wr_id, id);
        end_enter(&near, IBV_QPS_RESET);
        end_enter(&far, IBV_QPS_RESET);
    }
}

int run_transfer_tests(void)
{
    const struct CMUnitTest tests[] = {
        TEST(sends_arrive_whole),
        TEST(writes_and_reads_need_no_receive),
        TEST(immediate_data_arrives),
        TEST(entries_gather_and_scatter),
        TEST(inline_data_is_copied_when_posted),
        TEST(atomics_return_the_old_value),
        TEST(only_signalled_requests_complete),
        TEST(a_send_waits_for_its_receive),
        TEST(a_shared_queue_warns_when_low),
        TEST(an_arming_gives_one_event),
        TEST(only_a_solicited_send_wakes),
        TEST(a_queue_goes_with_its_unread_event),
        TEST(a_datagram_can_be_answered),
        TEST(a_reset_pair_connects_again),
    };
    return cmocka_run_group_tests_name("transfers", tests, NULL, NULL);
}
