/* Credits, and waking whoever must act. */
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/rdma/rig.h"

static bool is_woken(const struct node *node, int milliseconds)
{
    struct pollfd wake = {.fd = node->transport->wake_fd, .events = POLLIN};
    return poll(&wake, 1, milliseconds) > 0;
}

static uint32_t credits_of(struct node *receiver, const struct node *sender)
{
    return rdma_peer_of(contact_of(receiver, sender)->connection)->credits;
}

static void a_slow_receiver_causes_no_retry(void **state)
{
    (void)state;
    enum { SENDERS = 8, MESSAGES = 300 };
    uint64_t random = test_seed();
    struct node *receiver = open_node(1), *senders[SENDERS];
    for (int index = 0; index < SENDERS; index++)
        join(senders[index] = open_node(2 + index % 2), receiver);
    int64_t retries = mlx5_model_count("rnr_events");
    int refusals = 0;
    for (int round = 0, finished = 0; finished < SENDERS; round++) {
        finished = 0;
        for (int index = 0; index < SENDERS; index++) {
            int status = WEIR_OK;
            while (!status && contact_of(senders[index], receiver)->sent < MESSAGES)
                status = try_send(senders[index], receiver, random_below(&random, 400));
            refusals += status == WEIR_EAGAIN;
            finished += contact_of(receiver, senders[index])->received == MESSAGES;
        }
        receiver->asleep = round % 8 != 0;
        step();
    }
    assert_true(refusals > 0);
    assert_int_equal(mlx5_model_count("rnr_events"), retries);
    assert_true(rdma_of(receiver->transport)->buffers <=
                RDMA_LEAST_BUFFERS + SENDERS * WIRE_MOST_CREDITS);
}

static void credits_grow_under_load_and_shrink_at_rest(void **state)
{
    (void)state;
    struct node *receiver = open_node(1), *sender = open_node(2);
    join(sender, receiver);
    uint32_t resting = credits_of(receiver, sender);
    for (int cycle = 0; cycle < 2; cycle++) {
        while (credits_of(receiver, sender) < 8 * resting)
            if (try_send(sender, receiver, 8))
                step();
        while (credits_of(receiver, sender) > resting) {
            skip_time(100 * MILLISECOND);
            step();
        }
    }
    send_and_receive(sender, receiver, 8);
}

static void a_peer_that_polls_is_not_woken(void **state)
{
    (void)state;
    struct node *sender = open_node(1), *receiver = open_node(2);
    join(sender, receiver);
    struct contact *contact = contact_of(sender, receiver);
    struct transport_header header = {{contact->sent++, 0}};
    assert_int_equal(
        sender->transport->ops->send(contact->connection, &header, NULL, 0, TRANSPORT_URGENT), 0);
    sender->asleep = true;
    UNTIL(contact_of(receiver, sender)->received == contact->sent);
    receiver->transport->ops->rearm(receiver->transport);
    sender->asleep = false;
    UNTIL(!rdma_peer_of(contact->connection)->wake_at);
    assert_false(is_woken(receiver, 20));
}

/* The initiator makes a call only when it has been woken. */
static void sleep_until_immediates(struct node *initiator, struct node *target, uint32_t count)
{
    while (contact_of(target, initiator)->immediates < count) {
        initiator->asleep = !is_woken(initiator, 0);
        if (!initiator->asleep)
            initiator->transport->ops->rearm(initiator->transport);
        step();
    }
    initiator->asleep = false;
}

/* More operations than the queue holds, from an initiator that then polls only when woken. */
static void a_backlog_wakes_its_own_side(void **state)
{
    (void)state;
    enum { TASKS = 3 * RDMA_LINK_DEPTH };
    static struct task tasks[TASKS];
    struct node *initiator = open_node(1), *target = open_node(2);
    join(initiator, target);
    for (uint32_t index = 0; index < TASKS; index++) {
        tasks[index] = task_of(initiator, target, TRANSPORT_WRITE, 1000);
        tasks[index].operation.flags = TRANSPORT_IMMEDIATE;
        tasks[index].operation.immediate = index;
        start_task(initiator, target, &tasks[index]);
    }
    sleep_until_immediates(initiator, target, TASKS);
    UNTIL(tasks[TASKS - 1].done);
}

/* A stopped or sleeping process makes no call, and its card answers for it. */
static void a_silent_peer_is_not_taken_for_dead(void **state)
{
    (void)state;
    struct node *watcher = open_node(1), *sleeper = open_node(2);
    join(watcher, sleeper);
    sleeper->asleep = true;
    const char *probes = rig_config.kind == RDMA_MLX5 ? "requests.xrc.read" : "requests.rc.read";
    for (int64_t before = mlx5_model_count(probes); mlx5_model_count(probes) < before + 100;) {
        skip_time(SECOND);
        step();
    }
    assert_int_equal(contact_of(watcher, sleeper)->status, WEIR_OK);
    sleeper->asleep = false;
    send_and_receive(watcher, sleeper, 8);
}

static void a_message_is_handed_over_once_the_peers_card_has_it(void **state)
{
    (void)state;
    struct node *sender = open_node(1), *receiver = open_node(2);
    join(sender, receiver);
    receiver->asleep = true;
    assert_int_equal(try_send(sender, receiver, 8), WEIR_OK);
    assert_false(rdma_handed_over(sender->transport));
    UNTIL(rdma_handed_over(sender->transport));
    receiver->transport->ops->poll(receiver->transport);
    assert_int_equal(contact_of(receiver, sender)->received, contact_of(sender, receiver)->sent);
}

static void counts_wrap(void **state)
{
    (void)state;
    const uint32_t jump = UINT32_MAX - 100;
    struct node *sender = open_node(1), *receiver = open_node(2);
    join(sender, receiver);
    struct rdma_peer *out = rdma_peer_of(contact_of(sender, receiver)->connection);
    struct rdma_peer *in = rdma_peer_of(contact_of(receiver, sender)->connection);
    out->used += jump;
    out->limit += jump;
    in->mailbox->consumed = in->consumed += jump;
    in->granted += jump;
    int64_t retries = mlx5_model_count("rnr_events");
    while (contact_of(sender, receiver)->sent < 400)
        if (try_send(sender, receiver, 8))
            step();
    send_and_receive(sender, receiver, 8);
    assert_int_equal(mlx5_model_count("rnr_events"), retries);
}

/* The initiator does not poll until both the completion and the answer are there. */
static void an_operation_is_done_before_its_answer_arrives(void **state)
{
    (void)state;
    struct node *initiator = open_node(1), *target = open_node(2);
    struct transport *transport = initiator->transport;
    struct transport_slot *slot;
    join(initiator, target);
    assert_int_equal(transport->ops->open_slot(contact_of(initiator, target)->connection,
                                               initiator->region, initiator->memory, 8, &slot),
                     WEIR_OK);
    for (uint32_t by_fill = 0; by_fill < 2; by_fill++) {
        struct task write = task_of(initiator, target, TRANSPORT_WRITE, 40000);
        struct task answer =
            task_of(target, initiator, by_fill ? TRANSPORT_FILL : TRANSPORT_WRITE, 8);
        write.operation.flags = TRANSPORT_IMMEDIATE;
        write.operation.immediate = by_fill;
        answer.operation.slot = slot->name;
        initiator->cause = &write;
        initiator->asleep = true;
        start_task(initiator, target, &write);
        UNTIL(contact_of(target, initiator)->immediates > by_fill);
        if (!by_fill)
            assert_int_equal(try_send(target, initiator, 8), WEIR_OK);
        start_task(target, initiator, &answer);
        UNTIL(answer.done);
        initiator->asleep = false;
        UNTIL(by_fill ? initiator->fills : contact_of(initiator, target)->received == 2);
        initiator->cause = NULL;
    }
    transport->ops->close_slot(transport, slot);
}

/* The card's own counts of requests and of receive buffers cannot be set, so these run round. */
static void counts_of_16_bits_wrap(void **state)
{
    (void)state;
    struct node *sender = open_node(1), *receiver = open_node(2);
    join(sender, receiver);
    while (contact_of(sender, receiver)->sent < UINT16_MAX + 1000)
        if (try_send(sender, receiver, 8))
            step();
    send_and_receive(sender, receiver, 8);
}

/* The receiver polls only when woken. */
static void a_full_queue_wakes_its_owner_and_grows(void **state)
{
    (void)state;
    struct node *sender = open_node(1), *receiver = open_node(2);
    join(sender, receiver);
    receiver->asleep = true;
    receiver->transport->ops->rearm(receiver->transport);
    const uint64_t sent = overfill(sender, receiver);
    assert_true(is_woken(receiver, 30000));
    receiver->transport->ops->rearm(receiver->transport);
    assert_int_equal(rdma_of(receiver->transport)->buffers, 2 * RDMA_LEAST_BUFFERS);
    receiver->asleep = false;
    UNTIL(contact_of(receiver, sender)->received == sent);
}

/* Else two ranks whose queues are full could wait in disconnect() for each other. */
static void a_disconnect_that_waits_keeps_its_queue_open(void **state)
{
    (void)state;
    struct node *leaver = open_node(1), *stopped = open_node(2), *sender = open_node(3);
    join(leaver, stopped);
    join(sender, leaver);
    stopped->asleep = true;
    rdma_of(leaver->transport)->isolate = true; /* so that it gives up */
    overfill(leaver, stopped);
    leaver->asleep = true;
    const uint64_t sent = overfill(sender, leaver);
    leaver->transport->ops->disconnect(contact_of(leaver, stopped)->connection);
    assert_false(STAILQ_EMPTY(&rdma_of(leaver->transport)->aside));
    assert_int_equal(contact_of(leaver, sender)->received, 1);
    leaver->asleep = false;
    UNTIL(contact_of(leaver, sender)->received == sent);
}

/* A write's immediate is among them, and the initiator polls only when woken. */
static void pipeline_reads(int variant)
{
    (void)variant;
    enum { TASKS = 40, WRITE = 20 };
    set_model("DELAY_US", "2000");
    struct node *initiator = open_node(1), *target = open_node(2);
    join(initiator, target);
    struct task tasks[TASKS];
    for (uint32_t index = 0; index < TASKS; index++) {
        tasks[index] =
            task_of(initiator, target, index == WRITE ? TRANSPORT_WRITE : TRANSPORT_READ, 1000);
        tasks[index].operation.flags = TRANSPORT_IMMEDIATE;
        tasks[index].operation.immediate = index;
        start_task(initiator, target, &tasks[index]);
    }
    sleep_until_immediates(initiator, target, TASKS);
    UNTIL(tasks[TASKS - 1].done);
    char peak[64];
    snprintf(peak, sizeof peak, "pid.%d.reads_in_flight.peak", getpid());
    assert_true(mlx5_model_count(peak) >= RDMA_RESTING_CREDITS / 2);
}

static void reads_with_immediates_are_in_flight_together(void **state)
{
    (void)state;
    in_new_process(pipeline_reads, 0);
}

int run_credit_tests(void)
{
    const struct CMUnitTest credits[] = {
        RIG_TEST(a_slow_receiver_causes_no_retry),
        RIG_TEST(credits_grow_under_load_and_shrink_at_rest),
        RIG_TEST(a_peer_that_polls_is_not_woken),
        RIG_TEST(a_backlog_wakes_its_own_side),
        RIG_TEST(a_silent_peer_is_not_taken_for_dead),
        RIG_TEST(a_message_is_handed_over_once_the_peers_card_has_it),
        RIG_TEST(a_full_queue_wakes_its_owner_and_grows),
        RIG_TEST(a_disconnect_that_waits_keeps_its_queue_open),
        RIG_TEST(reads_with_immediates_are_in_flight_together),
        RIG_TEST(counts_wrap),
        RIG_TEST(counts_of_16_bits_wrap),
        RIG_TEST(an_operation_is_done_before_its_answer_arrives),
    };
    return cmocka_run_group_tests(credits, NULL, NULL);
}
