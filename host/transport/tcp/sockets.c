/* Makes sockets, and asks the kernel about them. */
#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "host/base/random.h"
#include "host/transport/tcp/parts.h"

#ifndef TCP_RTO_MAX_MS
#define TCP_RTO_MAX_MS 44 /* since Linux 6.15 */
#endif

enum { PROBES_PER_TIMEOUT = 8, LONGEST_PROBE_SECONDS = 120 };

union name {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

static union name name_of(const struct in6_addr *address, uint16_t port)
{
    union name name = {.ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    if (is_ipv4(address)) {
        name.ipv4.sin_family = AF_INET;
        name.ipv4.sin_addr.s_addr = address->s6_addr32[3];
    } else {
        name.ipv6.sin6_addr = *address;
    }
    return name;
}

static int bind_to(int fd, const struct in6_addr *address, uint16_t port)
{
    const union name name = name_of(address, port);
    return bind(fd, &name.any, sizeof name);
}

static void set_option(int fd, int level, int option, int value)
{
    setsockopt(fd, level, option, &value, sizeof value);
}

static bool set_congestion(int fd, const char *name)
{
    return !setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, (socklen_t)strlen(name));
}

/*
 * The kernel only keeps asking, often enough that a short outage ends well within the timeout.
 * tcp_socket_host_has_vanished() judges: TCP_USER_TIMEOUT would also end a stopped peer whose
 * window is full. A listener passes these options on.
 */
static int new_socket(const struct tcp_transport *transport, const struct in6_addr *address)
{
    const int fd = socket(is_ipv4(address) ? AF_INET : AF_INET6,
                          SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    const int seconds = (int)smaller(larger(transport->timeout_ns / SECOND / PROBES_PER_TIMEOUT, 1),
                                     LONGEST_PROBE_SECONDS);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, seconds);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, 3 * PROBES_PER_TIMEOUT);
    set_option(fd, IPPROTO_TCP, TCP_RTO_MAX_MS, 1000 * seconds);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    if (transport->congestion[0])
        set_congestion(fd, transport->congestion);
    return fd;
}

/* A stopped process's kernel still answers. Its silence counts only after two questions. */
bool tcp_socket_host_has_vanished(const struct tcp_transport *transport, int fd)
{
    struct tcp_info info = {0};
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}))
        return false;
    return (info.tcpi_retransmits >= 2 || info.tcpi_probes >= 2) &&
           smaller(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) * MILLISECOND >=
               transport->timeout_ns;
}

bool tcp_socket_is_drained(int fd)
{
    int bytes = 0;
    return ioctl(fd, SIOCOUTQ, &bytes) || !bytes;
}

void tcp_socket_address(int fd, bool of_peer, struct in6_addr *address, uint16_t *port)
{
    union name name = {.ipv6 = {0}};
    socklen_t size = sizeof name;
    if (of_peer)
        getpeername(fd, &name.any, &size);
    else
        getsockname(fd, &name.any, &size);
    *address = tcp_address_of(&name.any);
    *port = ntohs(name.ipv6.sin6_port);
}

bool tcp_is_out_of_descriptors(int error)
{
    return error == EMFILE || error == ENFILE;
}

int tcp_descriptor_failure(int error)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (error == EMFILE)
        return FAIL(WEIR_ELIMIT,
                    "this process has used all its %llu file descriptors, and TCP needs one for "
                    "each peer; raise `ulimit -n`",
                    (unsigned long long)limit.rlim_cur);
    return FAIL(error == ENFILE || error == ENOSPC ? WEIR_ELIMIT : WEIR_ESYSTEM,
                "cannot set up a descriptor for TCP: %s; check the system's limits on files and "
                "sockets, and that loopback is up",
                strerror(error));
}

static int give_up(int fd)
{
    const int error = errno;
    close(fd);
    errno = error;
    return -1;
}

static int start_connecting(int fd, const struct in6_addr *address, uint16_t port)
{
    const union name name = name_of(address, port);
    return connect(fd, &name.any, sizeof name) && errno != EINPROGRESS ? give_up(fd) : fd;
}

int tcp_socket_dial(const struct tcp_transport *transport, const struct in6_addr *address,
                    uint16_t port)
{
    const struct in6_addr *source = transport->interfaces.offered.addresses;
    const bool confined = transport->interfaces.confined;
    if (confined && is_ipv4(source) != is_ipv4(address)) {
        errno = EAFNOSUPPORT;
        return -1;
    }
    const int fd = new_socket(transport, address);
    if (fd < 0)
        return -1;
    if (confined) {
        set_option(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
        if (bind_to(fd, source, 0))
            return give_up(fd);
    }
    return start_connecting(fd, address, port);
}

/* TCP's simultaneous open, with one socket for both parties. */
int tcp_socket_to_self(const struct tcp_transport *transport)
{
    struct in6_addr address = tcp_address_from_ipv4(&(uint32_t){htonl(INADDR_LOOPBACK)});
    uint16_t port;
    const int fd = new_socket(transport, &address);
    if (fd < 0)
        return -1;
    if (bind_to(fd, &address, 0))
        return give_up(fd);
    tcp_socket_address(fd, false, &address, &port);
    return start_connecting(fd, &address, port);
}

/*
 * SO_REUSEADDR gets past an earlier job's closed connections, but lets sockets share a port until
 * one of them listens. So a port that was asked for by number is claimed by listening for a moment.
 */
static int bound_socket(const struct tcp_transport *transport, const struct in6_addr *address,
                        uint16_t port)
{
    const int fd = new_socket(transport, address);
    if (fd < 0)
        return -1;
    set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    set_option(fd, IPPROTO_IP, IP_FREEBIND, 1); /* a new IPv6 address is tentative for a while */
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, port != 0);
    if (bind_to(fd, address, port) || (port && listen(fd, 0)))
        return give_up(fd);
    if (port) {
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 0);
        shutdown(fd, SHUT_RD);
    }
    return fd;
}

int tcp_socket_reserve_port(struct tcp_transport *transport, const struct tcp_config *config)
{
    struct route *offered = &transport->interfaces.offered;
    const unsigned first = config->first_port, last = config->last_port ? config->last_port : first;
    if (last < first || (last && !first))
        return FAIL(WEIR_EINVAL,
                    "%u-%u is no range of ports; give --tcp-ports one such as 50000-50100", first,
                    last);
    struct in6_addr address = tcp_address_from_ipv4(&(uint32_t){INADDR_ANY});
    for (unsigned i = 0; i < offered->count; i++)
        if (!is_ipv4(&offered->addresses[i]))
            address = (struct in6_addr)IN6ADDR_ANY_INIT;
    if (transport->interfaces.confined)
        address = offered->addresses[0];

    const unsigned count = last - first + 1, start = (unsigned)(random_word() % count);
    int fd = -1, error = EADDRINUSE;
    for (unsigned i = 0; i < count && (error == EADDRINUSE || error == EACCES); i++) {
        fd = bound_socket(transport, &address, (uint16_t)(first + (start + i) % count));
        error = fd < 0 ? errno : 0;
    }
    if (first && (error == EADDRINUSE || error == EACCES))
        return FAIL(WEIR_ELIMIT,
                    "no TCP port from %u to %u is free (%s); each endpoint on a host needs its "
                    "own, so widen --tcp-ports",
                    first, last, strerror(error));
    if (error)
        return tcp_descriptor_failure(error);
    transport->listener.fd = fd;
    tcp_socket_address(fd, false, &address, &offered->port);
    return WEIR_OK;
}

/*
 * BBR paces at the rate that it has lately seen, which a program's bursts keep low, and its timers
 * interrupt the computing. Any other default is the site's choice for its network.
 */
int tcp_socket_choose_congestion(struct tcp_transport *transport, const char *wanted)
{
    const int fd = transport->listener.fd;
    char usual[TCP_ALGORITHM_SIZE] = "";
    if (!wanted || !*wanted) {
        getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, usual, &(socklen_t){sizeof usual});
        wanted = strncmp(usual, "bbr", 3) != 0 ? ""
                 : set_congestion(fd, "cubic") ? "cubic"
                 : set_congestion(fd, "reno")  ? "reno"
                                               : "";
    } else if (!set_congestion(fd, wanted)) {
        return FAIL(WEIR_EINVAL,
                    "--tcp-congestion: cannot use \"%.32s\": %s; choose one that "
                    "`sysctl net.ipv4.tcp_allowed_congestion_control` lists",
                    wanted, strerror(errno));
    }
    snprintf(transport->congestion, sizeof transport->congestion, "%s", wanted);
    return WEIR_OK;
}

int tcp_socket_listen(struct tcp_transport *transport)
{
    set_option(transport->listener.fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (listen(transport->listener.fd, INT32_MAX))
        return FAIL(WEIR_ESYSTEM, "cannot listen on TCP port %u: %s; choose other ports",
                    transport->interfaces.offered.port, strerror(errno));
    return WEIR_OK;
}
