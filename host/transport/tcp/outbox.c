/* Small frames are gathered in a buffer. Bulk data goes to the socket from where it lies. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "host/base/checker.h"
#include "host/transport/tcp/parts.h"

enum {
    MOST_COPIED = 4096, /* of an emulation's frame */
    GOODBYE_ROOM = sizeof(struct tcp_frame),
};

static void release_buffer(struct tcp_connection *connection)
{
    struct tcp_transport *transport = transport_of(connection);
    struct outbox *outbox = &connection->outbox;
    if (outbox->buffer && transport->spare_count < TCP_SPARE_BUFFERS)
        transport->spare_buffers[transport->spare_count++] = outbox->buffer;
    else
        free(outbox->buffer);
    outbox->buffer = NULL;
    outbox->head = outbox->tail = 0;
}

static int make_room(struct tcp_connection *connection, size_t size)
{
    struct tcp_transport *transport = transport_of(connection);
    struct outbox *outbox = &connection->outbox;
    if (UNLIKELY(outbox->tail + size > TCP_BUFFER)) {
        tcp_outbox_flush(connection, TCP_PIECE);
        if (outbox->tail - outbox->head + size > TCP_BUFFER || outbox->error)
            return WEIR_EAGAIN;
        if (outbox->head) {
            memmove(outbox->buffer, outbox->buffer + outbox->head, outbox->tail - outbox->head);
            outbox->tail -= outbox->head;
            outbox->borrowed_at -= outbox->head;
            outbox->head = 0;
        }
    }
    if (!outbox->buffer)
        outbox->buffer = transport->spare_count ? transport->spare_buffers[--transport->spare_count]
                                                : malloc(TCP_BUFFER);
    return outbox->buffer ? WEIR_OK : WEIR_ENOMEM;
}

int tcp_outbox_put(struct tcp_connection *connection, enum tcp_frame_kind kind,
                   const struct transport_header *header, const void *data, size_t length)
{
    struct outbox *outbox = &connection->outbox;
    const bool borrow = kind == TCP_EMULATION && length > MOST_COPIED;
    const size_t copied = borrow ? 0 : length, padding = frame_padding(length);
    const struct tcp_frame frame =
        frame_in_order((struct tcp_frame){kind, (uint32_t)length, *header});
    const size_t size = sizeof frame + copied + padding;
    if (UNLIKELY(outbox->error))
        return WEIR_EAGAIN;
    const int status = make_room(connection, size + (kind == TCP_GOODBYE ? 0 : GOODBYE_ROOM));
    if (UNLIKELY(status))
        return status;
    char *next = mempcpy(outbox->buffer + outbox->tail, &frame, sizeof frame);
    if (copied)
        next = mempcpy(next, data, copied);
    memset(next, 0, padding);
    outbox->tail += size;
    outbox->unconfirmed |= kind == TCP_MESSAGE || length;
    if (!borrow)
        return WEIR_OK;
    ASSERT(!outbox->borrowed && !outbox->returned);
    outbox->borrowed = data;
    outbox->borrowed_length = length;
    outbox->borrowed_at = outbox->tail - padding;
    LIST_INSERT_HEAD(&transport_of(connection)->borrowers, connection, outbox.borrower);
    return EMULATION_BORROWED;
}

static void end_borrowing(struct tcp_connection *connection)
{
    struct outbox *outbox = &connection->outbox;
    LIST_REMOVE(connection, outbox.borrower);
    free(outbox->copy);
    outbox->borrowed = outbox->copy = NULL;
    outbox->borrowed_length = 0;
}

/* Returns what send() does, and sets how much was offered. */
static ssize_t write_borrowed(struct tcp_connection *connection, size_t most, size_t *offered)
{
    struct outbox *outbox = &connection->outbox;
    const bool whole = outbox->borrowed_length <= most;
    struct iovec parts[] = {
        {outbox->buffer + outbox->head, outbox->borrowed_at - outbox->head},
        {(void *)outbox->borrowed, whole ? outbox->borrowed_length : most},
        {outbox->buffer + outbox->borrowed_at, whole ? outbox->tail - outbox->borrowed_at : 0},
    };
    *offered = parts[0].iov_len + parts[1].iov_len + parts[2].iov_len;
    const ssize_t sent =
        sendmsg(connection->socket.fd,
                &(struct msghdr){.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)}, MSG_NOSIGNAL);
    if (sent <= 0)
        return sent;
    const size_t before = smaller((size_t)sent, parts[0].iov_len);
    const size_t within = smaller((size_t)sent - before, parts[1].iov_len);
    outbox->head += (size_t)sent - within;
    outbox->borrowed += within;
    if (!(outbox->borrowed_length -= within)) {
        end_borrowing(connection);
        outbox->returned = true;
    }
    return sent;
}

bool tcp_outbox_flush(struct tcp_connection *connection, size_t most)
{
    struct outbox *outbox = &connection->outbox;
    size_t offered = outbox_bytes(outbox);
    ssize_t sent;
    if (!offered || outbox->blocked)
        return false;
    checker_mute(true);
    if (outbox->borrowed)
        sent = write_borrowed(connection, most, &offered);
    else if ((sent = send(connection->socket.fd, outbox->buffer + outbox->head, offered,
                          MSG_NOSIGNAL)) > 0)
        outbox->head += (size_t)sent;
    checker_mute(false);

    if (UNLIKELY(sent < 0 && errno != EAGAIN && errno != ENOMEM && errno != ENOBUFS)) {
        outbox->error = errno;
        tcp_outbox_discard(connection);
        return true;
    }
    if (sent > 0)
        *transport_of(connection)->sent_bytes += (size_t)sent;
    outbox->blocked = sent < (ssize_t)offered;
    tcp_events_change(transport_of(connection), &connection->socket,
                      (connection->socket.events & EPOLLIN) | (outbox->blocked ? EPOLLOUT : 0));
    if (!outbox_bytes(outbox))
        release_buffer(connection);
    return sent > 0;
}

bool tcp_outbox_copy_borrowed(struct tcp_connection *connection)
{
    struct outbox *outbox = &connection->outbox;
    if (!outbox->borrowed || outbox->copy)
        return true;
    if (!(outbox->copy = malloc(outbox->borrowed_length)))
        return false;
    outbox->borrowed = memcpy(outbox->copy, outbox->borrowed, outbox->borrowed_length);
    return true;
}

void tcp_outbox_discard(struct tcp_connection *connection)
{
    if (connection->outbox.borrowed)
        end_borrowing(connection);
    release_buffer(connection);
}
