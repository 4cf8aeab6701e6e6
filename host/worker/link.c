#include "host/worker/link.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/match/map.h"
#include "host/transport/shm/shm.h"
#include "host/worker/aliasing.h"
#include "host/worker/worker.h"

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
    if (route->id && link->outbox.first)
        outbox_flush(&link->outbox);
    if (link->credits < link_cost(length) || (route->id && link->outbox.first))
        return WEIR_EAGAIN;
    if (route->id)
        header.id = route->id;
    const int status = connection_send(link->connection, &header, payload, length, flags);
    if (status)
        return status;
    link->credits -= link_cost(length);
    if (header.type == LINK_OPEN)
        link->unopened = LINK_MOST_CREDITS - link->credits;
    return WEIR_OK;
}

bool link_send_small(struct link *link, const union wire_header *header, const void *payload,
                     size_t length)
{
    if (UNLIKELY(!link->near || link->outbox.first || link->credits < link_cost(length) ||
                 !shm_send_small(link->near, &header->raw, payload, length)))
        return false;
    link->credits -= link_cost(length);
    return true;
}

bool link_send_now(struct link *link, const union wire_header *header, const void *payload,
                   size_t length)
{
    if (link->near)
        return link_send_small(link, header, payload, length);
    if (UNLIKELY(link->status || link->outbox.first || link->credits < link_cost(length) ||
                 connection_send(link->connection, header, payload, length, 0)))
        return false;
    link->credits -= link_cost(length);
    return true;
}

static struct route route_on(struct link *link, uint32_t id)
{
    static const struct transport_ops ops = {.send = route_send};
    static struct transport routes = {.ops = &ops};
    return (struct route){{.transport = &routes}, link, id};
}

static struct link *find(struct worker *worker, uint64_t identity)
{
    uint64_t link;
    return map_get(worker->links.identities, identity, &link) ? (struct link *)(uintptr_t)link
                                                              : NULL;
}

int link_error(const struct link *link)
{
    return FAIL(link->status, "%s", link->reason ? link->reason : "the link to weir-dpu has ended");
}

int link_open(struct worker *worker, struct path *path, const struct transport_contact *daemon,
              struct link **result)
{
    struct link *link = *result = find(worker, daemon->identity);
    if (link)
        return link->status ? link_error(link) : WEIR_OK;
    struct connection *connection;
    const int status = path->transport->ops->connect(path->transport, daemon, &connection);
    if (status)
        return FAIL(status == WEIR_ECLOSED ? WEIR_EPEER : status, "cannot reach weir-dpu: %s",
                    weir_last_error());
    link = calloc(1, sizeof *link);
    if (!link || map_put(&worker->links.identities, daemon->identity, (uintptr_t)link)) {
        free(link);
        return FAIL(WEIR_ENOMEM, "out of memory for a link to weir-dpu");
    }
    *link = (struct link){
        .worker = worker,
        .path = path,
        .connection = connection,
        .near = path->transport->is_shm ? connection : NULL,
        .own = route_on(link, 0),
        .credits = LINK_MOST_CREDITS,
        .next = worker->links.first,
    };
    outbox_init(&link->outbox, &worker->tasks);
    link->outbox.connection = &link->own.connection;
    *result = worker->links.first = link;
    const union wire_header hello = {.type = LINK_HELLO, .tag = WIRE_VERSION};
    const char *host = worker->address.host;
    worker_post(worker, &link->outbox, &hello, host, strlen(host), 0);
    return WEIR_OK;
}

int route_open(struct peer *peer, const struct transport_contact *daemon)
{
    struct worker *worker = peer->worker;
    struct link *link;
    const int status = link_open(worker, peer->path, daemon, &link);
    if (status)
        return status;
    if (!(peer->route = malloc(sizeof *peer->route)))
        return FAIL(WEIR_ENOMEM, "out of memory for a route through weir-dpu");
    *peer->route = route_on(link, peer->index + 1);
    uint8_t address[WEIR_ADDRESS_SIZE];
    address_pack(&worker->address, address);
    const union wire_header open = {
        .type = LINK_OPEN, .id = peer->route->id, .tag = peer->identity};
    worker_post(worker, &link->outbox, &open, address, sizeof address, 0);
    if (!peer->status)
        peer->headers.connection = &peer->route->connection;
    return WEIR_OK;
}

void link_fail(struct link *link, int status, const char *cause)
{
    struct worker *worker = link->worker;
    if (link->status)
        return;
    link->status = status;
    link->near = NULL;
    link->reason = strdup(cause);
    aliasing_end(link);
    if (link->attached)
        worker_break(worker, WEIR_EENGINE, cause);
    for (uint32_t index = 0; index < worker->peer_count; index++) {
        struct peer *peer = worker->peers[index];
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

static bool is_attaching(const struct link *link)
{
    return link == link->worker->links.engine && !link->attached;
}

struct peer *link_peer(const struct link *link, uint32_t id)
{
    const struct worker *worker = link->worker;
    struct peer *peer = id - 1 < worker->peer_count ? worker->peers[id - 1] : NULL;
    return peer && !peer->status && peer->route && peer->route->link == link ? peer : NULL;
}

struct link *link_of(struct worker *worker, const struct connection *connection)
{
    return find(worker, connection->identity);
}

void link_on_credit(struct link *link, const union wire_header *header)
{
    link->unanswered_pings = 0;
    link->credits += (uint32_t)header->tag;
    link->unopened -= (uint32_t)smaller(link->unopened, header->tag);
    link->answered = header->data;
    link->may_rest = header->flags & LINK_RESTFUL;
}

bool link_on_message(struct link *link, const union wire_header *header, const void *payload,
                     size_t length)
{
    char reason[ERROR_TEXT_SIZE];
    link->unanswered_pings = 0;
    if (header->type == LINK_CREDIT) {
        link_on_credit(link, header);
    } else if (header->type == LINK_REFUSED && is_attaching(link)) {
        /* The link stays: this endpoint may still send to those that the daemon did take. */
        link->refusal = read_refusal(header, payload, length, link->refusal_reason);
    } else if (header->type == LINK_REFUSED) {
        link_fail(link, read_refusal(header, payload, length, reason), reason);
    } else if (header->type == LINK_CLOSED) {
        struct peer *peer = link_peer(link, header->id);
        if (peer)
            peer_lose(peer, read_refusal(header, payload, length, reason), reason);
    } else {
        return aliasing_on_message(link, header, payload, length);
    }
    return true;
}

void link_on_ended(struct link *link, int status, const char *cause)
{
    char reason[ERROR_TEXT_SIZE];
    snprintf(reason, sizeof reason,
             "the link from host %s to weir-dpu has ended (%s); see the daemon's log",
             link->worker->address.host, cause);
    link_fail(link, status, reason);
}

void link_disconnect(struct link *link)
{
    if (!link->status)
        link->status = WEIR_ECLOSED;
    aliasing_end(link);
    path_disconnect(link->path, link->connection);
    link->connection = link->near = NULL;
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
    const bool greeted = link->credits < LINK_MOST_CREDITS || !link->outbox.first;
    if (greeted && connection_send(link->connection, &header, NULL, 0, 0) == WEIR_OK)
        link->asked = round;
}

/* The transport reports a daemon that has died. Only one that holds nothing of ours is given up. */
static void on_silence(struct link *link)
{
    if (is_attaching(link))
        link_fail(link, WEIR_EPEER, "weir-dpu has not answered for 8 seconds; check its health");
    else if (!link->mentioned)
        log_line(WEIR_LOG_WARNING, "still waiting for weir-dpu, which has not answered for 8 "
                                   "seconds; is it stopped? Check its health");
    link->mentioned = true;
}

/* A rank of a large job has a link to every node, and mostly awaits nothing from it. */
static bool is_resting(const struct link *link)
{
    const struct links *links = &link->worker->links;
    return link->may_rest && link != links->engine && link->credits == LINK_MOST_CREDITS &&
           link->answered == links->round;
}

void links_tick(struct worker *worker, uint64_t now)
{
    struct links *links = &worker->links;
    const bool is_due = now >= links->next_ping;
    if (is_due)
        links->next_ping = now + SECOND;
    else if (!links->losing && !worker->closing)
        return;
    for (struct link *link = links->first; link; link = link->next) {
        /* Only a ping brings back less than a quarter of the credits. */
        if (worker->closing && link->unopened && link->answered == links->round)
            links->round++;
        if (is_due)
            aliasing_tidy(link);
        if (link->status)
            link_disconnect(link);
        else if (is_resting(link))
            continue;
        else if (is_due && ++link->unanswered_pings == MOST_UNANSWERED_PINGS + 1)
            on_silence(link);
        else if (is_due || link->asked < links->round)
            ping(link, links->round);
    }
}

void links_destroy(struct worker *worker)
{
    for (struct link *link = worker->links.first, *next; link; link = next) {
        next = link->next;
        free(link->reason);
        free(link);
    }
    table_destroy(worker->links.identities);
}
