#include "host/report/courier.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/base/base.h"

/* A collector that has answered once is there, and only busy: it is worth a longer wait. */
static const uint64_t PATIENCE_UNHEARD = 200 * MILLISECOND;
static const uint64_t PATIENCE_HEARD = 2 * SECOND;

enum { RESEND_MILLISECONDS = 50 };

socklen_t collector_local_address(struct sockaddr_un *address, const char *name,
                                  enum local_route route)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t start = route == ROUTE_ABSTRACT;
    int length =
        snprintf(address->sun_path + start, sizeof address->sun_path - start, "/tmp/weir-%s", name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static bool take_hexadecimal(char **rest, char *digits, size_t length)
{
    const char *word = strsep(rest, "/");
    if (!word || strspn(word, "0123456789abcdef") != length || word[length])
        return false;
    memcpy(digits, word, length + 1);
    return true;
}

static bool parse_address(const char *text, uint16_t port, union network_address *address)
{
    if (strchr(text, ':')) {
        address->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
        return inet_pton(AF_INET6, text, &address->v6.sin6_addr) == 1;
    }
    address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    return inet_pton(AF_INET, text, &address->v4.sin_addr) == 1;
}

bool courier_start(struct courier *courier, const char *contact, size_t length)
{
    *courier = (struct courier){.sockets = {-1, -1}};
    char copy[1024];
    snprintf(copy, sizeof copy, "%.*s", (int)length, contact);
    char *rest = copy;
    if (!take_hexadecimal(&rest, courier->token, TOKEN_LENGTH) ||
        !take_hexadecimal(&rest, courier->name, COLLECTOR_NAME_LENGTH))
        return false;
    uint16_t port = rest ? (uint16_t)strtoul(strsep(&rest, "/"), NULL, 10) : 0;
    while (rest && courier->address_count < COLLECTOR_ADDRESSES)
        if (!parse_address(strsep(&rest, "/"), port, &courier->addresses[courier->address_count++]))
            return false;
    return true;
}

/* The kernel queues both connection and message, so this does not wait for the collector. */
static bool send_locally(const char *name, enum local_route route, const char *text, size_t length)
{
    struct sockaddr_un address;
    socklen_t size = collector_local_address(&address, name, route);
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connection < 0)
        return false;
    bool sent = connect(connection, (struct sockaddr *)&address, size) == 0 &&
                send(connection, text, length, MSG_NOSIGNAL) == (ssize_t)length;
    close(connection);
    return sent;
}

/* Which address leads to the collector is unknown, so all are tried; it drops the repeats. */
static bool send_datagrams(struct courier *courier, const char *text, size_t length)
{
    bool sent = false;
    for (size_t i = 0; i < courier->address_count; i++) {
        const union network_address *address = &courier->addresses[i];
        int *sender = &courier->sockets[address->any.sa_family == AF_INET6];
        if (*sender < 0)
            *sender = socket(address->any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (*sender >= 0 && sendto(*sender, text, length, 0, &address->any, sizeof *address) > 0)
            sent = true;
    }
    return sent;
}

static bool acknowledges(const struct courier *courier, const char *reply, ssize_t length,
                         bool closed)
{
    char expected[MESSAGE_SIZE];
    return (ssize_t)message_acknowledgement(expected, courier->token, closed) == length &&
           memcmp(reply, expected, (size_t)length) == 0;
}

static bool await_acknowledgement(struct courier *courier, const char *text, size_t length)
{
    uint64_t start = now_ns();
    uint64_t patience = PATIENCE_UNHEARD;
    while (now_ns() - start < patience) {
        struct pollfd waits[] = {{.fd = courier->sockets[0], .events = POLLIN},
                                 {.fd = courier->sockets[1], .events = POLLIN}};
        if (poll(waits, COUNT_OF(waits), RESEND_MILLISECONDS) == 0)
            send_datagrams(courier, text, length);
        for (size_t i = 0; i < COUNT_OF(waits); i++) {
            char reply[128];
            ssize_t size = waits[i].revents ? recv(waits[i].fd, reply, sizeof reply, 0) : 0;
            if (acknowledges(courier, reply, size, true))
                return true;
            if (acknowledges(courier, reply, size, false))
                patience = PATIENCE_HEARD;
        }
    }
    return false;
}

bool courier_deliver(struct courier *courier, const struct event *event)
{
    char text[MESSAGE_SIZE];
    size_t length = message_write(text, courier->token, event);
    if (send_locally(courier->name, ROUTE_ABSTRACT, text, length))
        return true;
    /* A collector that has fallen behind needs its other queues for the closings. */
    if (errno == EAGAIN && event_is_progress(event))
        return false;
    if (send_locally(courier->name, ROUTE_FILE, text, length))
        return true;
    return send_datagrams(courier, text, length) &&
           (!event->closed || await_acknowledgement(courier, text, length));
}

void courier_stop(struct courier *courier)
{
    for (size_t i = 0; i < COUNT_OF(courier->sockets); i++)
        if (courier->sockets[i] >= 0)
            close(courier->sockets[i]);
}
