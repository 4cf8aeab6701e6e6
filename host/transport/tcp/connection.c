/* A connection from its creation to its end, and when its frames leave. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/transport/tcp/parts.h"

enum {
    SENT_AT_ONCE = 3,     /* of a burst; holding the rest costs two system calls, for the alarm */
    MOST_HELD = 32 << 10, /* so that the receiver can start on a long burst */
    MOST_IN_A_CALL = 128 << 10, /* bulk bytes outside poll(): enough to get the wire going */
};

#define BURST_GAP_NS (4 * MICROSECOND)
#define LONGEST_HOLD_NS (100 * MICROSECOND)

static struct tcp_connection *connection_of(struct emulation *emulation)
{
    return CONTAINER_OF(emulation, struct tcp_connection, emulation);
}

static int put(struct tcp_connection *connection, enum tcp_frame_kind kind,
               const struct transport_header *header, const void *data, size_t length)
{
    if (UNLIKELY(connection->status || connection->socket.fd < 0))
        return connection->status ? connection->status : WEIR_EAGAIN;
    const int status = tcp_outbox_put(connection, kind, header, data, length);
    if (UNLIKELY(status == WEIR_ENOMEM))
        tcp_connection_fail_for_memory(connection);
    return status;
}

static int send_frame(struct emulation *emulation, const struct transport_header *frame,
                      const void *data, size_t length)
{
    return put(connection_of(emulation), TCP_EMULATION, frame, data, length);
}

static bool allows(struct emulation *emulation, uint32_t key, enum transport_kind kind,
                   uint64_t address, uint64_t length)
{
    return key_table_allows(&transport_of(connection_of(emulation))->keys, key, kind, address,
                            length);
}

static void deliver_immediate(struct emulation *emulation, uint32_t value)
{
    struct tcp_connection *connection = connection_of(emulation);
    struct tcp_transport *transport = transport_of(connection);
    transport->handlers->immediate(transport->context, &connection->base, value);
}

static bool deliver_fill(struct emulation *emulation, uint32_t name, uint64_t address,
                         const struct transport_header *header, size_t length)
{
    struct tcp_connection *connection = connection_of(emulation);
    struct tcp_transport *transport = transport_of(connection);
    struct transport_slot *slot = tcp_slot_take(connection, name, address, length);
    if (slot)
        transport->handlers->filled(transport->context, slot, header, length);
    return slot != NULL;
}

static const struct emulation_hooks hooks = {send_frame, allows, deliver_immediate, TCP_PIECE,
                                             deliver_fill};

static struct tcp_connection **place_of(struct tcp_transport *transport, uint64_t identity)
{
    struct tcp_connection **place = &transport->buckets[identity % TCP_BUCKETS];
    while (*place && (*place)->base.identity != identity)
        place = &(*place)->next_in_bucket;
    return place;
}

struct tcp_connection *tcp_connection_find(struct tcp_transport *transport, uint64_t identity)
{
    return *place_of(transport, identity);
}

struct tcp_connection *tcp_connection_create(struct tcp_transport *transport, uint64_t identity)
{
    struct tcp_connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        return NULL;
    connection->base = (struct connection){&transport->base, .identity = identity};
    connection->socket = (struct watched){-1, ROLE_CONNECTION, 0};
    emulation_init(&connection->emulation, &hooks);
    *place_of(transport, identity) = connection;
    LIST_INSERT_HEAD(&transport->connections, connection, link);
    tcp_events_run_timers_soon(transport);
    return connection;
}

void tcp_connection_make_ready(struct tcp_connection *connection)
{
    struct tcp_transport *transport = transport_of(connection);
    if (connection->ready)
        return;
    connection->ready = true;
    transport->ready_count++;
    TAILQ_INSERT_TAIL(&transport->ready, connection, ready_link);
    /* While the sockets are muted, the alarm is near enough already. */
    if (!transport->polling && transport->events.armed)
        tcp_events_wake_by(transport, now_ns() + TRANSPORT_PATIENCE_NS);
}

static void leave_ready_list(struct tcp_connection *connection)
{
    struct tcp_transport *transport = transport_of(connection);
    if (!connection->ready)
        return;
    connection->ready = false;
    transport->ready_count--;
    TAILQ_REMOVE(&transport->ready, connection, ready_link);
}

void tcp_connection_open(struct tcp_connection *connection, struct watched *socket)
{
    uint16_t port;
    tcp_events_move(transport_of(connection), socket, &connection->socket);
    tcp_socket_address(connection->socket.fd, true, &connection->address, &port);
    tcp_connection_make_ready(connection);
}

void tcp_connection_fail(struct tcp_connection *connection, int status, const char *format, ...)
{
    tcp_connection_make_ready(connection);
    if (connection->status)
        return;
    va_list arguments;
    va_start(arguments, format);
    connection->status = status;
    if (vasprintf(&connection->reason, format, arguments) < 0)
        connection->reason = NULL;
    va_end(arguments);
}

void tcp_connection_fail_for_memory(struct tcp_connection *connection)
{
    tcp_connection_fail(connection, WEIR_ENOMEM,
                        "lost its connection when this process ran out of memory for TCP buffers");
}

void tcp_connection_close_socket(struct tcp_connection *connection)
{
    struct tcp_transport *transport = transport_of(connection);
    if (transport->last_heard == connection)
        transport->last_heard = NULL;
    transport->leaving_count -= connection->leaving;
    connection->leaving = false;
    tcp_outbox_discard(connection);
    tcp_events_drop(transport, &connection->socket);
}

static void free_if_unused(struct tcp_connection *connection)
{
    if (!connection->disconnected || connection->socket.fd >= 0)
        return;
    leave_ready_list(connection);
    LIST_REMOVE(connection, link);
    free(connection->inbox.partial);
    free(connection->reason);
    free(connection);
}

/*
 * Closing a socket that has unread data resets it, and loses what has yet to arrive. So input is
 * thrown away until the peer's kernel has everything, or the peer has gone.
 */
static void go_on_leaving(struct tcp_connection *connection)
{
    const int fd = connection->socket.fd;
    const ssize_t got = recv(fd, transport_of(connection)->input, TCP_BUFFER, MSG_TRUNC);
    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        tcp_connection_close_socket(connection);
        return;
    }
    tcp_outbox_flush(connection, TCP_PIECE);
    if (outbox_bytes(&connection->outbox))
        return;
    shutdown(fd, SHUT_WR);
    if (connection->outbox.error || tcp_socket_is_drained(fd))
        tcp_connection_close_socket(connection);
}

/* Afterwards, nothing refers to the user's memory. */
static void start_leaving(struct tcp_connection *connection, bool in_good_order)
{
    struct tcp_transport *transport = transport_of(connection);
    const struct transport_header goodbye = {{!in_good_order}};
    if (connection->leaving || connection->socket.fd < 0)
        return;
    if (!tcp_outbox_copy_borrowed(connection) ||
        tcp_outbox_put(connection, TCP_GOODBYE, &goodbye, NULL, 0)) {
        tcp_connection_close_socket(connection);
        return;
    }
    connection->leaving = true;
    transport->leaving_count++;
    tcp_events_run_timers_soon(transport);
    go_on_leaving(connection);
}

void tcp_connection_disconnect(struct tcp_connection *connection)
{
    start_leaving(connection, !connection->status);
    if (!connection->status)
        connection->status = WEIR_ECLOSED;
    connection->ended = true;
    emulation_abandon(&connection->emulation, connection->status);
    *place_of(transport_of(connection), connection->base.identity) = connection->next_in_bucket;
    connection->disconnected = true;
    free_if_unused(connection);
}

void tcp_connection_settle(struct tcp_connection *connection)
{
    struct emulation *emulation = &connection->emulation;
    if (UNLIKELY(connection->outbox.returned) && !connection->status) {
        connection->outbox.returned = false;
        emulation_give_back(emulation);
        tcp_connection_make_ready(connection);
    }
    if (UNLIKELY(emulation_status(emulation)) && !connection->status)
        tcp_connection_fail(connection, emulation_status(emulation), "%s",
                            emulation_reason(emulation));
    if (UNLIKELY(connection->outbox.error == EFAULT) && !connection->status)
        tcp_connection_fail(
            connection, WEIR_EACCESS,
            "was to get data from unmapped memory; check the buffer and its length");
}

static bool has_work(const struct tcp_connection *connection)
{
    const struct outbox *outbox = &connection->outbox;
    if (connection->socket.fd < 0 || outbox->error)
        return outbox->error == EFAULT;
    return outbox->returned || (!outbox->blocked && (outbox_bytes(outbox) ||
                                                     emulation_has_work(&connection->emulation)));
}

static int transmit(struct tcp_connection *connection)
{
    tcp_connection_settle(connection);
    int count = emulation_progress(&connection->emulation);
    count += tcp_outbox_flush(connection, TCP_PIECE);
    tcp_connection_settle(connection);
    return count;
}

static void report_end(struct tcp_connection *connection)
{
    struct tcp_transport *transport = transport_of(connection);
    start_leaving(connection, false);
    emulation_abandon(&connection->emulation, connection->status);
    if (connection->ended)
        return;
    connection->ended = true;
    transport->handlers->ended(transport->context, &connection->base, connection->status,
                               connection->reason ? connection->reason
                                                  : weir_strerror(connection->status));
}

static int serve(struct tcp_connection *connection)
{
    int count = connection->status ? 0 : transmit(connection);
    leave_ready_list(connection);
    if (LIKELY(!connection->status)) {
        if (has_work(connection))
            tcp_connection_make_ready(connection);
        return count + connection->ready;
    }
    if (connection->leaving)
        go_on_leaving(connection);
    if (!connection->disconnected &&
        (!connection->ended || emulation_is_waiting(&connection->emulation))) {
        report_end(connection);
        count++;
    }
    free_if_unused(connection);
    return count;
}

int tcp_connections_serve(struct tcp_transport *transport)
{
    int count = 0;
    struct tcp_connection *next = TAILQ_FIRST(&transport->ready);
    for (unsigned left = transport->ready_count; left && next; left--) {
        struct tcp_connection *connection = next;
        next = TAILQ_NEXT(connection, ready_link);
        count += serve(connection);
    }
    return count;
}

void tcp_connections_check_hosts(struct tcp_transport *transport)
{
    struct tcp_connection *connection;
    LIST_FOREACH (connection, &transport->connections, link) {
        if (connection->socket.fd < 0 ||
            !tcp_socket_host_has_vanished(transport, connection->socket.fd))
            continue;
        tcp_connection_fail(
            connection, WEIR_EPEER,
            "has vanished: %s has answered nothing for %.3g s; check that host and the "
            "network, or raise --tcp-timeout",
            tcp_address_text(&connection->address).text, (double)transport->timeout_ns / SECOND);
        tcp_connection_close_socket(connection);
    }
}

/* A long burst sends what is held itself, and puts off the alarm, which would wake a thread. */
static void hold(struct tcp_transport *transport, uint64_t now)
{
    if (!transport->held_since) {
        transport->held_since = now;
        tcp_events_wake_by(transport, now + LONGEST_HOLD_NS);
    } else if (now - transport->held_since > LONGEST_HOLD_NS / 2) {
        struct tcp_connection *connection;
        transport->held_since = now;
        tcp_events_wake_at(transport,
                           smaller(now + LONGEST_HOLD_NS, larger(transport->next_timers, now)));
        TAILQ_FOREACH(connection, &transport->ready, ready_link)
        if (!connection->status && connection->socket.fd >= 0)
            tcp_outbox_flush(connection, MOST_IN_A_CALL);
    }
}

/*
 * Follows each send and submit. Frames from handlers leave together at the end of the poll. Others
 * leave at once, unless they are late in a burst: those go with the next poll, and the alarm sees
 * to it that one comes.
 */
static void dispatch(struct tcp_connection *connection)
{
    struct outbox *outbox = &connection->outbox;
    if (!transport_of(connection)->polling && connection->socket.fd >= 0) {
        const uint64_t now = outbox->burst ? now_ns() : 0;
        if (now - outbox->last_send > BURST_GAP_NS)
            outbox->burst = 0;
        if (outbox->burst < SENT_AT_ONCE || outbox_bytes(outbox) >= MOST_HELD) {
            outbox->burst += outbox->burst < SENT_AT_ONCE;
            tcp_outbox_flush(connection, MOST_IN_A_CALL);
            outbox->last_send = now_ns();
        } else {
            hold(transport_of(connection), now);
            outbox->last_send = transport_of(connection)->held_since == now ? now_ns() : now;
        }
    }
    if (has_work(connection))
        tcp_connection_make_ready(connection);
}

FLAT int tcp_connection_send(struct connection *base, const struct transport_header *header,
                             const void *payload, size_t length, unsigned flags)
{
    struct tcp_connection *connection = (struct tcp_connection *)base;
    ASSERT(length <= TRANSPORT_MAX_PAYLOAD);
    const int status = put(connection, TCP_MESSAGE, header, payload, length);
    /* TRANSPORT_URGENT needs nothing: whatever waits in a socket wakes its owner. */
    if (LIKELY(!status && !(flags & TRANSPORT_MORE)))
        dispatch(connection);
    else if (has_work(connection))
        tcp_connection_make_ready(connection);
    return status;
}

void tcp_connection_submit(struct connection *base, struct transport_operation *operation)
{
    struct tcp_connection *connection = (struct tcp_connection *)base;
    emulation_submit(&connection->emulation, operation);
    emulation_issue(&connection->emulation);
    if (connection->status || emulation_status(&connection->emulation))
        tcp_connection_make_ready(connection);
    else
        dispatch(connection);
}

void tcp_connections_release_memory(struct tcp_transport *transport,
                                    const struct transport_region *region)
{
    const uintptr_t start = (uintptr_t)region->address;
    for (struct tcp_connection *next = LIST_FIRST(&transport->borrowers), *connection;
         (connection = next);) {
        next = LIST_NEXT(connection, outbox.borrower);
        if ((uintptr_t)connection->outbox.borrowed - start < region->length &&
            !tcp_outbox_copy_borrowed(connection)) {
            tcp_connection_fail_for_memory(connection);
            tcp_connection_close_socket(connection);
        }
    }
}
