/* The parser: everything that a client sends is checked here before it has any effect. */
#include <inttypes.h>
#include <rte_hash.h>

#include "dpu/client.h"

static bool reject(struct client *client, const char *what)
{
    client_drop(client, WEIR_EPEER, "this client sent %s", what);
    return true;
}

static bool on_hello(struct client *client, const struct record *record)
{
    if (record->header.type != LINK_HELLO)
        return reject(client, "a command before its hello");
    const size_t length = smaller(record->length, sizeof client->host - 1);
    for (size_t i = 0; i < length; i++) {
        const char outgoing = record->payload[i];
        client->host[i] = (char)(outgoing > ' ' && outgoing <= '~' ? outgoing : '?');
    }
    client->greeted = true;
    if (record->header.tag != WIRE_VERSION)
        client_drop(client, WEIR_EVERSION,
                    "host %s speaks Weir's wire version %" PRIu64
                    ", and weir-dpu on host %s version %d; install one release of Weir on both",
                    client->host, record->header.tag, client->service->options->host, WIRE_VERSION);
    return true;
}

static int choose_capacity(const struct options *options, const char *name, uint64_t asked,
                           uint64_t quota, uint32_t *capacity)
{
    if (asked == LINK_DEFAULT_CAPACITY)
        asked = smaller(quota, options->rtl_depth ? options->rtl_depth : DEFAULT_CAPACITY);
    if (options->rtl_depth && asked > options->rtl_depth)
        return FAIL(WEIR_EINVAL,
                    "--%s %" PRIu64 " is more than the %u entries of its RTL table; ask for fewer",
                    name, asked, options->rtl_depth);
    if (asked > quota)
        return FAIL(WEIR_ELIMIT,
                    "--%s %" PRIu64 " is over the quota of %" PRIu64
                    " for an endpoint; ask for fewer, or raise its --%s",
                    name, asked, quota, name);
    *capacity = (uint32_t)asked;
    return WEIR_OK;
}

static int attach(struct client *client, const union wire_header *header,
                  struct endpoint_config *config)
{
    const struct service *service = client->service;
    const struct options *options = service->options;
    *config = (struct endpoint_config){.rtl = options->rtl_depth,
                                       .publishes = client->transport->ops->open_slot};
    int status = choose_capacity(options, "posted", header->tag, options->posted, &config->posted);
    if (!status)
        status = choose_capacity(options, "unexpected", header->data, options->unexpected,
                                 &config->unexpected);
    if (status)
        return status;
    if (service->draining)
        return FAIL(WEIR_ELIMIT, "it is draining, and takes no new endpoint; start it again");
    if (service->counts.endpoints == options->endpoints)
        return FAIL(WEIR_ELIMIT, "it is full, with %" PRIu64 " endpoints; raise its --endpoints",
                    options->endpoints);
    return client_attach(client, config);
}

static bool on_attach(struct client *client, const struct record *record)
{
    if (client->attachment || record->length)
        return reject(client, "a second or malformed attach");
    if (!client_flush(client))
        return false;
    struct endpoint_config config;
    const int status = attach(client, &record->header, &config);
    if (status) {
        log_line(WEIR_LOG_INFO, "refusing an endpoint on host %s: %s", client->host,
                 weir_last_error());
        client->service->counts.refused++;
        client_refuse(client, LINK_REFUSED, 0, status, weir_last_error());
    } else {
        const union wire_header attached = {
            .type = LINK_ATTACHED, .tag = config.posted, .data = config.unexpected};
        client_reply(client, &attached, NULL, 0);
    }
    return true;
}

static struct client *find_receiver(const struct service *service, uint64_t key)
{
    void *found;
    if (rte_hash_lookup_data(service->identities, &key, &found) < 0)
        return NULL;
    struct client *client = found;
    return client->attachment && !client->status ? client : NULL;
}

static bool close_route(struct client *client, uint32_t id, int status, const char *reason)
{
    client_refuse(client, LINK_CLOSED, id, status, reason);
    return true;
}

static bool on_open(struct client *client, const struct record *record)
{
    const uint32_t id = record->header.id;
    struct address address;
    if (record->length != WEIR_ADDRESS_SIZE ||
        address_unpack((const uint8_t *)record->payload, &address) ||
        address.identity != client->identity)
        return reject(client, "an address that is not its own");
    if (!id || route_by_id(client, id))
        return reject(client, "a route whose id is zero or in use");
    if (!client_flush(client))
        return false;
    struct client *receiver = find_receiver(client->service, record->header.tag);
    if (!receiver) {
        const char *reason;
        const int status = routes_explain_absence(client->service, record->header.tag, &reason);
        return close_route(client, id, status, reason);
    }
    if (route_between(client->identity, receiver))
        return reject(client, "a second route to one endpoint");
    if (client->route_count == client->service->options->routes)
        return close_route(client, id, WEIR_ELIMIT,
                           "this client has used its quota of routes; raise its --routes");
    if (!client_flush(receiver))
        return false;
    const struct route *route = route_create(client, id, receiver);
    if (!route)
        return close_route(client, id, WEIR_ELIMIT,
                           "it has no room for another route; raise its --clients");
    const union wire_header introduce = {.type = LINK_INTRODUCE, .id = route_source(route)};
    client_reply(receiver, &introduce, record->payload, record->length);
    return true;
}

/* Whether an immediate can name the request, and the range does not wrap. */
static bool is_buffer(uint32_t request, uint64_t address, uint64_t length)
{
    return request >> IMMEDIATE_SHIFT == 0 && length <= UINT64_MAX - address;
}

static bool on_command(struct client *client, const struct record *record)
{
    struct work work = {.header = record->header};
    const bool is_post = work.header.type == LINK_POST;
    if (!client->attachment)
        return reject(client, "a command for an engine that it does not have");
    if (record->length != (is_post ? sizeof work.post : 0))
        return reject(client, "a command of the wrong length");
    memcpy(&work.post, record->payload, record->length);
    if (is_post && (work.header.flags & ~(LINK_EPOCH | LINK_HAS_SLOT) ||
                    !is_buffer(work.header.id, work.post.address, work.post.length)))
        return reject(client, "a post with an impossible name, flag or buffer");
    if (client->status)
        return true;
    if (!attachment_has_room(client->attachment))
        return false;
    if (is_post && work.header.flags & LINK_HAS_SLOT) {
        struct route *route = route_between(work.post.source, client);
        work.subscriber = route && route->sender ? route_subscriber(route) : NULL;
    }
    client_submit(client, &work);
    return true;
}

static bool is_sound(const struct route *route, const struct record *record)
{
    const union wire_header *header = &record->header;
    const struct wire_rts *rts = (const struct wire_rts *)record->payload;
    const bool may_begin = !route->expected && !(header->flags & ~(WIRE_UNTAGGED | WIRE_FOR_TEAM));
    switch (header->type) {
    case WIRE_EAGER:
        return may_begin && record->length <= header->length && header->length <= EAGER_MOST;
    case WIRE_RTS:
        return may_begin && record->length == sizeof *rts &&
               is_buffer(rts->send, rts->address, rts->length);
    case WIRE_MORE:
        return record->length && record->length <= route->expected;
    default:
        return !record->length && route->receiver->attachment->publishes;
    }
}

static bool pass_on(struct route *route, const struct record *record)
{
    union wire_header header = record->header;
    header.id = route_source(route);
    /* No event follows an untagged RTS, and its sender is waiting. */
    const bool urgent = header.type == WIRE_RTS && header.flags & WIRE_UNTAGGED;
    if (!client_send(route->receiver, &header, record->payload, record->length,
                     urgent ? TRANSPORT_URGENT : 0))
        return false;
    if (header.type != WIRE_RTS)
        route->expected = (header.type == WIRE_EAGER ? header.length : route->expected) -
                          (uint32_t)record->length;
    return true;
}

static bool on_traffic(struct client *client, const struct record *record)
{
    const union wire_header *header = &record->header;
    if (!header->id)
        return reject(client, "a message on no route");
    struct route *route = route_by_id(client, header->id);
    if (!route || route->receiver->status)
        return true; /* it has crossed the route's LINK_CLOSED */
    if (!is_sound(route, record))
        return reject(client, "a message with an impossible length, flag or buffer");
    const bool for_host = header->type < WIRE_FIRST_TUPLE;
    const bool for_engine =
        !for_host || (header->type != WIRE_MORE && !(header->flags & WIRE_UNTAGGED));
    if ((for_engine && !attachment_has_room(route->receiver->attachment)) ||
        (for_host && !pass_on(route, record)))
        return false;
    if (for_engine) {
        struct work work = {
            .subscriber = route_subscriber(route), .header = *header, .sender = client->identity};
        if (header->type == WIRE_RTS)
            memcpy(&work.rts, record->payload, sizeof work.rts);
        client_submit(route->receiver, &work);
    }
    return true;
}

bool command_execute(struct client *client, const struct record *record)
{
    if (!client->greeted)
        return on_hello(client, record);
    switch (record->header.type) {
    case WIRE_EAGER:
    case WIRE_RTS:
    case WIRE_MORE:
    case TUPLE_KNOWN:
    case TUPLE_RETURNED:
        return on_traffic(client, record);
    case LINK_POST:
    case LINK_SYNC:
    case LINK_RETIRE:
        return on_command(client, record);
    case LINK_ATTACH:
        return on_attach(client, record);
    case LINK_OPEN:
        return on_open(client, record);
    default:
        return reject(client, "a message of a type that clients do not send");
    }
}
