/* Faults that the card injects, and peers that break the rules. */
#include <string.h>

#include "host/transport/rdma/hot.h"
#include "tests/rdma/rig.h"

enum { TASKS = 6 };

static void fail_one_request(int failing)
{
    static const enum transport_kind kinds[TASKS] = {TRANSPORT_WRITE,     TRANSPORT_READ,
                                                     TRANSPORT_FETCH_ADD, TRANSPORT_WRITE,
                                                     TRANSPORT_READ,      TRANSPORT_COMPARE_SWAP};
    static const enum ibv_wc_status causes[] = {IBV_WC_RETRY_EXC_ERR, IBV_WC_REM_OP_ERR,
                                                IBV_WC_LOC_QP_OP_ERR};
    enum ibv_wc_status cause = causes[failing % COUNT_OF(causes)];
    struct node *target = open_node(2);
    set_model_number("FAIL_REQUEST", failing);
    set_model_number("FAIL_STATUS", cause);
    struct node *initiator = open_node(1);
    struct contact *contact = start_connection(initiator, target);
    struct task tasks[TASKS];
    for (int index = 0; index < TASKS; index++) {
        tasks[index] = task_of(initiator, target, kinds[index], index ? 5000 : 8);
        start_task(initiator, target, &tasks[index]);
    }
    UNTIL(try_send(initiator, target, 8) != WEIR_EAGAIN);
    UNTIL(contact->status && contact_of(target, initiator)->status);
    for (int index = 0; index < TASKS; index++) {
        assert_int_equal(tasks[index].done, 1);
        if (index + 1 >= failing)
            assert_int_equal(tasks[index].status, contact->status);
    }
    assert_mentions(contact->reason, ibv_wc_status_str(cause));
    assert_mentions(contact_of(target, initiator)->reason, ibv_wc_status_str(cause));
}

static void any_failed_request_ends_both_sides_with_its_cause(void **state)
{
    (void)state;
    for (int failing = 1; failing <= TASKS + 1; failing++)
        in_new_process(fail_one_request, failing);
}

static void fail_the_servers_registration(int variant)
{
    (void)variant;
    int64_t before = mlx5_model_count("registrations");
    struct node *client = open_node(2);
    /* After the server's own, and the client's for the connection. */
    set_model_number("FAIL_REGISTRATION", 2 * (mlx5_model_count("registrations") - before) + 2);
    struct node *server = open_node(1);
    set_model("FAIL_REGISTRATION", NULL);
    struct contact *contact = start_connection(client, server);
    UNTIL(contact->status);
    assert_mentions(contact->reason, "cannot pin its buffers");
    join(open_node(3), server);
}

static void a_server_out_of_resources_says_so_and_goes_on(void **state)
{
    (void)state;
    in_new_process(fail_the_servers_registration, 0);
}

/* The client's message has taken a buffer, and the rest of it never comes. */
static void drop_a_client_in_mid_message(int variant)
{
    (void)variant;
    set_model("FLUSH_US", "300000");
    rig_config.isolate = true;
    struct node *server = open_node(1);
    rig_config.isolate = false;
    set_model("FLUSH_US", NULL);
    set_model("STALL_REQUEST", "1");
    struct node *client = open_node(2);
    const int64_t faults = mlx5_model_count("injected_faults");
    const int64_t lost = mlx5_model_count("lost_receives");
    start_connection(client, server);
    /* No sweep, so no probe, comes before the message. */
    rdma_of(client->transport)->sweep_at = rdma_of(server->transport)->sweep_at = UINT64_MAX;
    UNTIL(try_send(client, server, 5000) == WEIR_OK);
    UNTIL(mlx5_model_count("injected_faults") > faults);
    struct rdma *rdma = rdma_of(server->transport);
    rdma->sweep_at = 0;
    server->transport->ops->disconnect(contact_of(server, client)->connection);
    UNTIL(LIST_EMPTY(&rdma->peers) && LIST_EMPTY(&rdma->dead_links) && !rdma->halted);
    assert_int_equal(mlx5_model_count("lost_receives"), lost);
}

static void a_dropped_client_costs_the_server_no_buffer(void **state)
{
    (void)state;
    in_new_process(drop_a_client_in_mid_message, 0);
}

static void a_bad_local_buffer_is_an_access_error(void **state)
{
    (void)state;
    struct node *one = open_node(1), *other = open_node(2);
    join(one, other);
    struct task task = task_of(one, other, TRANSPORT_WRITE, 4096);
    task.operation.local = one->memory + NODE_MEMORY - 4095;
    start_task(one, other, &task);
    UNTIL(contact_of(one, other)->status);
    assert_int_equal(task.status, WEIR_EACCESS);
    assert_mentions(contact_of(one, other)->reason, "local buffer");
}

static void send_raw(struct node *from, const struct node *to, const struct wire_message *message,
                     size_t length)
{
    struct rdma_peer *peer = rdma_peer_of(contact_of(from, to)->connection);
    memcpy(from->memory, message, sizeof *message);
    struct rdma_work work = {
        .opcode = IBV_WR_SEND,
        .flags = IBV_SEND_SIGNALED,
        .queue = peer->profile.queue,
        .count = length != 0,
        .pieces = {rdma_piece(from->memory, length, from->region->local_key)},
    };
    uint16_t position = peer->rdma->path->post(peer->link, &work);
    *rdma_link_append(peer->link) =
        (struct rdma_record){peer, .position = position, .purpose = RDMA_FOR_MESSAGE};
}

static void a_malformed_message_drops_its_sender_alone(void **state)
{
    (void)state;
    enum { HEADER = sizeof(struct wire_message) };
    static const struct {
        enum wire_message_kind kind;
        size_t length;
    } cases[] = {
        {WIRE_MESSAGE, 0},
        {WIRE_MESSAGE, HEADER - 1},
        {WIRE_MESSAGE, HEADER + TRANSPORT_MAX_PAYLOAD + 1},
        {WIRE_MESSAGE, RDMA_BUFFER_SIZE + 1},
        {WIRE_FILL, HEADER},
        {WIRE_FILLED, HEADER},
        {WIRE_FILLED, HEADER + sizeof(struct wire_filled)},
        {WIRE_RELEASE, HEADER},
        {WIRE_FIN + 1, HEADER},
    };
    rig_config.isolate = true;
    struct node *server = open_node(1);
    rig_config.isolate = false;
    struct node *bystander = open_node(2);
    join(bystander, server);
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct node *culprit = open_node(2);
        join(culprit, server);
        struct wire_message message =
            rdma_message_for(rdma_peer_of(contact_of(culprit, server)->connection),
                             cases[index].kind, &(struct transport_header){{UINT32_MAX}});
        send_raw(culprit, server, &message, cases[index].length);
        UNTIL(contact_of(server, culprit)->status && contact_of(culprit, server)->status);
        assert_int_equal(contact_of(server, culprit)->status, WEIR_EPEER);
        send_and_receive(bystander, server, 100);
        send_and_receive(server, bystander, 100);
    }
}

static void a_slot_takes_nothing_too_long_or_from_a_third_party(void **state)
{
    (void)state;
    struct node *receiver = open_node(1);
    for (int third_party = 0; third_party < 2; third_party++) {
        struct node *promised = open_node(2), *sender = third_party ? open_node(3) : promised;
        join(promised, receiver);
        join(sender, receiver);
        struct transport_slot *slot;
        assert_int_equal(
            receiver->transport->ops->open_slot(contact_of(receiver, promised)->connection,
                                                receiver->region, receiver->memory, 1000, &slot),
            WEIR_OK);
        struct task fill = task_of(sender, receiver, TRANSPORT_FILL, third_party ? 1000 : 1001);
        fill.operation.slot = slot->name;
        start_task(sender, receiver, &fill);
        UNTIL(fill.done &&
              (contact_of(receiver, sender)->status || contact_of(receiver, promised)->status));
        assert_int_equal(receiver->fills, 0);
        receiver->transport->ops->close_slot(receiver->transport, slot);
    }
}

int run_fault_tests(void)
{
    const struct CMUnitTest faults[] = {
        RIG_TEST(any_failed_request_ends_both_sides_with_its_cause),
        RIG_TEST(a_server_out_of_resources_says_so_and_goes_on),
        RIG_TEST(a_dropped_client_costs_the_server_no_buffer),
        RIG_TEST(a_bad_local_buffer_is_an_access_error),
        RIG_TEST(a_malformed_message_drops_its_sender_alone),
        RIG_TEST(a_slot_takes_nothing_too_long_or_from_a_third_party),
    };
    return cmocka_run_group_tests(faults, NULL, NULL);
}
