/* The parser: everything that a client sends is checked here before it has any effect. */
#include <inttypes.h>
#include <string.h>

#include "dpu/client.h"
#include "dpu/endpoint.h"
#include "dpu/plans.h"

ASIDE static bool reject(struct client *client, const char *what)
{
    client_drop(client, WEIR_EPEER, "this client sent %s", what);
    return true;
}

static struct route *route_by_id(struct client *sender, uint32_t id)
{
    struct route *last = sender->last_route;
    return LIKELY(last && last->id == id) ? last : route_find(sender, id);
}

/* So that what a receiver's outbox holds is bounded, and its senders take turns. */
static inline bool must_wait(struct client *client, struct client *receiver)
{
    struct clients *waiters = &receiver->attachment->waiters;
    if (LIKELY(!receiver->outbox.count &&
               (TAILQ_EMPTY(waiters) || client == client->service->served)))
        return false;
    client->awaited = receiver;
    TAILQ_INSERT_TAIL(waiters, client, among_waiters);
    client_activate(receiver);
    return true;
}

ASIDE static bool on_hello(struct client *client, const union wire_header *header, const char *name,
                           size_t length)
{
    if (header->type != LINK_HELLO)
        return reject(client, "a command before its hello");
    for (size_t i = 0; i < smaller(length, sizeof client->host - 1); i++) {
        const char letter = name[i];
        client->host[i] = (char)(letter > ' ' && letter <= '~' ? letter : '?');
    }
    client->greeted = true;
    if (header->tag != WIRE_VERSION)
        client_drop(client, WEIR_EVERSION,
                    "host %s speaks Weir's wire version %" PRIu64
                    ", and weir-dpu on host %s version %d; install one release of Weir on both",
                    client->host, header->tag, client->service->options->host, WIRE_VERSION);
    direct_greet(client);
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
                  const struct wire_ticket *ticket, struct endpoint_config *config)
{
    const struct service *service = client->service;
    const struct options *options = service->options;
    *config = (struct endpoint_config){.rtl = options->rtl_depth,
                                       .publishes = client->transport->ops->open_slot};
    int status = client->user ? WEIR_OK : quotas_redeem(service->quotas, ticket, &client->user);
    if (!status)
        status = choose_capacity(options, "posted", header->tag, options->posted, &config->posted);
    if (!status)
        status = choose_capacity(options, "unexpected", header->data, options->unexpected,
                                 &config->unexpected);
    if (status)
        return status;
    if (service->draining)
        return FAIL(WEIR_ELIMIT, "it is draining, and takes no new endpoint; start it again");
    return endpoint_attach(client, config);
}

/* A sender may be charged to another user, who must not pay for its engine too. */
ASIDE static bool on_attach(struct client *client, const union wire_header *header,
                            const void *payload, size_t length)
{
    struct wire_ticket ticket;
    if (client->attachment || client->is_guest || length != sizeof ticket)
        return reject(client, "a second, late or malformed attach");
    memcpy(&ticket, payload, sizeof ticket);
    client->service->attaches++;
    struct endpoint_config config;
    const int status = attach(client, header, &ticket, &config);
    if (status) {
        log_line(WEIR_LOG_INFO, "refusing an endpoint on host %s: %s", client->host,
                 weir_last_error());
        client->service->counts.refused++;
        client_refuse(client, LINK_REFUSED, 0, status, weir_last_error());
    } else {
        const union wire_header attached = {
            .type = LINK_ATTACHED, .tag = config.posted, .data = config.unexpected};
        client_send(client, &attached, NULL, 0, 0);
    }
    return true;
}

static bool close_route(struct client *client, uint32_t id, int status, const char *reason)
{
    client_refuse(client, LINK_CLOSED, id, status, reason);
    return true;
}

ASIDE static bool on_open(struct client *client, const union wire_header *header,
                          const void *payload, size_t length)
{
    struct address address;
    if (length != WEIR_ADDRESS_SIZE || address_unpack(payload, &address) ||
        address.identity != client->identity)
        return reject(client, "an address that is not its own");
    if (!header->id || route_by_id(client, header->id))
        return reject(client, "a route whose id is zero or in use");
    struct client *receiver = index_find(&client->service->identities, header->tag, 0);
    if (!receiver || !receiver->attachment || receiver->status) {
        const char *reason;
        const int status = routes_explain_absence(client->service, header->tag, &reason);
        return close_route(client, header->id, status, reason);
    }
    if (route_between(client->identity, receiver))
        return reject(client, "a second route to one endpoint");
    if (must_wait(client, receiver))
        return false;
    struct route *route;
    const int status = route_create(client, header->id, receiver, &route);
    if (status)
        return close_route(client, header->id, status, weir_last_error());
    client_send(receiver, &(union wire_header){.type = LINK_INTRODUCE, .id = route->source},
                payload, length, 0);
    return true;
}

/* Whether an immediate can name the request, and the range does not wrap. */
static bool is_buffer(uint32_t request, uint64_t address, uint64_t length)
{
    return request >> IMMEDIATE_SHIFT == 0 && length <= UINT64_MAX - address;
}

static inline bool on_post(struct client *client, const union wire_header *header,
                           const void *payload, size_t length)
{
    struct wire_post post = {0};
    if (LIKELY(length == WIRE_SHORT_POST))
        memcpy(&post, payload, WIRE_SHORT_POST);
    else if (length == sizeof post)
        memcpy(&post, payload, sizeof post);
    else
        return reject(client, "a command of the wrong length");
    if (UNLIKELY(header->flags & ~(LINK_EPOCH | LINK_HAS_SLOT) ||
                 !is_buffer(header->id, post.address, post.length)))
        return reject(client, "a post with an impossible name, flag or buffer");
    if (UNLIKELY(!client->status && !endpoint_post(client->attachment->endpoint, header, &post)))
        client_drop(client, WEIR_EPEER,
                    "this client posted a receive beyond its capacity, or with an impossible id or "
                    "stamp");
    return true;
}

static inline bool on_command(struct client *client, const union wire_header *header,
                              const void *payload, size_t length)
{
    if (UNLIKELY(!client->attachment))
        return reject(client, "a command for an engine that it does not have");
    if (LIKELY(header->type == LINK_POST))
        return on_post(client, header, payload, length);
    if (length)
        return reject(client, "a command of the wrong length");
    if (!client->status && header->type == LINK_SYNC)
        endpoint_synchronise(client->attachment->endpoint, header->tag);
    else if (!client->status)
        endpoint_retire(client->attachment->endpoint, header->tag);
    return true;
}

static inline bool is_sound(const struct route *route, const union wire_header *header,
                            const void *payload, size_t length)
{
    const struct wire_rts *rts = payload;
    const bool may_begin = !route->expected && !(header->flags & ~(WIRE_UNTAGGED | WIRE_FOR_TEAM));
    if (LIKELY(header->type == WIRE_EAGER))
        return may_begin && length <= header->length && header->length <= EAGER_MOST;
    if (header->type == WIRE_RTS)
        return may_begin && length == sizeof *rts &&
               is_buffer(rts->send, rts->address, rts->length);
    if (header->type == WIRE_MORE)
        return length && length <= route->expected;
    return !length && route->receiver->attachment->publishes;
}

/* What the engine has no part in. No event follows an untagged RTS, and its sender is waiting. */
ASIDE static void pass_by(const struct route *route, union wire_header header, const void *payload,
                          size_t length)
{
    header.id = route->source;
    client_send(route->receiver, &header, payload, length,
                header.type == WIRE_RTS ? TRANSPORT_URGENT : 0);
}

static inline bool on_traffic(struct client *client, const union wire_header *header,
                              const void *payload, size_t length)
{
    struct route *route = route_by_id(client, header->id);
    if (UNLIKELY(!route || route->receiver->status)) /* it may have crossed a LINK_CLOSED */
        return header->id || reject(client, "a message on no route");
    if (UNLIKELY(!is_sound(route, header, payload, length)))
        return reject(client, "a message with an impossible length, flag or buffer");
    if (must_wait(client, route->receiver))
        return false;
    if (header->type == WIRE_EAGER)
        route->expected = header->length - (uint32_t)length;
    else if (header->type == WIRE_MORE)
        route->expected -= (uint32_t)length;
    if (LIKELY(wire_is_header(header) && !(header->flags & WIRE_UNTAGGED)))
        endpoint_arrive(route, header, payload, length);
    else if (header->type < WIRE_FIRST_TUPLE)
        pass_by(route, *header, payload, length);
    else
        endpoint_hear(route, header);
    return true;
}

static bool on_plan(struct client *client, const union wire_header *header, const void *payload,
                    size_t length)
{
    const char *fault = plans_execute(client, header, payload, length);
    return !fault || reject(client, fault);
}

bool command_execute(struct client *client, const union wire_header *header, const void *payload,
                     size_t length)
{
    if (UNLIKELY(!client->greeted))
        return on_hello(client, header, payload, length);
    switch (header->type) {
    case WIRE_EAGER:
    case WIRE_RTS:
    case WIRE_MORE:
    case TUPLE_KNOWN:
    case TUPLE_RETURNED:
        return on_traffic(client, header, payload, length);
    case LINK_POST:
    case LINK_SYNC:
    case LINK_RETIRE:
        return on_command(client, header, payload, length);
    case ALIAS_EXPORT:
    case ALIAS_REVOKE:
    case ALIAS_ANSWER:
        return direct_on_message(client, header, payload, length) ||
               reject(client, "an impossible message about alias keys");
    case LINK_ATTACH:
        return on_attach(client, header, payload, length);
    case LINK_OPEN:
        return on_open(client, header, payload, length);
    default:
        if (plans_take_type(header->type))
            return on_plan(client, header, payload, length);
        return reject(client, "a message of a type that clients do not send");
    }
}
