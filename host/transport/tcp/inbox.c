/*
 * Reads frames and delivers them. All connections read into one buffer, and keep only the start of
 * an unfinished frame. Bulk data goes from the socket to its place, but for the few bytes that came
 * in the same read as its header.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "host/transport/tcp/parts.h"

enum {
    READS_PER_CALL = 2,
    /* Reads are short while the next frame may well be bulk data. */
    FIRST_READ = sizeof(struct tcp_frame) + TRANSPORT_MAX_PAYLOAD + 64,
    READ_AFTER_DATA = 256,
    LEAST_WORTH_WAITING_FOR = 32 << 10,
};

static void end(struct tcp_connection *connection, int error)
{
    const struct address_text address = tcp_address_text(&connection->address);
    if (!error)
        error = connection->outbox.error;
    if (error == EFAULT) {
        tcp_connection_fail(connection, WEIR_EACCESS,
                            "took part in a transfer with unmapped or read-only memory; check the "
                            "buffer and its length");
        return;
    }
    if (!error || error == ECONNRESET || error == EPIPE)
        tcp_connection_fail(
            connection, WEIR_EPEER,
            "has died, or has exited without closing its endpoint: its TCP connection "
            "from %s ended; look at that process's output",
            address.text);
    else
        tcp_connection_fail(
            connection, WEIR_EPEER,
            "is cut off: the TCP connection to %s failed (%s); check that host and the "
            "network",
            address.text, strerror(error));
    tcp_connection_close_socket(connection);
}

static void take_goodbye(struct tcp_connection *connection, bool in_good_order)
{
    if (in_good_order)
        tcp_connection_fail(connection, WEIR_ECLOSED, "has closed its endpoint");
    else
        tcp_connection_fail(connection, WEIR_EPEER,
                            "ended the connection after an error; look at that process's output");
    tcp_connection_close_socket(connection);
}

/* Returns how many bytes it took: none if they are too few. */
static size_t take_frame(struct tcp_connection *connection, const char *bytes, size_t length)
{
    struct tcp_transport *transport = transport_of(connection);
    struct tcp_frame frame;
    if (length < sizeof frame)
        return 0;
    memcpy(&frame, bytes, sizeof frame);
    frame = frame_in_order(frame);
    if (LIKELY(frame.kind == TCP_MESSAGE && frame.length <= TRANSPORT_MAX_PAYLOAD)) {
        const size_t size = sizeof frame + frame.length + frame_padding(frame.length);
        if (length < size)
            return 0;
        transport->handlers->message(transport->context, &connection->base, &frame.header,
                                     bytes + sizeof frame, frame.length);
        return size;
    }
    if (frame.kind == TCP_EMULATION && frame.length <= TCP_PIECE) {
        connection->inbox.data = frame.length;
        connection->inbox.padding = frame_padding(frame.length);
        emulation_begin(&connection->emulation, &frame.header, frame.length);
    } else if (frame.kind == TCP_GOODBYE && !frame.length) {
        take_goodbye(connection, !frame.header.word[0]);
    } else {
        tcp_connection_fail(
            connection, WEIR_EPEER,
            "sent a malformed frame; check that every host runs the same release of "
            "Weir");
    }
    return sizeof frame;
}

static void count_data(struct tcp_connection *connection, size_t length)
{
    connection->inbox.data -= length;
    emulation_placed(&connection->emulation, length);
}

static void parse(struct tcp_connection *connection, const char *bytes, size_t length)
{
    struct inbox *inbox = &connection->inbox;
    for (size_t taken; length; bytes += taken, length -= taken) {
        if (UNLIKELY(connection->status || emulation_status(&connection->emulation)))
            return;
        if (inbox->data) {
            void *place = emulation_place(&connection->emulation);
            taken = smaller(length, inbox->data);
            if (place)
                memcpy(place, bytes, taken);
            count_data(connection, taken);
        } else if (inbox->padding) {
            taken = smaller(length, inbox->padding);
            inbox->padding -= taken;
        } else if (!(taken = take_frame(connection, bytes, length))) {
            break;
        }
    }
    if (!length)
        return;
    if ((inbox->partial = malloc(length)))
        memcpy(inbox->partial, bytes, inbox->partial_length = length);
    else
        tcp_connection_fail_for_memory(connection);
}

enum outcome { NOTHING, ALL_THERE_WAS, MAYBE_MORE };

static enum outcome read_once(struct tcp_connection *connection, size_t room)
{
    struct inbox *inbox = &connection->inbox;
    void *place = inbox->data ? emulation_place(&connection->emulation) : NULL;
    const size_t direct = place ? inbox->data : 0, kept = inbox->partial_length;
    /* The next frame lands on an aligned address, and so does a message's payload. */
    char *start =
        transport_of(connection)->input + frame_padding(inbox->data - direct + inbox->padding);
    ssize_t got;
    if (place) {
        struct iovec parts[] = {{place, direct}, {start, room = READ_AFTER_DATA}};
        got =
            recvmsg(connection->socket.fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0);
    } else {
        room = smaller(room, TCP_BUFFER - TCP_ALIGNMENT - kept);
        got = recv(connection->socket.fd, start + kept, room, 0);
    }
    if (got < 0 && errno == EAGAIN)
        return NOTHING;
    if (got <= 0) {
        end(connection, got ? errno : 0);
        return ALL_THERE_WAS;
    }
    if (kept) {
        memcpy(start, inbox->partial, kept);
        free(inbox->partial);
        inbox->partial = NULL;
        inbox->partial_length = 0;
    }
    const size_t placed = smaller((size_t)got, direct);
    if (placed)
        count_data(connection, placed);
    parse(connection, start, kept + (size_t)got - placed);
    return (size_t)got == direct + room ? MAYBE_MORE : ALL_THERE_WAS;
}

/* A sleeper is woken when all of a frame's data is there, not for each packet. */
static void set_low_water(struct tcp_connection *connection)
{
    struct inbox *inbox = &connection->inbox;
    const int bytes =
        inbox->data >= LEAST_WORTH_WAITING_FOR && transport_of(connection)->events.armed
            ? (int)inbox->data
            : 0;
    if (bytes != inbox->low_water)
        setsockopt(connection->socket.fd, SOL_SOCKET, SO_RCVLOWAT, &bytes, sizeof bytes);
    inbox->low_water = bytes;
}

bool tcp_inbox_read(struct tcp_connection *connection)
{
    enum outcome outcome = MAYBE_MORE;
    int reads = 0;
    for (; reads < READS_PER_CALL && outcome == MAYBE_MORE; reads++) {
        /* What comes next may be the peer's reaction to data that has just left. */
        tcp_connection_settle(connection);
        if (connection->status)
            return true;
        outcome = read_once(connection, reads ? TCP_BUFFER : FIRST_READ);
    }
    if (outcome == NOTHING && reads == 1)
        return false;
    tcp_connection_settle(connection);
    if (connection->status)
        return true;
    connection->outbox.burst = 0;
    set_low_water(connection);
    if (emulation_has_work(&connection->emulation))
        tcp_connection_make_ready(connection);
    return true;
}
