/*
 * For libFuzzer: feeds the tcp transport a contact, a stranger's greeting or an admitted peer's
 * frames. The sanitizers watch the buffers, and no stranger may be admitted.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/transport/tcp/parts.h"

enum { EXPOSED = 20000, OPERATIONS = 6 };

struct input {
    const uint8_t *bytes;
    size_t left;
};

static struct transport *transport;
static struct transport_region *region;
static struct transport_slot *slot;
static unsigned pending;

static void require(bool condition)
{
    if (!condition)
        abort();
}

static unsigned take(struct input *input, size_t bytes)
{
    unsigned value = 0;
    for (; bytes && input->left; bytes--, input->left--)
        value = value << 8 | *input->bytes++;
    return value;
}

static void on_accepted(void *context, struct connection *connection)
{
    (void)context;
    (void)connection;
    abort();
}

static void on_message(void *context, struct connection *connection,
                       const struct transport_header *header, const void *payload, size_t length)
{
    (void)context;
    require(!connection->owner && length <= TRANSPORT_MAX_PAYLOAD);
    require((uintptr_t)payload % TCP_ALIGNMENT == 0);
    transport->ops->send(connection, header, payload, length, 0);
}

static void on_immediate(void *context, struct connection *connection, uint32_t value)
{
    (void)context;
    (void)value;
    require(!connection->owner);
}

static void on_filled(void *context, struct transport_slot *filled,
                      const struct transport_header *header, size_t length)
{
    (void)context;
    (void)header;
    require(filled == slot && !slot->owner && length <= EXPOSED / 2);
    slot->owner = slot;
}

static void on_ended(void *context, struct connection *connection, int status, const char *reason)
{
    (void)context;
    require(!connection->owner && !pending && status < 0 && *reason);
    connection->owner = connection;
}

static void on_done(struct transport_operation *operation, int status)
{
    (void)status;
    require(pending-- > 0);
    free(operation->local);
    free(operation);
}

static void run_to_rest(void)
{
    do
        ((struct tcp_transport *)transport)->must_look = true;
    while (transport->ops->poll(transport));
}

/* In two parts, so that every boundary is tried. */
static void feed(int fd, const void *bytes, size_t length, size_t cut)
{
    cut %= length + 1;
    send(fd, bytes, cut, MSG_NOSIGNAL | MSG_DONTWAIT);
    run_to_rest();
    send(fd, (const char *)bytes + cut, length - cut, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void be_stranger(struct input *input)
{
    const uint16_t port = ((struct tcp_transport *)transport)->interfaces.offered.port;
    const struct sockaddr_in name = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    require(fd >= 0 && !connect(fd, (const struct sockaddr *)&name, sizeof name));
    const size_t cut = take(input, 1);
    feed(fd, input->bytes, input->left, cut);
    run_to_rest();
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    close(fd);
}

static void submit(struct connection *connection, struct input *input)
{
    struct transport_operation *operation = calloc(1, sizeof *operation);
    require(operation);
    operation->done = on_done;
    operation->kind = take(input, 1) % (TRANSPORT_FILL + 1);
    operation->flags = take(input, 1) % 8;
    operation->length = take(input, 2) % EXPOSED;
    operation->local = calloc(1, operation->length);
    pending++;
    transport->ops->submit(connection, operation);
}

/* A frame that is near to making sense: the key may be right, and the address near the region. */
static void feed_frame(int fd, struct input *input)
{
    static struct {
        struct tcp_frame frame;
        char data[EXPOSED + TCP_ALIGNMENT];
    } packet;
    const uint32_t kind = take(input, 1) % 4, length = take(input, 2) % EXPOSED;
    uint64_t *word = packet.frame.header.word;
    word[0] = take(input, 2);
    word[0] |= (uint64_t)take(input, 2) << 16;
    word[1] = (uintptr_t)region->address + (uint64_t)(int16_t)take(input, 2);
    word[2] = region->key ^ take(input, 1);
    word[2] |= (uint64_t)(slot->name ^ take(input, 1)) << 32;
    packet.frame = frame_in_order((struct tcp_frame){kind, length, packet.frame.header});
    feed(fd, &packet, sizeof packet.frame + length + frame_padding(length), take(input, 2));
}

static void be_peer(struct input *input)
{
    struct tcp_transport *tcp = (struct tcp_transport *)transport;
    struct tcp_connection *connection = tcp_connection_create(tcp, 2);
    int fds[2];
    require(connection && !socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds));
    connection->socket.fd = fds[0];
    require(tcp_events_add(tcp, &connection->socket, EPOLLIN));
    require(
        !transport->ops->open_slot(&connection->base, region, region->address, EXPOSED / 2, &slot));
    slot->owner = NULL;
    for (unsigned count = take(input, 1) % OPERATIONS; count; count--)
        submit(&connection->base, input);
    for (unsigned count = take(input, 1); count && input->left; count--)
        feed_frame(fds[1], input);
    feed(fds[1], input->bytes, input->left, input->left / 2);
    run_to_rest();
    close(fds[1]);
    while (!connection->base.owner)
        run_to_rest();
    transport->ops->close_slot(transport, slot);
    transport->ops->disconnect(&connection->base);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    static const struct transport_handlers handlers = {.accepted = on_accepted,
                                                       .message = on_message,
                                                       .immediate = on_immediate,
                                                       .filled = on_filled,
                                                       .ended = on_ended};
    if (!transport) {
        const struct transport_config config = {UINT64_C(0x5851f42d4c957f2d), &handlers, NULL};
        require(!tcp_transport_open(&config, &(struct tcp_config){.interface = "lo"}, &transport));
        require(!transport->ops->register_memory(
            transport, calloc(1, EXPOSED), EXPOSED,
            TRANSPORT_REMOTE_READ | TRANSPORT_REMOTE_WRITE | TRANSPORT_REMOTE_ATOMIC, &region));
    }
    struct input input = {bytes, length};
    struct route route;
    if (length >= TRANSPORT_ROUTE_SIZE)
        tcp_route_unpack(bytes + length - TRANSPORT_ROUTE_SIZE, &route);
    if (take(&input, 1) % 8)
        be_peer(&input);
    else
        be_stranger(&input);
    run_to_rest();
    return 0;
}
