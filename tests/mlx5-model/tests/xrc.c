#include "card.h"

#include <fcntl.h>
#include <sys/mman.h>

static void connect_xrc(int file)
{
    open_ends();
    join_xrc_domain(&far, file);
    end_create(&near, IBV_QPT_XRC_SEND);
    end_create(&far, IBV_QPT_XRC_RECV);
    connect_ends(IBV_QPT_XRC_SEND);
}

static void send_to(struct address peer, const uint8_t *landing)
{
    near.peer = peer;
    fill(near.buffer, 5000);
    post(&near, IBV_WR_SEND, 5000);
    expect(&near, IBV_WC_SUCCESS);
    assert_memory_equal(landing, near.buffer, 5000);
}

static void one_pair_reaches_each_process_in_the_domain(STATE)
{
    int file = memfd_create("domain", 0);
    connect_xrc(file);
    struct sleeper other = sleeper_start(file);
    close(file);
    post_receive(&far, 9, 5000);
    send_to(other.address, other.buffer);
    expect_nothing(&far);
    send_to(far.own, far.buffer);
    struct ibv_wc received = expect(&far, IBV_WC_SUCCESS);
    assert_int_equal(received.wr_id, 9);
    assert_int_equal(received.qp_num, far.own.number);

    near.peer = other.address;
    post(&near, IBV_WR_RDMA_READ, 5000);
    expect(&near, IBV_WC_SUCCESS);
    assert_memory_equal(near.buffer, other.buffer, 5000);

    near.peer.shared_number = far.own.shared_number; /* whose domain does not have the key */
    post(&near, IBV_WR_RDMA_WRITE, 8);
    expect(&near, IBV_WC_REM_ACCESS_ERR);
    expect_async(&far, IBV_EVENT_QP_ACCESS_ERR);
    expect_async(&far, IBV_EVENT_QP_LAST_WQE_REACHED);
    sleeper_kill(&other);
}

static void a_queue_of_another_domain_is_refused(STATE)
{
    int file = memfd_create("domain", 0);
    connect_xrc(-1);
    struct sleeper other = sleeper_start(file);
    close(file);
    near.peer = other.address;
    post(&near, IBV_WR_SEND, 8);
    expect(&near, IBV_WC_REM_INV_REQ_ERR);
    expect_async(&far, IBV_EVENT_QP_REQ_ERR);
    sleeper_kill(&other);
}

static struct ibv_qp *open_target(struct end *end)
{
    struct ibv_qp_open_attr wishes = {.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD |
                                                   IBV_QP_OPEN_ATTR_TYPE,
                                      .qp_num = far.own.number,
                                      .xrcd = end->xrc,
                                      .qp_type = IBV_QPT_XRC_RECV};
    return ibv_open_qp(end->context, &wishes);
}

static void a_target_lives_while_anyone_has_it_open(STATE)
{
    int file = memfd_create("domain", 0);
    struct end second;
    open_ends();
    near.attributes.timeout = 8;
    connect_xrc(file);
    end_open(&second, 2);
    join_xrc_domain(&second, file);
    close(file);
    static struct ibv_qp *volatile opened; /* cannot be freed; see below */
    assert_non_null(opened = open_target(&second));
    end_close(&far);
    post_receive(&second, 1, 5000);
    send_to(second.own, second.buffer);
    expect(&second, IBV_WC_SUCCESS);
    /* libmlx5 crashes in ibv_destroy_qp on an opened pair, so this one goes with its context. */
    second.xrc = NULL;
    end_close(&second);
    AWAIT(!mlx5_model_count("xrc_recv_queue_pairs"));
    post(&near, IBV_WR_SEND, 8);
    expect(&near, IBV_WC_RETRY_EXC_ERR);
}

static void a_domain_stays_on_its_host(STATE)
{
    int file = memfd_create("domain", 0);
    connect_xrc(file);
    struct ibv_xrcd_init_attr wishes = {
        .comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, .fd = file};
    assert_null(ibv_open_xrcd(near.context, &wishes));
    assert_int_equal(errno, EAGAIN);
    wishes.oflags = O_CREAT | O_EXCL;
    assert_null(ibv_open_xrcd(far.context, &wishes));
    assert_int_equal(errno, EINVAL);
    assert_non_null(near.xrc = ibv_open_xrcd(near.context, &wishes));
    assert_null(open_target(&near));
    assert_int_equal(ibv_close_xrcd(far.xrc), EBUSY);
    close(file);
}

static void an_empty_queue_stalls_the_whole_pair(STATE)
{
    connect_xrc(-1);
    int64_t refusals = mlx5_model_count("rnr_events");
    fill(near.buffer, 8);
    post(&near, IBV_WR_SEND, 0);
    post(&near, IBV_WR_RDMA_WRITE, 8);
    AWAIT(mlx5_model_count("rnr_events") > refusals + 1);
    assert_true(is_clear(far.buffer, 8));
    post_receive(&far, 1, 0);
    expect(&near, IBV_WC_SUCCESS);
    expect(&near, IBV_WC_SUCCESS);
    assert_memory_equal(far.buffer, near.buffer, 8);
}

static void a_scatter_entry_of_no_bytes_takes_everything(STATE)
{
    connect_xrc(-1);
    struct ibv_sge pieces[] = {piece(&far, 0, 0), piece(&far, 4096, 100)};
    post_scatter(&far, 1, pieces, 2);
    fill(near.buffer, 100);
    post(&near, IBV_WR_SEND, 100);
    expect(&far, IBV_WC_SUCCESS);
    assert_memory_equal(far.buffer, near.buffer, 100);
}

static void xrc_can_be_taken_away(STATE)
{
    struct ibv_device_attr device;
    end_open(&near, 1);
    set_model("XRC", "0");
    end_open(&far, 2);
    assert_int_equal(ibv_query_device(near.context, &device), 0);
    assert_true(device.device_cap_flags & IBV_DEVICE_XRC);
    assert_int_equal(ibv_query_device(far.context, &device), 0);
    assert_false(device.device_cap_flags & IBV_DEVICE_XRC);
    struct ibv_qp_init_attr_ex wishes = end_wishes(&far, IBV_QPT_XRC_SEND);
    assert_null(ibv_create_qp_ex(far.context, &wishes));
}

int run_xrc_tests(void)
{
    const struct CMUnitTest tests[] = {
        TEST(one_pair_reaches_each_process_in_the_domain),
        TEST(a_queue_of_another_domain_is_refused),
        TEST(a_target_lives_while_anyone_has_it_open),
        TEST(a_domain_stays_on_its_host),
        TEST(an_empty_queue_stalls_the_whole_pair),
        TEST(a_scatter_entry_of_no_bytes_takes_everything),
        TEST(xrc_can_be_taken_away),
    };
    return cmocka_run_group_tests_name("xrc", tests, NULL, NULL);
}
