/*
 * Opening, closing and polling. A poll makes one system call when idle, however many connections
 * there are, and none at all if there are none, or if they have been quiet for a while.
 */
#include <errno.h>
#include <stdlib.h>

#include "host/transport/tcp/parts.h"

enum { CHECKUPS_PER_TIMEOUT = 16, READS_OF_A_MONOLOGUE = 8 };

/* After QUIET_NS without work, or while one peer does all the talking, epoll is asked less. */
#define QUIET_NS MILLISECOND
#define LOOK_NS (4 * MICROSECOND)
#define LONGEST_LOOK_NS (20 * MICROSECOND)

/*
 * A peer that does all the talking is the speaker, and each poll reads its socket at a venture.
 * That saves a system call for each message, and epoll need not hear of them either.
 */
static struct tcp_connection *speaker_of(const struct tcp_transport *transport)
{
    return transport->monologue >= READS_OF_A_MONOLOGUE ? transport->last_heard : NULL;
}

static void watch_speaker(struct tcp_transport *transport, bool watched)
{
    struct tcp_connection *speaker = speaker_of(transport);
    if (speaker)
        tcp_events_change(transport, &speaker->socket,
                          (speaker->socket.events & EPOLLOUT) | (watched ? EPOLLIN : 0));
}

static void end_monologue(struct tcp_transport *transport)
{
    watch_speaker(transport, true);
    transport->monologue = 0;
}

static bool read_from(struct tcp_transport *transport, struct tcp_connection *connection)
{
    if (!tcp_inbox_read(connection))
        return false;
    if (transport->last_heard != connection || connection->status)
        end_monologue(transport);
    else if (transport->monologue < READS_OF_A_MONOLOGUE)
        transport->monologue++;
    else if (!transport->events.armed)
        watch_speaker(transport, false);
    transport->last_heard = connection->status ? NULL : connection;
    return true;
}

static int connection_event(struct tcp_transport *transport, struct watched *socket,
                            uint32_t events)
{
    struct tcp_connection *connection = CONTAINER_OF(socket, struct tcp_connection, socket);
    if (events & EPOLLOUT)
        connection->outbox.blocked = false;
    if (events & EPOLLOUT || connection->status)
        tcp_connection_make_ready(connection);
    return events != EPOLLOUT && !connection->status && read_from(transport, connection);
}

static int look(struct tcp_transport *transport, uint64_t now, int wait_ms)
{
    struct events *events = &transport->events;
    int count = 0;
    transport->must_look = false;
    transport->last_look = now;
    tcp_events_gather(transport, wait_ms);
    for (int i = 0; i < events->batch_size; i++) {
        struct watched *socket = events->batch[i].data.ptr;
        if (!socket)
            continue;
        if (socket->role == ROLE_CONNECTION) {
            count += connection_event(transport, socket, events->batch[i].events);
            continue;
        }
        if (socket->role == ROLE_LISTENER)
            tcp_accept_callers(transport, now);
        else if (socket->role == ROLE_CALLER)
            tcp_accept_event(transport, socket);
        else
            tcp_dial_event(socket);
        count++;
    }
    events->batch_size = 0;
    return count;
}

ASIDE static void run_timers(struct tcp_transport *transport, uint64_t now)
{
    const bool checkup = now >= transport->next_checkup;
    if (checkup) {
        transport->next_checkup = now + transport->timeout_ns / CHECKUPS_PER_TIMEOUT;
        tcp_connections_check_hosts(transport);
    }
    uint64_t next = tcp_accept_run_timers(transport, now);
    tcp_dials_run_timers(transport, now, checkup);
    /* No event says that the peer's kernel has the last bytes. */
    if (transport->leaving_count) {
        struct tcp_connection *connection;
        LIST_FOREACH (connection, &transport->connections, link)
            if (connection->leaving)
                tcp_connection_make_ready(connection);
    }
    if (transport->leaving_count || !LIST_EMPTY(&transport->dials))
        next = now + TCP_BUSY_TIMERS_NS;
    else if (!LIST_EMPTY(&transport->connections))
        next = smaller(next, transport->next_checkup);
    transport->next_timers = next;
}

ASIDE static int poll_sockets(struct tcp_transport *transport)
{
    const uint64_t now = now_ns();
    const bool quiet = now - transport->last_work > QUIET_NS;
    int count = 0;
    transport->polling = true;
    transport->held_since = 0;
    if (transport->ready_count)
        count = tcp_connections_serve(transport);
    struct tcp_connection *speaker = speaker_of(transport);
    if (speaker && (quiet || speaker->status)) {
        end_monologue(transport);
        transport->must_look = true;
    } else if (speaker) {
        count += read_from(transport, speaker);
    }
    /* What has just come is passed on first, but a steady speaker does not shut out the others. */
    if (transport->must_look || !(speaker || quiet) ||
        now - transport->last_look >= (speaker && count ? LONGEST_LOOK_NS : LOOK_NS))
        count += look(transport, now, 0);
    if (UNLIKELY(now >= transport->next_timers))
        run_timers(transport, now);
    if (transport->ready_count)
        count += tcp_connections_serve(transport);
    transport->polling = false;
    if (count)
        transport->last_work = now_ns();
    tcp_events_note_poll(transport, count ? transport->last_work : now, count);
    return count;
}

static int tcp_poll(struct transport *base)
{
    struct tcp_transport *transport = (struct tcp_transport *)base;
    return LIST_EMPTY(&transport->connections) && !transport->must_look ? 0
                                                                        : poll_sockets(transport);
}

/* Polls run the timers themselves, once there is a connection. */
static void tcp_tick(struct transport *base, uint64_t now)
{
    struct tcp_transport *transport = (struct tcp_transport *)base;
    if (transport->listening && now >= transport->last_look + TRANSPORT_PATIENCE_NS)
        transport->must_look = true;
}

static void tcp_rearm(struct transport *base)
{
    struct tcp_transport *transport = (struct tcp_transport *)base;
    transport->must_look = true;
    watch_speaker(transport, true);
    tcp_events_arm(transport);
}

/* Takes what a dormant transport does without. After a failure it can be tried again. */
static int wake(struct tcp_transport *transport)
{
    if (!transport->input && !(transport->input = malloc(TCP_BUFFER)))
        return FAIL(WEIR_ENOMEM, "out of memory for the tcp transport");
    return transport->base.wake_fd < 0 ? tcp_events_open(transport) : WEIR_OK;
}

static int tcp_listen(struct transport *base)
{
    struct tcp_transport *transport = (struct tcp_transport *)base;
    int status = wake(transport);
    if (!status)
        status = tcp_accept_start(transport);
    transport->interfaces.offered.dormant = !transport->listening;
    tcp_route_pack(&transport->interfaces.offered, base->contact.route);
    return status;
}

static int connect_to_self(struct tcp_connection *connection)
{
    struct tcp_transport *transport = transport_of(connection);
    connection->socket.fd = tcp_socket_to_self(transport);
    if (connection->socket.fd >= 0 && tcp_events_add(transport, &connection->socket, EPOLLIN))
        return WEIR_OK;
    const int status = tcp_descriptor_failure(errno);
    tcp_connection_close_socket(connection);
    return status;
}

static void tcp_disconnect(struct connection *base)
{
    struct tcp_connection *connection = (struct tcp_connection *)base;
    end_monologue(transport_of(connection));
    tcp_dial_stop(connection);
    tcp_connection_disconnect(connection);
}

static int tcp_connect(struct transport *base, const struct transport_contact *contact,
                       struct connection **result)
{
    struct tcp_transport *transport = (struct tcp_transport *)base;
    struct tcp_connection *connection = tcp_connection_find(transport, contact->identity);
    struct route route;
    if (!connection) {
        if (!contact->identity || !tcp_route_unpack(contact->route, &route))
            return FAIL(WEIR_EINVAL, "the peer's address holds no route for TCP; pass what "
                                     "weir_address() gave it, and give both the same --transport");
        int status = wake(transport);
        if (status)
            return status;
        if (!(connection = tcp_connection_create(transport, contact->identity)))
            return FAIL(WEIR_ENOMEM, "out of memory for a TCP connection");
        tcp_interfaces_sift(&transport->interfaces, &route);
        status = contact->identity == base->contact.identity ? connect_to_self(connection)
                                                             : tcp_dial_start(connection, &route);
        if (status) {
            tcp_disconnect(&connection->base);
            return status;
        }
    }
    *result = &connection->base;
    return WEIR_OK;
}

static int tcp_register(struct transport *base, void *address, size_t length, unsigned access,
                        struct transport_region **region)
{
    return key_table_add(&((struct tcp_transport *)base)->keys, address, length, access, region);
}

static void tcp_deregister(struct transport *base, struct transport_region *region)
{
    struct tcp_transport *transport = (struct tcp_transport *)base;
    tcp_connections_release_memory(transport, region);
    key_table_remove(&transport->keys, region);
}

/* What a socket still holds is lost at exit if anything is unread, so it does not count. */
static bool tcp_handed_over(struct transport *base)
{
    struct tcp_connection *connection;
    LIST_FOREACH (connection, &((struct tcp_transport *)base)->connections, link) {
        struct outbox *outbox = &connection->outbox;
        if (outbox->unconfirmed && connection->socket.fd >= 0 &&
            (outbox_bytes(outbox) || !tcp_socket_is_drained(connection->socket.fd)))
            return false;
        outbox->unconfirmed = false;
    }
    return true;
}

/* It waits as long as a peer's host answers, and has yet to take what was sent. */
static void tcp_close(struct transport *base)
{
    struct tcp_transport *transport = (struct tcp_transport *)base;
    tcp_accept_stop(transport);
    for (size_t i = 0; i < TCP_BUCKETS; i++)
        while (transport->buckets[i])
            tcp_disconnect(&transport->buckets[i]->base);
    while (!LIST_EMPTY(&transport->connections)) {
        const uint64_t now = now_ns();
        look(transport, now, transport->ready_count ? 0 : TCP_BUSY_TIMERS_NS / MILLISECOND);
        if (now >= transport->next_timers)
            run_timers(transport, now);
        tcp_connections_serve(transport);
    }
    tcp_events_close(transport);
    tcp_interfaces_free(&transport->interfaces);
    key_table_destroy(&transport->keys);
    while (transport->spare_count)
        free(transport->spare_buffers[--transport->spare_count]);
    free(transport->slots.all);
    free(transport->input);
    free(transport);
}

static const struct transport_ops tcp_ops = {
    .listen = tcp_listen,
    .connect = tcp_connect,
    .disconnect = tcp_disconnect,
    .send = tcp_connection_send,
    .submit = tcp_connection_submit,
    .register_memory = tcp_register,
    .deregister_memory = tcp_deregister,
    .open_slot = tcp_slot_open,
    .close_slot = tcp_slot_close,
    .poll = tcp_poll,
    .tick = tcp_tick,
    .rearm = tcp_rearm,
    .handed_over = tcp_handed_over,
    .close = tcp_close,
};

static int set_up(struct tcp_transport *transport, const struct tcp_config *tcp)
{
    struct route *offered = &transport->interfaces.offered;
    int status = tcp_interfaces_find(&transport->interfaces, tcp->interface);
    if (status || (status = tcp_socket_reserve_port(transport, tcp)) ||
        (status = tcp_socket_choose_congestion(transport, tcp->congestion)))
        return status;
    if (tcp->route_room)
        tcp_route_shorten(offered, tcp->route_room);
    offered->dormant = true;
    tcp_route_pack(offered, transport->base.contact.route);
    return tcp->dormant ? WEIR_OK : tcp_listen(&transport->base);
}

int tcp_transport_open(const struct transport_config *config, const struct tcp_config *tcp,
                       struct transport **result)
{
    struct tcp_transport *transport = calloc(1, sizeof *transport);
    if (!transport)
        return FAIL(WEIR_ENOMEM, "out of memory for the tcp transport");
    transport->base = (struct transport){
        .ops = &tcp_ops, .name = "tcp", .contact.identity = config->identity, .wake_fd = -1};
    transport->handlers = config->handlers;
    transport->context = config->context;
    transport->connect_ns =
        (tcp->connect_ms ? tcp->connect_ms : TCP_DEFAULT_CONNECT_MS) * MILLISECOND;
    transport->timeout_ns =
        (tcp->timeout_ms ? tcp->timeout_ms : TCP_DEFAULT_TIMEOUT_MS) * MILLISECOND;
    transport->sent_bytes = tcp->sent_bytes ? tcp->sent_bytes : &transport->uncounted_bytes;
    transport->slots.count = tcp->slots ? tcp->slots : TCP_DEFAULT_SLOTS;
    transport->next_timers = UINT64_MAX;
    transport->listener = (struct watched){-1, ROLE_LISTENER, 0};
    transport->events.sockets = transport->events.timer = transport->reserve_fd = -1;
    TAILQ_INIT(&transport->ready);
    TAILQ_INIT(&transport->unknown.queue);
    TAILQ_INIT(&transport->greeted.queue);
    const int status = set_up(transport, tcp);
    if (status)
        tcp_close(&transport->base);
    else
        *result = &transport->base;
    return status;
}

void tcp_describe_addresses(const struct transport *transport, tcp_address_visitor *visit,
                            void *context)
{
    tcp_interfaces_describe(&((const struct tcp_transport *)transport)->interfaces, visit, context);
}
