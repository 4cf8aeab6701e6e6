/* TCP as a program meets it, through two endpoints in a network namespace of their own. */
#include <linux/if_ether.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "host/base/base.h"
#include "host/core/endpoint.h"

enum { LARGE = 1 << 20, SMALL = 100 };

static weir_endpoint *ends[2];
static weir_peer peers[2];
static char out[LARGE], in[LARGE];

static int open_end(int side, const char *settings)
{
    return weir_open(&(struct weir_options){sizeof(struct weir_options), 0, settings}, &ends[side]);
}

static void open_pair(const char *first, const char *second)
{
    char address[WEIR_ADDRESS_SIZE];
    assert_int_equal(open_end(0, first), WEIR_OK);
    assert_int_equal(open_end(1, second), WEIR_OK);
    for (int side = 0; side < 2; side++) {
        assert_int_equal(weir_address(ends[!side], address), WEIR_OK);
        assert_int_equal(weir_peer_add(ends[side], address, &peers[side]), WEIR_OK);
    }
}

static int close_pair(void **state)
{
    (void)state;
    for (int side = 0; side < 2; side++) {
        if (ends[side])
            weir_close(ends[side]);
        ends[side] = NULL;
    }
    return 0;
}

static void complete(int side)
{
    struct weir_completion completion = {.size = sizeof completion};
    while (!weir_poll(ends[side], &completion, 1))
        sched_yield();
    assert_int_equal(completion.status, WEIR_OK);
}

static void pass(int from, size_t length)
{
    static char small[SMALL];
    assert_int_equal(weir_receive(ends[!from], peers[!from], small, length, 0, 0, 0, NULL),
                     WEIR_OK);
    assert_int_equal(weir_send(ends[from], peers[from], out, length, 0, 0, 0, NULL), WEIR_OK);
    complete(from);
    complete(!from);
}

static uint64_t counter(int side, const char *name)
{
    uint64_t value = 0;
    assert_int_equal(weir_counter(ends[side], name, &value), WEIR_OK);
    return value;
}

static void secrets_stay_off_the_wire(void **state)
{
    static char packet[1 << 16];
    const int tap = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK, htons(ETH_P_ALL));
    bool payload_seen = false;
    (void)state;
    assert_true(tap >= 0);
    open_pair("transport=tcp", "transport=tcp");
    strcpy(out, "in the clear");
    pass(0, SMALL);
    pass(1, SMALL);
    for (ssize_t length; (length = recv(tap, packet, sizeof packet, 0)) > 0;) {
        payload_seen |= memmem(packet, (size_t)length, out, strlen(out)) != NULL;
        for (int side = 0; side < 2; side++)
            assert_null(memmem(packet, (size_t)length,
                               &ends[side]->messenger.worker.address.identity, sizeof(uint64_t)));
    }
    assert_true(payload_seen);
    close(tap);
}

/* The receiver makes no call from its last message until the send is over. */
static void a_published_receive_needs_no_handshake(void **state)
{
    (void)state;
    open_pair("transport=tcp", "transport=tcp");
    pass(0, SMALL);
    memset(out, 7, LARGE);
    assert_int_equal(weir_receive(ends[1], peers[1], in, LARGE, 1, 0, 0, NULL), WEIR_OK);
    pass(1, SMALL);
    assert_int_equal(weir_send(ends[0], peers[0], out, LARGE, 1, 0, 0, NULL), WEIR_OK);
    complete(0);
    complete(1);
    assert_memory_equal(in, out, LARGE);
    assert_int_equal(counter(1, "matched_tuple"), 1);
    assert_int_equal(counter(0, "sent_rendezvous") + counter(0, "staged_bytes"), 0);
    assert_in_range(counter(0, "tcp_bytes"), LARGE, LARGE + 1000);
}

static void unused_adverts_grow_rare(void **state)
{
    enum { ROUNDS = 200, ADVERT_BYTES = 64 };
    (void)state;
    open_pair("transport=tcp", "transport=tcp");
    for (int round = 0; round < ROUNDS; round++) {
        assert_int_equal(weir_receive(ends[1], peers[1], in, LARGE, 0, 0, 0, NULL), WEIR_OK);
        assert_int_equal(weir_send(ends[0], peers[0], out, SMALL, 0, 0, 0, NULL), WEIR_OK);
        complete(0);
        complete(1);
    }
    assert_in_range(counter(1, "tcp_bytes"), 8 * ADVERT_BYTES, ROUNDS * ADVERT_BYTES / 4);
}

/* Of this process's TCP sockets in this state, those whose congestion control starts so. */
static int count_sockets(int state, const char *congestion)
{
    int count = 0;
    for (int fd = 0; fd < 1024; fd++) {
        struct tcp_info info;
        char name[16] = "";
        count += !getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) &&
                 !getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, &(socklen_t){sizeof name}) &&
                 info.tcpi_state == state && !strncmp(name, congestion, strlen(congestion));
    }
    return count;
}

static void neighbours_leave_it_dormant(void **state)
{
    open_pair("", "");
    pass(0, SMALL);
    assert_int_equal(count_sockets(TCP_LISTEN, ""), 0);
    assert_int_equal(counter(0, "tcp_bytes"), 0);
    assert_int_equal(weir_listen(ends[0]) | weir_listen(ends[0]), WEIR_OK);
    assert_int_equal(count_sockets(TCP_LISTEN, ""), 1);
    close_pair(state);
    open_pair("", "tcp_listen=always");
    assert_int_equal(count_sockets(TCP_LISTEN, ""), 1);
}

static void count_notices(void *count, int level, const char *text)
{
    *(int *)count += level == WEIR_LOG_WARNING && strstr(text, "the card cxi0");
}

static void a_faster_card_is_mentioned_once(void **state)
{
    static int notices;
    assert_int_equal(mount("none", "/sys/class", "tmpfs", 0, NULL), 0);
    assert_int_equal(mkdir("/sys/class/cxi", 0700) | mkdir("/sys/class/cxi/cxi0", 0700), 0);
    weir_set_log(count_notices, &notices);
    open_pair("", "");
    assert_int_equal(notices, 0);
    for (int i = 0; i < 2; i++) {
        close_pair(state);
        open_pair("", "transport=tcp");
        pass(0, SMALL);
        assert_int_equal(notices, 1);
    }
    assert_int_equal(umount("/sys/class"), 0);
}

static void the_chosen_congestion_control_holds_at_both_ends(void **state)
{
    open_pair("transport=tcp", "transport=tcp");
    pass(0, SMALL);
    assert_int_equal(count_sockets(TCP_ESTABLISHED, "bbr"), 0);
    close_pair(state);
    open_pair("transport=tcp,tcp_congestion=reno", "transport=tcp,tcp_congestion=reno");
    pass(0, SMALL);
    assert_int_equal(count_sockets(TCP_ESTABLISHED, "reno"), 2);
}

static void bad_settings_name_their_remedy(void **state)
{
    static const char *const cases[][2] = {
        {"interface=nowhere", "one of lo (127.0.0.1)"},
        {"tcp_ports=9-3", "such as 50000-50100"},
        {"tcp_congestion=unknown", "tcp_allowed_congestion_control"},
        {"transport=tcp,engine=dpu", "drop --engine dpu or --transport tcp"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(open_end(0, cases[i][0]), WEIR_EINVAL);
        assert_non_null(strstr(weir_last_error(), cases[i][1]));
    }
}

#define TEST(name) cmocka_unit_test_teardown(name, close_pair)

int main(void)
{
    static const struct CMUnitTest tests[] = {
        TEST(secrets_stay_off_the_wire),
        TEST(a_published_receive_needs_no_handshake),
        TEST(unused_adverts_grow_rare),
        TEST(neighbours_leave_it_dormant),
        TEST(a_faster_card_is_mentioned_once),
        TEST(the_chosen_congestion_control_holds_at_both_ends),
        TEST(bad_settings_name_their_remedy),
    };
    /* NOLINTNEXTLINE(cert-env33-c) */
    if (unshare(CLONE_NEWNET | CLONE_NEWNS) ||
        system("mount --make-rprivate / && ip link set lo up")) {
        puts("LIMIT: this machine allows no network namespace");
        return 77;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
