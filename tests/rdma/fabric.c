/* Real fabrics: partitions, classes, addresses, the choice of a card, and cards that fail. */
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "host/transport/rdma/choice.h"
#include "tests/rdma/rig.h"

static const struct rdma_port *port_of(struct node *node)
{
    return &rdma_of(node->transport)->port;
}

static void join_two(void)
{
    struct node *one = open_node(1);
    join(one, open_node(2));
}

static void a_limited_first_key_is_passed_over(void **state)
{
    (void)state;
    set_model("PKEYS", "7fff,0,8000,8012,8034");
    struct node *one = open_node(1);
    assert_int_equal(port_of(one)->pkey, 0x8012);
    set_model("PKEYS", "7fff,8012");
    join(one, open_node(2));
}

static void a_partition_is_named_with_or_without_its_top_bit(void **state)
{
    (void)state;
    set_model("PKEYS", "ffff,0034,8034");
    rig_config.pkey = 0x34;
    struct node *one = open_node(1), *other;
    assert_int_equal(port_of(one)->pkey_index, 2);
    set_model("PKEYS", "ffff,0034");
    rig_config.pkey = 0x8034;
    join(one, open_node(2));
    rig_config.pkey = 0x35;
    assert_int_equal(try_open_node(3, &other), WEIR_ENOTFOUND);
    assert_mentions(weir_last_error(), "not in partition 0x35");
}

static void every_packet_has_the_level_and_class(void **state)
{
    set_model("SERVICE_LEVEL", "5");
    rig_config.service_level = 5;
    join_two();
    rig_reset(state);
    set_model("LINK", "roce");
    set_model("TRAFFIC_CLASS", "106");
    join_two();
    set_model("TRAFFIC_CLASS", "0");
    rig_config.traffic_class = 0;
    join_two();
}

static void an_interface_picks_the_gid_and_families_must_agree(void **state)
{
    (void)state;
    set_model("LINK", "roce");
    rig_config.interface = "no-such-interface";
    struct node *ipv4 = open_node(1);
    assert_int_equal(port_of(ipv4)->gid_index, 3);
    rig_config.interface = "lo";
    assert_true(port_of(open_node(1))->named);
    rig_config.interface = "fe80::/10";
    struct node *ipv6 = open_node(2);
    assert_int_equal(port_of(ipv6)->gid_index, 1);
    struct connection *connection;
    assert_int_equal(
        ipv4->transport->ops->connect(ipv4->transport, &ipv6->transport->contact, &connection),
        WEIR_EUNREACHABLE);
    assert_mentions(weir_last_error(), "--interface");
    join(open_node(1), ipv6);
}

static void a_silent_neighbour_holds_up_no_poll_and_is_tried_again(void **state)
{
    (void)state;
    set_model("LINK", "roce");
    set_model("NEIGHBOUR_US", "100000");
    rig_config.retry_timeout = 60;
    struct node *sender = open_node(1), *other = open_node(3), *late = open_node(2);
    assert_true(mlx5_model_event(2, "down"));
    start_connection(sender, late);
    UNTIL(rdma_of(sender->transport)->lookup_count);
    join(sender, other);
    UNTIL(rdma_peer_of(contact_of(sender, late)->connection)->destination->cause);
    assert_true(mlx5_model_event(2, "up"));
    send_and_receive(sender, late, 8);
}

static void a_neighbour_that_stays_silent_is_unreachable(void **state)
{
    (void)state;
    set_model("LINK", "roce");
    struct node *sender = open_node(1), *absent = open_node(2);
    absent->asleep = true;
    assert_true(mlx5_model_event(2, "down"));
    struct contact *contact = start_connection(sender, absent);
    UNTIL(contact->status);
    assert_true(mlx5_model_event(2, "up"));
    assert_int_equal(contact->status, WEIR_EUNREACHABLE);
    assert_mentions(contact->reason, "no RDMA path to 192.0.2.2");
}

/* The victim has a connection with work under way, and is woken though it polls for nothing. */
static void fail_card(const char *event, const char *undo, const char *cause)
{
    struct node *victim = open_node(1), *far = open_node(2), *stranger = open_node(3);
    struct transport *transport = victim->transport;
    join(victim, far);
    set_model("HOST", "1"); /* whose GIDs the model shows */
    transport->ops->rearm(transport);
    assert_true(mlx5_model_event(1, event));
    assert_int_equal(poll(&(struct pollfd){transport->wake_fd, POLLIN, 0}, 1, 30000), 1);
    struct task read = task_of(victim, far, TRANSPORT_READ, 8);
    start_task(victim, far, &read);
    UNTIL(transport->failure && contact_of(victim, far)->status && contact_of(far, victim)->status);
    assert_mentions(transport->failure, "mlx5_0 port 1");
    assert_mentions(transport->failure, cause);
    assert_int_equal(read.done, 1);
    assert_int_not_equal(read.status, WEIR_OK);
    assert_int_equal(contact_of(far, victim)->status, WEIR_EPEER);
    assert_null(far->transport->failure);
    struct connection *connection;
    assert_int_equal(transport->ops->connect(transport, &stranger->transport->contact, &connection),
                     WEIR_ESYSTEM);
    assert_mentions(weir_last_error(), cause);
    close_node(victim);
    assert_true(!undo || mlx5_model_event(1, undo));
    join(open_node(1), stranger);
}

static void a_port_that_stays_down_fails(void **state)
{
    (void)state;
    fail_card("down", "up", "has been down for over 1 s");
}

static void a_reset_card_fails(void **state)
{
    (void)state;
    fail_card("reset", NULL, "the card was reset");
}

static void a_changed_address_fails(void **state)
{
    (void)state;
    if (rig_config.kind == RDMA_VERBS)
        set_model("LINK", "roce");
    fail_card("address", "address", "has a new address");
}

/* A process that has come and gone leaves its numbers and keys to the next. */
static void a_peer_that_has_forgotten_the_connection_is_noticed(void **state)
{
    (void)state;
    struct node *watcher = open_node(1), *other = open_node(2);
    join(watcher, other);
    rdma_peer_of(contact_of(other, watcher)->connection)->mailbox->serial += 2;
    while (!contact_of(watcher, other)->status)
        pass_time(SECOND);
    assert_mentions(contact_of(watcher, other)->reason, "dropped the connection");
}

static void a_neighbour_tells_a_dead_peer_from_a_stopped_one(void **state)
{
    (void)state;
    struct node *sender = open_node(1), *witness = open_node(2);
    struct node *stopped = open_node(2), *dead = open_node(2);
    struct transport *transport = sender->transport;
    const struct transport_contact stale = dead->transport->contact;
    struct contact *contact = contact_of(sender, dead);
    close_node(dead);
    stopped->asleep = true;
    transport->ops->expect(transport, &witness->transport->contact);
    start_connection(sender, stopped);
    pass_time(20 * SECOND);
    assert_int_equal(transport->ops->connect(transport, &stale, &contact->connection), WEIR_OK);
    while (!contact->status)
        pass_time(SECOND);
    assert_int_equal(contact->status, WEIR_ECLOSED);
    assert_int_equal(contact_of(sender, stopped)->status, WEIR_OK);
    stopped->asleep = false;
    while (try_send(sender, stopped, 8))
        pass_time(SECOND);
    send_and_receive(sender, stopped, 8);
}

static struct rdma_port card(int link_layer, int speed, int numa_node)
{
    return (struct rdma_port){
        .numa_node = numa_node,
        .pkey = UINT16_MAX,
        .attributes = {.link_layer = link_layer, .active_width = 2, .active_speed = speed}};
}

static void a_process_takes_a_near_card_that_is_as_good(void **state)
{
    (void)state;
    enum { SLOW = 32, FAST = 64, IB = IBV_LINK_LAYER_INFINIBAND, ETH = IBV_LINK_LAYER_ETHERNET };
    const struct rdma_port cards[] = {card(ETH, FAST, 2), card(IB, FAST, 0), card(IB, FAST, 1),
                                      card(IB, FAST, 1), card(IB, SLOW, 3)};
    static const int near[][3] = {{-1, 0, 1}, {0, 5, 1}, {1, 4, 2},
                                  {1, 5, 3},  {2, 0, 1}, {3, 0, 1}};
    for (size_t index = 0; index < COUNT_OF(near); index++) {
        const struct rdma_choice choice =
            rdma_choose_port(cards, COUNT_OF(cards), near[index][0], (unsigned)near[index][1]);
        assert_ptr_equal(choice.best, &cards[1]);
        assert_ptr_equal(choice.near, &cards[near[index][2]]);
    }
    struct rdma_port ethernet[] = {card(ETH, FAST, 0), card(ETH, FAST, 1), card(ETH, SLOW, 0)};
    assert_ptr_equal(rdma_choose_port(ethernet, 3, 1, 0).near, &ethernet[0]);
    ethernet[2].named = true;
    assert_ptr_equal(rdma_choose_port(ethernet, 3, 1, 0).near, &ethernet[2]);
    ethernet[0].named = ethernet[1].named = true;
    assert_ptr_equal(rdma_choose_port(ethernet, 3, 1, 0).near, &ethernet[1]);
}

static void two_ports_meet_only_on_one_fabric(void **state)
{
    (void)state;
    struct rdma *first = rdma_of(open_node(1)->transport);
    struct rdma *joined = rdma_of(open_node(2)->transport);
    set_model("FABRIC", "1");
    struct rdma *apart = rdma_of(open_node(3)->transport);
    assert_true(
        rdma_ports_meet(joined->device, &joined->port, first->device, &first->port, 30 * SECOND));
    assert_false(rdma_ports_meet(apart->device, &apart->port, first->device, &first->port,
                                 50 * MILLISECOND));
}

/* libibverbs keeps optional flags from a kernel like the model, so they are seen on the way in. */
static unsigned last_access;
__typeof__(ibv_reg_mr_iova2) __real_ibv_reg_mr_iova2, __wrap_ibv_reg_mr_iova2;

struct ibv_mr *__wrap_ibv_reg_mr_iova2(struct ibv_pd *protection, void *address, size_t length,
                                       uint64_t device_address, unsigned access)
{
    last_access = access;
    return __real_ibv_reg_mr_iova2(protection, address, length, device_address, access);
}

static void ordering_is_relaxed_only_where_that_is_allowed(void **state)
{
    (void)state;
    struct node *node = open_node(1);
    const struct transport_ops *ops = node->transport->ops;
    for (unsigned relaxed = 0; relaxed < 2; relaxed++) {
        struct transport_region *region;
        assert_int_equal(
            ops->register_memory(node->transport, node->memory, 64,
                                 TRANSPORT_REMOTE_WRITE | relaxed * TRANSPORT_ANY_ORDER, &region),
            WEIR_OK);
        assert_int_equal(last_access & IBV_ACCESS_RELAXED_ORDERING,
                         relaxed * IBV_ACCESS_RELAXED_ORDERING);
        ops->deregister_memory(node->transport, region);
    }
}

/* libmlx5 takes these on a processor with 128-byte cache lines, or when DPDK tells it to. */
static void completions_may_have_128_bytes(void **state)
{
    (void)state;
    assert_int_equal(setenv("MLX5_CQE_SIZE", "128", 1), 0);
    for (int xrc = rig_config.kind == RDMA_MLX5; xrc >= 0; xrc--) {
        set_model_number("XRC", xrc);
        struct node *one = open_node(1), *other = open_node(2);
        join(one, other);
        const int64_t scattered = mlx5_model_count("scattered_to_completion");
        while (contact_of(one, other)->sent < RDMA_MOST_BUFFERS + 100)
            if (try_send(one, other, contact_of(one, other)->sent % 40))
                step();
        send_and_receive(one, other, 8);
        assert_true(xrc || mlx5_model_count("scattered_to_completion") - scattered > 1000);
    }
    unsetenv("MLX5_CQE_SIZE");
}

int run_fabric_tests(void)
{
    const struct CMUnitTest fabric[] = {
        RIG_TEST(a_limited_first_key_is_passed_over),
        RIG_TEST(a_partition_is_named_with_or_without_its_top_bit),
        RIG_TEST(every_packet_has_the_level_and_class),
        RIG_TEST(an_interface_picks_the_gid_and_families_must_agree),
        RIG_TEST(a_silent_neighbour_holds_up_no_poll_and_is_tried_again),
        RIG_TEST(a_neighbour_that_stays_silent_is_unreachable),
        RIG_TEST(a_port_that_stays_down_fails),
        RIG_TEST(a_reset_card_fails),
        RIG_TEST(a_changed_address_fails),
        RIG_TEST(a_peer_that_has_forgotten_the_connection_is_noticed),
        RIG_TEST(a_neighbour_tells_a_dead_peer_from_a_stopped_one),
        RIG_TEST(a_process_takes_a_near_card_that_is_as_good),
        RIG_TEST(two_ports_meet_only_on_one_fabric),
        RIG_TEST(ordering_is_relaxed_only_where_that_is_allowed),
        RIG_TEST(completions_may_have_128_bytes),
    };
    return cmocka_run_group_tests(fabric, NULL, NULL);
}
