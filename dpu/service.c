/* The transports' handlers, and the turn that gives every client with work its share. */
#include "dpu/service.h"

#include <inttypes.h>
#include <rte_hash.h>

#include "dpu/arena.h"
#include "dpu/client.h"

/* Records for clients that are only waiting to be told that the daemon is full. */
enum { SPARE_RECORDS = 1024 };

enum { LONG_WAIT_SECONDS = LONG_WAIT_NS / SECOND };

static struct client *new_record(struct service *service)
{
    struct client *client = STAILQ_FIRST(&service->free_clients);
    if (client)
        STAILQ_REMOVE_HEAD(&service->free_clients, link);
    else if (service->untouched_client < service->client_records)
        client = &service->clients[service->untouched_client++];
    return client;
}

static void admit(struct service *service, struct client *client)
{
    if (rte_hash_lookup(service->identities, &client->identity) >= 0) {
        client_drop(client, WEIR_EPEER, "another client has this identity");
    } else if (service->counts.clients == service->options->clients ||
               rte_hash_add_key_data(service->identities, &client->identity, client) < 0) {
        client_drop(client, WEIR_ELIMIT,
                    "it is full, with %" PRIu64 " clients; raise its --clients",
                    service->counts.clients);
    } else {
        client->admitted = true;
        client->inbox.bytes = service->inboxes + (size_t)(client - service->clients) * INBOX_BYTES;
        service->counts.clients++;
    }
}

static void on_accepted(void *context, struct connection *connection)
{
    struct service *service = context;
    struct client *client = connection->owner = new_record(service);
    if (!client) {
        connection->owner = service->strays;
        service->strays = connection;
        return;
    }
    *client = (struct client){
        .service = service,
        .transport = connection->transport,
        .connection = connection,
        .identity = connection->identity,
        .host = "?",
    };
    LIST_INSERT_HEAD(&service->present, client, sibling);
    admit(service, client);
}

/* NULL for a stray. */
static struct client *client_of(const struct service *service, const struct connection *connection)
{
    const uintptr_t offset = (uintptr_t)connection->owner - (uintptr_t)service->clients;
    return offset < service->client_records * sizeof *service->clients ? connection->owner : NULL;
}

static void on_message(void *context, struct connection *connection,
                       const struct transport_header *raw, const void *payload, size_t length)
{
    struct service *service = context;
    struct client *client = client_of(service, connection);
    const union wire_header header = {.raw = *raw};
    if (!client || client->status)
        return;
    client->silent_seconds = 0;
    client_activate(client);
    if (header.type == LINK_PING) {
        client->pinged = service->pinged = true;
        client->round = header.tag;
    } else if (length > TRANSPORT_MAX_PAYLOAD ||
               link_cost(length) > LINK_MOST_CREDITS - client->unreturned) {
        client_drop(client, WEIR_EPEER, "this client sent more than its credits allow");
    } else {
        client->unreturned += link_cost(length);
        inbox_append(&client->inbox, &header, payload, length,
                     service->round_trip ? service->clock() + service->round_trip : 0);
    }
}

static void on_immediate(void *context, struct connection *connection, uint32_t value)
{
    struct client *client = client_of(context, connection);
    (void)value;
    if (client)
        client_drop(client, WEIR_EPEER, "this client sent an immediate");
}

static void on_ended(void *context, struct connection *connection, int status, const char *reason)
{
    struct service *service = context;
    struct client *client = client_of(service, connection);
    if (!client)
        return;
    if (!client->status) {
        client->status = status;
        log_line(status == WEIR_ECLOSED || service->options->is_private ? WEIR_LOG_INFO
                                                                        : WEIR_LOG_WARNING,
                 "a client on host %s has gone: %s", client->host, reason);
    }
    client->has_reply = false;
    client_activate(client);
}

/* The daemon opens no slots, so nothing is ever filled. */
const struct transport_handlers service_handlers = {
    .accepted = on_accepted, .message = on_message, .immediate = on_immediate, .ended = on_ended};

int service_open(struct service *service, const struct options *options)
{
    *service = (struct service){
        .options = options,
        .clock = now_ns,
        .round_trip = 2 * options->link_delay * MICROSECOND,
        .client_records = (uint32_t)options->clients + SPARE_RECORDS,
    };
    STAILQ_INIT(&service->active);
    STAILQ_INIT(&service->free_clients);
    if (!(service->clients = arena_map(service->client_records * sizeof *service->clients)) ||
        !(service->inboxes = arena_map((size_t)service->client_records * INBOX_BYTES)) ||
        !(service->identities = arena_hash("identities", options->clients, sizeof(uint64_t))))
        return WEIR_ENOMEM;
    const int status = routes_open(service);
    return status ? status : relay_open(service);
}

int service_add_transport(struct service *service, enum path_kind kind, struct transport *transport)
{
    service->transports[kind] = transport;
    return relay_register(service, kind);
}

static int attend_all(struct service *service)
{
    int steps = 0;
    struct clients turn = STAILQ_HEAD_INITIALIZER(turn);
    STAILQ_CONCAT(&turn, &service->active);
    for (struct client *client; (client = STAILQ_FIRST(&turn));) {
        STAILQ_REMOVE_HEAD(&turn, link);
        steps += client_attend(client);
    }
    return steps;
}

int service_turn(struct service *service, uint64_t now)
{
    int steps = 0;
    service->now = now;
    service->pinged = false;
    for (size_t kind = 0; kind < PATHS; kind++)
        if (service->transports[kind])
            steps += service->transports[kind]->ops->poll(service->transports[kind]);
    if (service->pinged) /* which is no reason to stay awake */
        steps = 0;
    for (struct connection *stray; (stray = service->strays);) {
        service->strays = stray->owner;
        service->counts.dropped++;
        stray->transport->ops->disconnect(stray);
    }
    if (STAILQ_EMPTY(&service->active))
        return steps;
    steps += relay_write_delayed(service) + attend_all(service);
    shards_wake();
    return steps;
}

/* It counts its calls and not the time, so a daemon that was suspended blames nobody. */
static void check(struct client *client)
{
    const struct service *service = client->service;
    const uint64_t most = service->options->silence;
    client->silent_seconds++;
    client->blocked_seconds = client->blocked ? client->blocked_seconds + 1 : 0;
    inbox_trim(&client->inbox);
    if (client->status) {
        client->has_reply &= client->silent_seconds <= 1; /* it will not take its last word */
    } else if (most && larger(client->silent_seconds, client->blocked_seconds) > most) {
        client_drop(client, WEIR_EPEER,
                    "this client has %s for %" PRIu64
                    " seconds; to suspend or debug jobs, raise its --silence",
                    client->silent_seconds > most ? "been silent" : "read nothing", most);
    } else if (!client->greeted && !client->inbox.count &&
               client->silent_seconds > LONG_WAIT_SECONDS &&
               service->counts.clients == service->options->clients) {
        /* RDMA cannot report a death in the middle of its handshake. */
        client_drop(client, WEIR_ELIMIT,
                    "it is full, and this client has never spoken; raise its --clients");
    } else if (client->blocked_seconds == LONG_WAIT_SECONDS + 1) {
        log_line(WEIR_LOG_WARNING,
                 "still waiting for a client on host %s, which has read nothing for %d seconds; is "
                 "it stopped?",
                 client->host, LONG_WAIT_SECONDS);
    }
}

void service_tick(struct service *service, uint64_t now)
{
    for (size_t kind = 0; kind < PATHS; kind++)
        if (service->transports[kind])
            service->transports[kind]->ops->tick(service->transports[kind], now);
    if (now < service->next_check)
        return;
    service->next_check = now + SECOND;
    for (struct client *client = LIST_FIRST(&service->present); client;
         client = LIST_NEXT(client, sibling))
        check(client);
}

void service_depths(const struct service *service, uint64_t *posted, uint64_t *unexpected)
{
    *posted = *unexpected = 0;
    for (struct client *client = LIST_FIRST(&service->present); client;
         client = LIST_NEXT(client, sibling)) {
        const struct attachment *attachment = client->attachment;
        if (!attachment)
            continue;
        const struct endpoint_levels *levels = endpoint_levels(attachment->endpoint);
        *posted += atomic_load_explicit(&levels->posted, memory_order_relaxed);
        *unexpected += atomic_load_explicit(&levels->unexpected, memory_order_relaxed);
    }
}

void service_close(struct service *service)
{
    for (struct client *client = LIST_FIRST(&service->present); client;
         client = LIST_NEXT(client, sibling)) {
        client_drop(client, WEIR_EPEER, "it has been stopped");
        client_flush(client);
        client->has_reply = false;
    }
    while (!STAILQ_EMPTY(&service->active))
        service_turn(service, UINT64_MAX);
    for (size_t kind = 0; kind < PATHS; kind++) {
        struct transport *transport = service->transports[kind];
        if (service->regions[kind])
            transport->ops->deregister_memory(transport, service->regions[kind]);
        if (transport)
            transport->ops->close(transport);
    }
    relay_close(service);
    routes_close(service);
    rte_hash_free(service->identities);
    arena_unmap(service->inboxes, (size_t)service->client_records * INBOX_BYTES);
    arena_unmap(service->clients, service->client_records * sizeof *service->clients);
}
