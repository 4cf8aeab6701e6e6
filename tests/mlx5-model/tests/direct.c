/* What is particular to mlx5: entries, doorbells, BlueFlame, and completions that carry data. */
#include "card.h"

#include <infiniband/mlx5dv.h>
#include <stdatomic.h>

struct write_entry {
    struct mlx5_wqe_ctrl_seg control;
    struct mlx5_wqe_raddr_seg remote;
    struct mlx5_wqe_data_seg data, unused;
};

static struct mlx5dv_qp rings;
static struct mlx5dv_cq completions;
static int64_t violations;

/* Connects, and writes an entry for 8 bytes into the first block. */
static struct write_entry *prepare(void)
{
    connect_ends(IBV_QPT_RC);
    struct mlx5dv_obj objects = {.qp = {near.pair, &rings}, .cq = {near.queue, &completions}};
    assert_int_equal(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ), 0);
    struct write_entry *entry = rings.sq.buf;
    mlx5dv_set_ctrl_seg(&entry->control, 0, MLX5_OPCODE_RDMA_WRITE, 0, near.own.number,
                        MLX5_WQE_CTRL_CQ_UPDATE, 3, 0, 0);
    entry->remote = (struct mlx5_wqe_raddr_seg){htobe64(far.own.buffer), htobe32(far.own.key), 0};
    mlx5dv_set_data_seg(&entry->data, 8, near.region->lkey, near.own.buffer);
    fill(near.buffer, 16);
    violations = mlx5_model_count("violations");
    return entry;
}

static void set_record(uint32_t blocks)
{
    atomic_store((_Atomic uint32_t *)&rings.dbrec[MLX5_SND_DBR], htobe32(blocks));
}

/* The first word goes last, so that the card sees all of a copy or none. */
static void ring(const struct write_entry *entry, size_t bytes)
{
    uint64_t words[sizeof *entry / 8];
    memcpy(words, entry, sizeof words);
    for (size_t i = bytes / 8; i--;)
        atomic_store((_Atomic uint64_t *)rings.bf.reg + i, words[i]);
}

static uint8_t await_syndrome(void)
{
    struct mlx5_err_cqe *entry = completions.buf;
    /* Pairs with the card, which writes this byte last. */
    AWAIT(atomic_load((_Atomic uint8_t *)&entry->op_own) >> 4 != MLX5_CQE_INVALID);
    return entry->op_own >> 4 == MLX5_CQE_REQ ? 0 : entry->syndrome;
}

static void expect_violation(void)
{
    expect_async(&near, IBV_EVENT_QP_FATAL);
    assert_int_equal(mlx5_model_count("violations"), violations + 1);
    assert_true(is_clear(far.buffer, 16));
}

static void nothing_moves_before_the_doorbell(STATE)
{
    struct write_entry *entry = prepare();
    set_record(1);
    expect_nothing(&far);
    assert_true(is_clear(far.buffer, 8));
    ring(entry, 8);
    assert_int_equal(await_syndrome(), 0);
    assert_memory_equal(far.buffer, near.buffer, 8);
}

/* Makes queue pairs until one shares the register of `near`. That one fails a request. */
static void ring_for_a_neighbour(void)
{
    enum { MOST = 64 };
    struct end others[MOST];
    struct ibv_cq *queue = ibv_create_cq(near.context, 1, NULL, NULL, 0);
    struct mlx5dv_qp layout = {0};
    int count = 0;
    for (; layout.bf.reg != rings.bf.reg; count++) {
        assert_true(count < MOST);
        others[count] = near;
        others[count].queue = queue;
        end_create(&others[count], IBV_QPT_RC);
        layout = (struct mlx5dv_qp){0};
        struct mlx5dv_obj object = {.qp = {others[count].pair, &layout}};
        assert_int_equal(mlx5dv_init_obj(&object, MLX5DV_OBJ_QP), 0);
    }
    struct end *neighbour = &others[count - 1];
    end_connect(neighbour, far.own);
    end_enter(neighbour, IBV_QPS_ERR);
    post(neighbour, IBV_WR_RDMA_WRITE, 8);
    expect(neighbour, IBV_WC_WR_FLUSH_ERR);
    while (count--)
        assert_int_equal(ibv_destroy_qp(others[count].pair), 0);
    assert_int_equal(ibv_destroy_cq(queue), 0);
}

static void a_neighbours_doorbell_need_not_make_up_for_a_missed_one(STATE)
{
    set_model("NAMED_DOORBELLS", "1");
    /* Or libmlx5 gives the first queue pair a register that it never shares. */
    setenv("MLX5_TOTAL_UUARS", "4", 1);
    setenv("MLX5_NUM_LOW_LAT_UUARS", "0", 1);
    struct write_entry *entry = prepare();
    unsetenv("MLX5_TOTAL_UUARS");
    unsetenv("MLX5_NUM_LOW_LAT_UUARS");
    set_record(1);
    ring_for_a_neighbour();
    assert_true(is_clear(far.buffer, 8));
    ring(entry, 8);
    assert_int_equal(await_syndrome(), 0);
}

static void a_doorbell_needs_its_record(STATE)
{
    ring(prepare(), 8);
    expect_violation();
}

static void a_record_stays_within_the_ring(STATE)
{
    struct write_entry *entry = prepare();
    set_record(rings.sq.wqe_cnt + 1);
    ring(entry, 8);
    expect_violation();
}

static void a_true_blueflame_copy_passes(STATE)
{
    struct write_entry *entry = prepare();
    int64_t copies = mlx5_model_count("blueflames");
    set_record(1);
    ring(entry, sizeof *entry);
    assert_int_equal(await_syndrome(), 0);
    assert_int_equal(mlx5_model_count("blueflames"), copies + 1);
}

static void a_false_blueflame_copy_is_caught(STATE)
{
    struct write_entry copy = *prepare();
    copy.data.byte_count = htobe32(16);
    set_record(1);
    ring(&copy, sizeof copy);
    expect_violation();
}

static void malformed_entries_fail(STATE)
{
    static const struct {
        size_t byte;
        uint8_t flipped, syndrome;
    } cases[] = {
        {0, 1, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR},     /* modifier */
        {2, 1, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR},     /* index */
        {3, 0x70, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR},  /* opcode */
        {6, 1, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR},     /* queue pair */
        {7, 2, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR},     /* too short for an address */
        {7, 3, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR},     /* no size */
        {7, 8, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR},     /* longer than the record allows */
        {32, 0x81, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR}, /* more inline data than the entry holds */
        {35, 8, MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR},   /* no bytes, which means 2 GiB */
        {39, 1, MLX5_CQE_SYNDROME_LOCAL_PROT_ERR},     /* the key's variable byte */
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct write_entry *entry = prepare(), sound = *entry;
        ((uint8_t *)entry)[cases[i].byte] ^= cases[i].flipped;
        set_record(1);
        ring(&sound, 8);
        assert_int_equal(await_syndrome(), cases[i].syndrome);
        assert_true(is_clear(far.buffer, 8));
        close_ends(NULL);
    }
}

/* Whether a message reaches its buffer only when the library polls for it. */
static bool arrives_in_completion(size_t length)
{
    memset(far.buffer, 0, length);
    fill(near.buffer, length);
    post_receive(&far, 1, length);
    post(&near, IBV_WR_SEND, length);
    expect(&near, IBV_WC_SUCCESS);
    bool late = is_clear(far.buffer, length);
    expect(&far, IBV_WC_SUCCESS);
    assert_memory_equal(far.buffer, near.buffer, length);
    return late;
}

static void small_messages_arrive_in_the_completion(STATE)
{
    connect_ends(IBV_QPT_RC);
    assert_true(arrives_in_completion(32));
    assert_false(arrives_in_completion(33));
}

static void wide_completions_hold_more(STATE)
{
    end_open(&near, 1);
    setenv("MLX5_CQE_SIZE", "128", 1);
    end_open(&far, 2);
    unsetenv("MLX5_CQE_SIZE");
    connect_ends(IBV_QPT_RC);
    assert_true(arrives_in_completion(32) && arrives_in_completion(64));
    assert_false(arrives_in_completion(65));
}

static void scattering_to_completions_can_be_turned_off(STATE)
{
    open_ends();
    struct ibv_qp_init_attr_ex wishes = end_wishes(&far, IBV_QPT_RC);
    struct mlx5dv_qp_init_attr flags = {.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
                                        .create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE};
    end_adopt(&far, mlx5dv_create_qp(far.context, &wishes, &flags));
    connect_ends(IBV_QPT_RC);
    assert_false(arrives_in_completion(8));
}

static void a_small_response_arrives_in_the_completion(STATE)
{
    open_ends();
    struct ibv_qp_init_attr_ex wishes = end_wishes(&near, IBV_QPT_RC);
    wishes.sq_sig_all = 1;
    end_adopt(&near, ibv_create_qp_ex(near.context, &wishes));
    connect_ends(IBV_QPT_RC);
    fill(far.buffer, 32);
    assert_int_equal(ibv_req_notify_cq(near.queue, 0), 0);
    post(&near, IBV_WR_RDMA_READ, 32);
    expect_event(&near);
    assert_true(is_clear(near.buffer, 32));
    expect(&near, IBV_WC_SUCCESS);
    assert_memory_equal(near.buffer, far.buffer, 32);
}

static void only_a_fence_waits_for_a_read(STATE)
{
    connect_ends(IBV_QPT_RC);
    fill(far.buffer, 100);
    for (unsigned fence = 0; fence <= IBV_SEND_FENCE; fence += IBV_SEND_FENCE) {
        memset(near.buffer, 0, 100);
        struct ibv_sge local = piece(&near, 0, 100);
        struct ibv_send_wr read = request_to_peer(&near, IBV_WR_RDMA_READ, &local);
        struct ibv_send_wr write = request_to_peer(&near, IBV_WR_RDMA_WRITE, &local);
        write.wr.rdma.remote_addr += 4096;
        write.send_flags |= fence;
        read.next = &write;
        post_request(&near, read);
        expect(&near, IBV_WC_SUCCESS);
        expect(&near, IBV_WC_SUCCESS);
        assert_int_equal(is_clear(far.buffer + 4096, 100), !fence);
    }
    assert_memory_equal(far.buffer + 4096, far.buffer, 100);
}

static void arming_behind_an_entry_raises_the_event(STATE)
{
    connect_ends(IBV_QPT_RC);
    post_receive(&far, 1, 100);
    post(&near, IBV_WR_SEND, 100);
    expect(&near, IBV_WC_SUCCESS);
    assert_int_equal(ibv_req_notify_cq(far.queue, 1), 0);
    expect_no_event(&far);
    int64_t events = mlx5_model_count("completion_events");
    assert_int_equal(ibv_req_notify_cq(far.queue, 0), 0);
    AWAIT(mlx5_model_count("completion_events") > events);
    /* The event is unread, so this arming has the old sequence number. */
    assert_int_equal(ibv_req_notify_cq(far.queue, 0), 0);
    assert_int_equal(end_state(&far), IBV_QPS_RTS);
    expect_event(&far);
    expect_no_event(&far);
}

static void arming_one_queue_leaves_the_others(STATE)
{
    connect_ends(IBV_QPT_RC);
    struct ibv_cq *other = ibv_create_cq(near.context, 4, NULL, near.channel, 0);
    assert_int_equal(ibv_req_notify_cq(other, 0), 0);
    post(&near, IBV_WR_RDMA_WRITE, 8);
    expect_no_event(&near);
    assert_int_equal(ibv_req_notify_cq(near.queue, 0) | ibv_req_notify_cq(other, 0), 0);
    expect_event(&near);
    assert_int_equal(ibv_destroy_cq(other), 0);
}

static void an_overrun_queue_fails_its_pair(STATE)
{
    open_ends();
    assert_int_equal(ibv_destroy_cq(near.queue), 0);
    near.queue = ibv_create_cq(near.context, 3, NULL, NULL, 0);
    connect_ends(IBV_QPT_RC);
    for (int i = 0; i < 5; i++) {
        assert_int_equal(end_state(&near), IBV_QPS_RTS);
        post(&near, IBV_WR_RDMA_WRITE, 8);
    }
    expect_async(&near, IBV_EVENT_CQ_ERR);
    expect_async(&near, IBV_EVENT_QP_FATAL);
}

static void a_long_datagram_stops_only_sending(STATE)
{
    connect_ends(IBV_QPT_UD);
    post(&near, IBV_WR_SEND, 4097);
    expect(&near, IBV_WC_LOC_LEN_ERR);
    assert_int_equal(end_state(&near), IBV_QPS_SQE);
    assert_int_equal(
        ibv_modify_qp(near.pair, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTS}, IBV_QP_STATE), 0);
    post_receive(&far, 1, HEADER_BYTES + 4096);
    post(&near, IBV_WR_SEND, 4096);
    expect(&far, IBV_WC_SUCCESS);
}

int run_direct_tests(void)
{
    const struct CMUnitTest tests[] = {
        TEST(nothing_moves_before_the_doorbell),
        TEST(a_neighbours_doorbell_need_not_make_up_for_a_missed_one),
        TEST(a_doorbell_needs_its_record),
        TEST(a_record_stays_within_the_ring),
        TEST(a_true_blueflame_copy_passes),
        TEST(a_false_blueflame_copy_is_caught),
        TEST(malformed_entries_fail),
        TEST(small_messages_arrive_in_the_completion),
        TEST(wide_completions_hold_more),
        TEST(scattering_to_completions_can_be_turned_off),
        TEST(a_small_response_arrives_in_the_completion),
        TEST(only_a_fence_waits_for_a_read),
        TEST(arming_behind_an_entry_raises_the_event),
        TEST(arming_one_queue_leaves_the_others),
        TEST(an_overrun_queue_fails_its_pair),
        TEST(a_long_datagram_stops_only_sending),
    };
    return cmocka_run_group_tests_name("direct", tests, NULL, NULL);
}
