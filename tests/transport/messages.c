/* Connections and messages. */
#include <poll.h>
#include <string.h>

#include "host/base/error.h"
#include "tests/transport/suite.h"

static void every_size(void)
{
    struct peer *peer = pair_up();
    for (size_t length = 0; length < TRANSPORT_MAX_PAYLOAD;
         length += self.light && length > 300 ? 61 : 1)
        send_message(peer, length, 0);
    send_message(peer, TRANSPORT_MAX_PAYLOAD, 0);
    WAIT(peer->received == peer->sent);
}

static void counters_wrap(void)
{
    struct peer *peer = pair_up();
    uint64_t total = self.light ? 3000 : 140000;
    while (peer->sent < total)
        send_message(peer, peer->sent % 997 ? peer->sent % 48 : 5000, 0);
    WAIT(peer->received == total);
}

static void back_pressure(void)
{
    struct peer *peer = pair_up();
    for (int round = 0; round < 3; round++) {
        MEET_BY(step_absent);
        if (self.index == 0) {
            error_describe("untouched");
            int status;
            while ((status = try_send(peer, (size_t)self.variant, 0)) == WEIR_OK)
                CHECK(peer->sent < 1000000);
            CHECK_EQUAL(status, WEIR_EAGAIN);
            CHECK_EQUAL(strcmp(weir_last_error(), "untouched"), 0);
            MINE->value = peer->sent + 1;
        }
        MEET_BY(step_absent);
        if (self.index == 0)
            send_message(peer, (size_t)self.variant, 0);
        else
            WAIT(peer->received == OTHER->value);
        MEET();
    }
}

/* Every side connects to every other at the same moment, and to itself. */
static void all_to_all(void)
{
    enum { EACH = 40 };
    for (int i = 0; i < self.count; i++)
        connect_to(i);
    for (size_t round = 0; round < EACH; round++)
        for (int i = 0; i < self.count; i++)
            send_message(connect_to((self.index + i) % self.count), round * 100, 0);
    for (int i = 0; i < self.count; i++)
        WAIT(self.peers[i].received == EACH);
}

static void connect_does_not_wait(void)
{
    if (self.index == 0)
        connect_to(1);
    MEET_BY(step_absent);
    /* The peer's request is waiting unseen, and this must not make a second connection. */
    struct peer *peer = connect_to(1 - self.index);
    send_message(peer, 8, 0);
    WAIT(peer->received == 1);
}

static void connect_again(void)
{
    for (int round = 0; round < 4; round++) {
        struct peer *peer = pair_up();
        if (self.index != round % 2) {
            WAIT(peer->ended);
            CHECK_EQUAL(peer->status, WEIR_ECLOSED);
        }
        disconnect_from(peer);
        MEET();
    }
}

static uint64_t owed;

static void echo_and_call_out(struct peer *peer)
{
    static struct task task;
    if (peer->received == 1) {
        task = task_for(connect_to(2), TRANSPORT_WRITE, NULL, 0, 0);
        start_task(&task, TRANSPORT_IMMEDIATE);
    }
    owed += try_send(peer, 700, 0) != WEIR_OK;
}

static void handlers_may_call(void)
{
    enum { TOTAL = 300 };
    if (self.index == 0) {
        struct peer *peer = connect_to(1);
        while (peer->sent < TOTAL)
            send_message(peer, 900, 0);
        WAIT(peer->received == TOTAL);
    } else if (self.index == 1) {
        self.on_message = echo_and_call_out;
        WAIT(self.peers[0].received == TOTAL && self.peers[2].completed == 1);
        for (; owed > 0; owed--)
            send_message(&self.peers[0], 700, 0);
    } else {
        WAIT(self.peers[1].immediates == 1);
    }
}

static bool at_rest(void)
{
    struct pollfd wake = {.fd = self.transport->wake_fd, .events = POLLIN};
    self.transport->ops->rearm(self.transport);
    self.polling = true;
    int work = self.transport->ops->poll(self.transport);
    self.polling = false;
    return work == 0 && poll(&wake, 1, 10) == 0;
}

static void comes_to_rest(void)
{
    struct peer *peer = pair_up();
    send_message(peer, 8, TRANSPORT_URGENT);
    WAIT(peer->received == 2);
    WAIT(at_rest());
}

const struct scenario message_scenarios[] = {
    {"messages_of_every_size", every_size, 2, 0},
    {"messages_keep_order_as_counters_wrap", counters_wrap, 2, 0},
    {"messages_small_meet_back_pressure", back_pressure, 2, 8},
    {"messages_large_meet_back_pressure", back_pressure, 2, TRANSPORT_MAX_PAYLOAD},
    {"connect_to_self", all_to_all, 1, 0},
    {"connect_from_both_sides", all_to_all, 2, 0},
    {"connect_many_peers", all_to_all, 8, 0},
    {"connect_does_not_wait", connect_does_not_wait, 2, 0},
    {"connect_again", connect_again, 2, 0},
    {"handlers_may_call", handlers_may_call, 3, 0},
    {"idle_transport_comes_to_rest", comes_to_rest, 2, 0},
    {0},
};
