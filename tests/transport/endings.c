/* How connections end: a refused access, a close, a disconnect and a death. */
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/seed.h"
#include "tests/transport/suite.h"

enum { WINDOW = 256 * KIB, STREAM = 4 };

enum fault { WRONG_KEY, RETIRED_KEY, BEFORE_START, PAST_END, WRAPPING, NOT_ALLOWED };
#define FAULT(fault, kind) ((fault) << 4 | (kind))

static unsigned access_for(enum transport_kind kind)
{
    return kind == TRANSPORT_WRITE  ? TRANSPORT_REMOTE_WRITE
           : kind == TRANSPORT_READ ? TRANSPORT_REMOTE_READ
                                    : TRANSPORT_REMOTE_ATOMIC;
}

static void commit_fault(struct peer *peer, enum fault fault, enum transport_kind kind,
                         const struct transport_region *local)
{
    size_t length = kind == TRANSPORT_FETCH_ADD ? 8 : WINDOW;
    struct task bad = task_for(peer, kind, kind == TRANSPORT_FETCH_ADD ? NULL : local, 0, length);
    struct task next = task_for(peer, TRANSPORT_WRITE, NULL, 0, 0);
    if (kind == TRANSPORT_FETCH_ADD)
        bad.operation.operand = 1;
    if (fault == WRONG_KEY)
        bad.operation.key ^= 0x5a5a5a;
    if (fault == BEFORE_START)
        bad.operation.remote -= 8;
    if (fault == PAST_END)
        bad.operation.remote += WINDOW - length + (kind == TRANSPORT_FETCH_ADD ? 8 : 1);
    if (fault == WRAPPING)
        bad.operation.remote = UINT64_MAX - 7;
    start_task(&bad, 0);
    start_task(&next, TRANSPORT_IMMEDIATE);
    WAIT(next.done);
    CHECK_EQUAL(bad.status, WEIR_EACCESS);
    CHECK(next.status < 0);
}

static void refused(void)
{
    enum fault fault = self.variant >> 4;
    enum transport_kind kind = self.variant & 15;
    uint8_t *bytes = map_pages(3 * (size_t)WINDOW);
    paint(bytes, 3 * (size_t)WINDOW, (uint64_t)self.index);
    unsigned denied = fault == NOT_ALLOWED ? access_for(kind) : 0;
    struct transport_region *mine = register_bytes(bytes + WINDOW, WINDOW, ALL_ACCESS & ~denied);
    publish(mine);
    struct peer *peer = pair_up();
    if (self.index == 1 && fault == RETIRED_KEY) {
        /* The same memory under a new key must not revive the old one. */
        self.transport->ops->deregister_memory(self.transport, mine);
        struct transport_region *next = register_bytes(bytes + WINDOW, WINDOW, ALL_ACCESS);
        /* A card may give out the very same key at once. */
        if (self.transport->pins && next->key == MINE->key) {
            struct transport_region *same = next;
            next = register_bytes(bytes + WINDOW, WINDOW, ALL_ACCESS);
            self.transport->ops->deregister_memory(self.transport, same);
        }
        CHECK(next->key != MINE->key);
    }
    MEET();
    if (self.index == 0)
        commit_fault(peer, fault, kind, mine);
    WAIT(peer->ended);
    CHECK(peer->status != WEIR_ECLOSED && peer->immediates == 0);
    CHECK(painted(bytes, 3 * (size_t)WINDOW, (uint64_t)self.index));
    int status = try_send(peer, 8, 0);
    CHECK(status != WEIR_OK && status != WEIR_EAGAIN);
}

/* Keeps writes under way until the connection ends, or `limit` of them have been started. */
static void stream_writes(struct peer *peer, const struct transport_region *local, uint64_t limit)
{
    static struct task tasks[STREAM];
    paint(local->address, WINDOW, 1);
    while (!peer->ended && peer->submitted < limit) {
        struct task *task = &tasks[peer->submitted % STREAM];
        *task = task_for(peer, TRANSPORT_WRITE, local, 0, WINDOW);
        start_task(task, 0);
        WAIT(peer->submitted - peer->completed < STREAM);
    }
}

static void check_left_alone(uint8_t *bytes)
{
    memset(bytes, 0, WINDOW);
    uint64_t until = now_ns() + 50 * MILLISECOND;
    WAIT(now_ns() > until);
    CHECK(all_zero(bytes, WINDOW));
}

enum interruption { DEREGISTER, DISCONNECT, DIE };

/* Side 0 writes without pause, and one of the two sides pulls out at a random moment. */
static void interrupted(void)
{
    struct transport_region *mine = new_region(WINDOW, ALL_ACCESS);
    uint8_t *bytes = mine->address;
    publish(mine);
    struct peer *peer = pair_up();
    uint64_t writes = STREAM + 1 + random_below(&self.random, 12);
    int quitter = self.variant & 15, how = self.variant >> 4;
    if (self.index == 0)
        stream_writes(peer, mine, quitter == 0 ? writes : UINT64_MAX);
    else if (quitter == 1)
        WAIT(((volatile uint8_t *)bytes)[WINDOW - 1] != 0);

    if (self.index != quitter) {
        WAIT(peer->ended);
        if (how == DIE)
            CHECK_EQUAL(peer->status, WEIR_EPEER);
    } else if (how == DIE) {
        side_die();
    } else if (how == DISCONNECT) {
        disconnect_from(peer);
    } else {
        self.transport->ops->deregister_memory(self.transport, mine);
    }
    check_left_alone(bytes);
}

static void close_delivers(void)
{
    enum { TOTAL = 200 };
    struct peer *peer = &self.peers[1 - self.index];
    if (self.index == 0) {
        for (connect_to(1); peer->sent < TOTAL;)
            send_message(peer, peer->sent * 40, 0);
        side_close();
        MINE->exiting = true;
        return;
    }
    WAIT_BY(step_serving, peer->ended);
    CHECK_EQUAL(peer->received, TOTAL);
    CHECK_EQUAL(peer->status, WEIR_ECLOSED);
}

/* Side 2 dies on idle connections. The others hear of it, and carry on with each other. */
static void idle_death(void)
{
    for (int i = 0; i < self.count; i++)
        send_message(connect_to(i), 8, 0);
    for (int i = 0; i < self.count; i++)
        WAIT(self.peers[i].received == 1);
    MEET();
    if (self.index == 2)
        side_die();
    struct peer *dead = &self.peers[2], *living = &self.peers[1 - self.index];
    WAIT_BY(step_serving, dead->ended);
    CHECK_EQUAL(dead->status, WEIR_EPEER);
    struct task late = task_for(dead, TRANSPORT_WRITE, NULL, 0, 0);
    start_task(&late, 0);
    disconnect_from(dead);
    CHECK(late.status < 0);
    send_message(living, 8, 0);
    WAIT(living->received == 2);
}

static void death_before_contact(void)
{
    if (self.index == 1)
        side_die();
    WAIT_BY(step_absent, OTHER->exiting);
    usleep(100000);
    struct connection *connection;
    if (self.transport->ops->connect(self.transport, &OTHER->contact, &connection) != WEIR_OK) {
        CHECK(*weir_last_error());
        return;
    }
    struct peer *peer = &self.peers[1];
    peer->connection = connection;
    connection->owner = peer;
    WAIT_BY(step_serving, peer->ended);
}

enum { CLOSES = 1, EXPECTED = 2, LONG_AGO = 4 };

/* Side 1 ends before either has connected. Over a network, only an answer can tell of that. */
static void end_before_contact(void)
{
    const struct transport_ops *ops = self.transport->ops;
    if (!self.transport->is_shm)
        return;
    if (self.index == 0 && self.variant & EXPECTED)
        ops->expect(self.transport, &OTHER->contact);
    MINE->value = (uint64_t)getpid();
    MEET_BY(step_absent);
    if (self.index == 1) {
        if (self.variant & CLOSES)
            side_close();
        side_die();
    }
    WAIT_BY(step_absent, kill((pid_t)OTHER->value, 0) != 0);
    if (self.variant & LONG_AGO)
        ops->tick(self.transport, now_ns() + 10 * SECOND);
    ops->expect(self.transport, &OTHER->contact);
    const bool died = (self.variant & (CLOSES | EXPECTED)) == EXPECTED;
    for (int attempt = 0; attempt < 2; attempt++) {
        struct connection *connection;
        CHECK_EQUAL(ops->connect(self.transport, &OTHER->contact, &connection),
                    died ? WEIR_EPEER : WEIR_ECLOSED);
        CHECK(strstr(weir_last_error(), died                      ? "has died"
                                        : self.variant & EXPECTED ? "has closed"
                                                                  : "had already ended"));
    }
}

const struct scenario ending_scenarios[] = {
    {"refused_write_with_wrong_key", refused, 2, FAULT(WRONG_KEY, TRANSPORT_WRITE)},
    {"refused_read_with_wrong_key", refused, 2, FAULT(WRONG_KEY, TRANSPORT_READ)},
    {"refused_write_with_retired_key", refused, 2, FAULT(RETIRED_KEY, TRANSPORT_WRITE)},
    {"refused_atomic_with_retired_key", refused, 2, FAULT(RETIRED_KEY, TRANSPORT_FETCH_ADD)},
    {"refused_write_before_start", refused, 2, FAULT(BEFORE_START, TRANSPORT_WRITE)},
    {"refused_write_past_end", refused, 2, FAULT(PAST_END, TRANSPORT_WRITE)},
    {"refused_read_past_end", refused, 2, FAULT(PAST_END, TRANSPORT_READ)},
    {"refused_atomic_past_end", refused, 2, FAULT(PAST_END, TRANSPORT_FETCH_ADD)},
    {"refused_write_that_wraps", refused, 2, FAULT(WRAPPING, TRANSPORT_WRITE)},
    {"refused_write_without_right", refused, 2, FAULT(NOT_ALLOWED, TRANSPORT_WRITE)},
    {"refused_read_without_right", refused, 2, FAULT(NOT_ALLOWED, TRANSPORT_READ)},
    {"refused_atomic_without_right", refused, 2, FAULT(NOT_ALLOWED, TRANSPORT_FETCH_ADD)},
    {"deregister_under_writes", interrupted, 2, FAULT(DEREGISTER, 1)},
    {"disconnect_by_the_writer", interrupted, 2, FAULT(DISCONNECT, 0)},
    {"disconnect_by_the_target", interrupted, 2, FAULT(DISCONNECT, 1)},
    {"close_delivers_what_was_sent", close_delivers, 2, 0},
    {"death_of_the_writer", interrupted, 2, FAULT(DIE, 0)},
    {"death_of_the_target", interrupted, 2, FAULT(DIE, 1)},
    {"death_while_idle", idle_death, 3, 0},
    {"death_before_contact", death_before_contact, 2, 0},
    {"death_of_an_expected_peer", end_before_contact, 2, EXPECTED},
    {"death_of_an_expected_peer_is_remembered", end_before_contact, 2, EXPECTED | LONG_AGO},
    {"death_of_a_stranger", end_before_contact, 2, 0},
    {"close_of_an_expected_peer", end_before_contact, 2, CLOSES | EXPECTED},
    {"close_of_an_expected_peer_is_remembered", end_before_contact, 2,
     CLOSES | EXPECTED | LONG_AGO},
    {0},
};
