#include "host/cli/collector.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <poll.h>
#include <search.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/cli/child.h"
#include "host/cli/command.h"
#include "host/report/courier.h"

/* Positions in `waits`. The local listeners come first, by their route. */
enum { WAIT_NETWORK = LOCAL_ROUTES, WAIT_OTHER, WAIT_CONNECTIONS, WAITS = WAIT_CONNECTIONS + 128 };
enum { NETWORK_BUFFER = 8 << 20, DATAGRAM_BURST = 256 };

struct collector {
    struct pollfd waits[WAITS];
    size_t next_evicted;
    char token[TOKEN_LENGTH + 1];
    char name[COLLECTOR_NAME_LENGTH + 1];
    char *contact;
    pid_t sweeper;
    int sweeper_pipe;
    void *endpoints; /* a tree of struct endpoint */
    struct tally tally;
};

/* The network repeats and reorders reports, so each endpoint's state is kept. */
struct endpoint {
    struct {
        uint64_t identity;
        struct origin origin;
    } key;
    uint64_t sequence;
    bool closed;
};

static bool random_digits(char *digits, size_t length)
{
    if (getrandom(digits, length, 0) != (ssize_t)length)
        return false;
    for (size_t i = 0; i < length; i++)
        digits[i] = "0123456789abcdef"[digits[i] & 15];
    return true;
}

static int listen_locally(const char *name, enum local_route route)
{
    struct sockaddr_un address;
    socklen_t size = collector_local_address(&address, name, route);
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener >= 0 && (bind(listener, (struct sockaddr *)&address, size) != 0 ||
                          listen(listener, SOMAXCONN) != 0)) {
        close(listener);
        return -1;
    }
    /* The command may change its user. It is the token that keeps others out. */
    if (listener >= 0 && route == ROUTE_FILE)
        chmod(address.sun_path, 0666);
    return listener;
}

static void remove_socket_file(const struct collector *collector)
{
    struct sockaddr_un address;
    collector_local_address(&address, collector->name, ROUTE_FILE);
    unlink(address.sun_path);
}

/* A process that outlives this one, even after SIGKILL, just long enough to remove the file. */
static void start_sweeper(struct collector *collector)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    collector->sweeper = fork();
    if (collector->sweeper == 0) {
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, NULL);
        setsid();
        close_all_but(ends[0], ends[0]);
        char nothing;
        while (read(ends[0], &nothing, 1) < 0 && errno == EINTR)
            continue;
        remove_socket_file(collector);
        _exit(EXIT_SUCCESS);
    }
    close(ends[0]);
    collector->sweeper_pipe = ends[1];
}

/* Takes IPv4 too when it is of the IPv6 family. */
static int bind_any(sa_family_t family, uint16_t *port)
{
    union network_address address;
    memset(&address, 0, sizeof address);
    address.any.sa_family = family;
    socklen_t size = sizeof address;
    int receiver = socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (receiver < 0)
        return -1;
    if (family == AF_INET6)
        setsockopt(receiver, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    setsockopt(receiver, SOL_SOCKET, SO_RCVBUF, &(int){NETWORK_BUFFER}, sizeof(int));
    if (bind(receiver, &address.any, size) != 0 ||
        getsockname(receiver, &address.any, &size) != 0) {
        close(receiver);
        return -1;
    }
    *port = ntohs(family == AF_INET6 ? address.v6.sin6_port : address.v4.sin_port);
    return receiver;
}

/* Whether another host could use this address, and if so its text. */
static bool routable(const struct ifaddrs *interface, char text[INET6_ADDRSTRLEN])
{
    const union network_address *address = (const void *)interface->ifa_addr;
    if (!address || !(interface->ifa_flags & IFF_UP) || (interface->ifa_flags & IFF_LOOPBACK))
        return false;
    if (address->any.sa_family == AF_INET)
        return inet_ntop(AF_INET, &address->v4.sin_addr, text, INET6_ADDRSTRLEN);
    return address->any.sa_family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr) &&
           inet_ntop(AF_INET6, &address->v6.sin6_addr, text, INET6_ADDRSTRLEN);
}

static void listen_on_network(struct collector *collector)
{
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) != 0)
        return;
    char list[COLLECTOR_ADDRESSES * (INET6_ADDRSTRLEN + 1) + 1] = "";
    size_t count = 0;
    for (struct ifaddrs *at = interfaces; at && count < COLLECTOR_ADDRESSES; at = at->ifa_next) {
        char text[INET6_ADDRSTRLEN];
        if (routable(at, text)) {
            snprintf(list + strlen(list), sizeof list - strlen(list), "/%s", text);
            count++;
        }
    }
    freeifaddrs(interfaces);
    if (count == 0)
        return;
    uint16_t port = 0;
    int receiver = strchr(list, ':') ? bind_any(AF_INET6, &port) : -1;
    if (receiver < 0)
        receiver = bind_any(AF_INET, &port);
    if (receiver < 0) {
        complain("warning: cannot listen for the counters of other hosts: %m");
        return;
    }
    collector->waits[WAIT_NETWORK].fd = receiver;
    char *contact = text_printf("%s/%u%s", collector->contact, port, list);
    free(collector->contact);
    collector->contact = contact;
}

struct collector *collector_open(bool on_network)
{
    struct collector *collector = allocated(calloc(1, sizeof *collector));
    collector->sweeper_pipe = -1;
    for (size_t i = 0; i < WAITS; i++)
        collector->waits[i] = (struct pollfd){.fd = -1, .events = POLLIN};
    if (random_digits(collector->token, TOKEN_LENGTH) &&
        random_digits(collector->name, COLLECTOR_NAME_LENGTH)) {
        start_sweeper(collector);
        for (enum local_route route = 0; route < LOCAL_ROUTES; route++)
            collector->waits[route].fd = listen_locally(collector->name, route);
    }
    if (collector->waits[ROUTE_ABSTRACT].fd < 0 && collector->waits[ROUTE_FILE].fd < 0) {
        complain("cannot open a socket for the job's counters: %m");
        collector_close(collector);
        return NULL;
    }
    collector->contact = text_printf("%s/%s", collector->token, collector->name);
    /* The name is public, unlike the token. */
    snprintf(collector->tally.job.text, JOB_NAME_SIZE, "%s", collector->name);
    if (on_network)
        listen_on_network(collector);
    return collector;
}

const char *collector_contact(const struct collector *collector)
{
    return collector->contact;
}

struct tally *collector_tally(struct collector *collector)
{
    return &collector->tally;
}

static int compare_endpoints(const void *a, const void *b)
{
    return memcmp(a, b, sizeof((struct endpoint){0}.key));
}

static void apply(struct collector *collector, const struct event *event)
{
    if (!tally_apply(&collector->tally, event))
        complain("out of memory: the counters of process %d are lost", event->origin.pid);
}

static void record(struct collector *collector, const struct event *event)
{
    struct endpoint *fresh = allocated(calloc(1, sizeof *fresh));
    fresh->key.identity = event->identity;
    fresh->key.origin = event->origin;
    struct endpoint *endpoint =
        *(struct endpoint **)allocated(tsearch(fresh, &collector->endpoints, compare_endpoints));
    if (endpoint == fresh)
        apply(collector, &(struct event){.identity = event->identity,
                                         .origin = event->origin,
                                         .size = event->size,
                                         .adapter = event->adapter});
    else
        free(fresh);
    if (!endpoint->closed && (event->closed || event->sequence > endpoint->sequence)) {
        endpoint->closed = event->closed;
        endpoint->sequence = event->sequence;
        apply(collector, event);
    }
}

/* Takes one message, and acknowledges a good one if `answer`. False if there was none. */
static bool receive(struct collector *collector, int source, bool answer)
{
    char text[MESSAGE_SIZE];
    union network_address sender;
    socklen_t size = sizeof sender;
    ssize_t length = recvfrom(source, text, sizeof text - 1, 0, &sender.any, &size);
    if (length < 0)
        return false;
    text[length] = '\0';
    struct event event;
    if (message_read(text, collector->token, &event)) {
        record(collector, &event);
        if (answer && !event_is_progress(&event))
            sendto(source, text, message_acknowledgement(text, collector->token, event.closed), 0,
                   &sender.any, size);
    }
    return true;
}

/* Keeps a connection whose message has yet to come. Silent ones give way to new ones. */
static void keep_waiting(struct collector *collector, int connection)
{
    size_t position = WAIT_CONNECTIONS;
    while (position < WAITS && collector->waits[position].fd >= 0)
        position++;
    if (position == WAITS) {
        position = WAIT_CONNECTIONS + collector->next_evicted++ % (WAITS - WAIT_CONNECTIONS);
        receive(collector, collector->waits[position].fd, false);
        close(collector->waits[position].fd);
    }
    collector->waits[position] = (struct pollfd){.fd = connection, .events = POLLIN};
}

static void accept_connection(struct collector *collector, int listener)
{
    int connection = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (connection < 0)
        return;
    if (receive(collector, connection, false))
        close(connection);
    else
        keep_waiting(collector, connection);
}

bool collector_serve(struct collector *collector, int other, int milliseconds)
{
    struct pollfd *waits = collector->waits;
    waits[WAIT_OTHER].fd = other;
    /* poll() refuses more entries than `ulimit -n` allows. */
    nfds_t count = WAITS;
    while (count > WAIT_CONNECTIONS && waits[count - 1].fd < 0)
        count--;
    int ready = poll(waits, count, milliseconds);
    waits[WAIT_OTHER].fd = -1;
    if (ready <= 0)
        return false;
    for (size_t i = WAIT_CONNECTIONS; i < count; i++) {
        if (waits[i].revents) {
            receive(collector, waits[i].fd, false);
            close(waits[i].fd);
            waits[i].fd = -1;
        }
    }
    for (size_t route = 0; route < LOCAL_ROUTES; route++)
        if (waits[route].revents)
            accept_connection(collector, waits[route].fd);
    for (int i = 0; waits[WAIT_NETWORK].revents && i < DATAGRAM_BURST; i++)
        if (!receive(collector, waits[WAIT_NETWORK].fd, true))
            break;
    return true;
}

void collector_drain(struct collector *collector)
{
    uint64_t deadline = now_ns() + 2 * SECOND;
    while (collector_serve(collector, -1, 0) && now_ns() < deadline)
        continue;
}

void collector_close(struct collector *collector)
{
    if (collector->waits[ROUTE_FILE].fd >= 0)
        remove_socket_file(collector);
    for (size_t i = 0; i < WAITS; i++)
        if (collector->waits[i].fd >= 0)
            close(collector->waits[i].fd);
    if (collector->sweeper > 0) {
        kill(collector->sweeper, SIGKILL);
        waitpid(collector->sweeper, NULL, 0);
    }
    if (collector->sweeper_pipe >= 0)
        close(collector->sweeper_pipe);
    tdestroy(collector->endpoints, free);
    tally_clear(&collector->tally);
    free(collector->contact);
    free(collector);
}
