/* Hands what the transports deliver to the part that it is for. */
#include "host/message/daemon.h"
#include "host/message/messenger.h"
#include "host/message/published.h"
#include "host/protocol/protocol.h"
#include "host/worker/connect.h"

static inline bool on_header(struct messenger *messenger, struct peer *peer,
                             const union wire_header *header, const void *payload, size_t length)
{
    struct matching *matching =
        matching_for(messenger, (header->flags & WIRE_UNTAGGED ? WEIR_UNTAGGED : 0) |
                                    (header->flags & WIRE_FOR_TEAM ? REQUEST_FOR_TEAM : 0));
    const bool is_sound = !peer->assembly.length && wire_header_is_sound(header, length);
    if (LIKELY(is_sound))
        matching->ops->arrive(matching, peer, header, payload, length);
    else
        peer_reject(peer, "a message of an impossible length");
    return is_sound;
}

static void on_tuple(struct messenger *messenger, struct peer *peer,
                     const union wire_header *header, const void *payload, size_t length)
{
    if (!(header->type <= TUPLE_SEEN
              ? tuple_on_engine_message(peer, header, payload, length)
              : published_on_message(messenger->tagged, peer, header, payload, length)))
        peer_reject(peer, "an impossible message about a published receive");
}

static bool is_for_teams(const union wire_header *header)
{
    return header->type == WIRE_TEAM_FAILED ||
           (header->type >= WIRE_FIRST_SCHEDULE && header->type < WIRE_FIRST_RMA);
}

ASIDE static void on_other(struct messenger *messenger, struct peer *peer,
                           const union wire_header *header, const void *payload, size_t length)
{
    const struct worker_client *rma = &messenger->worker.rma, *teams = &messenger->worker.teams;
    peer->pieces++;
    if (header->type >= WIRE_FIRST_RMA && rma->message)
        rma->message(rma->context, peer, header, payload, length);
    else if (header->type == WIRE_MORE)
        eager_on_more(peer, payload, length);
    else if (header->type == WIRE_DATA)
        pipeline_on_data(peer, header, payload, length);
    else if (header->type == WIRE_CTS)
        pipeline_on_cts(peer, header);
    else if (header->type == WIRE_FIN)
        rendezvous_on_fin(peer, header);
    else if (header->type == WIRE_GIVEN_UP)
        put_on_given_up(peer, header, payload, length);
    else if (header->type == WIRE_CREDIT)
        credits_on_grant(peer, header);
    else if (header->type == WIRE_CREDIT_REQUEST)
        credits_on_request(peer);
    else if (is_for_teams(header) && teams->message)
        teams->message(teams->context, peer, header, payload, length);
    else if (header->type == WIRE_ADDRESS)
        peer_on_address(peer, payload, length);
    else if (header->type >= WIRE_FIRST_TUPLE && header->type < WIRE_FIRST_RMA)
        on_tuple(messenger, peer, header, payload, length);
    else if (header->type != WIRE_WAKE)
        peer_reject(peer, "a message of an unknown type");
}

/* False if no correct daemon sends this. */
static bool on_engine_message(struct messenger *messenger, const union wire_header *header,
                              const void *payload, size_t length)
{
    if (!wire_is_header(header) && header->type != WIRE_MORE)
        return daemon_on_message(messenger->tagged, header, payload, length);
    struct peer *peer = daemon_source(messenger->tagged, header);
    if (peer && header->type == WIRE_MORE)
        eager_on_more(peer, payload, length);
    return peer &&
           (header->type == WIRE_MORE || on_header(messenger, peer, header, payload, length));
}

static void reject_daemon(struct link *link)
{
    link_fail(link, WEIR_EPEER, "weir-dpu sent a message that makes no sense; see its log");
}

ASIDE static void on_link_message(struct messenger *messenger, struct connection *connection,
                                  const union wire_header *header, const void *payload,
                                  size_t length)
{
    struct worker *worker = &messenger->worker;
    struct link *link = link_of(worker, connection);
    if (!link || link->status || worker->status || link_on_message(link, header, payload, length))
        return;
    if (header->type >= WIRE_FIRST_SCHEDULE && link == worker->links.engine) {
        worker->teams.message(worker->teams.context, NULL, header, payload, length);
    } else if (header->type >= WIRE_FIRST_TUPLE) {
        if (link_peer(link, header->id))
            on_tuple(messenger, link_peer(link, header->id), header, payload, length);
    } else if (link != worker->links.engine ||
               !on_engine_message(messenger, header, payload, length)) {
        reject_daemon(link);
    }
}

ASIDE static void on_daemon_message(struct messenger *messenger, struct connection *connection,
                                    const union wire_header *header, const void *payload,
                                    size_t length)
{
    struct link *link = messenger->worker.links.engine;
    if (header->type != LINK_DELIVER || !link || connection != link->connection ||
        !link->attached || link->status | messenger->worker.status) {
        on_link_message(messenger, connection, header, payload, length);
        return;
    }
    link->unanswered_pings = 0;
    if (!daemon_on_delivery(messenger->tagged, header, payload, length))
        reject_daemon(link);
}

static void on_message(void *context, struct connection *connection,
                       const struct transport_header *raw, const void *payload, size_t length)
{
    const union wire_header *header = (const union wire_header *)raw;
    struct messenger *messenger = context;
    struct peer *peer = connection->owner;
    if (UNLIKELY(!peer))
        on_daemon_message(messenger, connection, header, payload, length);
    else if (UNLIKELY(peer->status))
        return;
    else if (LIKELY(wire_is_header(header) && !messenger->worker.links.engine))
        on_header(messenger, peer, header, payload, length);
    else
        on_other(messenger, peer, header, payload, length);
}

/* The end of a payload that a daemon has relayed. */
static void on_link_immediate(struct worker *worker, const struct link *link,
                              enum immediate_kind kind, uint32_t index)
{
    const struct request *request = request_find(
        &worker->requests, index, kind == IMMEDIATE_SENT ? REQUEST_UNMATCHED : REQUEST_FETCHING);
    if (!link || !request)
        return; /* it has failed with its peer */
    const struct route *route = request->peer->route;
    if (link != (kind != IMMEDIATE_SENT ? worker->links.engine : route ? route->link : NULL))
        return;
    worker->counters.direct_moves += kind == IMMEDIATE_MOVED;
    rendezvous_on_immediate(request->peer, kind, index);
}

static void on_immediate(void *context, struct connection *connection, uint32_t value)
{
    struct worker *worker = &((struct messenger *)context)->worker;
    struct peer *peer = connection->owner;
    const enum immediate_kind kind = value >> IMMEDIATE_SHIFT;
    value %= UINT32_C(1) << IMMEDIATE_SHIFT;
    if (!peer)
        on_link_immediate(worker, link_of(worker, connection), kind, value);
    else if (peer->status)
        return;
    else if (kind == IMMEDIATE_RMA && worker->rma.immediate)
        worker->rma.immediate(worker->rma.context, peer, value);
    else
        rendezvous_on_immediate(peer, kind, value);
}

static void on_accepted(void *context, struct connection *connection)
{
    peer_on_accepted(&((struct messenger *)context)->worker, connection);
}

static void on_filled(void *context, struct transport_slot *slot,
                      const struct transport_header *header, size_t length)
{
    published_on_filled(((struct messenger *)context)->tagged, slot,
                        (const union wire_header *)header, length);
}

static void on_ended(void *context, struct connection *connection, int status, const char *reason)
{
    struct link *link = link_of(&((struct messenger *)context)->worker, connection);
    if (connection->owner)
        peer_lose(connection->owner, status, reason);
    else if (link)
        link_on_ended(link, status, reason);
}

const struct transport_handlers messenger_handlers = {
    .accepted = on_accepted,
    .message = on_message,
    .immediate = on_immediate,
    .filled = on_filled,
    .ended = on_ended,
};
