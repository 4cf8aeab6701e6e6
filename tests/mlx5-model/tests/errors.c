/* Plain verbs, used wrongly or let down by the peer. */
#include "behaviour.h"
#include "ends.h"

#include <sys/mman.h>

/* Each use marks a place where soft-RoCE departs from the InfiniBand rules. */
static bool on_soft_roce(void)
{
    return device_names[0] && !strncmp(device_names[0], "rxe", 3);
}

/* Soft-RoCE has reported every receive that it cannot fill as a malformed one. */
static void expect_bad_receive(enum ibv_wc_status at_sender, enum ibv_wc_status at_receiver)
{
    struct ibv_wc sent, received;
    post(&near, IBV_WR_SEND, 100);
    AWAIT(ibv_poll_cq(near.queue, 1, &sent));
    AWAIT(ibv_poll_cq(far.queue, 1, &received));
    bool vague = on_soft_roce() && received.status == IBV_WC_LOC_QP_OP_ERR;
    assert_int_equal(sent.status, vague ? IBV_WC_REM_OP_ERR : at_sender);
    assert_true(vague || received.status == at_receiver);
    assert_int_equal(received.wr_id, 5);
    AWAIT(end_state(&near) == IBV_QPS_ERR && end_state(&far) == IBV_QPS_ERR);
}

/* The failure also ends the queue pair, and flushes what follows. */
static void expect_failure(struct ibv_send_wr request, enum ibv_wc_status status)
{
    struct ibv_send_wr next = request;
    next.wr_id = 77;
    request.next = &next;
    request.send_flags = 0;
    fill(near.buffer, 4096);
    post_request(&near, request);
    assert_int_equal(expect(&near, status).wr_id, request.wr_id);
    assert_int_equal(expect(&near, IBV_WC_WR_FLUSH_ERR).wr_id, 77);
    assert_int_equal(end_state(&near), IBV_QPS_ERR);
}

static void expect_refusal(enum ibv_wr_opcode opcode, size_t length, enum ibv_wc_status status)
{
    struct ibv_sge local = piece(&near, 0, length);
    expect_failure(request_to_peer(&near, opcode, &local), status);
    assert_true(is_clear(far.buffer, BUFFER_BYTES));
}

static void register_again(struct end *end, struct ibv_pd *domain, unsigned access)
{
    assert_int_equal(ibv_dereg_mr(end->region), 0);
    assert_non_null(end->region = ibv_reg_mr(domain, end->buffer, BUFFER_BYTES, access));
    end->own.key = end->region->rkey;
}

static void a_stale_remote_key_is_refused(STATE)
{
    connect_ends(IBV_QPT_RC);
    register_again(&far, far.domain, ALL_ACCESS);
    expect_refusal(IBV_WR_RDMA_WRITE, 100, IBV_WC_REM_ACCESS_ERR);
    AWAIT(end_state(&far) == IBV_QPS_ERR);
}

static void a_write_past_the_end_is_refused(STATE)
{
    connect_ends(IBV_QPT_RC);
    near.peer.buffer += BUFFER_BYTES - 99;
    expect_refusal(IBV_WR_RDMA_WRITE, 100, IBV_WC_REM_ACCESS_ERR);
}

static void a_read_before_the_start_is_refused(STATE)
{
    connect_ends(IBV_QPT_RC);
    near.peer.buffer--;
    expect_refusal(IBV_WR_RDMA_READ, 100, IBV_WC_REM_ACCESS_ERR);
}

static void each_access_needs_its_right(STATE)
{
    static const struct {
        enum ibv_wr_opcode opcode;
        unsigned right;
    } cases[] = {{IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE},
                 {IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ},
                 {IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC}};
    for (int i = 0; i < 6; i++) {
        bool of_key = i % 2;
        open_ends();
        if (of_key)
            register_again(&far, far.domain, ALL_ACCESS & ~cases[i / 2].right);
        else
            far.attributes.qp_access_flags &= ~cases[i / 2].right;
        connect_ends(IBV_QPT_RC);
        expect_refusal(cases[i / 2].opcode, 8,
                       of_key ? IBV_WC_REM_ACCESS_ERR : IBV_WC_REM_INV_REQ_ERR);
        close_ends(NULL);
    }
}

static void a_key_of_another_domain_is_refused(STATE)
{
    create_ends(IBV_QPT_RC);
    struct ibv_pd *other = ibv_alloc_pd(far.context);
    register_again(&far, other, ALL_ACCESS);
    connect_ends(IBV_QPT_RC);
    expect_refusal(IBV_WR_RDMA_WRITE, 100, IBV_WC_REM_ACCESS_ERR);
    register_again(&far, far.domain, ALL_ACCESS);
    assert_int_equal(ibv_dealloc_pd(other), 0);
}

static void an_unaligned_atomic_is_refused(STATE)
{
    connect_ends(IBV_QPT_RC);
    near.peer.buffer += 4;
    struct ibv_sge local = piece(&near, 0, 8);
    struct ibv_send_wr *bad, request = request_to_peer(&near, IBV_WR_ATOMIC_FETCH_AND_ADD, &local);
    if (on_soft_roce()) /* refuses it sooner */
        assert_int_equal(ibv_post_send(near.pair, &request, &bad), EINVAL);
    else
        expect_failure(request, IBV_WC_REM_INV_REQ_ERR);
}

static void a_local_key_has_bounds(STATE)
{
    connect_ends(IBV_QPT_RC);
    struct ibv_sge local = piece(&near, BUFFER_BYTES - 99, 100);
    expect_failure(request_to_peer(&near, IBV_WR_RDMA_WRITE, &local), IBV_WC_LOC_PROT_ERR);
    assert_int_equal(end_state(&far), IBV_QPS_RTS);
}

static void a_read_needs_a_writable_buffer(STATE)
{
    connect_ends(IBV_QPT_RC);
    register_again(&near, near.domain, 0);
    expect_refusal(IBV_WR_RDMA_READ, 100, IBV_WC_LOC_PROT_ERR);
}

static void a_receive_needs_a_good_key(STATE)
{
    connect_ends(IBV_QPT_RC);
    post_receive(&far, 5, 100);
    register_again(&far, far.domain, ALL_ACCESS);
    expect_bad_receive(IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR);
}

static void a_short_receive_fails_both_ends(STATE)
{
    connect_ends(IBV_QPT_RC);
    post_receive(&far, 5, 99);
    post_receive(&far, 6, 100);
    expect_bad_receive(IBV_WC_REM_INV_REQ_ERR, IBV_WC_LOC_LEN_ERR);
    assert_int_equal(expect(&far, IBV_WC_WR_FLUSH_ERR).wr_id, 6);
}

static void retries_for_a_receive_run_out(STATE)
{
    open_ends();
    near.attributes.rnr_retry = 2;
    connect_ends(IBV_QPT_RC);
    expect_refusal(IBV_WR_SEND, 100, IBV_WC_RNR_RETRY_EXC_ERR);
    assert_int_equal(end_state(&far), IBV_QPS_RTS);
}

static void connect_impatiently(void)
{
    open_ends();
    near.attributes.timeout = 10;
    connect_ends(IBV_QPT_RC);
}

static void a_failed_peer_is_silent(STATE)
{
    connect_impatiently();
    end_enter(&far, IBV_QPS_ERR);
    expect_refusal(IBV_WR_RDMA_WRITE, 100, IBV_WC_RETRY_EXC_ERR);
}

static void a_wrong_sequence_number_gets_nowhere(STATE)
{
    open_ends();
    near.attributes.sq_psn = 1000;
    connect_impatiently();
    expect_refusal(IBV_WR_RDMA_WRITE, 100, IBV_WC_RETRY_EXC_ERR);
}

static void a_late_peer_is_reached_by_a_retry(STATE)
{
    create_ends(IBV_QPT_RC);
    near.attributes.timeout = 17;
    near.attributes.retry_cnt = 6;
    end_connect(&near, far.own);
    post(&near, IBV_WR_RDMA_WRITE, 100);
    expect_nothing(&near);
    end_connect(&far, near.own);
    expect(&near, IBV_WC_SUCCESS);
}

static void the_error_state_flushes_old_and_new(STATE)
{
    connect_ends(IBV_QPT_RC);
    post_receive(&far, 1, 100);
    post_receive(&far, 2, 100);
    end_enter(&far, IBV_QPS_ERR);
    assert_int_equal(expect(&far, IBV_WC_WR_FLUSH_ERR).wr_id, 1);
    assert_int_equal(expect(&far, IBV_WC_WR_FLUSH_ERR).wr_id, 2);
    post(&far, IBV_WR_SEND, 100);
    assert_int_equal(expect(&far, IBV_WC_WR_FLUSH_ERR).wr_id, IBV_WR_SEND);
    if (on_soft_roce()) /* does not notice a receive that is posted now */
        return;
    post_receive(&far, 3, 100);
    assert_int_equal(expect(&far, IBV_WC_WR_FLUSH_ERR).wr_id, 3);
}

static void shared_receives_are_not_flushed(STATE)
{
    open_ends();
    end_share_receives(&far);
    connect_ends(IBV_QPT_RC);
    post_receive(&far, 1, 100);
    end_enter(&far, IBV_QPS_ERR);
    expect_nothing(&far);
}

static void each_change_of_state_needs_exactly_its_attributes(STATE)
{
    for (enum ibv_qp_type type = IBV_QPT_RC; type <= IBV_QPT_UD; type += 2) {
        create_ends(type);
        end_aim(&near, far.own);
        near.attributes.qp_state = IBV_QPS_RTR;
        assert_int_equal(ibv_modify_qp(near.pair, &near.attributes, end_mask(&near, IBV_QPS_RTR)),
                         EINVAL);
        for (enum ibv_qp_state next = IBV_QPS_INIT; next <= IBV_QPS_RTS; next++) {
            int mask = end_mask(&near, next);
            near.attributes.qp_state = next;
            for (int flag = IBV_QP_CUR_STATE; flag <= IBV_QP_DEST_QPN; flag <<= 1)
                if (mask & flag)
                    assert_int_equal(ibv_modify_qp(near.pair, &near.attributes, mask & ~flag),
                                     EINVAL);
            int foreign = type == IBV_QPT_UD ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY;
            assert_int_equal(ibv_modify_qp(near.pair, &near.attributes, mask | foreign), EINVAL);
            end_enter(&near, next);
        }
        close_ends(NULL);
    }
}

static void objects_in_use_stay(STATE)
{
    open_ends();
    end_share_receives(&far);
    create_ends(IBV_QPT_RC);
    assert_int_equal(ibv_destroy_cq(far.queue), EBUSY);
    assert_int_equal(ibv_destroy_srq(far.shared), EBUSY);
    assert_int_equal(ibv_dealloc_pd(far.domain), EBUSY);
}

static void expect_no_region(void *start, size_t length, unsigned access, int error)
{
    assert_null(ibv_reg_mr(near.domain, start, length, access));
    assert_int_equal(errno, error);
}

static void only_memory_that_is_there_registers(STATE)
{
    end_open(&near, 1);
    uint8_t *pages = mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(pages + 4096, 4096);
    expect_no_region(pages, 4097, 0, EFAULT);
    expect_no_region(pages, 4096, IBV_ACCESS_LOCAL_WRITE, EFAULT);
    expect_no_region(near.buffer, 4096, IBV_ACCESS_REMOTE_WRITE, EINVAL);
    struct ibv_mr *readable = ibv_reg_mr(near.domain, pages, 4096, IBV_ACCESS_REMOTE_READ);
    assert_non_null(readable);
    assert_int_equal(ibv_dereg_mr(readable), 0);
    munmap(pages, 4096);
}

static void datagrams_are_dropped_in_silence(STATE)
{
    connect_ends(IBV_QPT_UD);
    post(&near, IBV_WR_SEND, 10);
    expect(&near, IBV_WC_SUCCESS);
    expect_nothing(&far);
    post_receive(&far, 1, 100);
    struct ibv_sge local = piece(&near, 0, 20);
    struct ibv_send_wr wrong_key = request_to_peer(&near, IBV_WR_SEND, &local);
    wrong_key.wr.ud.remote_qkey++;
    post_request(&near, wrong_key);
    post(&near, IBV_WR_SEND, 30);
    assert_int_equal(expect(&far, IBV_WC_SUCCESS).byte_len, HEADER_BYTES + 30);
}

int run_error_tests(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_stale_remote_key_is_refused),
        TEST(a_write_past_the_end_is_refused),
        TEST(a_read_before_the_start_is_refused),
        TEST(each_access_needs_its_right),
        TEST(a_key_of_another_domain_is_refused),
        TEST(an_unaligned_atomic_is_refused),
        TEST(a_local_key_has_bounds),
        TEST(a_read_needs_a_writable_buffer),
        TEST(a_receive_needs_a_good_key),
        TEST(a_short_receive_fails_both_ends),
        TEST(retries_for_a_receive_run_out),
        TEST(a_failed_peer_is_silent),
        TEST(a_wrong_sequence_number_gets_nowhere),
        TEST(a_late_peer_is_reached_by_a_retry),
        TEST(the_error_state_flushes_old_and_new),
        TEST(shared_receives_are_not_flushed),
        TEST(each_change_of_state_needs_exactly_its_attributes),
        TEST(objects_in_use_stay),
        TEST(only_memory_that_is_there_registers),
        TEST(datagrams_are_dropped_in_silence),
    };
    return cmocka_run_group_tests_name("errors", tests, NULL, NULL);
}
