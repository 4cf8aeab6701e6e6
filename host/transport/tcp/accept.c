/*
 * Admits callers that know the secret. Until then a caller holds a descriptor and a few hundred
 * bytes, for a limited time, and only so many may wait. A real peer that is dropped calls again.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/transport/tcp/parts.h"

enum { ACCEPTS_PER_POLL = 16, MAX_UNKNOWN = 32, MAX_GREETED = 4096 };

static void enqueue(struct tcp_transport *transport, struct callers *callers, unsigned most,
                    struct caller *caller)
{
    if (callers->count == most)
        tcp_caller_drop(transport, TAILQ_FIRST(&callers->queue));
    TAILQ_INSERT_TAIL(&callers->queue, caller, link);
    callers->count++;
}

static bool take_hello(struct tcp_transport *transport, struct caller *caller)
{
    struct handshake *handshake = &caller->handshake;
    if (!tcp_handshake_verify(handshake, GREETING_HELLO)) {
        tcp_handshake_send(handshake, handshake->incoming.version == TCP_VERSION
                                          ? GREETING_STRANGER
                                          : GREETING_OTHER_VERSION);
        return false;
    }
    TAILQ_REMOVE(&transport->unknown.queue, caller, link);
    transport->unknown.count--;
    caller->greeted = true;
    enqueue(transport, &transport->greeted, MAX_GREETED, caller);
    return !tcp_handshake_send(handshake, GREETING_CHALLENGE);
}

/* When both sides have committed to a call of their own, that of the lower identity stands. */
static bool gives_way(const struct tcp_connection *connection)
{
    return connection->dial &&
           (!tcp_dial_has_committed(connection->dial) ||
            connection->base.identity < connection->base.transport->contact.identity);
}

static void admit(struct tcp_transport *transport, struct handshake *handshake)
{
    const uint64_t identity =
        le64toh(tcp_handshake_seal(handshake, handshake->transcript.sealed_identity));
    if (!identity || identity == transport->base.contact.identity)
        return;
    struct tcp_connection *connection = tcp_connection_find(transport, identity);
    const bool is_new = !connection;
    if (is_new ? !(connection = tcp_connection_create(transport, identity))
               : !gives_way(connection)) {
        tcp_handshake_send(handshake, GREETING_LATER);
        return;
    }
    /* If this fails, reading tells whether the peer said goodbye. */
    tcp_handshake_send(handshake, GREETING_WELCOME);
    tcp_dial_stop(connection);
    tcp_connection_open(connection, &handshake->socket);
    if (is_new)
        transport->handlers->accepted(transport->context, &connection->base);
}

void tcp_accept_event(struct tcp_transport *transport, struct watched *socket)
{
    struct caller *caller = CONTAINER_OF(socket, struct caller, handshake.socket);
    const int error = tcp_handshake_receive(&caller->handshake);
    if (error == EAGAIN || (!error && !caller->greeted && take_hello(transport, caller)))
        return;
    if (!error && caller->greeted && tcp_handshake_verify(&caller->handshake, GREETING_PROOF))
        admit(transport, &caller->handshake);
    tcp_caller_drop(transport, caller);
}

static void add_caller(struct tcp_transport *transport, int fd, uint64_t now)
{
    struct caller *caller = calloc(1, sizeof *caller);
    if (!caller) {
        close(fd);
        return;
    }
    struct handshake *handshake = &caller->handshake;
    uint16_t port;
    handshake->socket = (struct watched){fd, ROLE_CALLER, 0};
    handshake->secret = transport->base.contact.identity;
    tcp_socket_address(fd, false, &handshake->transcript.listener, &port);
    handshake->transcript.port = htole64(port);
    caller->deadline = now + transport->connect_ns;
    enqueue(transport, &transport->unknown, MAX_UNKNOWN, caller);
    tcp_events_run_timers_soon(transport);
    if (tcp_events_add(transport, &handshake->socket, EPOLLIN))
        tcp_accept_event(transport, &handshake->socket);
    else
        tcp_caller_drop(transport, caller);
}

static int accept_one(const struct tcp_transport *transport)
{
    return accept4(transport->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

static void keep_a_reserve(struct tcp_transport *transport)
{
    if (transport->reserve_fd < 0)
        transport->reserve_fd = fcntl(transport->events.timer, F_DUPFD_CLOEXEC, 0);
}

/* Left in the backlog, the caller would wait for ever. Returns false if it has to stay there. */
static bool turn_away(struct tcp_transport *transport, int error)
{
    if (transport->reserve_fd < 0)
        return false;
    close(transport->reserve_fd);
    transport->reserve_fd = -1;
    struct handshake handshake = {.socket.fd = accept_one(transport)};
    const bool found = handshake.socket.fd >= 0;
    if (found) {
        tcp_handshake_send(&handshake, GREETING_FULL);
        close(handshake.socket.fd);
    }
    keep_a_reserve(transport);
    if (found && !transport->warned_of_limit) {
        transport->warned_of_limit = true;
        tcp_descriptor_failure(error);
        log_line(WEIR_LOG_WARNING, "turned a connection away: %s", weir_last_error());
    }
    return found;
}

void tcp_accept_callers(struct tcp_transport *transport, uint64_t now)
{
    for (int i = 0; i < ACCEPTS_PER_POLL; i++) {
        const int fd = accept_one(transport), error = errno;
        if (fd >= 0) {
            add_caller(transport, fd, now);
            continue;
        }
        /* accept() wants a free descriptor even if nobody calls. Only the first one surely does. */
        if (error == EAGAIN || i > 0)
            return;
        if (tcp_is_out_of_descriptors(error) &&
            (tcp_caller_evict(transport) || turn_away(transport, error)))
            return;
        /* The listener stays readable, so do not spin on it. */
        tcp_events_change(transport, &transport->listener, 0);
        tcp_events_run_timers_soon(transport);
        return;
    }
}

/* Returns the deadline of the next. */
static uint64_t drop_callers(struct tcp_transport *transport, uint64_t due)
{
    struct callers *const lists[] = {&transport->unknown, &transport->greeted};
    uint64_t deadline = UINT64_MAX;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        struct caller *caller = TAILQ_FIRST(&lists[i]->queue);
        for (struct caller *next; caller && caller->deadline <= due; caller = next) {
            next = TAILQ_NEXT(caller, link);
            tcp_caller_drop(transport, caller);
        }
        if (caller)
            deadline = smaller(deadline, caller->deadline);
    }
    return deadline;
}

uint64_t tcp_accept_run_timers(struct tcp_transport *transport, uint64_t now)
{
    const uint64_t next = drop_callers(transport, now);
    if (transport->listening) {
        keep_a_reserve(transport);
        tcp_events_change(transport, &transport->listener, EPOLLIN);
    }
    return next;
}

int tcp_accept_start(struct tcp_transport *transport)
{
    if (transport->listening)
        return WEIR_OK;
    keep_a_reserve(transport);
    if (transport->reserve_fd < 0)
        return tcp_descriptor_failure(errno);
    const int status = tcp_socket_listen(transport);
    if (status)
        return status;
    transport->listening = tcp_events_add(transport, &transport->listener, EPOLLIN);
    return transport->listening ? WEIR_OK : tcp_descriptor_failure(errno);
}

void tcp_accept_stop(struct tcp_transport *transport)
{
    transport->listening = false;
    tcp_events_drop(transport, &transport->listener);
    drop_callers(transport, UINT64_MAX);
    if (transport->reserve_fd >= 0)
        close(transport->reserve_fd);
    transport->reserve_fd = -1;
}
