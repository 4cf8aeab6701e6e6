/* Outages, loss, vanished hosts, stopped peers, and closing amid traffic. */
#include <linux/filter.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "tests/tcp/suite.h"

#define PREFIX "10.2.0."

enum { SHORT_TIMEOUT_MS = 300, LENGTH = 2 * MIB };

static struct peer *join_hosts(uint32_t timeout_ms, struct transport_region **mine)
{
    become_hosts();
    add_link("wire", PREFIX);
    reopen((struct tcp_config){.timeout_ms = timeout_ms});
    *mine = new_region(2 * (size_t)LENGTH, ALL_ACCESS);
    publish(*mine);
    return pair_up();
}

/* Both sides send messages and write. `midway` comes while all that is under way. */
static void exchange(struct peer *peer, struct transport_region *mine, void (*midway)(void))
{
    struct task task = task_for(peer, TRANSPORT_WRITE, mine, LENGTH, LENGTH);
    const uint32_t round = peer->immediates_sent + 1;
    paint(mine->address, LENGTH, round);
    for (int i = 0; i < 20; i++)
        send_message(peer, 1000, 0);
    start_task(&task, TRANSPORT_IMMEDIATE);
    if (midway)
        midway();
    WAIT_BY(step_serving, task.done && peer->immediates == round);
    CHECK(task.status == WEIR_OK && peer->received == peer->sent);
    CHECK(painted((char *)mine->address + LENGTH, LENGTH, round));
    MEET_BY(step_serving);
}

static void sit_out_the_outage(void)
{
    pass_time(step_asleep, 700 * MILLISECOND);
    cut_link("wire", PREFIX, false);
}

static void outage(void)
{
    struct transport_region *mine;
    struct peer *peer = join_hosts(0, &mine);
    cut_link("wire", PREFIX, true);
    MEET_BY(step_absent);
    exchange(peer, mine, sit_out_the_outage);
}

/* A filter on each socket drops one packet in fifty. */
static void loss(void)
{
    struct transport_region *mine;
    struct peer *peer = join_hosts(0, &mine);
    struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_RANDOM),
                                 BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, UINT32_MAX / 50, 1, 0),
                                 BPF_STMT(BPF_RET | BPF_K, 0),
                                 BPF_STMT(BPF_RET | BPF_K, UINT32_MAX)};
    const struct sock_fprog filter = {COUNT_OF(code), code};
    const int fd = inside(peer)->socket.fd;
    struct tcp_info info;
    shell("ip link set wire gso_max_segs 1");
    CHECK_EQUAL(setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter), 0);
    MEET_BY(step_absent);
    for (int round = 0; round < 5; round++)
        exchange(peer, mine, NULL);
    CHECK_EQUAL(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}), 0);
    MINE->value = info.tcpi_total_retrans;
    MEET();
    CHECK(MINE->value + OTHER->value > 0);
}

/* Side 0 has a write under way, and side 1 is idle. */
static void vanished_host(void)
{
    struct transport_region *mine;
    struct peer *peer = join_hosts(SHORT_TIMEOUT_MS, &mine);
    struct task task = task_for(peer, TRANSPORT_WRITE, mine, 0, LENGTH);
    cut_link("wire", PREFIX, true);
    MEET_BY(step_absent);
    if (self.index == 0)
        start_task(&task, 0);
    WAIT_BY(step_asleep, peer->ended);
    CHECK(peer->status == WEIR_EPEER && strstr(last_reason, "has vanished: " PREFIX));
    CHECK(self.index || task.status == WEIR_EPEER);
}

static void close_to_a_vanished_host(void)
{
    struct transport_region *mine;
    struct peer *peer = join_hosts(SHORT_TIMEOUT_MS, &mine);
    cut_link("wire", PREFIX, true);
    MEET_BY(step_absent);
    send_message(peer, 8, 0);
    CHECK(!self.transport->ops->handed_over(self.transport));
    side_close();
}

static void fill_the_window(struct peer *peer)
{
    for (uint64_t before = UINT64_MAX; before != peer->sent;
         pass_time(step_polling, 20 * MILLISECOND))
        for (before = peer->sent; try_send(peer, 4000, 0) == WEIR_OK;)
            continue;
}

/*
 * Side 1 is stopped for many timeouts with a full window. Side 0 closes meanwhile, with messages
 * unread, and more come to it afterwards. Side 2 ends the pause.
 */
static void stopped_peer(void)
{
    reopen((struct tcp_config){.connect_ms = 100, .timeout_ms = 100});
    struct peer *peer = &self.peers[self.index == 0];
    MINE->slot = (uint32_t)getpid();
    MEET_BY(step_absent);
    if (self.index == 2) {
        WAIT_BY(step_absent, self.notices[0].value);
        pass_time(step_absent, SECOND);
        CHECK_EQUAL(kill((pid_t)self.notices[1].slot, SIGCONT), 0);
    } else if (self.index == 1) {
        send_message(connect_to(0), 8, 0);
        WAIT_BY(step_absent, OTHER->key);
        for (int i = 0; i < 2; i++)
            send_message(peer, 8, 0);
        MINE->key = 1;
        raise(SIGSTOP);
        for (; !peer->ended; step_polling())
            try_send(peer, 8, 0);
        CHECK_EQUAL(peer->status, WEIR_ECLOSED);
        CHECK_EQUAL(peer->received, OTHER->value);
    } else {
        WAIT(peer->received == 1);
        MINE->key = 1;
        WAIT_BY(step_absent, OTHER->key);
        fill_the_window(peer);
        CHECK(!peer->ended && !self.transport->ops->handed_over(self.transport));
        MINE->value = peer->sent;
        side_close();
        MINE->exiting = true;
    }
}

static void absent_at_first_contact(void)
{
    reopen((struct tcp_config){.connect_ms = 200});
    if (self.index == 0) {
        const struct peer *peer = connect_to(1);
        pass_time(step_asleep, 600 * MILLISECOND);
        CHECK(!peer->ended);
    }
    MEET_BY(step_absent);
    pair_up();
}

/* With a variant, side 1 closes when the call is waiting in its backlog. */
static void closed_before_contact(void)
{
    struct peer *peer = &self.peers[1];
    if (self.index == 0 && self.variant) {
        connect_to(1);
        pass_time(step_polling, 10 * MILLISECOND);
    }
    MEET_BY(step_absent);
    if (self.index == 1)
        side_close();
    MEET_BY(step_absent);
    if (self.index == 1) {
        MINE->exiting = true;
        return;
    }
    connect_to(1);
    WAIT_BY(step_asleep, peer->ended);
    CHECK_EQUAL(peer->status, WEIR_EUNREACHABLE);
}

/* Neither reads, and each has more to hand over than the other's socket takes. */
static void both_close_when_full(void)
{
    struct peer *peer = pair_up();
    MEET_BY(step_absent);
    while (try_send(peer, 4000, 0) == WEIR_OK)
        continue;
    MEET_BY(step_absent);
    side_close();
}

static void exit_once_handed_over(void)
{
    enum { TOTAL = 3000 };
    struct peer *peer = pair_up();
    if (self.index == 0) {
        while (peer->sent < TOTAL)
            send_message(peer, 4000, 0);
        WAIT(self.transport->ops->handed_over(self.transport));
        side_die();
    }
    for (; !peer->ended; step_polling())
        try_send(peer, 8, 0);
    CHECK(peer->received == TOTAL && peer->status == WEIR_EPEER);
}

const struct scenario fault_scenarios[] = {
    {"outage_loses_nothing", outage, 2, 0},
    {"loss_of_packets_loses_nothing", loss, 2, 0},
    {"vanished_host_is_reported", vanished_host, 2, 0},
    {"close_ends_when_the_host_has_vanished", close_to_a_vanished_host, 2, 0},
    {"stopped_peer_gets_all_that_was_sent", stopped_peer, 3, 0},
    {"absent_peer_is_waited_for_at_first_contact", absent_at_first_contact, 2, 0},
    {"closed_before_contact", closed_before_contact, 2, 0},
    {"closed_with_a_call_waiting", closed_before_contact, 2, 1},
    {"both_close_when_full", both_close_when_full, 2, 0},
    {"exit_once_handed_over_loses_nothing", exit_once_handed_over, 2, 0},
    {0},
};
