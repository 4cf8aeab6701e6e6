/* The simulated transport's connections, messages and shared memory. */
#include "tests/simulation/network.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/wire/link.h"

static struct port ports[MOST_PORTS];
static unsigned port_count;

#define FOR_EACH_PORT(each)                                                                        \
    for (struct port * (each) = ports; (each) < ports + port_count; (each)++)

static void count_message(const struct end *end, const union wire_header *header)
{
    const bool racing = header->flags & WIRE_BY_CHOICE;
    coverage.eager_pieces += header->type == WIRE_MORE;
    coverage.pipeline += header->type == WIRE_CTS && !racing;
    coverage.second_window += header->type == WIRE_CTS && !(header->flags & WIRE_LAST);
    coverage.race += header->type == WIRE_CTS && racing;
    coverage.race_won_by_read += header->type == WIRE_FIN && racing;
    coverage.refused += header->type == WIRE_FIN && header->flags & WIRE_REFUSED;
    coverage.put_given_up += header->type == WIRE_GIVEN_UP;
    coverage.credit_request += header->type == WIRE_CREDIT_REQUEST;
    coverage.credit_denied += header->type == WIRE_CREDIT && header->flags & WIRE_DENIED;
    coverage.tuple_eager += header->type == TUPLE_EAGER;
    coverage.tuple_rts += header->type == TUPLE_RTS;
    coverage.tuple_returned += header->type == TUPLE_RETURNED;
    coverage.tuple_seen += header->type == TUPLE_SEEN;
    coverage.bounced += header->type == LINK_BOUNCE;
    coverage.daemon_published += header->type == LINK_PUBLISHED;
    coverage.daemon_recalled += header->type == TUPLE_RECALL && !end->port->rank;
}

static int transmit(struct end *end, enum packet_kind kind, const struct transport_header *header,
                    const void *payload, size_t length)
{
    DEMAND(!end->disconnected && length <= TRANSPORT_MAX_PAYLOAD);
    /* The news of an end may take a while, and until then messages vanish. */
    if (end->cut)
        return end->ended || one_in(2) ? end->cut : WEIR_OK;
    if ((end->port->traits & PINS && !end->other->known) || end->other->messages >= world.room ||
        one_in(world.refusal_odds)) {
        coverage.no_room++;
        return WEIR_EAGAIN;
    }
    struct packet *packet = packet_append(end->other, kind, length);
    packet->header = *header;
    copy_bytes(packet->payload, payload, length);
    end->other->messages++;
    if (kind == MESSAGE)
        count_message(end, (const union wire_header *)header);
    return WEIR_OK;
}

static int send_message(struct connection *connection, const struct transport_header *header,
                        const void *payload, size_t length, unsigned flags)
{
    (void)flags;
    return transmit((struct end *)connection, MESSAGE, header, payload, length);
}

static int send_packed(struct connection *connection, const struct transport_header *header,
                       size_t length, void (*pack)(void *context, void *to, size_t length),
                       void *context)
{
    char packed[TRANSPORT_MAX_PAYLOAD];
    pack(context, packed, length);
    return send_message(connection, header, packed, length, 0);
}

static int send_frame(struct emulation *emulation, const struct transport_header *frame,
                      const void *data, size_t length)
{
    return transmit(CONTAINER_OF(emulation, struct end, emulation), FRAME, frame, data, length);
}

static bool allows_frame(struct emulation *emulation, uint32_t key, enum transport_kind kind,
                         uint64_t address, uint64_t length)
{
    return port_allows(CONTAINER_OF(emulation, struct end, emulation)->port, key, kind, address,
                       length);
}

static void on_immediate_frame(struct emulation *emulation, uint32_t value)
{
    struct end *end = CONTAINER_OF(emulation, struct end, emulation);
    end->port->config.handlers->immediate(end->port->config.context, &end->connection, value);
}

static struct end *add_end(struct port *port, const struct port *to)
{
    static const struct emulation_hooks hooks = {send_frame, allows_frame, on_immediate_frame,
                                                 TRANSPORT_MAX_PAYLOAD, NULL};
    struct end *end = port->ends[port->end_count++] = calloc(1, sizeof *end);
    end->connection = (struct connection){&port->transport, .identity = to->config.identity};
    end->port = port;
    TAILQ_INIT(&end->incoming);
    emulation_init(&end->emulation, &hooks);
    return end;
}

static int connect_to(struct transport *transport, const struct transport_contact *contact,
                      struct connection **connection)
{
    struct port *port = port_of(transport), *to = ports;
    struct end *end = NULL;
    for (unsigned i = 0; i < port->end_count; i++)
        if (port->ends[i]->connection.identity == contact->identity)
            end = port->ends[i];
    while (to->kind != port->kind || to->config.identity != contact->identity)
        DEMAND(++to < ports + port_count);
    if (port->status || (!end && to->status && one_in(2)))
        return FAIL(to->status ? to->status : WEIR_EPEER, "it is gone");
    if (!end) {
        end = add_end(port, to);
        end->other = to == port ? end : add_end(to, port);
        end->other->other = end;
        end->cut = end->other->cut = to->status;
    }
    DEMAND(!end->disconnected);
    end->known = true;
    *connection = &end->connection;
    return WEIR_OK;
}

static void discard(struct end *end, struct packet *packet)
{
    TAILQ_REMOVE(&end->incoming, packet, link);
    end->messages -= packet->kind <= FRAME;
    free(packet);
}

static void disconnect(struct connection *connection)
{
    struct end *end = (struct end *)connection;
    DEMAND(!end->port->polling && !end->disconnected);
    connection_cut(end, WEIR_ECLOSED);
    for (struct packet *packet = TAILQ_FIRST(&end->incoming), *next; packet; packet = next) {
        if (packet->kind == DONE)
            packet->operation->done(packet->operation, WEIR_ECLOSED);
        next = TAILQ_NEXT(packet, link);
        discard(end, packet);
    }
    operations_fail(end, WEIR_ECLOSED);
    end->disconnected = true;
}

static void list_packet(const struct end *end, const struct packet *packet)
{
    const struct rank *from = end->other->port->rank, *to = end->port->rank;
    const union wire_header header = {.raw = packet->header};
    printf("%" PRIu64 " us, at %" PRIu64
           ": %td to %td, kind %d, type %d, flags %x, id %u, tag %" PRIx64 ", data %" PRIu64
           ", value %x\n",
           world.now / MICROSECOND, world.stamps, from ? from - world.ranks : -1,
           to ? to - world.ranks : -1, packet->kind, header.type, header.flags, header.id,
           header.tag, header.data, packet->value);
}

/* The packet stays in the queue meanwhile, where its sender may still mark it. */
static void deliver(struct end *end, struct packet *packet)
{
    const struct transport_config *config = &end->port->config;
    if (verbose)
        list_packet(end, packet);
    if (packet->kind == MESSAGE)
        config->handlers->message(config->context, &end->connection, &packet->header,
                                  packet->payload, packet->length);
    else if (packet->kind == FRAME)
        emulation_receive(&end->emulation, &packet->header, packet->payload, packet->length);
    else
        operations_deliver(end, packet);
    discard(end, packet);
}

static int poll_end(struct end *end)
{
    const struct transport_config *config = &end->port->config;
    int count = !end->known;
    if (!end->known) {
        end->known = true;
        config->handlers->accepted(config->context, &end->connection);
    }
    for (uint64_t most = ONE_OF(1, 1, 2, 4, 64); most && !TAILQ_EMPTY(&end->incoming); most--) {
        deliver(end, TAILQ_FIRST(&end->incoming));
        count++;
    }
    if (end->port->traits & EMULATED && !end->cut) {
        count += emulation_progress(&end->emulation);
        if (emulation_status(&end->emulation))
            connection_cut(end, emulation_status(&end->emulation));
    }
    if (!end->cut || !TAILQ_EMPTY(&end->incoming) || (!end->ended && !one_in(4)))
        return count;
    operations_fail(end, end->cut);
    if (end->ended)
        return count;
    end->ended = true;
    config->handlers->ended(config->context, &end->connection, end->cut, weir_strerror(end->cut));
    return count + 1;
}

static int poll_port(struct transport *transport)
{
    struct port *port = port_of(transport);
    int count = 0;
    DEMAND(!port->polling);
    port->polling = true;
    for (uint64_t i = 0, first = below(MOST_PORTS); i < port->end_count && !port->status; i++) {
        struct end *end = port->ends[(first + i) % port->end_count];
        if (!end->disconnected && !one_in(3))
            count += poll_end(end);
    }
    port->polling = false;
    world.activity += (unsigned)count;
    return count;
}

static void tick(struct transport *transport, uint64_t now)
{
    (void)transport, (void)now;
}

static void close_port(struct transport *transport)
{
    struct port *port = port_of(transport);
    DEMAND(!port->live_keys && !port->live_slots);
    for (unsigned i = 0; i < port->end_count; i++)
        if (!port->ends[i]->disconnected)
            disconnect(&port->ends[i]->connection);
    if (!port->status)
        port->status = WEIR_ECLOSED;
}

static void *shared_memory(const struct transport *transport)
{
    return port_of(transport)->shared;
}

static void *peer_memory(struct connection *connection)
{
    const struct port *port = ((struct end *)connection)->other->port;
    return port->status ? NULL : port->shared;
}

/* The others move while the sender has the lock, so the owner waits for it, and it may die. */
static void revisit(struct connection *connection,
                    bool (*visit)(void *context, struct transport_header *header,
                                  const void *payload),
                    void *context)
{
    struct end *end = (struct end *)connection;
    struct rank *rank = end->port->rank;
    /* If its daemon died, the receiver would stop reading, and miss what it marks. */
    DEMAND(!rank->attaches);
    rank->locked = end->other->port->rank;
    world_yield();
    for (struct packet *packet = TAILQ_FIRST(&end->other->incoming); packet && !end->port->status;
         packet = TAILQ_NEXT(packet, link))
        if (packet->kind == MESSAGE && !visit(context, &packet->header, packet->payload))
            break;
    rank->locked = NULL;
}

/* Nobody sleeps here, so no message is urgent. */
static void defer(struct connection *connection)
{
    (void)connection;
}

static bool all_read(struct connection *connection)
{
    return !((struct end *)connection)->other->messages;
}

static bool describe(struct connection *connection, uint32_t key, uint64_t *address, size_t *length)
{
    const struct key *found = &((struct end *)connection)->other->port->keys[key % MOST_KEYS];
    *address = (uintptr_t)found->region.address;
    *length = found->region.length;
    return key && found->region.key == key && found->lives;
}

static uint32_t process(const struct transport *transport)
{
    return (uint32_t)(port_of(transport) - ports);
}

static bool lives(uint32_t number)
{
    coverage.lock_contended++;
    return ports[number].status != WEIR_EPEER;
}

struct transport *network_open(enum path_kind kind, const struct transport_config *config,
                               size_t shared_bytes)
{
    static const struct transport_sharing sharing = {shared_memory, peer_memory, revisit, defer,
                                                     all_read,      describe,    process, lives};
    const unsigned traits = world.scenario->traits[kind];
    struct port *port = &ports[port_count++];
    memset(port, 0, offsetof(struct port, keys));
    port->transport = (struct transport){.ops = &port->ops,
                                         .name = "simulated",
                                         .contact.identity = config->identity,
                                         .wake_fd = -1,
                                         .pins = traits & PINS,
                                         .tries = traits & TRIES};
    port->ops = (struct transport_ops){.connect = connect_to,
                                       .disconnect = disconnect,
                                       .send = send_message,
                                       .send_packed = traits & TRIES ? send_packed : NULL,
                                       .sharing = traits & SHARES ? &sharing : NULL,
                                       .poll = poll_port,
                                       .tick = tick,
                                       .close = close_port};
    port->config = *config;
    port->kind = kind;
    port->traits = traits;
    port->rank = world.running;
    shared_bytes = round_up(shared_bytes, CACHE_LINE);
    if (traits & SHARES && shared_bytes)
        port->shared = memset(aligned_alloc(CACHE_LINE, shared_bytes), 0, shared_bytes);
    operations_install(port);
    return &port->transport;
}

/* The first packet stays, since it may be in its handler. */
static void lose_last_messages(struct end *to)
{
    for (struct packet *last = TAILQ_LAST(&to->incoming, packets), *before;
         last && (before = TAILQ_PREV(last, packets, link)) && last->kind <= FRAME && !one_in(4);
         last = before)
        discard(to, last);
}

/* Over a network, its last messages may die with it. */
void network_kill(const struct rank *rank)
{
    FOR_EACH_PORT (port) {
        if (port->rank != rank || port->status)
            continue;
        port->status = WEIR_EPEER;
        for (unsigned i = 0; i < port->end_count; i++) {
            struct end *to = port->ends[i]->other;
            if (port->kind == PATH_NETWORK && !to->cut)
                lose_last_messages(to);
            connection_cut(to, WEIR_EPEER);
        }
    }
}

void network_step(void)
{
    FOR_EACH_PORT (port)
        for (unsigned i = 0; i < port->end_count; i++)
            if (port->ends[i]->first && !port->ends[i]->cut && one_in(2))
                operations_step(port->ends[i]);
}

bool network_is_quiet(void)
{
    FOR_EACH_PORT (port) {
        for (unsigned i = 0; i < port->end_count && !port->status; i++) {
            const struct end *end = port->ends[i];
            if (!end->disconnected && (!end->known || end->first || !TAILQ_EMPTY(&end->incoming) ||
                                       (end->cut && !end->ended)))
                return false;
        }
    }
    return true;
}

void network_reset(void)
{
    FOR_EACH_PORT (port) {
        DEMAND(port->status);
        for (unsigned i = 0; i < port->end_count; i++)
            free(port->ends[i]);
        free(port->shared);
        memset(port->keys, 0, port->key_count * sizeof *port->keys);
    }
    port_count = 0;
}
