/* Queue pairs that the ranks of a node share, and slots that are receive queues. */
#include <string.h>

#include "tests/rdma/rig.h"

static void join_all(struct node **ranks, int count)
{
    for (int from = 0; from < count; from++)
        for (int to = 0; to < count; to++)
            start_connection(ranks[from], ranks[to]);
    for (int from = 0; from < count; from++)
        for (int to = 0; to < count; to++)
            send_and_receive(ranks[from], ranks[to], 8);
}

static void queue_pairs_grow_with_nodes(void **state)
{
    (void)state;
    enum { NODES = 2, RANKS = 12 };
    struct node *ranks[RANKS];
    for (int index = 0; index < RANKS; index++)
        ranks[index] = open_node(1 + index % NODES);
    /* One after another, so that no rank loses patience with a first member on a loaded machine. */
    for (int index = 0; index < RANKS; index++) {
        join(ranks[index], ranks[0]);
        join(ranks[index], ranks[1]);
    }
    join_all(ranks, RANKS);
    assert_int_equal(mlx5_model_count("xrc_send_queue_pairs"), RANKS * NODES);
    assert_int_equal(mlx5_model_count("xrc_recv_queue_pairs"), RANKS * NODES);
    assert_int_equal(mlx5_model_count("rc_queue_pairs"), 0);
}

static void first_contacts_at_once_share_a_queue_pair(void **state)
{
    (void)state;
    enum { RANKS = 6 };
    struct node *ranks[RANKS];
    for (int index = 0; index < RANKS; index++)
        ranks[index] = open_node(1);
    join_all(ranks, RANKS);
    assert_in_range(mlx5_model_count("xrc_send_queue_pairs"), RANKS, RANKS * RANKS - 1);
}

struct trio {
    struct node *sender, *founder, *neighbour;
};

/* The founder made the target, and the neighbour only holds it. */
static struct trio share_a_link(void)
{
    struct trio trio;
    trio.sender = open_node(1);
    trio.founder = open_node(2);
    trio.neighbour = open_node(2);
    join(trio.sender, trio.founder);
    join(trio.sender, trio.neighbour);
    assert_true(
        rdma_link_is_shared(rdma_peer_of(contact_of(trio.sender, trio.founder)->connection)->link));
    return trio;
}

/* Work of every kind queues behind `culprit`, and each piece must take effect exactly once. */
static void check_work_behind(struct trio trio, struct task *culprit)
{
    enum { ROUNDS = 3 };
    struct task adds[ROUNDS], writes[ROUNDS];
    start_task(trio.sender, trio.founder, culprit);
    memset(trio.sender->memory, 9, NODE_MEMORY);
    for (int round = 0; round < ROUNDS; round++) {
        assert_int_equal(try_send(trio.sender, trio.neighbour, round * 4000), WEIR_OK);
        adds[round] = task_of(trio.sender, trio.neighbour, TRANSPORT_FETCH_ADD, 8);
        adds[round].operation.operand = 1;
        writes[round] = task_of(trio.sender, trio.neighbour, TRANSPORT_WRITE, 100 + round * 5000);
        writes[round].operation.remote += 8;
        writes[round].operation.flags = TRANSPORT_IMMEDIATE;
        writes[round].operation.immediate = round;
        start_task(trio.sender, trio.neighbour, &adds[round]);
        start_task(trio.sender, trio.neighbour, &writes[round]);
    }
    UNTIL(writes[ROUNDS - 1].done && contact_of(trio.sender, trio.founder)->status);
    send_and_receive(trio.sender, trio.neighbour, 8);
    for (int round = 0; round < ROUNDS; round++) {
        assert_int_equal(writes[round].status, WEIR_OK);
        assert_int_equal(adds[round].operation.result, round);
    }
    assert_int_equal(contact_of(trio.neighbour, trio.sender)->immediates, ROUNDS);
    assert_memory_equal(trio.neighbour->memory + 8, trio.sender->memory, 100 + (ROUNDS - 1) * 5000);
}

static void a_refused_access_spares_the_neighbours(void **state)
{
    (void)state;
    struct trio trio = share_a_link();
    struct task culprit = task_of(trio.sender, trio.founder, TRANSPORT_WRITE, 8);
    culprit.operation.key ^= 0x5a5a5a;
    check_work_behind(trio, &culprit);
    assert_int_equal(culprit.status, WEIR_EACCESS);
}

/* Some reads complete before the error, so their immediates and the other reads move together. */
static void the_immediates_of_reads_survive_a_neighbours_error(void **state)
{
    (void)state;
    enum { READS = 6 };
    struct trio trio = share_a_link();
    struct task reads[READS], culprit = task_of(trio.sender, trio.founder, TRANSPORT_WRITE, 8);
    culprit.operation.key ^= 0x5a5a5a;
    for (uint32_t index = 0; index < READS; index++) {
        if (index == READS / 2)
            start_task(trio.sender, trio.founder, &culprit);
        reads[index] = task_of(trio.sender, trio.neighbour, TRANSPORT_READ, 5000);
        reads[index].operation.flags = TRANSPORT_IMMEDIATE;
        reads[index].operation.immediate = index;
        start_task(trio.sender, trio.neighbour, &reads[index]);
    }
    UNTIL(reads[READS - 1].done && contact_of(trio.neighbour, trio.sender)->immediates == READS);
    assert_int_equal(reads[READS - 1].status, WEIR_OK);
}

static void a_servers_error_spares_the_neighbours(void **state)
{
    (void)state;
    struct trio trio = {.founder = open_node(2), .neighbour = open_node(2)};
    rig_config.isolate = true;
    trio.sender = open_node(1);
    join(trio.founder, trio.sender);
    join(trio.neighbour, trio.sender);
    struct task culprit = task_of(trio.sender, trio.founder, TRANSPORT_READ, 8);
    culprit.operation.key ^= 0x5a5a5a;
    check_work_behind(trio, &culprit);
    assert_int_equal(culprit.status, WEIR_EACCESS);
}

/* Hosts number their queue pairs alike, so the sender's number alone does not name a target. */
static void a_target_is_held_only_for_its_own_sender(void **state)
{
    (void)state;
    struct node *sender = open_node(1), *founder = open_node(2), *neighbour = open_node(2);
    struct node *namesake = open_node(3);
    join(sender, founder);
    const struct rdma_link *link = rdma_peer_of(contact_of(sender, founder)->connection)->link;
    for (int right = 0; right < 2; right++) {
        struct ibv_qp *target = rdma_hold_target(
            rdma_of(neighbour->transport), link->target,
            &rdma_of((right ? sender : namesake)->transport)->route, link->queue_pair->qp_num);
        assert_int_equal(target != NULL, right);
        if (target)
            rdma_release_target(target);
    }
}

static void a_request_to_a_closed_rank_spares_the_neighbours(void **state)
{
    (void)state;
    struct trio trio = share_a_link();
    struct task culprit = task_of(trio.sender, trio.founder, TRANSPORT_WRITE, 8);
    close_node(trio.founder);
    check_work_behind(trio, &culprit);
    assert_int_equal(culprit.status, WEIR_ECLOSED);
}

/* The only error is the sender's own, and the card has executed nothing behind it. */
static void a_bad_local_buffer_spares_the_neighbours(void **state)
{
    (void)state;
    struct trio trio = share_a_link();
    struct task culprit = task_of(trio.sender, trio.founder, TRANSPORT_WRITE, 4096);
    culprit.operation.local = trio.sender->memory + NODE_MEMORY - 4095;
    check_work_behind(trio, &culprit);
    assert_int_equal(culprit.status, WEIR_EACCESS);
}

/* The founder's error breaks the link while the neighbour is stopped, with a message for it. */
static struct trio stop_during_replacement(void)
{
    struct trio trio = share_a_link();
    struct node *bystander = open_node(2);
    join(trio.sender, bystander);
    struct task culprit = task_of(trio.sender, trio.founder, TRANSPORT_WRITE, 8);
    culprit.operation.key ^= 0x5a5a5a;
    trio.neighbour->asleep = true;
    start_task(trio.sender, trio.founder, &culprit);
    assert_int_equal(try_send(trio.sender, trio.neighbour, 8), WEIR_OK);
    UNTIL(culprit.done);
    send_and_receive(trio.sender, bystander, 8);
    return trio;
}

static void a_stopped_neighbour_keeps_its_messages(void **state)
{
    (void)state;
    struct trio trio = stop_during_replacement();
    pass_time(60 * SECOND);
    assert_int_equal(contact_of(trio.sender, trio.neighbour)->status, WEIR_OK);
    assert_false(rdma_handed_over(trio.sender->transport));
    assert_int_equal(warning_count, 1);
    trio.neighbour->asleep = false;
    while (contact_of(trio.neighbour, trio.sender)->received < 2)
        pass_time(SECOND);
    UNTIL(rdma_handed_over(trio.sender->transport));
}

/* To the sender's card, a dead rank is a key that no longer exists. */
static void a_neighbour_that_dies_meanwhile_is_noticed(void **state)
{
    (void)state;
    struct trio trio = stop_during_replacement();
    struct contact *contact = contact_of(trio.sender, trio.neighbour);
    rdma_peer_of(contact->connection)->profile.mailbox_key ^= 0x5a5a5a;
    while (!contact->status)
        pass_time(SECOND);
    assert_int_equal(contact->status, WEIR_EPEER);
}

static void a_target_outlives_its_founder_and_not_its_users(void **state)
{
    (void)state;
    struct trio trio = share_a_link();
    struct rdma_peer *peer = rdma_peer_of(contact_of(trio.sender, trio.neighbour)->connection);
    close_node(trio.founder);
    UNTIL(contact_of(trio.sender, trio.founder)->status == WEIR_ECLOSED);
    send_and_receive(trio.sender, trio.neighbour, 8);
    assert_true(peer->ready);
    close_node(trio.sender);
    UNTIL(contact_of(trio.neighbour, trio.sender)->status == WEIR_ECLOSED);
    assert_int_equal(mlx5_model_count("xrc_recv_queue_pairs"), 0);
}

/* The link's only member is gone, and the sender has yet to notice. */
static void a_target_that_is_gone_is_replaced(void **state)
{
    (void)state;
    struct node *sender = open_node(1), *founder = open_node(2), *newcomer = open_node(2);
    join(sender, founder);
    rdma_responders_close(rdma_of(founder->transport),
                          &rdma_peer_of(contact_of(founder, sender)->connection)->responder);
    join(sender, newcomer);
    assert_false(rdma_link_is_shared(rdma_peer_of(contact_of(sender, newcomer)->connection)->link));
    UNTIL(contact_of(sender, founder)->status);
    send_and_receive(sender, newcomer, 8);
}

static void a_server_is_reached_through_queue_pairs_of_its_own(void **state)
{
    (void)state;
    struct node *one = open_node(1), *other = open_node(1);
    rig_config.isolate = true;
    struct node *server = open_node(1);
    join(one, other);
    join(one, server);
    join(other, server);
    for (int index = 0; index < 2; index++) {
        struct connection *to = contact_of(index ? one : other, server)->connection;
        struct connection *from = contact_of(server, index ? one : other)->connection;
        assert_false(rdma_link_is_shared(rdma_peer_of(to)->link));
        assert_true(rdma_link_is_shared(rdma_peer_of(from)->link));
    }
    assert_int_equal(mlx5_model_count("xrc_recv_queue_pairs"), 5);
}

static struct transport_slot *open_slot(struct node *receiver, struct node *sender, size_t length)
{
    struct transport_slot *slot;
    assert_int_equal(receiver->transport->ops->open_slot(contact_of(receiver, sender)->connection,
                                                         receiver->region, receiver->memory, length,
                                                         &slot),
                     WEIR_OK);
    return slot;
}

static void a_fill_is_one_send_and_queues_are_reused(void **state)
{
    (void)state;
    struct node *sender = open_node(1), *receiver = open_node(2);
    join(sender, receiver);
    int64_t queues = mlx5_model_count("shared_queues");
    int64_t writes = mlx5_model_count("requests.xrc.write");
    for (size_t length = 8; length <= NODE_MEMORY; length *= 2) {
        struct transport_slot *slot = open_slot(receiver, sender, length);
        int64_t sends = mlx5_model_count("requests.xrc.send");
        int64_t bytes = mlx5_model_count("bytes.xrc.send");
        memset(sender->memory, receiver->fills + 1, length);
        struct task fill = task_of(sender, receiver, TRANSPORT_FILL, length);
        fill.operation.slot = slot->name;
        start_task(sender, receiver, &fill);
        sender->asleep = receiver->asleep = true;
        UNTIL(mlx5_model_count("requests.xrc.send") == sends + 1);
        assert_memory_equal(receiver->memory, sender->memory, length);
        assert_int_equal(mlx5_model_count("bytes.xrc.send"),
                         bytes + sizeof(struct wire_message) + length);
        sender->asleep = receiver->asleep = false;
        UNTIL(fill.done && receiver->filled_length == length);
        receiver->transport->ops->close_slot(receiver->transport, slot);
    }
    assert_int_equal(mlx5_model_count("requests.xrc.write"), writes);
    assert_int_equal(mlx5_model_count("shared_queues"), queues + 1);
}

static void an_unfilled_slot_is_drained_and_its_buffer_untouched(void **state)
{
    (void)state;
    rig_config.slots = 1;
    struct node *sender = open_node(1), *receiver = open_node(2);
    join(sender, receiver);
    memset(receiver->memory, 5, 64);
    int64_t drains = mlx5_model_count("requests.xrc.send.upto_0");
    uint32_t name = 0;
    for (int round = 0; round < 20; round++) {
        struct transport_slot *slot = open_slot(receiver, sender, 64);
        assert_true(round == 0 || slot->name == name);
        name = slot->name;
        receiver->transport->ops->close_slot(receiver->transport, slot);
        UNTIL(!rdma_slots_listening(rdma_of(receiver->transport)));
    }
    assert_int_equal(mlx5_model_count("requests.xrc.send.upto_0"), drains + 20);
    assert_int_equal(receiver->fills, 0);
    for (int index = 0; index < 64; index++)
        assert_int_equal(receiver->memory[index], 5);
}

int run_xrc_tests(void)
{
    const struct CMUnitTest xrc[] = {
        RIG_TEST(queue_pairs_grow_with_nodes),
        RIG_TEST(first_contacts_at_once_share_a_queue_pair),
        RIG_TEST(a_refused_access_spares_the_neighbours),
        RIG_TEST(the_immediates_of_reads_survive_a_neighbours_error),
        RIG_TEST(a_servers_error_spares_the_neighbours),
        RIG_TEST(a_target_is_held_only_for_its_own_sender),
        RIG_TEST(a_request_to_a_closed_rank_spares_the_neighbours),
        RIG_TEST(a_bad_local_buffer_spares_the_neighbours),
        RIG_TEST(a_stopped_neighbour_keeps_its_messages),
        RIG_TEST(a_neighbour_that_dies_meanwhile_is_noticed),
        RIG_TEST(a_target_outlives_its_founder_and_not_its_users),
        RIG_TEST(a_target_that_is_gone_is_replaced),
        RIG_TEST(a_server_is_reached_through_queue_pairs_of_its_own),
        RIG_TEST(a_fill_is_one_send_and_queues_are_reused),
        RIG_TEST(an_unfilled_slot_is_drained_and_its_buffer_untouched),
    };
    return cmocka_run_group_tests(xrc, NULL, NULL);
}
