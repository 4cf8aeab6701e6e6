/* Partitions, classes, what happens to a port, and what takes a card time. */
#include "card.h"

#include <stdio.h>
#include <sys/wait.h>

static void write_once(enum ibv_wc_status status)
{
    near.attributes.timeout = 8;
    connect_ends(IBV_QPT_RC);
    post(&near, IBV_WR_RDMA_WRITE, 8);
    expect(&near, status);
    close_ends(NULL);
}

static void one_end_must_be_a_full_member_of_the_same_partition(STATE)
{
    static const struct {
        uint16_t near, far;
        enum ibv_wc_status status;
    } cases[] = {{0, 0, IBV_WC_RETRY_EXC_ERR},
                 {0, 1, IBV_WC_SUCCESS},
                 {2, 2, IBV_WC_SUCCESS},
                 {1, 2, IBV_WC_RETRY_EXC_ERR}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        set_model("PKEYS", "7fff,ffff,8001");
        open_ends();
        near.attributes.pkey_index = cases[i].near;
        far.attributes.pkey_index = cases[i].far;
        write_once(cases[i].status);
    }
}

static void a_fabric_may_carry_one_service_level(STATE)
{
    for (uint8_t level = 2; level <= 3; level++) {
        set_model("SERVICE_LEVEL", "3");
        open_ends();
        near.attributes.ah_attr.sl = level;
        write_once(level == 3 ? IBV_WC_SUCCESS : IBV_WC_RETRY_EXC_ERR);
    }
}

static void a_request_is_retried_until_the_port_is_back(STATE)
{
    struct ibv_port_attr port;
    open_ends();
    near.attributes.retry_cnt = 7;
    connect_ends(IBV_QPT_RC);
    int64_t timeouts = mlx5_model_count("timeouts");
    assert_true(mlx5_model_event(2, "down"));
    expect_async(&far, IBV_EVENT_PORT_ERR);
    assert_int_equal(ibv_query_port(far.context, 1, &port), 0);
    assert_int_equal(port.state, IBV_PORT_DOWN);
    post(&near, IBV_WR_RDMA_WRITE, 8);
    AWAIT(mlx5_model_count("timeouts") > timeouts);
    assert_true(mlx5_model_event(2, "up"));
    expect_async(&far, IBV_EVENT_PORT_ACTIVE);
    expect(&near, IBV_WC_SUCCESS);
}

static void an_old_address_leads_nowhere(STATE)
{
    open_ends();
    assert_true(mlx5_model_event(2, "address"));
    expect_async(&far, IBV_EVENT_LID_CHANGE);
    write_once(IBV_WC_RETRY_EXC_ERR);
    open_ends();
    write_once(IBV_WC_SUCCESS);
    assert_true(mlx5_model_event(2, "address"));
}

static void a_reset_card_serves_only_new_contexts(STATE)
{
    open_ends();
    near.attributes.timeout = 8;
    connect_ends(IBV_QPT_RC);
    assert_true(mlx5_model_event(2, "reset"));
    expect_async(&far, IBV_EVENT_DEVICE_FATAL);
    assert_null(ibv_alloc_pd(far.context));
    post(&near, IBV_WR_RDMA_WRITE, 8);
    expect(&near, IBV_WC_RETRY_EXC_ERR);
    close_ends(NULL);
    open_ends();
    write_once(IBV_WC_SUCCESS);
}

static void numbers_and_keys_may_come_back_at_once(STATE)
{
    struct address first = {0};
    for (int round = 0; round < 2; round++) {
        set_model("REUSE", "1");
        AWAIT(!mlx5_model_count("queue_pairs"));
        create_ends(IBV_QPT_RC);
        if (!round)
            first = far.own;
        assert_int_equal(far.own.number, first.number);
        assert_int_equal(far.own.key, first.key);
        close_ends(NULL);
    }
}

static void post_together(enum ibv_wr_opcode opcode, int count, unsigned flags)
{
    struct ibv_sge local = piece(&near, 0, 8);
    struct ibv_send_wr requests[DEPTH], *bad;
    for (int i = 0; i < count; i++) {
        requests[i] = request_to_peer(&near, opcode, &local);
        requests[i].send_flags |= flags;
        requests[i].next = i + 1 < count ? &requests[i + 1] : NULL;
    }
    assert_int_equal(ibv_post_send(near.pair, requests, &bad), 0);
}

static void more_reads_than_the_responder_allows_are_refused(STATE)
{
    open_ends();
    far.attributes.max_dest_rd_atomic = 2;
    connect_ends(IBV_QPT_RC);
    post_together(IBV_WR_RDMA_READ, 4, IBV_SEND_FENCE);
    for (int i = 0; i < 4; i++)
        expect(&near, IBV_WC_SUCCESS);
    post_together(IBV_WR_RDMA_READ, 4, 0);
    expect(&near, IBV_WC_REM_INV_REQ_ERR);
}

static void reads_wait_for_a_place_in_flight(STATE)
{
    set_model("DELAY_US", "20000");
    connect_ends(IBV_QPT_RC);
    double began = seconds();
    post_together(IBV_WR_RDMA_READ, 3 * near.attributes.max_rd_atomic, 0);
    for (int i = 0; i < 3 * near.attributes.max_rd_atomic; i++)
        expect(&near, IBV_WC_SUCCESS);
    assert_true(seconds() - began >= 0.06);
}

static void a_queue_pair_takes_time_to_make(STATE)
{
    set_model("QUEUE_PAIR_US", "5000");
    open_ends();
    double began = seconds();
    connect_ends(IBV_QPT_RC);
    assert_true(seconds() - began >= 8 * 0.005);
}

static void stall_in_mid_message(bool awaits_flush)
{
    char faults[48];
    open_ends();
    end_share_receives(&far);
    connect_ends(IBV_QPT_RC);
    snprintf(faults, sizeof faults, "pid.%d.injected_faults", getpid());
    post_receive(&far, 0, 4096);
    post(&near, IBV_WR_SEND, 4096);
    AWAIT(mlx5_model_count(faults) > 0);
    end_enter(&far, IBV_QPS_ERR);
    if (awaits_flush) {
        expect_async(&far, IBV_EVENT_QP_LAST_WQE_REACHED);
        expect(&far, IBV_WC_WR_FLUSH_ERR);
    }
    close_ends(NULL);
}

/* Faults are counted from the start of a process. */
static void a_receive_is_lost_unless_its_flush_is_awaited(STATE)
{
    for (int awaits = 0; awaits < 2; awaits++) {
        int64_t lost = mlx5_model_count("lost_receives");
        set_model("STALL_REQUEST", "1");
        set_model("FLUSH_US", awaits ? "20000" : "100000000");
        pid_t child = fork();
        if (!child) {
            setenv("CMOCKA_TEST_ABORT", "1", 1);
            stall_in_mid_message(awaits);
            _exit(0);
        }
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
        assert_int_equal(mlx5_model_count("lost_receives"), lost + !awaits);
    }
}

int run_fabric_tests(void)
{
    const struct CMUnitTest tests[] = {
        TEST(one_end_must_be_a_full_member_of_the_same_partition),
        TEST(a_fabric_may_carry_one_service_level),
        TEST(a_request_is_retried_until_the_port_is_back),
        TEST(an_old_address_leads_nowhere),
        TEST(a_reset_card_serves_only_new_contexts),
        TEST(numbers_and_keys_may_come_back_at_once),
        TEST(more_reads_than_the_responder_allows_are_refused),
        TEST(reads_wait_for_a_place_in_flight),
        TEST(a_queue_pair_takes_time_to_make),
        TEST(a_receive_is_lost_unless_its_flush_is_awaited),
    };
    return cmocka_run_group_tests_name("fabric", tests, NULL, NULL);
}
