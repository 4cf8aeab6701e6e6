/* Finding the way to a peer, and the settings that confine it. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "host/base/random.h"
#include "host/transport/tcp/parts.h"
#include "tests/support/seed.h"
#include "tests/tcp/suite.h"

static void check_path(const char *prefix)
{
    const struct peer *peer = pair_up();
    char wanted[INET6_ADDRSTRLEN];
    snprintf(wanted, sizeof wanted, "%s%d", prefix, peer->index + 1);
    CHECK_EQUAL(strcmp(tcp_address_text(&inside(peer)->address).text, wanted), 0);
}

static void add_docker(void)
{
    shell("ip link add name docker0 type bridge && ip address add 172.17.0.1/16 dev docker0 && "
          "ip link set docker0 up");
}

static void add_dead_link(const char *name, const char *prefix)
{
    add_link(name, prefix);
    cut_link(name, prefix, true);
}

enum { IPV4, IPV6, MIXED };

static void past_decoys(void)
{
    static const char *const dead[] = {"10.1.0.", "fd00:1::", "10.1.0."};
    static const char *const live[] = {"10.2.0.", "fd00:2::", "fd00:2::"};
    become_hosts();
    if (self.variant != IPV6)
        add_docker();
    add_dead_link("dead", dead[self.variant]);
    add_link("live", live[self.variant]);
    reopen((struct tcp_config){0});
    check_path(live[self.variant]);
}

/* It fills the contact, which has no room then for the container bridge that comes first. */
static void dense_ipv6(void)
{
    static const char prefix[] = "fd12:3456:789a:bcde:1122:3344:5566:770";
    become_hosts();
    add_docker();
    add_link("live", prefix);
    reopen((struct tcp_config){0});
    check_path(prefix);
}

static void no_path(void)
{
    become_hosts();
    add_docker();
    add_dead_link("dead", "10.1.0.");
    if (self.index == 1)
        shell("ip address add 10.9.0.2/24 dev dead");
    reopen((struct tcp_config){.connect_ms = 300});
    if (self.index == 1)
        return;
    const struct peer *peer = connect_to(1);
    WAIT_BY(step_asleep, peer->ended);
    CHECK_EQUAL(peer->status, WEIR_EUNREACHABLE);
    CHECK(strstr(last_reason, "10.1.0.2 (no answer)") && strstr(last_reason, "10.9.0.2 (Network"));
    CHECK(strstr(last_reason, "--interface") && !strstr(last_reason, "172.17"));
}

static void closed_behind_a_dead_link(void)
{
    become_hosts();
    add_dead_link("dead", "10.1.0.");
    add_link("live", "10.2.0.");
    reopen((struct tcp_config){.connect_ms = 500});
    if (self.index == 1)
        side_close();
    MEET_BY(step_absent);
    if (self.index == 0) {
        const struct peer *peer = connect_to(1);
        WAIT_BY(step_asleep, peer->ended);
        CHECK(peer->status == WEIR_EUNREACHABLE &&
              strstr(last_reason, "10.2.0.2 (Connection refused)"));
        side_close();
    }
    MEET_BY(step_absent);
}

/* Both call, and only side 1's call can get through. */
static void one_way(void)
{
    become_hosts();
    add_link("live", "10.2.0.");
    add_dead_link("dead", "10.1.0.");
    reopen((struct tcp_config){0});
    if (self.index == 1) {
        struct route route = {.port = port_of(&MINE->contact)};
        const struct in6_addr dead = tcp_address_from_ipv4((uint8_t[]){10, 1, 0, 2});
        CHECK(tcp_route_add(&route, &dead));
        tcp_route_pack(&route, MINE->contact.route);
    }
    MEET_BY(step_absent);
    struct peer *peer = connect_to(1 - self.index);
    MEET_BY(step_absent);
    send_message(peer, 8, 0);
    WAIT(peer->received == 1);
}

static void chosen_interface(void)
{
    become_hosts();
    add_link("first", "10.1.0.");
    add_link("second", "10.2.16.");
    reopen((struct tcp_config){.interface = self.index ? "second" : "10.2.0.0/19"});
    CHECK_EQUAL(call_port(port_of(&MINE->contact)), -1);
    check_path("10.2.16.");
}

static int try_open(struct tcp_config config, struct transport **transport)
{
    const struct transport_config common = {random_word(), &checking_handlers, &self};
    return tcp_transport_open(&common, &config, transport);
}

static void bad_settings(void)
{
    static const char *const names[] = {"eth9", "10.0.0.0/8", "127.0.0.0/33", "127.0.0.0/", "%s"};
    struct transport *transport;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        CHECK_EQUAL(try_open((struct tcp_config){.interface = names[i]}, &transport), WEIR_EINVAL);
        CHECK(strstr(weir_last_error(), names[i]) && strstr(weir_last_error(), "lo (127.0.0.1)"));
    }
    CHECK_EQUAL(try_open((struct tcp_config){.first_port = 9, .last_port = 8}, &transport),
                WEIR_EINVAL);
    struct connection *connection;
    const struct transport_contact empty = {.identity = 1};
    CHECK_EQUAL(self.transport->ops->connect(self.transport, &empty, &connection), WEIR_EINVAL);
}

static void range_of_ports(void)
{
    enum { FIRST = 20000, PORTS = 4 };
    struct tcp_config config = {.first_port = FIRST, .last_port = FIRST + PORTS - 1};
    struct transport *transports[PORTS], *extra;
    unsigned taken = 0;
    for (int i = 0; i < PORTS; i++) {
        config.dormant = i % 2;
        CHECK_EQUAL(try_open(config, &transports[i]), WEIR_OK);
        taken |= 1U << (port_of(&transports[i]->contact) - FIRST);
    }
    CHECK_EQUAL(taken, (1 << PORTS) - 1);
    CHECK_EQUAL(try_open(config, &extra), WEIR_ELIMIT);
    CHECK(strstr(weir_last_error(), "20000 to 20003"));
    for (int i = 0; i < PORTS; i++)
        transports[i]->ops->close(transports[i]);
}

/* The next job gets the port, though the kernel still remembers this one's connection. */
static void port_comes_back(void)
{
    for (int round = 0; round < 2; round++) {
        reopen((struct tcp_config){.first_port = (uint16_t)(20010 + self.index)});
        struct peer *peer = pair_up();
        if (self.index == 0)
            WAIT(peer->ended);
        disconnect_from(peer);
        MEET();
    }
}

static void dormant(void)
{
    reopen((struct tcp_config){.dormant = true});
    CHECK_EQUAL(call_port(port_of(&MINE->contact)), -1);
    for (int i = 0; i < 2 && self.index == 1; i++)
        CHECK_EQUAL(self.transport->ops->listen(self.transport), WEIR_OK);
    MEET_BY(step_absent);
    pair_up();
}

/* Pairs call each other with every skew, and each pair must end up with one socket. */
static void crossing_calls(void)
{
    for (uint64_t round = 0; round < 40; round++) {
        reopen((struct tcp_config){0});
        pass_time(step_polling, random_below(&self.random, 200 * MICROSECOND));
        struct peer *peer = connect_to(1 - self.index);
        send_message(peer, 8, 0);
        WAIT(peer->received == 1);
        struct in6_addr address;
        uint16_t port;
        tcp_socket_address(inside(peer)->socket.fd, self.index, &address, &port);
        MINE->value = port;
        MEET();
        CHECK(OTHER->value == port && !peer->ended);
        MEET();
        disconnect_from(peer);
        MEET_BY(step_absent);
    }
}

const struct scenario path_scenarios[] = {
    {"path_past_docker_and_a_dead_link", past_decoys, 2, IPV4},
    {"path_past_a_dead_link_in_ipv6", past_decoys, 2, IPV6},
    {"path_in_ipv6_past_a_dead_ipv4", past_decoys, 2, MIXED},
    {"path_by_a_dense_ipv6_address", dense_ipv6, 2, 0},
    {"path_in_one_direction_only", one_way, 2, 0},
    {"no_path_names_the_addresses", no_path, 2, 0},
    {"closed_peer_with_a_dead_link", closed_behind_a_dead_link, 2, 0},
    {"interface_by_name_or_subnet", chosen_interface, 2, 0},
    {"bad_settings_are_explained", bad_settings, 1, 0},
    {"ports_come_from_their_range", range_of_ports, 1, 0},
    {"port_serves_the_next_job", port_comes_back, 2, 0},
    {"dormant_transport_listens_late", dormant, 2, 0},
    {"crossing_calls_make_one_connection", crossing_calls, 2, 0},
    {0},
};
