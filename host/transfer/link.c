#include "host/transfer/link.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/transfer/remote.h"
#include "host/transfer/transfer.h"
#include "host/transfer/tuple.h"

/* Counted in pings and not in time, so that a job which was suspended does not blame the daemon. */
enum { MOST_UNANSWERED_PINGS = 8 };

static int route_send(struct connection *connection, const struct transport_header *raw,
                      const void *payload, size_t length, unsigned flags)
{
    const struct route *route = (struct route *)connection;
    struct link *link = route->link;
    union wire_header header = {.raw = *raw};
    if (link->status)
        return link->status;
    /* The link's own messages go first: one of them may be opening this route. */
    if (link->window < link_cost(length) || (route->id && link->outbox.first))
        return WEIR_EAGAIN;
    if (route->id)
        header.id = route->id;
    const int status = connection_send(link->connection, &header, payload, length, flags);
    if (status)
        return status;
    link->window -= link_cost(length);
    if (header.type == LINK_OPEN)
        link->unopened = LINK_WINDOW - link->window;
    return WEIR_OK;
}

static struct route route_on(struct link *link, uint32_t id)
{
    static const struct transport_ops ops = {.send = route_send};
    static struct transport routes = {.ops = &ops};
    return (struct route){{.transport = &routes}, link, id};
}

static struct link *find(struct transfer *transfer, uint64_t identity)
{
    uint64_t link;
    return map_get(transfer->links.identities, identity, &link) ? (struct link *)(uintptr_t)link
                                                                : NULL;
}

int link_error(const struct link *link)
{
    return FAIL(link->status, "%s", link->reason ? link->reason : "the link to weir-dpu has ended");
}

int link_open(struct transfer *transfer, struct path *path, const struct transport_contact *daemon,
              struct link **result)
{
    struct link *link = *result = find(transfer, daemon->identity);
    if (link)
        return link->status ? link_error(link) : WEIR_OK;
    struct connection *connection;
    const int status = path->transport->ops->connect(path->transport, daemon, &connection);
    if (status)
        return FAIL(status == WEIR_ECLOSED ? WEIR_EPEER : status, "cannot reach weir-dpu: %s",
                    weir_last_error());
    link = calloc(1, sizeof *link);
    if (!link || map_put(&transfer->links.identities, daemon->identity, (uintptr_t)link)) {
        free(link);
        return FAIL(WEIR_ENOMEM, "out of memory for a link to weir-dpu");
    }
    *link = (struct link){
        .transfer = transfer,
        .path = path,
        .connection = connection,
        .own = route_on(link, 0),
        .outbox = {.connection = &link->own.connection, .list = &transfer->waiting},
        .window = LINK_WINDOW,
        .next = transfer->links.first,
    };
    *result = transfer->links.first = link;
    const union wire_header hello = {.type = LINK_HELLO, .tag = WIRE_VERSION};
    const char *host = transfer->address.host;
    transfer_post(transfer, &link->outbox, &hello, host, strlen(host), 0);
    return WEIR_OK;
}

int route_open(struct peer *peer, const struct transport_contact *daemon)
{
    struct transfer *transfer = peer->transfer;
    struct link *link;
    const int status = link_open(transfer, peer->path, daemon, &link);
    if (status)
        return status;
    if (!(peer->route = malloc(sizeof *peer->route)))
        return FAIL(WEIR_ENOMEM, "out of memory for a route through weir-dpu");
    *peer->route = route_on(link, peer->index + 1);
    uint8_t address[WEIR_ADDRESS_SIZE];
    address_pack(&transfer->address, address);
    const union wire_header open = {
        .type = LINK_OPEN, .id = peer->route->id, .tag = peer->identity};
    transfer_post(transfer, &link->outbox, &open, address, sizeof address, 0);
    if (!peer->status)
        peer->heads.connection = &peer->route->connection;
    return WEIR_OK;
}

void link_fail(struct link *link, int status, const char *cause)
{
    struct transfer *transfer = link->transfer;
    if (link->status)
        return;
    link->status = status;
    link->reason = strdup(cause);
    if (transfer->remote && transfer->remote->link == link && transfer->remote->attached)
        transfer_break(transfer, WEIR_EENGINE, cause);
    for (uint32_t index = 0; index < transfer->peer_count; index++) {
        struct peer *peer = transfer->peers[index];
        if (peer->route && peer->route->link == link)
            peer_end(peer, status == WEIR_ECLOSED ? WEIR_EPEER : status, "%s", cause);
    }
}

/* The status and the reason that the daemon gives in a refusal. */
static int read_refusal(const union wire_header *header, const void *text, size_t length,
                        char reason[ERROR_TEXT_SIZE])
{
    snprintf(reason, ERROR_TEXT_SIZE, "weir-dpu says: %.*s",
             (int)smaller(length, ERROR_TEXT_SIZE - 32), (const char *)text);
    return header->tag > 0 && header->tag <= -WEIR_EENGINE ? -(int)header->tag : WEIR_EPEER;
}

static struct peer *peer_on_route(const struct link *link, uint32_t id)
{
    const struct transfer *transfer = link->transfer;
    struct peer *peer = id - 1 < transfer->peer_count ? transfer->peers[id - 1] : NULL;
    return peer && !peer->status && peer->route && peer->route->link == link ? peer : NULL;
}

ASIDE void link_on_message(struct transfer *transfer, struct connection *connection,
                           const union wire_header *header, const void *payload, size_t length)
{
    struct link *link = find(transfer, connection->identity);
    char reason[ERROR_TEXT_SIZE];
    if (!link || link->status || transfer->status)
        return;
    struct remote *remote =
        transfer->remote && transfer->remote->link == link ? transfer->remote : NULL;
    link->unanswered_pings = 0;
    if (header->type == LINK_CREDIT) {
        link->window += (uint32_t)header->tag;
        link->unopened -= (uint32_t)smaller(link->unopened, header->tag);
        link->answered = header->data;
    } else if (header->type == LINK_REFUSED && remote && !remote->attached) {
        /* The link stays: this endpoint may still send to those that the daemon did take. */
        remote->refusal = read_refusal(header, payload, length, remote->reason);
    } else if (header->type == LINK_REFUSED) {
        link_fail(link, read_refusal(header, payload, length, reason), reason);
    } else if (header->type == LINK_CLOSED) {
        struct peer *peer = peer_on_route(link, header->id);
        if (peer)
            peer_lose(peer, read_refusal(header, payload, length, reason), reason);
    } else if (header->type >= WIRE_FIRST_TUPLE) {
        struct peer *peer = peer_on_route(link, header->id);
        if (peer)
            tuple_on_message(peer, header, payload, length);
    } else if (!remote || !remote_on_message(transfer, header, payload, length)) {
        link_fail(link, WEIR_EPEER, "weir-dpu sent a message that makes no sense; see its log");
    }
}

void link_on_immediate(struct transfer *transfer, struct connection *connection,
                       enum immediate_kind kind, uint32_t index)
{
    const struct link *link = find(transfer, connection->identity);
    const struct request *request = request_find(
        &transfer->requests, index, kind == IMMEDIATE_SENT ? REQUEST_OFFERED : REQUEST_AWAITING);
    if (!link || !request)
        return; /* it has failed with its peer */
    const bool relayed = kind == IMMEDIATE_SENT
                             ? request->peer->route && request->peer->route->link == link
                             : transfer->remote && transfer->remote->link == link;
    if (relayed)
        rendezvous_on_immediate(request->peer, kind, index);
}

void link_on_ended(struct transfer *transfer, struct connection *connection, int status,
                   const char *cause)
{
    struct link *link = find(transfer, connection->identity);
    char reason[ERROR_TEXT_SIZE];
    snprintf(reason, sizeof reason,
             "the link from host %s to weir-dpu has ended (%s); see the daemon's log",
             transfer->address.host, cause);
    if (link)
        link_fail(link, status, reason);
}

void link_disconnect(struct link *link)
{
    if (!link->status)
        link->status = WEIR_ECLOSED;
    path_disconnect(link->path, link->connection);
    link->connection = NULL;
    outbox_drop_all(&link->outbox, link->status);
}

bool links_are_opening(const struct links *links)
{
    for (const struct link *link = links->first; link; link = link->next)
        if (!link->status && link->unopened)
            return true;
    return false;
}

static void ping(struct link *link, uint64_t round)
{
    const union wire_header header = {.type = LINK_PING, .tag = round};
    const bool greeted = link->window < LINK_WINDOW || !link->outbox.first;
    if (greeted && connection_send(link->connection, &header, NULL, 0, 0) == WEIR_OK)
        link->asked = round;
}

/* The transport reports a daemon that has died. Only one that holds nothing of ours is given up. */
static void on_silence(struct link *link)
{
    const struct remote *remote = link->transfer->remote;
    if (remote && remote->link == link && !remote->attached)
        link_fail(link, WEIR_EPEER, "weir-dpu has not answered for 8 seconds; check its health");
    else if (!link->mentioned)
        log_line(WEIR_LOG_WARNING, "still waiting for weir-dpu, which has not answered for 8 "
                                   "seconds; is it stopped? Check its health");
    link->mentioned = true;
}

void links_tick(struct transfer *transfer, uint64_t now)
{
    struct links *links = &transfer->links;
    const bool is_due = now >= links->next_ping;
    if (is_due)
        links->next_ping = now + SECOND;
    else if (!transfer->losing && !transfer->closing)
        return;
    for (struct link *link = links->first; link; link = link->next) {
        /* Only a ping brings back less than a quarter of the window. */
        if (transfer->closing && link->unopened && link->answered == links->round)
            links->round++;
        if (link->status)
            link_disconnect(link);
        else if (is_due && ++link->unanswered_pings == MOST_UNANSWERED_PINGS + 1)
            on_silence(link);
        else if (is_due || link->asked < links->round)
            ping(link, links->round);
    }
}

void links_destroy(struct transfer *transfer)
{
    for (struct link *link = transfer->links.first, *next; link; link = next) {
        next = link->next;
        free(link->reason);
        free(link);
    }
    table_destroy(transfer->links.identities);
}
