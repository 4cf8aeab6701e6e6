/* Who gets in, what the others cost, and what happens when descriptors run out. */
#include <arpa/inet.h>
#include <errno.h>
#include <net/ethernet.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/support/seed.h"
#include "tests/tcp/suite.h"

static bool is_readable(int fd)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) > 0;
}

/* Returns the kind of the last greeting before the hang-up, or zero. */
static int await_hangup(int fd)
{
    struct greeting greeting = {0};
    do
        WAIT(is_readable(fd));
    while (recv(fd, &greeting, sizeof greeting, MSG_WAITALL) > 0);
    close(fd);
    return greeting.kind;
}

static void strangers(void)
{
    enum { STRANGERS = 200 };
    int fds[STRANGERS] = {0}, kinds[STRANGERS] = {0};
    reopen((struct tcp_config){.connect_ms = self.index ? 200 : 0});
    for (int i = 0; i < STRANGERS && self.index == 0; i++) {
        struct greeting greeting;
        paint(&greeting, sizeof greeting, random_next(&self.random));
        const size_t lengths[] = {0, sizeof greeting, 10, sizeof greeting, sizeof greeting};
        kinds[i] = i % 5 == 3 ? GREETING_STRANGER : i % 5 == 4 ? GREETING_OTHER_VERSION : 0;
        if (i % 5 > 1) {
            memcpy(greeting.magic, TCP_MAGIC, sizeof greeting.magic);
            greeting.version = TCP_VERSION + (i % 5 == 4);
            greeting.kind = GREETING_HELLO;
        }
        CHECK((fds[i] = call_port(port_of(&OTHER->contact))) >= 0);
        CHECK_EQUAL(send(fds[i], &greeting, lengths[i % 5], MSG_NOSIGNAL), lengths[i % 5]);
    }
    MEET_BY(step_absent);
    pair_up();
    const struct tcp_transport *transport = (struct tcp_transport *)self.transport;
    CHECK(transport->unknown.count < STRANGERS / 5 && !transport->greeted.count);
    for (int i = 0; i < STRANGERS && self.index == 0; i++)
        CHECK_EQUAL(await_hangup(fds[i]), kinds[i]);
    MEET_BY(step_asleep);
}

/* The port is right and the secret is not, as when another job's endpoint has taken the port. */
static void wrong_secret(void)
{
    reopen((struct tcp_config){0});
    if (self.index == 1)
        MINE->contact.identity ^= UINT64_C(1) << random_below(&self.random, 64);
    MEET();
    if (self.index == 0) {
        const struct peer *peer = connect_to(1);
        WAIT(peer->ended);
        CHECK_EQUAL(peer->status, WEIR_EUNREACHABLE);
        CHECK(strstr(last_reason, "127.0.0.1 (another program answers)"));
    }
    MEET();
    CHECK(!self.peers[0].accepted);
}

/* Side 0 records a handshake on the test's own loopback, and says its part again. */
static void recorded_handshake(void)
{
    const int tap = socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK, htons(ETH_P_IP));
    CHECK(tap >= 0);
    MEET();
    struct peer *peer = pair_up();
    if (self.index == 1)
        WAIT(peer->ended);
    disconnect_from(peer);
    MEET();
    if (self.index == 0) {
        struct greeting said[GREETING_WELCOME + 1] = {0};
        char packet[512];
        for (ssize_t length; (length = recv(tap, packet, sizeof packet, 0)) > 0;) {
            for (int i = 0; i < 2; i++)
                CHECK(!memmem(packet, (size_t)length, &self.notices[i].contact.identity, 8));
            const char *found = memmem(packet, (size_t)length, TCP_MAGIC, strlen(TCP_MAGIC));
            const uint8_t kind = found ? (uint8_t)found[offsetof(struct greeting, kind)] : 0;
            if (found && kind < COUNT_OF(said))
                memcpy(&said[kind], found, sizeof *said);
        }
        CHECK(said[GREETING_HELLO].kind && said[GREETING_PROOF].kind &&
              said[GREETING_WELCOME].kind);
        const int fd = call_port(port_of(&OTHER->contact));
        CHECK_EQUAL(write(fd, &said[GREETING_HELLO], sizeof *said), sizeof *said);
        CHECK_EQUAL(write(fd, &said[GREETING_PROOF], sizeof *said), sizeof *said);
        CHECK_EQUAL(await_hangup(fd), GREETING_CHALLENGE);
    }
    MEET();
    CHECK(!peer->accepted);
}

/* Side 2 sends nonsense to side 0, which goes on with side 1. */
static void malformed_frame(void)
{
    const struct tcp_frame frames[] = {{TCP_MESSAGE, TRANSPORT_MAX_PAYLOAD + 1, {{0}}},
                                       {TCP_EMULATION, UINT32_MAX, {{0}}},
                                       {TCP_GOODBYE + 1, 0, {{0}}}};
    reopen((struct tcp_config){0});
    if (self.index == 0) {
        WAIT(self.peers[2].ended);
        CHECK(self.peers[2].status == WEIR_EPEER && strstr(last_reason, "malformed"));
        CHECK_EQUAL(self.peers[2].received, 1);
        send_message(connect_to(1), 8, 0);
    } else if (self.index == 1) {
        WAIT(self.peers[0].received == 1);
    } else {
        struct peer *peer = connect_to(0);
        send_message(peer, 8, 0);
        CHECK_EQUAL(write(inside(peer)->socket.fd, &frames[self.variant], sizeof *frames),
                    sizeof *frames);
        WAIT(peer->ended);
        CHECK_EQUAL(peer->status, WEIR_EPEER);
    }
}

/* Returns a descriptor that holds the last place. */
static int use_up_descriptors(void)
{
    struct rlimit limit;
    int last = -1;
    CHECK_EQUAL(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = 64;
    CHECK_EQUAL(setrlimit(RLIMIT_NOFILE, &limit), 0);
    for (int fd; (fd = dup(STDERR_FILENO)) >= 0;)
        last = fd;
    CHECK(errno == EMFILE && last >= 0);
    return last;
}

static void no_descriptor(void)
{
    reopen((struct tcp_config){0});
    const int last = self.index == self.variant ? use_up_descriptors() : -1;
    MEET();
    if (self.index == 0 && self.variant == 0) {
        struct connection *connection;
        CHECK_EQUAL(self.transport->ops->connect(self.transport, &OTHER->contact, &connection),
                    WEIR_ELIMIT);
        CHECK(strstr(weir_last_error(), "all its 64") && strstr(weir_last_error(), "ulimit -n"));
    } else if (self.index == 0) {
        struct peer *peer = connect_to(1);
        WAIT(peer->ended);
        CHECK(peer->status == WEIR_ELIMIT && strstr(last_reason, "ulimit -n"));
        disconnect_from(peer);
    }
    MEET();
    if (last >= 0)
        close(last);
    MEET();
    pair_up();
}

static void stranger_has_the_last_descriptor(void)
{
    const struct tcp_transport *transport = (struct tcp_transport *)self.transport;
    if (self.index == self.variant) {
        close(use_up_descriptors());
        WAIT(transport->unknown.count == 1);
    } else {
        CHECK(call_port(port_of(&OTHER->contact)) >= 0);
    }
    MEET();
    pair_up();
}

const struct scenario admission_scenarios[] = {
    {"strangers_are_few_and_soon_gone", strangers, 2, 0},
    {"wrong_secret_is_refused", wrong_secret, 2, 0},
    {"recorded_handshake_is_useless", recorded_handshake, 2, 0},
    {"malformed_message_ends_one_connection", malformed_frame, 3, 0},
    {"malformed_piece_ends_one_connection", malformed_frame, 3, 1},
    {"unknown_frame_ends_one_connection", malformed_frame, 3, 2},
    {"no_descriptor_to_call_with", no_descriptor, 2, 0},
    {"no_descriptor_to_answer_with", no_descriptor, 2, 1},
    {"stranger_yields_its_descriptor_to_a_call", stranger_has_the_last_descriptor, 2, 0},
    {"stranger_yields_its_descriptor_to_a_peer", stranger_has_the_last_descriptor, 2, 1},
    {0},
};
