/* Choosing a port, and the memory that it takes. */
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/rdma/rig.h"

static char lines[8192];

static void collect(void *context, const char *text)
{
    (void)context;
    size_t used = strlen(lines);
    snprintf(lines + used, sizeof lines - used, "%s\n", text);
}

static void assert_refused(int status, const char *cause)
{
    struct node *node;
    assert_int_equal(try_open_node(1, &node), status);
    assert_mentions(weir_last_error(), cause);
}

static void refusal_says_what_is_there(void **state)
{
    rig_config.device = "mlx5_7";
    assert_refused(WEIR_ENOTFOUND, "no RDMA device is named mlx5_7; this machine has mlx5_0");
    rig_reset(state);
    rig_config.port = 2;
    assert_refused(WEIR_ENOTFOUND, "mlx5_0 port 1 cannot be used: port 2 was asked for");
    rig_reset(state);
    rig_config.gid_index = 200;
    assert_refused(WEIR_ENOTFOUND, "no GID of index 200");
    rig_reset(state);
    set_model("PORT_ACTIVE", "0");
    assert_refused(WEIR_ENOTFOUND, "not active");
    *lines = '\0';
    assert_int_equal(rdma_describe_devices(collect, NULL), 0);
    assert_mentions(lines, "not active");
}

static void defaults_are_direct_verbs_and_a_routable_gid(void **state)
{
    (void)state;
    enum rdma_kind kind = rig_config.kind;
    set_model("LINK", "roce");
    rig_config.kind = RDMA_AUTO;
    struct node *chosen = open_node(1);
    rig_config.kind = kind;
    assert_string_equal(chosen->transport->name, "mlx5");
    assert_int_equal(rdma_of(chosen->transport)->port.gid_index, 3);
    *lines = '\0';
    assert_int_equal(rdma_describe_devices(collect, NULL), 1);
    assert_mentions(lines, "mlx5_0 port 1: RoCE");

    rig_config.gid_index = 1;
    struct node *one = open_node(1), *other = open_node(2);
    assert_int_equal(rdma_of(one->transport)->port.gid_index, 1);
    join(one, other);
}

static void pinned_memory_is_modest_and_counted(void **state)
{
    (void)state;
    struct node *node = open_node(1);
    int64_t pinned = mlx5_model_count("pinned_bytes") - NODE_MEMORY;
    print_message("an idle transport pins %lld bytes, and counts %zu\n", (long long)pinned,
                  rdma_pinned_bytes());
    assert_in_range(pinned, 1, 5 << 19);
    assert_in_range(rdma_pinned_bytes(), pinned - (32 << 10), pinned + (128 << 10));

    set_model_number("MEMLOCK", 8 << 20);
    join(open_node(2), node);
}

/* Whichever step meets the limit, nothing is left behind. */
static void any_lock_limit_gives_a_clear_error(void **state)
{
    struct node *node;
    int refusals = 0;
    for (long limit = 64 << 10;; limit += 160 << 10, refusals++) {
        set_model_number("MEMLOCK", limit);
        int status = try_open_node(1, &node);
        if (status == WEIR_OK)
            break;
        assert_int_equal(status, WEIR_ELIMIT);
        assert_mentions(weir_last_error(), "mlx5_0: cannot");
        rig_reset(state);
    }
    assert_true(refusals > 5);
}

static void small_device_limits_are_kept(void **state)
{
    (void)state;
    enum { LIMIT = 16 << 10 };
    set_model_number("MAX_WR", 256);
    struct node *one = open_node(1);
    set_model_number("MAX_MESSAGE", LIMIT);
    struct node *other = open_node(2);
    join(one, other);
    for (int round = 0; round < 2; round++) {
        const char *count = round ? "bytes" : "requests";
        int64_t before = mlx5_model_count(count);
        memset(round ? other->memory : one->memory, 7 + round, NODE_MEMORY - 1);
        struct task task =
            task_of(one, other, round ? TRANSPORT_READ : TRANSPORT_WRITE, NODE_MEMORY - 1);
        task.operation.flags = TRANSPORT_IMMEDIATE;
        task.operation.immediate = round;
        start_task(one, other, &task);
        UNTIL(task.done && contact_of(other, one)->immediates == (uint32_t)round + 1);
        assert_int_equal(task.status, WEIR_OK);
        assert_memory_equal(one->memory, other->memory, NODE_MEMORY);
        assert_true(mlx5_model_count(count) - before >=
                    (round ? NODE_MEMORY - 1 : NODE_MEMORY / LIMIT));
    }
}

static void a_forked_child_leaves_its_parent_alone(void **state)
{
    (void)state;
    struct node *one = open_node(1), *other = open_node(2);
    join(one, other);
    one->memory[0] = 42;
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        one->transport->ops->close(one->transport);
        _exit(one->memory[0] != 42);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    send_and_receive(one, other, TRANSPORT_MAX_PAYLOAD);
    send_and_receive(other, one, TRANSPORT_MAX_PAYLOAD);
}

int run_opening_tests(void)
{
    const struct CMUnitTest opening[] = {
        RIG_TEST(refusal_says_what_is_there),
        RIG_TEST(defaults_are_direct_verbs_and_a_routable_gid),
        RIG_TEST(pinned_memory_is_modest_and_counted),
        RIG_TEST(any_lock_limit_gives_a_clear_error),
        RIG_TEST(small_device_limits_are_kept),
        RIG_TEST(a_forked_child_leaves_its_parent_alone),
    };
    return cmocka_run_group_tests(opening, NULL, NULL);
}
