/* The transports' handlers, and the turn that gives every client with work its share. */
#include "dpu/service.h"

#include <inttypes.h>

#include "dpu/client.h"
#include "dpu/endpoint.h"
#include "dpu/hearing.h"
#include "dpu/run.h"
#include "dpu/siblings.h"

enum { LONG_WAIT_SECONDS = LONG_WAIT_NS / SECOND };

static void on_accepted(void *context, struct connection *connection)
{
    client_accept(context, connection);
}

ASIDE static void put_off(struct client *client, const union wire_header *header,
                          const void *payload, size_t length)
{
    const struct service *service = client->service;
    struct record *record = queue_append(&client->inbox, header, payload, length);
    if (record)
        record->due = service->round_trip ? service->clock() + service->round_trip : 0;
    else
        client_drop(client, WEIR_ENOMEM, "it has no memory for this client's messages");
    client_settle(client);
    client_activate(client);
}

FLAT static void on_message(void *context, struct connection *connection,
                            const struct transport_header *raw, const void *payload, size_t length)
{
    struct service *service = context;
    struct client *client = client_of(connection);
    const union wire_header header = {.raw = *raw};
    const uint32_t cost = link_cost(length);
    if (UNLIKELY(!client || client->status))
        return;
    client->silent_seconds = 0;
    if (UNLIKELY(!client->greeted) &&
        hearing_on_message(client, (const union wire_header *)raw, payload, length))
        return;
    if (UNLIKELY(header.type == LINK_PING)) {
        service->pings++;
        client->pinged = true;
        client->round = header.tag;
        client_activate(client);
    } else if (UNLIKELY(length > TRANSPORT_MAX_PAYLOAD ||
                        (client->unreturned += cost) > LINK_MOST_CREDITS)) {
        client_drop(client, WEIR_EPEER, "this client sent more than its credits allow");
    } else if (UNLIKELY(client->inbox.count || service->round_trip ||
                        !command_execute(client, &header, payload, length))) {
        put_off(client, &header, payload, length);
    } else {
        client->earned += cost;
        if (UNLIKELY(client_is_owed_credit(client)))
            client_activate(client);
    }
}

static void on_immediate(void *context, struct connection *connection, uint32_t value)
{
    struct client *client = client_of(connection);
    (void)context, (void)value;
    if (client)
        client_drop(client, WEIR_EPEER, "this client sent an immediate");
}

static void on_ended(void *context, struct connection *connection, int status, const char *reason)
{
    struct service *service = context;
    struct client *client = client_of(connection);
    if (!client)
        return;
    if (!client->status) {
        client->status = status;
        log_line(status == WEIR_ECLOSED || service->options->is_private ||
                         connection->transport->failure
                     ? WEIR_LOG_INFO
                     : WEIR_LOG_WARNING,
                 "a client on host %s has gone: %s", client->host, reason);
    }
    client_forget_last_word(client);
    client_activate(client);
}

/* The daemon opens no slots, so nothing is ever filled. */
const struct transport_handlers service_handlers = {
    .accepted = on_accepted, .message = on_message, .immediate = on_immediate, .ended = on_ended};

int service_open(struct service *service, struct quotas *quotas)
{
    *service = (struct service){
        .options = quotas->options,
        .quotas = quotas,
        .clock = now_ns,
        .round_trip = 2 * quotas->options->link_delay * MICROSECOND,
    };
    TAILQ_INIT(&service->present);
    TAILQ_INIT(&service->active);
    return relay_open(service);
}

int service_add_transport(struct service *service, enum path_kind kind, struct transport *transport)
{
    service->transports[kind] = transport;
    return relay_register(service, kind);
}

static int attend_all(struct service *service)
{
    int steps = 0;
    struct clients turn = TAILQ_HEAD_INITIALIZER(turn);
    TAILQ_CONCAT(&turn, &service->active, among_active);
    for (struct client *client; (client = TAILQ_FIRST(&turn));) {
        TAILQ_REMOVE(&turn, client, among_active);
        steps += client_attend(client);
    }
    return steps;
}

int service_turn(struct service *service, uint64_t now)
{
    int steps = 0;
    service->now = now;
    service->pings = 0;
    for (size_t kind = 0; kind < PATHS; kind++)
        if (service->transports[kind])
            steps += service->transports[kind]->ops->poll(service->transports[kind]);
    if (service->pings) /* which are no reason to stay awake */
        steps = 0;
    for (struct connection *stray; (stray = service->strays);) {
        service->strays = (void *)((uintptr_t)stray->owner - CLIENT_STRAY);
        service->counts.dropped++;
        stray->transport->ops->disconnect(stray);
    }
    if (service->direct)
        steps += direct_poll(service);
    if (TAILQ_EMPTY(&service->active))
        return steps;
    steps += relay_write_delayed(service);
    return steps + attend_all(service);
}

/* It counts its calls and not the time, so a daemon that was suspended blames nobody. */
static void check(struct client *client, bool is_crowded)
{
    const struct service *service = client->service;
    const uint64_t most = service->options->silence;
    direct_check(client);
    client->silent_seconds++;
    client->blocked_seconds = client->outbox.count ? client->blocked_seconds + 1 : 0;
    client->stranger_seconds += !client->user && !client->inbox.count;
    if (client->status) {
        if (client->silent_seconds > 1) /* it will not take it */
            client_forget_last_word(client);
    } else if (sibling_is_idle(client)) {
        sibling_close(client);
    } else if (most && larger(client->silent_seconds, client->blocked_seconds) > most) {
        client_drop(client, WEIR_EPEER,
                    "this client has %s for %" PRIu64
                    " seconds; to suspend or debug jobs, raise its --silence",
                    client->silent_seconds > most ? "been silent" : "read nothing", most);
    } else if (is_crowded && !client->user && client->stranger_seconds > LONG_WAIT_SECONDS) {
        /* Also, RDMA cannot report a death in the middle of its handshake. */
        client_drop(client, WEIR_ELIMIT,
                    "it is crowded, and this client has neither an engine nor a route; raise its "
                    "--clients");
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
    runs_tick(service);
    if (now < service->next_check)
        return;
    service->next_check = now + SECOND;
    const bool is_crowded = quotas_are_crowded(service->quotas);
    struct client *client;
    TAILQ_FOREACH(client, &service->present, sibling)
    check(client, is_crowded);
}

const char *service_failure(const struct service *service)
{
    for (size_t kind = 0; kind < PATHS; kind++)
        if (service->transports[kind] && service->transports[kind]->failure)
            return service->transports[kind]->failure;
    return NULL;
}

void service_depths(const struct service *service, uint64_t *posted, uint64_t *unexpected)
{
    const struct attachment *attachment;
    *posted = *unexpected = 0;
    LIST_FOREACH (attachment, &service->attachments, sibling)
        endpoint_add_depths(attachment->endpoint, posted, unexpected);
}

void service_close(struct service *service, const char *reason)
{
    while (!TAILQ_EMPTY(&service->present)) {
        struct client *client;
        TAILQ_FOREACH(client, &service->present, sibling)
        {
            client_drop(client, WEIR_EPEER, "%s", reason);
            client_give_last_word(client);
            client_forget_last_word(client);
        }
        service_turn(service, UINT64_MAX);
    }
    direct_tear_down(service);
    for (size_t kind = 0; kind < PATHS; kind++) {
        struct transport *transport = service->transports[kind];
        if (service->regions[kind])
            transport->ops->deregister_memory(transport, service->regions[kind]);
        if (transport)
            transport->ops->close(transport);
    }
    relay_close(service);
    routes_close(service);
    index_close(&service->identities, NULL);
}
