/* When frames leave, who is woken, and what many peers cost. */
#include <malloc.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "host/base/random.h"
#include "tests/tcp/suite.h"

static void lone_message(void)
{
    struct peer *peer = pair_up();
    for (uint64_t round = 1; round <= 10; round++) {
        if (self.index == 0) {
            step_absent();
            CHECK_EQUAL(try_send(peer, 8, 0), WEIR_OK);
        } else {
            WAIT(peer->received == 1 + round);
        }
        MEET_BY(step_absent);
    }
}

/* After the burst, the sender makes no call unless wake_fd asks for one. */
static void burst(void)
{
    enum { TOTAL = 1000 };
    static uint64_t bytes;
    reopen((struct tcp_config){.sent_bytes = &bytes});
    struct peer *peer = pair_up();
    if (self.index == 1) {
        WAIT(peer->received == 1 + TOTAL);
        MEET();
        return;
    }
    uint64_t writes = 0;
    for (uint64_t before = bytes; peer->sent <= TOTAL; before = bytes) {
        const uint64_t pattern = ~(peer->sent << 16 | 1);
        const struct transport_header header = {{peer->sent++, UINT64_MAX, pattern}};
        CHECK_EQUAL(self.transport->ops->send(peer->connection, &header, NULL, 0, 0), WEIR_OK);
        writes += bytes != before;
    }
    CHECK(writes < TOTAL / 4);
    MEET_BY(step_asleep);
    CHECK_EQUAL(bytes, (1 + TOTAL) * sizeof(struct tcp_frame));
}

static void *rearm(void *unused)
{
    self.transport->ops->rearm(self.transport);
    return unused;
}

static bool is_readable(int fd, int wait_ms)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, wait_ms) > 0;
}

/* Another thread has armed wake_fd. A round counts only if this one was not held up in it. */
static void sleeper_is_spared(void)
{
    struct peer *peer = connect_to(0);
    for (int timely = 0; timely < 20;) {
        pthread_t thread;
        CHECK(!pthread_create(&thread, NULL, rearm, NULL) && !pthread_join(thread, NULL));
        send_message(peer, 8, 0);
        const uint64_t start = now_ns();
        WAIT(peer->received == peer->sent);
        send_message(peer, 8, 0);
        CHECK(is_readable(inside(peer)->socket.fd, -1));
        const bool woken = is_readable(self.transport->wake_fd, 0);
        if (now_ns() - start < TRANSPORT_PATIENCE_NS / 2) {
            CHECK(!woken);
            timely++;
        }
        CHECK(is_readable(self.transport->wake_fd, -1));
        WAIT(peer->received == peer->sent);
    }
}

static void unmapped_memory(void)
{
    enum { LENGTH = 4 * MIB };
    const enum transport_kind kind = self.variant & 1;
    struct transport_region *mine = new_region(LENGTH, ALL_ACCESS);
    publish(mine);
    const bool at_fault = self.index == self.variant >> 1;
    if (at_fault)
        CHECK_EQUAL(
            mprotect((char *)mine->address + LENGTH / 3 / 65536 * 65536 + 65536, 65536, PROT_NONE),
            0);
    struct peer *peer = pair_up();
    struct task task = task_for(peer, kind, mine, 0, LENGTH);
    if (self.index == 0)
        start_task(&task, TRANSPORT_IMMEDIATE);
    WAIT(peer->ended);
    CHECK_EQUAL(peer->status, at_fault ? WEIR_EACCESS : WEIR_EPEER);
    CHECK(self.index || task.status < 0);
}

/* The target takes its memory back while the socket is full, in the middle of a frame. */
static void deregister_under_a_read(void)
{
    enum { LENGTH = 32 * MIB };
    struct transport_region *mine = new_region(LENGTH, ALL_ACCESS);
    publish(mine);
    struct peer *peer = pair_up();
    struct task task = task_for(peer, TRANSPORT_READ, mine, 0, LENGTH);
    if (self.index == 0) {
        start_task(&task, 0);
    } else {
        void *bytes = mine->address;
        WAIT(inside(peer)->outbox.blocked && inside(peer)->outbox.borrowed);
        self.transport->ops->deregister_memory(self.transport, mine);
        CHECK_EQUAL(munmap(bytes, LENGTH), 0);
        send_message(peer, 100, 0);
    }
    MEET_BY(step_absent);
    WAIT(peer->ended);
    CHECK(peer->status == WEIR_EACCESS && peer->received == 2 - (uint64_t)self.index);
}

static void refuse_fill(struct transport_slot *slot, const struct transport_header *header,
                        size_t length)
{
    (void)slot;
    (void)header;
    CHECK_EQUAL(length, SIZE_MAX);
}

enum wrong_fill { STALE_SLOT, TOO_LONG, ELSEWHERE };

static void wrong_fill(void)
{
    enum { LENGTH = 5000 };
    const struct transport_ops *ops = self.transport->ops;
    struct transport_region *mine = new_region(2 * (size_t)LENGTH, ALL_ACCESS);
    struct transport_slot *slot;
    publish(mine);
    self.on_filled = refuse_fill;
    struct peer *peer = pair_up();
    CHECK_EQUAL(ops->open_slot(peer->connection, mine, mine->address, LENGTH, &slot), WEIR_OK);
    MINE->slot = slot->name;
    if (self.variant == STALE_SLOT) {
        ops->close_slot(self.transport, slot);
        CHECK_EQUAL(ops->open_slot(peer->connection, mine, mine->address, LENGTH, &slot), WEIR_OK);
    }
    MEET();
    struct task task = task_for(peer, TRANSPORT_FILL, mine, self.variant == ELSEWHERE,
                                LENGTH + (self.variant == TOO_LONG));
    task.operation.slot = OTHER->slot;
    if (self.index == 0)
        start_task(&task, 0);
    WAIT(peer->ended);
    CHECK_EQUAL(peer->status, WEIR_EACCESS);
}

static void pieces_share_a_write(void)
{
    static const char piece[4096];
    static uint64_t bytes;
    reopen((struct tcp_config){.sent_bytes = &bytes});
    struct peer *peer = pair_up();
    MEET_BY(step_absent);
    const uint64_t before = bytes;
    for (int left = 5; left-- > 0;) {
        CHECK_EQUAL(bytes, before);
        CHECK_EQUAL(self.transport->ops->send(peer->connection, &(struct transport_header){{0}},
                                              piece, sizeof piece, left ? TRANSPORT_MORE : 0),
                    WEIR_OK);
    }
    CHECK_EQUAL(bytes - before, 5 * (sizeof(struct tcp_frame) + sizeof piece));
    side_close();
}

static unsigned accepted, heard;

static void count_peer(void *context, struct connection *connection)
{
    (void)context;
    (void)connection;
    accepted++;
}

static void echo(void *context, struct connection *connection,
                 const struct transport_header *header, const void *payload, size_t length)
{
    heard++;
    if (context)
        CHECK_EQUAL(connection->transport->ops->send(connection, header, payload, length, 0), 0);
}

static void ignore_end(void *context, struct connection *connection, int status, const char *reason)
{
    (void)context;
    (void)connection;
    (void)reason;
    CHECK_EQUAL(status, WEIR_ECLOSED);
}

/* The quickest of many tries, so that a busy machine does not matter. Each asks the kernel. */
static uint64_t idle_poll_ns(void)
{
    uint64_t best = UINT64_MAX;
    for (int i = 0; i < 5000; i++) {
        ((struct tcp_transport *)self.transport)->must_look = true;
        const uint64_t start = now_ns();
        self.transport->ops->poll(self.transport);
        best = smaller(best, now_ns() - start);
    }
    return best;
}

/* Side 1 holds all the peers, and each has exchanged a large message with side 0. */
static void many_peers(void)
{
    enum { MOST = 1000, DESCRIPTORS_EACH = 6 };
    static const struct transport_handlers handlers = {
        .accepted = count_peer, .message = echo, .ended = ignore_end};
    static struct transport *peers[MOST];
    static const char payload[TRANSPORT_MAX_PAYLOAD];
    struct rlimit limit;
    CHECK_EQUAL(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = limit.rlim_max;
    CHECK_EQUAL(setrlimit(RLIMIT_NOFILE, &limit), 0);
    const unsigned count = (unsigned)smaller(MOST, limit.rlim_cur / DESCRIPTORS_EACH);
    if (self.index == 0) {
        side_close();
        const struct transport_config config = {random_word(), &handlers, &self};
        CHECK_EQUAL(tcp_transport_open(&config, &(struct tcp_config){0}, &self.transport), WEIR_OK);
        MINE->contact = self.transport->contact;
        const size_t before = mallinfo2().uordblks;
        MEET();
        WAIT(heard >= 1);
        const uint64_t with_one = idle_poll_ns();
        MEET();
        WAIT_BY(step_serving, heard == count);
        CHECK_EQUAL(accepted, count);
        CHECK(mallinfo2().uordblks - before < (size_t)count * 16 * KIB);
        CHECK(idle_poll_ns() < 3 * with_one);
        MEET();
        side_close();
        MEET_BY(step_absent);
        return;
    }
    MEET();
    for (unsigned i = 0; i < count; i++) {
        struct connection *connection;
        const struct transport_config config = {random_word(), &handlers, NULL};
        CHECK_EQUAL(tcp_transport_open(&config, &(struct tcp_config){.dormant = true}, &peers[i]),
                    0);
        const struct transport_ops *ops = peers[i]->ops;
        CHECK_EQUAL(ops->connect(peers[i], &OTHER->contact, &connection), WEIR_OK);
        for (bool sent = false; heard <= i; ops->poll(peers[i])) {
            sent = sent || !ops->send(connection, &(struct transport_header){{0}}, payload,
                                      sizeof payload, 0);
            is_readable(peers[i]->wake_fd, 1);
            ops->rearm(peers[i]);
        }
        if (i == 0)
            MEET();
    }
    MEET_BY(step_absent);
    MEET_BY(step_absent);
    for (unsigned i = 0; i < count; i++)
        peers[i]->ops->close(peers[i]);
    side_close();
}

const struct scenario traffic_scenarios[] = {
    {"lone_message_leaves_at_once", lone_message, 2, 0},
    {"burst_shares_writes_and_leaves_by_itself", burst, 2, 0},
    {"sleeper_is_spared_while_another_polls", sleeper_is_spared, 1, 0},
    {"write_from_unmapped_memory", unmapped_memory, 2, TRANSPORT_WRITE},
    {"write_to_unmapped_memory", unmapped_memory, 2, 2 | TRANSPORT_WRITE},
    {"read_to_unmapped_memory", unmapped_memory, 2, TRANSPORT_READ},
    {"read_from_unmapped_memory", unmapped_memory, 2, 2 | TRANSPORT_READ},
    {"deregister_under_a_read", deregister_under_a_read, 2, 0},
    {"fill_of_a_stale_slot", wrong_fill, 2, STALE_SLOT},
    {"fill_beyond_a_slot", wrong_fill, 2, TOO_LONG},
    {"fill_beside_a_slot", wrong_fill, 2, ELSEWHERE},
    {"pieces_share_a_write", pieces_share_a_write, 2, 0},
    {"thousand_idle_peers_cost_little", many_peers, 2, 0},
    {0},
};
