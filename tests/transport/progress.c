/* Side 1 makes no call until its wake_fd asks for one. */
#include "tests/support/seed.h"
#include "tests/transport/suite.h"

static void first_contact(void)
{
    if (self.index == 1) {
        WAIT_BY(step_asleep, self.peers[0].received == 1);
        CHECK(self.peers[0].accepted);
        return;
    }
    uint64_t until = now_ns() + 50 * MILLISECOND;
    WAIT(now_ns() > until);
    send_message(connect_to(1), 100, TRANSPORT_URGENT);
}

static void urgent(void)
{
    enum { ROUNDS = 5 };
    struct peer *peer = pair_up();
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        if (self.index == 1) {
            WAIT_BY(step_asleep, peer->received - 1 + peer->immediates == round);
            MINE->value = round;
            continue;
        }
        struct task task = task_for(peer, TRANSPORT_WRITE, NULL, 0, 0);
        if (self.variant)
            run_task(&task, TRANSPORT_IMMEDIATE | TRANSPORT_URGENT);
        else
            send_message(peer, 8, TRANSPORT_URGENT);
        WAIT(OTHER->value == round);
    }
}

static void full_queue(void)
{
    struct peer *peer = pair_up();
    while (self.index == 0 && peer->sent < (self.light ? 400 : 3000))
        send_message(peer, 4000, 0);
    if (self.index == 1)
        MEET_BY(step_asleep);
    else
        MEET();
    WAIT(self.index == 0 || peer->received == (self.light ? 400 : 3000));
}

/* On first contact, too. */
static void sleeping_target(void)
{
    struct transport_region *mine = new_region(2 * (size_t)MIB, ALL_ACCESS);
    publish(mine);
    MEET_BY(step_absent);
    if (self.index == 1) {
        MEET_BY(step_asleep);
        return;
    }
    struct peer *peer = connect_to(1);
    paint(mine->address, MIB, 3);
    struct task write = task_for(peer, TRANSPORT_WRITE, mine, 0, MIB);
    struct task read = task_for(peer, TRANSPORT_READ, mine, 0, MIB);
    struct task add = task_for(peer, TRANSPORT_FETCH_ADD, NULL, 0, 8);
    read.operation.local = (uint8_t *)mine->address + MIB;
    run_task(&write, 0);
    run_task(&read, 0);
    run_task(&add, 0);
    CHECK(painted(read.operation.local, MIB, 3) && painted(&add.operation.result, 8, 3));
    MEET();
}

static void sleeping_initiator(void)
{
    struct transport_region *mine = new_region(MIB, ALL_ACCESS);
    publish(mine);
    if ((self.index == 1) == (self.variant == TRANSPORT_WRITE))
        paint(mine->address, MIB, 4);
    struct peer *peer = pair_up();
    if (self.index == 1) {
        struct task task = task_for(peer, self.variant, mine, 0, MIB);
        start_task(&task, TRANSPORT_IMMEDIATE);
        WAIT_BY(step_asleep, OTHER->value);
        finish_task(&task);
    } else {
        WAIT(peer->immediates == 1);
        MINE->value = 1;
    }
    CHECK(painted(mine->address, MIB, 4));
}

enum { BOTH_POLL, TARGET_LEAVES, INITIATOR_LEAVES, LONGEST_READ = 300 * KIB };
static struct task answer;

static void read_at_once(struct peer *peer)
{
    (void)peer;
    start_task(&answer, TRANSPORT_IMMEDIATE);
}

/*
 * Reads that begin within a poll, as those of matched RTSs do, which shared memory may turn into
 * copies through its rings. The target overwrites its bytes as soon as it has the immediate.
 */
static void reads_from_a_handler(void)
{
    struct transport_region *mine = new_region(LONGEST_READ, ALL_ACCESS);
    publish(mine);
    struct peer *peer = pair_up();
    MEET();
    self.on_message = self.index == 0 ? read_at_once : NULL;
    const uint32_t rounds = self.light ? 6 : 300;
    for (uint32_t round = 1; round <= rounds; round++) {
        /* A side leaves only at the end, when the rings are wide. */
        const int variant = round > rounds - smaller(rounds / 2, 20) ? self.variant : BOTH_POLL;
        if (self.index == 0) {
            const size_t length = 1 + random_below(&self.random, LONGEST_READ >> round % 3);
            answer = task_for(peer, TRANSPORT_READ, mine, 0, length);
            MINE->value = round;
            WAIT(peer->received == 1 + round);
            if (variant == INITIATOR_LEAVES)
                WAIT_BY(step_asleep, OTHER->value == round);
            finish_task(&answer);
            CHECK(painted(mine->address, length, round));
            continue;
        }
        paint(mine->address, LONGEST_READ, round);
        WAIT(OTHER->value == round);
        send_message(peer, 8, 0);
        if (variant == TARGET_LEAVES)
            WAIT_BY(step_asleep, OTHER->value > round);
        WAIT(peer->immediates == round);
        MINE->value = round;
    }
    if (self.index == 0)
        MINE->value++;
    MEET();
}

/* Neither side spins: each does only what a service thread would. */
static void both_serving(void)
{
    struct peer *peer = &self.peers[1 - self.index];
    if (self.index == 0) {
        connect_to(1);
        WAIT_BY(step_serving, try_send(peer, 8, TRANSPORT_URGENT) == WEIR_OK);
    }
    WAIT_BY(step_serving, peer->received == 1);
    if (self.index == 1)
        WAIT_BY(step_serving, try_send(peer, 8, TRANSPORT_URGENT) == WEIR_OK);
    MEET_BY(step_serving);
}

const struct scenario progress_scenarios[] = {
    {"sleeper_wakes_on_first_contact", first_contact, 2, 0},
    {"sleeper_wakes_for_urgent_messages", urgent, 2, 0},
    {"sleeper_wakes_for_urgent_immediates", urgent, 2, 1},
    {"sleeper_wakes_for_a_full_queue", full_queue, 2, 0},
    {"sleeper_as_target", sleeping_target, 2, 0},
    {"sleeper_as_writer", sleeping_initiator, 2, TRANSPORT_WRITE},
    {"sleeper_as_reader", sleeping_initiator, 2, TRANSPORT_READ},
    {"reads_from_a_handler", reads_from_a_handler, 2, BOTH_POLL},
    {"reads_from_a_handler_of_a_sleeper", reads_from_a_handler, 2, TARGET_LEAVES},
    {"reads_from_a_handler_by_a_sleeper", reads_from_a_handler, 2, INITIATOR_LEAVES},
    {"sleepers_on_both_sides", both_serving, 2, 0},
    {0},
};
