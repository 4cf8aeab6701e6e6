/* Limits, injected faults and counts. */
#include "card.h"

#include <infiniband/mlx5dv.h>
#include <stdio.h>

static void set_number(const char *name, int64_t number)
{
    char value[32];
    snprintf(value, sizeof value, "%lld", (long long)number);
    set_model(name, value);
}

static int64_t own_count(const char *name)
{
    char full[64];
    snprintf(full, sizeof full, "pid.%d.%s", getpid(), name);
    return mlx5_model_count(full);
}

static void counts_follow_the_traffic(STATE)
{
    static const struct {
        const char *name;
        int64_t change;
    } cases[] = {{"requests", 3},
                 {"bytes", 1025 + 1024},
                 {"requests.rc.write", 2},
                 {"requests.rc.write.upto_0", 1},
                 {"requests.rc.write.upto_2048", 1},
                 {"bytes.rc.read", 1024},
                 {"requests.upto_1024", 1},
                 {"requests.ud", 0},
                 {"completions", 3},
                 {"rc_queue_pairs", 2},
                 {"registrations", 2},
                 {"registered_bytes", 2 * BUFFER_BYTES}};
    enum { CASES = sizeof cases / sizeof *cases };
    int64_t own[CASES], all[CASES];
    for (int i = 0; i < CASES; i++) {
        own[i] = own_count(cases[i].name);
        all[i] = mlx5_model_count(cases[i].name);
    }
    connect_ends(IBV_QPT_RC);
    post(&near, IBV_WR_RDMA_WRITE, 0);
    post(&near, IBV_WR_RDMA_WRITE, 1025);
    post(&near, IBV_WR_RDMA_READ, 1024);
    for (int i = 0; i < 3; i++)
        expect(&near, IBV_WC_SUCCESS);
    for (int i = 0; i < CASES; i++) {
        assert_int_equal(own_count(cases[i].name) - own[i], cases[i].change);
        assert_int_equal(mlx5_model_count(cases[i].name) - all[i], cases[i].change);
    }
    close_ends(NULL);
    assert_int_equal(own_count("pinned_bytes") | own_count("queue_pairs"), 0);
    assert_true(own_count("pinned_bytes.peak") > 2 * BUFFER_BYTES);
}

static void a_message_has_a_limit(STATE)
{
    struct ibv_port_attr port;
    set_model("MAX_MESSAGE", "5000");
    connect_ends(IBV_QPT_RC);
    assert_int_equal(ibv_query_port(near.context, 1, &port), 0);
    assert_int_equal(port.max_msg_sz, 5000);
    post(&near, IBV_WR_RDMA_WRITE, 5000);
    post(&near, IBV_WR_RDMA_WRITE, 5001);
    expect(&near, IBV_WC_SUCCESS);
    expect(&near, IBV_WC_LOC_LEN_ERR);
}

static void objects_run_out(STATE)
{
    set_model("MAX_QP", "1");
    set_model("MAX_SRQ", "0");
    set_model("MAX_REGIONS", "1");
    create_ends(IBV_QPT_RC);
    struct ibv_qp_init_attr_ex wishes = end_wishes(&near, IBV_QPT_RC);
    assert_null(ibv_create_qp_ex(near.context, &wishes));
    assert_int_equal(errno, ENOMEM);
    assert_null(ibv_create_srq(near.domain, &(struct ibv_srq_init_attr){.attr = {4, 1, 0}}));
    assert_null(ibv_reg_mr(near.domain, near.buffer, 1, 0));
}

static bool can_register(size_t offset, size_t length)
{
    struct ibv_mr *region = ibv_reg_mr(near.domain, near.buffer + offset, length, 0);
    assert_true(region ? !ibv_dereg_mr(region) : errno == ENOMEM);
    return region;
}

static void a_page_counts_each_time_it_is_pinned(STATE)
{
    set_number("MEMLOCK", 2 * BUFFER_BYTES);
    end_open(&near, 1);
    size_t left = (size_t)(2 * BUFFER_BYTES - own_count("pinned_bytes"));
    assert_in_range(left, 4096, BUFFER_BYTES - 4096);
    assert_true(can_register(0, left));
    assert_false(can_register(1, left));
}

static void registering_takes_its_time(STATE)
{
    set_model("REGISTER_US", "10000");
    set_model("REGISTER_PAGE_US", "40.5");
    end_open(&near, 1);
    double start = seconds();
    assert_true(can_register(0, BUFFER_BYTES));
    assert_true(seconds() - start >= (10000 + 256 * 40.5) / 1e6);
}

/* Must be the first test to run: a process counts its operations from its start. */
static void chosen_operations_fail(STATE)
{
    set_model("FAIL_REQUEST", "2");
    set_number("FAIL_STATUS", IBV_WC_REM_OP_ERR);
    set_model("FAIL_REGISTRATION", "4");
    set_model("FAIL_REGISTRATION_COUNT", "2");
    connect_ends(IBV_QPT_RC);
    for (int ordinal = 3; ordinal <= 6; ordinal++)
        assert_int_equal(can_register(0, 1), ordinal == 3 || ordinal == 6);
    for (int i = 0; i < 3; i++)
        post(&near, IBV_WR_RDMA_WRITE, 8);
    expect(&near, IBV_WC_SUCCESS);
    expect(&near, IBV_WC_REM_OP_ERR);
    expect(&near, IBV_WC_WR_FLUSH_ERR);
    close_ends(NULL);

    set_model("DROP_UD_FIRST", "2");
    connect_ends(IBV_QPT_UD);
    post_receive(&far, 1, 100);
    for (size_t length = 1; length <= 3; length++)
        post(&near, IBV_WR_SEND, length);
    assert_int_equal(expect(&far, IBV_WC_SUCCESS).byte_len, HEADER_BYTES + 3);
    assert_int_equal(own_count("injected_faults"), 5);
}

static void datagrams_are_lost_at_random(STATE)
{
    set_model("DROP_UD_PERCENT", "50");
    connect_ends(IBV_QPT_UD);
    int64_t before = own_count("dropped_datagrams");
    for (int i = 0; i < DEPTH; i++) {
        post_receive(&far, 1, 100);
        post(&near, IBV_WR_SEND, 8);
        expect(&near, IBV_WC_SUCCESS);
    }
    int64_t lost = own_count("dropped_datagrams") - before;
    assert_in_range(lost, DEPTH / 8, DEPTH - DEPTH / 8);
    assert_int_equal(ibv_poll_cq(far.queue, DEPTH, (struct ibv_wc[DEPTH]){0}), DEPTH - lost);
}

static void a_delay_holds_one_link_one_way(STATE)
{
    set_model("DELAY_US", "600000000");
    set_model("DELAY_FROM", "1");
    set_model("DELAY_TO", "7");
    connect_ends(IBV_QPT_RC);
    post(&near, IBV_WR_RDMA_WRITE, 8);
    expect(&near, IBV_WC_SUCCESS);
    end_close(&near);
    end_close(&far);
    end_open(&near, 1);
    set_model("TAG", "7");
    connect_ends(IBV_QPT_RC);
    post(&near, IBV_WR_RDMA_WRITE, 8);
    post(&far, IBV_WR_RDMA_WRITE, 8);
    expect(&far, IBV_WC_SUCCESS);
    expect_nothing(&near);
}

static void a_delayed_request_arrives(STATE)
{
    set_model("DELAY_US", "30000");
    connect_ends(IBV_QPT_RC);
    double start = seconds();
    post(&near, IBV_WR_RDMA_WRITE, 8);
    expect(&near, IBV_WC_SUCCESS);
    assert_true(seconds() - start >= 0.03);
}

static void some_ports_have_no_path(STATE)
{
    static const char *const cases[][2] = {{"FABRIC", "1"}, {"PORT_ACTIVE", "0"}, {"MTU", "512"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        end_open(&near, 1);
        near.attributes.timeout = 8;
        set_model(cases[i][0], cases[i][1]);
        connect_ends(IBV_QPT_RC);
        int64_t timeouts = own_count("timeouts");
        post(&near, IBV_WR_RDMA_WRITE, 1000);
        expect(&near, IBV_WC_RETRY_EXC_ERR);
        assert_int_equal(own_count("timeouts") - timeouts, near.attributes.retry_cnt + 1);
        close_ends(NULL);
    }
}

static void the_path_must_lead_back(STATE)
{
    create_ends(IBV_QPT_RC);
    near.attributes.timeout = 8;
    near.own.lid = 3;
    connect_ends(IBV_QPT_RC);
    post(&near, IBV_WR_RDMA_WRITE, 8);
    expect(&near, IBV_WC_RETRY_EXC_ERR);
}

static void roce_needs_a_gid(STATE)
{
    struct ibv_gid_entry entries[8];
    set_model("LINK", "roce");
    create_ends(IBV_QPT_RC);
    assert_int_equal(ibv_query_gid_table(far.context, entries, 8, 0), 4);
    assert_int_equal(entries[2].gid_type, IBV_GID_TYPE_ROCE_V1);
    assert_int_equal(entries[3].gid_type, IBV_GID_TYPE_ROCE_V2);
    end_aim(&near, far.own);
    end_enter(&near, IBV_QPS_INIT);
    near.attributes.qp_state = IBV_QPS_RTR;
    near.attributes.ah_attr.is_global = 0;
    assert_int_equal(ibv_modify_qp(near.pair, &near.attributes, end_mask(&near, IBV_QPS_RTR)),
                     EINVAL);
}

/* libmlx5 falls back to the path of an old kernel without a word. */
static void libmlx5_takes_devx_and_dynamic_doorbell_pages(STATE)
{
    for (int modern = 1; modern >= 0; modern--) {
        if (!modern) {
            set_model("DEVX", "0");
            set_model("DYNAMIC_UAR", "0");
        }
        connect_ends(IBV_QPT_RC);
        post(&near, IBV_WR_RDMA_WRITE, 8);
        expect(&near, IBV_WC_SUCCESS);
        assert_int_equal(own_count("doorbell_pages") > 0, modern);
        uint8_t query_capabilities[16] = {1}, answer[16 + 4096];
        assert_int_equal(mlx5dv_devx_general_cmd(near.context, query_capabilities,
                                                 sizeof query_capabilities, answer,
                                                 sizeof answer) == 0,
                         modern);
        close_ends(NULL);
    }
}

int run_setting_tests(void)
{
    const struct CMUnitTest tests[] = {
        TEST(chosen_operations_fail),
        TEST(counts_follow_the_traffic),
        TEST(a_message_has_a_limit),
        TEST(objects_run_out),
        TEST(a_page_counts_each_time_it_is_pinned),
        TEST(registering_takes_its_time),
        TEST(datagrams_are_lost_at_random),
        TEST(a_delay_holds_one_link_one_way),
        TEST(a_delayed_request_arrives),
        TEST(some_ports_have_no_path),
        TEST(the_path_must_lead_back),
        TEST(roce_needs_a_gid),
        TEST(libmlx5_takes_devx_and_dynamic_doorbell_pages),
    };
    return cmocka_run_group_tests_name("settings", tests, NULL, NULL);
}
