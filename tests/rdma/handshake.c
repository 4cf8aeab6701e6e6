/* Setting up connections when datagrams are lost, strange or malformed. */
#include <string.h>
#include <unistd.h>

#include "tests/rdma/rig.h"

static void assert_names_host(const char *reason)
{
    char host[WIRE_HOST_SIZE] = "";
    gethostname(host, sizeof host - 1);
    assert_mentions(reason, host);
}

/* Odd variants begin on both sides at once. */
static void connect_with_losses(int variant)
{
    set_model_number("DROP_UD_PERCENT", 40);
    set_model_number("SEED", variant);
    struct node *one = open_node(1), *other = open_node(2);
    if (variant % 2)
        start_connection(other, one);
    join(one, other);
}

static void lost_datagrams_are_repeated(void **state)
{
    (void)state;
    int64_t lost = mlx5_model_count("dropped_datagrams");
    for (int variant = 1; variant <= 8; variant++)
        in_new_process(connect_with_losses, variant);
    assert_true(mlx5_model_count("dropped_datagrams") > lost);
}

/* On another host, and on this one. Its queue of datagrams overflows meanwhile. */
static void a_peer_that_is_stopped_before_contact_is_awaited(void **state)
{
    (void)state;
    for (int host = 2; host >= 1; host--) {
        struct node *sender = open_node(1), *stopped = open_node(host);
        stopped->asleep = true;
        warning_count = 0;
        struct contact *contact = start_connection(sender, stopped);
        struct task write = task_of(sender, stopped, TRANSPORT_WRITE, 8);
        start_task(sender, stopped, &write);
        pass_time(200 * SECOND);
        assert_int_equal(contact->status, WEIR_OK);
        assert_int_equal(warning_count, 1);
        assert_names_host(last_warning);
        assert_mentions(last_warning, host == 1 ? "(LID 1)" : "(LID 2)");
        assert_false(rdma_peer_of(contact->connection)->busy);
        stopped->asleep = false;
        while (!write.done)
            pass_time(SECOND);
        assert_int_equal(write.status, WEIR_OK);
        send_and_receive(sender, stopped, 8);
    }
}

static void a_peer_that_left_this_host_before_contact_has_closed(void **state)
{
    (void)state;
    struct node *one = open_node(1), *other = open_node(1);
    const struct transport_contact stale = other->transport->contact;
    struct contact *contact = contact_of(one, other);
    close_node(other);
    assert_int_equal(one->transport->ops->connect(one->transport, &stale, &contact->connection), 0);
    pass_time(30 * SECOND);
    assert_int_equal(contact->status, WEIR_ECLOSED);
    assert_int_equal(warning_count, 0);
    assert_mentions(contact->reason, "(LID 1)");
}

static void another_fabric_is_refused_at_once(void **state)
{
    (void)state;
    struct transport *one = open_node(1)->transport;
    set_model("LINK", "roce");
    struct connection *connection;
    assert_int_equal(one->ops->connect(one, &open_node(2)->transport->contact, &connection),
                     WEIR_EUNREACHABLE);
    assert_names_host(weir_last_error());
}

static void a_stale_contact_is_refused(void **state)
{
    (void)state;
    struct node *one = open_node(1), *other = open_node(2);
    struct transport_contact stale = other->transport->contact;
    stale.identity += MOST_NODES;
    struct contact *contact = contact_of(one, other);
    assert_int_equal(one->transport->ops->connect(one->transport, &stale, &contact->connection), 0);
    UNTIL(contact->status);
    assert_int_equal(contact->status, WEIR_EUNREACHABLE);
    assert_mentions(contact->reason, "no longer exists");
    assert_null(contact_of(other, one)->connection);
}

/* mlx5 without XRC talks to verbs; with it, the reason says what to do. */
static void both_ends_must_agree_on_xrc(void **state)
{
    (void)state;
    enum rdma_kind kind = rig_config.kind;
    rig_config.kind = RDMA_VERBS;
    struct node *verbs = open_node(1);
    rig_config.kind = RDMA_MLX5;
    struct node *xrc = open_node(2);
    set_model("XRC", "0");
    struct node *plain = open_node(3);
    rig_config.kind = kind;
    strcpy(rdma_of(xrc->transport)->host, "faraway");

    join(verbs, plain);
    struct contact *contact = start_connection(verbs, xrc);
    UNTIL(contact->status);
    assert_int_equal(contact->status, WEIR_EUNREACHABLE);
    assert_names_host(contact->reason);
    assert_mentions(contact->reason, "faraway");
    assert_mentions(contact->reason, "--transport verbs");
}

/* A well-formed hello, as a starting point. */
static struct wire_datagram hello_between(const struct node *from, const struct node *to)
{
    const struct rdma *rdma = rdma_of(from->transport);
    struct wire_datagram datagram = {
        .envelope = {WIRE_MAGIC, WIRE_VERSION, WIRE_HELLO, from->transport->contact.identity,
                     to->transport->contact.identity, 1, 0, rdma->route, "faraway"}};
    datagram.hello.profile = rdma->profile;
    return datagram;
}

static void send_datagram(const struct node *from, const struct node *to,
                          const struct wire_datagram *datagram)
{
    struct rdma *rdma = rdma_of(from->transport);
    struct rdma_destination *destination =
        rdma_destination_open(rdma, &rdma_of(to->transport)->route);
    assert_non_null(destination);
    rdma_datagram_send(destination, &rdma_of(to->transport)->route, datagram);
    rdma_destination_release(destination);
    UNTIL(rdma_datagrams_sent(rdma));
}

static void another_version_is_named_with_both_hosts(void **state)
{
    (void)state;
    struct node *present = open_node(1), *future = open_node(2);
    future->asleep = true;
    struct contact *contact = start_connection(present, future);
    struct wire_datagram datagram = hello_between(future, present);
    datagram.envelope.version = WIRE_VERSION + 1;
    datagram.envelope.kind = WIRE_MISMATCH;
    datagram.envelope.to_token = rdma_peer_of(contact->connection)->token;
    send_datagram(future, present, &datagram);
    UNTIL(contact->status);
    assert_int_equal(contact->status, WEIR_EVERSION);
    assert_names_host(contact->reason);
    assert_mentions(contact->reason, "faraway speaks 3");
}

/* The answer carries this version's number, so only its arrival can be seen. */
static void a_hello_of_another_version_is_answered_and_not_accepted(void **state)
{
    (void)state;
    struct node *present = open_node(1), *future = open_node(2);
    future->asleep = true;
    struct wire_datagram datagram = hello_between(future, present);
    datagram.envelope.version = WIRE_VERSION + 1;
    send_datagram(future, present, &datagram);
    UNTIL(rdma_handshake_poll(rdma_of(future->transport)) == 1);
    assert_null(contact_of(present, future)->connection);
}

static void a_server_does_not_answer_strangers(void **state)
{
    (void)state;
    struct node *stranger = open_node(2);
    rig_config.isolate = true;
    struct node *server = open_node(1);
    stranger->asleep = server->asleep = true;
    struct wire_datagram datagram = hello_between(stranger, server);
    datagram.envelope.to++;
    int64_t before = mlx5_model_count("requests.ud");
    send_datagram(stranger, server, &datagram);
    UNTIL(rdma_handshake_poll(rdma_of(server->transport)) == 1);
    UNTIL(rdma_datagrams_sent(rdma_of(server->transport)));
    assert_int_equal(mlx5_model_count("requests.ud"), before + 1);
}

static void malformed_datagrams_harm_no_one(void **state)
{
    (void)state;
    uint64_t random = test_seed();
    rig_config.isolate = true;
    struct node *server = open_node(1);
    rig_config.isolate = false;
    struct node *client = open_node(2), *stranger = open_node(3);
    join(client, server);
    stranger->asleep = true;
    struct contact *accepted = contact_of(server, stranger);
    for (int round = 0; round < 300; round++) {
        struct wire_datagram datagram = hello_between(stranger, server);
        datagram.envelope.kind = round % 2 ? WIRE_HELLO : random_below(&random, WIRE_GONE + 2);
        /* The client's name without its token gives no say over its connection. */
        if (round % 7 == 0)
            datagram.envelope.from = client->transport->contact.identity;
        datagram.hello.offer = (struct wire_offer){round % 3, round, round, round % 5 ? 0 : round};
        for (int change = 0; change < round % 16; change++) {
            size_t first = offsetof(struct wire_envelope, from_token);
            size_t place = first + random_below(&random, sizeof(struct wire_envelope) +
                                                             sizeof(struct wire_hello) - first);
            ((uint8_t *)&datagram)[place] = (uint8_t)random_next(&random);
        }
        send_datagram(stranger, server, &datagram);
        step();
        if (accepted->connection)
            server->transport->ops->disconnect(accepted->connection);
        *accepted = (struct contact){0};
    }
    send_and_receive(client, server, 100);
    send_and_receive(server, client, 100);
}

/* It stops the datagram queue pair, which must come back under the same number. */
static void an_oversized_datagram_is_survived(void **state)
{
    (void)state;
    struct node *server = open_node(1), *client = open_node(2);
    struct rdma *rdma = rdma_of(client->transport);
    struct ibv_cq *completions = ibv_create_cq(rdma->device, 1, NULL, NULL, 0);
    struct ibv_qp_init_attr shape = {
        .qp_type = IBV_QPT_UD, .send_cq = completions, .recv_cq = completions, .cap = {1, 1, 1, 1}};
    struct ibv_qp *sender = ibv_create_qp(rdma->protection, &shape);
    assert_non_null(sender);
    static const int masks[] = {[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
                                [IBV_QPS_RTS] = IBV_QP_SQ_PSN};
    for (struct ibv_qp_attr next = {.qp_state = IBV_QPS_INIT, .port_num = 1};
         next.qp_state <= IBV_QPS_RTS; next.qp_state++)
        assert_int_equal(ibv_modify_qp(sender, &next, IBV_QP_STATE | masks[next.qp_state]), 0);
    const struct wire_route *route = &rdma_of(server->transport)->route;
    struct rdma_destination *to = rdma_destination_open(rdma, route);
    assert_true(rdma_destination_resolve(to));
    struct ibv_sge piece = rdma_piece(client->memory, 1000, client->region->local_key);
    struct ibv_send_wr *bad,
        request = {.opcode = IBV_WR_SEND,
                   .sg_list = &piece,
                   .num_sge = 1,
                   .wr.ud = {to->handle, rdma_route_queue_pair(route), WIRE_QUEUE_KEY}};
    int64_t errors = mlx5_model_count("error_completions");
    assert_int_equal(ibv_post_send(sender, &request, &bad), 0);
    UNTIL(mlx5_model_count("error_completions") > errors);
    join(client, server);
    ibv_destroy_qp(sender);
    ibv_destroy_cq(completions);
    rdma_destination_release(to);
}

int run_handshake_tests(void)
{
    const struct CMUnitTest handshake[] = {
        RIG_TEST(lost_datagrams_are_repeated),
        RIG_TEST(a_peer_that_is_stopped_before_contact_is_awaited),
        RIG_TEST(a_peer_that_left_this_host_before_contact_has_closed),
        RIG_TEST(another_fabric_is_refused_at_once),
        RIG_TEST(a_stale_contact_is_refused),
        RIG_TEST(both_ends_must_agree_on_xrc),
        RIG_TEST(another_version_is_named_with_both_hosts),
        RIG_TEST(a_hello_of_another_version_is_answered_and_not_accepted),
        RIG_TEST(a_server_does_not_answer_strangers),
        RIG_TEST(malformed_datagrams_harm_no_one),
        RIG_TEST(an_oversized_datagram_is_survived),
    };
    return cmocka_run_group_tests(handshake, NULL, NULL);
}
