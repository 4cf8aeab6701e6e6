#include "host/transfer/peer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/transfer/remote.h"
#include "host/transfer/transfer.h"
#include "host/transfer/tuple.h"

#define LOSS_GRACE_NS (500 * MILLISECOND)

struct peer *peer_find(struct transfer *transfer, uint64_t identity)
{
    uint64_t index;
    return map_get(transfer->identities, identity, &index) ? transfer->peers[index] : NULL;
}

static struct peer *find_or_create(struct transfer *transfer, uint64_t identity)
{
    struct peer *peer = peer_find(transfer, identity);
    if (peer)
        return peer;
    const size_t count = transfer->peer_count;
    if ((count & (count - 1)) == 0) {
        struct peer **peers = realloc(transfer->peers, (2 * count + 1) * sizeof(void *));
        if (!peers)
            return NULL;
        transfer->peers = peers;
    }
    if (!(peer = calloc(1, sizeof *peer)) || map_put(&transfer->identities, identity, count)) {
        free(peer);
        return NULL;
    }
    peer->transfer = transfer;
    peer->identity = identity;
    peer->index = transfer->peer_count++;
    peer->credits = EAGER_CREDITS;
    peer->heads.list = peer->control.list = &transfer->waiting;
    return transfer->peers[count] = peer;
}

static bool shares_memory(const struct address *mine, const struct address *theirs)
{
    return mine->has_path[PATH_LOCAL] && theirs->has_path[PATH_LOCAL] && mine->node == theirs->node;
}

static bool shares_network(const struct address *mine, const struct address *theirs)
{
    return mine->has_path[PATH_NETWORK] && theirs->has_path[PATH_NETWORK];
}

static int no_path(const struct address *mine, const struct address *theirs)
{
    const char *lacking = mine->has_path[PATH_NETWORK] ? theirs->host : mine->host;
    return FAIL(WEIR_EUNREACHABLE,
                "no path from host %s to host %s: they share no memory, and the endpoint on %s has "
                "no RDMA transport; run `weir info` there, and give both the same --transport",
                mine->host, theirs->host, lacking);
}

static struct transport_contact contact_of(const struct address *address, enum path_kind kind)
{
    struct transport_contact contact = {.identity = address->identity};
    memcpy(contact.route, address->route[kind], sizeof contact.route);
    return contact;
}

int peer_add(struct transfer *transfer, const void *bytes, struct peer **result)
{
    const struct address *mine = &transfer->address;
    struct address theirs;
    const int status = address_unpack(bytes, &theirs);
    if (status == WEIR_EVERSION)
        return FAIL(status,
                    "host %s speaks Weir's wire version %d, and host %s version %d; install one "
                    "release of Weir on both",
                    mine->host, WIRE_VERSION, theirs.host, theirs.version);
    if (status)
        return status;
    if (!shares_memory(mine, &theirs) && !shares_network(mine, &theirs))
        return no_path(mine, &theirs);
    struct peer *peer = *result = find_or_create(transfer, theirs.identity);
    if (!peer)
        return FAIL(WEIR_ENOMEM, "out of memory for peer number %u", transfer->peer_count);
    struct transport *local = transfer->paths[PATH_LOCAL].transport;
    if (!peer->addressed && !peer->connection && !peer->status && shares_memory(mine, &theirs) &&
        local->ops->expect) {
        const struct transport_contact contact = contact_of(&theirs, PATH_LOCAL);
        local->ops->expect(local, &contact);
    }
    memcpy(peer->address, bytes, sizeof peer->address);
    peer->addressed = true;
    return WEIR_OK;
}

static void bind(struct peer *peer, struct connection *connection)
{
    struct path *paths = peer->transfer->paths;
    connection->owner = peer;
    peer->transfer->credits.senders++;
    peer->connection = peer->control.connection = connection;
    peer->path =
        &paths[connection->transport == paths[PATH_LOCAL].transport ? PATH_LOCAL : PATH_NETWORK];
    if (connection->transport->ops->open_slot && !(peer->tuples = calloc(1, sizeof *peer->tuples)))
        transfer_break(peer->transfer, WEIR_ENOMEM, "out of memory for a new peer");
}

static int connect_by(struct peer *peer, const struct address *theirs, enum path_kind kind)
{
    struct transport *transport = peer->transfer->paths[kind].transport;
    const struct transport_contact contact = contact_of(theirs, kind);
    struct connection *connection;
    const int status = transport->ops->connect(transport, &contact, &connection);
    if (!status)
        bind(peer, connection);
    return status;
}

/* Both sides choose by the same rule, so they meet on one transport. */
static int connect_host(struct peer *peer, const struct address *theirs)
{
    const struct address *mine = &peer->transfer->address;
    if (!shares_memory(mine, theirs))
        return connect_by(peer, theirs, PATH_NETWORK);
    const int status = connect_by(peer, theirs, PATH_LOCAL);
    /* Two nodes of a large job can have the same number. */
    if ((status == WEIR_EPEER || status == WEIR_ECLOSED) && shares_network(mine, theirs) &&
        strncmp(mine->host, theirs->host, strlen(theirs->host)) != 0)
        return connect_by(peer, theirs, PATH_NETWORK);
    return status;
}

ASIDE int peer_connect(struct peer *peer)
{
    if (peer->status)
        return peer_error(peer);
    if (peer->heads.connection)
        return WEIR_OK;
    struct address theirs = {0};
    if (peer->addressed)
        address_unpack(peer->address, &theirs);
    int status = peer->connection ? WEIR_OK : connect_host(peer, &theirs);
    if (!status && theirs.has_daemon)
        status = route_open(peer, &theirs.daemon);
    if (status == WEIR_EPEER || status == WEIR_ECLOSED)
        peer_lose(peer, status, weir_last_error());
    if (peer->status)
        return peer_error(peer);
    if (status || theirs.has_daemon)
        return status;
    /* So that it can answer without having added us. A daemon passes the address on by itself. */
    uint8_t address[WEIR_ADDRESS_SIZE];
    address_pack(&peer->transfer->address, address);
    peer->heads.connection = peer->connection;
    if (peer->path == &peer->transfer->paths[PATH_LOCAL])
        peer->near = peer->connection;
    transfer_post(peer->transfer, &peer->heads, &(union wire_header){.type = WIRE_ADDRESS}, address,
                  sizeof address, 0);
    return WEIR_OK;
}

void peer_on_address(struct peer *peer, const void *bytes, size_t length)
{
    struct address theirs;
    if (length != WEIR_ADDRESS_SIZE || address_unpack(bytes, &theirs) ||
        theirs.identity != peer->identity) {
        peer_reject(peer, "an address that is not its own");
        return;
    }
    memcpy(peer->address, bytes, sizeof peer->address);
    peer->addressed = true;
}

void peer_accepted(void *context, struct connection *connection)
{
    struct peer *peer = find_or_create(context, connection->identity);
    if (!peer)
        transfer_break(context, WEIR_ENOMEM, "out of memory for a new peer");
    else if (!peer->connection && !peer->status)
        bind(peer, connection);
}

static struct address address_of(const struct peer *peer)
{
    struct address theirs = {.host = "?"};
    if (peer->addressed)
        address_unpack(peer->address, &theirs);
    return theirs;
}

static bool is_of_our_job(const struct peer *peer)
{
    return !peer->addressed || address_of(peer).job == peer->transfer->address.job;
}

struct peer_name peer_name(const struct peer *peer)
{
    const struct address theirs = address_of(peer);
    struct peer_name name;
    if (theirs.has_rank)
        snprintf(name.text, sizeof name.text, "rank %u%s on host %s", theirs.rank,
                 is_of_our_job(peer) ? "" : " of another job", theirs.host);
    else
        snprintf(name.text, sizeof name.text, "peer %u on host %s", peer->index, theirs.host);
    return name;
}

void peer_end(struct peer *peer, int status, const char *format, ...)
{
    if (peer->status)
        return;
    char cause[ERROR_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);

    if (asprintf(&peer->reason, "%s, seen from host %s: %s", peer_name(peer).text,
                 peer->transfer->address.host, cause) < 0)
        peer->reason = NULL;
    peer->status = status;
    peer->near = peer->heads.connection = peer->control.connection = NULL;
    peer->next_ended = peer->transfer->ended;
    peer->transfer->ended = peer;
}

void peer_reject(struct peer *peer, const char *what)
{
    if (!peer->status)
        log_line(WEIR_LOG_WARNING, "dropping %s, which sent %s", peer_name(peer).text, what);
    peer_end(peer, WEIR_EPEER, "it sent %s; is its memory corrupt?", what);
}

ASIDE int peer_error(const struct peer *peer)
{
    return FAIL(peer->status, "%s", peer->reason ? peer->reason : weir_strerror(peer->status));
}

void peer_ended(void *context, struct connection *connection, int status, const char *reason)
{
    if (connection->owner)
        peer_lose(connection->owner, status, reason);
    else
        link_on_ended(context, connection, status, reason);
}

void peer_lose(struct peer *peer, int status, const char *reason)
{
    if (!peer->route && !peer->transfer->remote) {
        peer_end(peer, status, "%s", reason);
    } else if (!peer->loss) {
        peer->loss = status;
        peer->loss_reason = strdup(reason);
        peer->lost_at = now_ns();
        peer->loss_round = ++peer->transfer->links.round;
        peer->transfer->losing = true;
    }
}

static bool awaits_daemon(const struct peer *peer)
{
    const struct remote *remote = peer->transfer->remote;
    return (remote && link_is_behind(remote->link, peer->loss_round)) ||
           (peer->route && link_is_behind(peer->route->link, peer->loss_round));
}

void peers_tick(struct transfer *transfer, uint64_t now)
{
    if (!transfer->losing)
        return;
    transfer->losing = false;
    for (uint32_t index = 0; index < transfer->peer_count; index++) {
        struct peer *peer = transfer->peers[index];
        if (!peer->loss || peer->status)
            continue;
        if (awaits_daemon(peer))
            peer->lost_at = now;
        if (now < peer->lost_at + LOSS_GRACE_NS || (peer->loss == WEIR_ECLOSED && peer->at_daemon))
            transfer->losing = true;
        else
            peer_end(peer, peer->loss, "%s",
                     peer->loss_reason ? peer->loss_reason : weir_strerror(peer->loss));
    }
}

static bool ends_receive(const struct peer *peer, const struct request *receive, bool in_our_job)
{
    if (receive->flags & WEIR_PATIENT && peer_has_left(peer))
        return false;
    if (receive->peer)
        return receive->peer == peer;
    /* The message that a wildcard waits for may have died with the peer. */
    return peer->status != WEIR_ECLOSED && !(receive->flags & WEIR_UNTAGGED) &&
           group_contains(&peer->transfer->groups, receive->source, peer->index, in_our_job);
}

/* Returns whether the request depended on the peer. */
static bool fail_request(struct peer *peer, struct request *request, bool in_our_job)
{
    struct transfer *transfer = peer->transfer;
    if (request->state == REQUEST_POSTED && ends_receive(peer, request, in_our_job))
        receive_withdraw(transfer, request, peer->status, peer->reason);
    else if (request->peer == peer && request->state == REQUEST_OFFERED)
        send_finish(request, peer->status);
    else if (request->peer == peer &&
             (request->state == REQUEST_FILLING || request->state == REQUEST_AWAITING))
        request_fail(&transfer->requests, request, peer->status, peer->reason);
    else
        return false;
    return true;
}

static void settle(struct peer *peer)
{
    struct transfer *transfer = peer->transfer;
    transfer->credits.senders -= peer->connection != NULL;
    path_disconnect(peer->path, peer->connection);
    peer->connection = NULL;
    peer->settled = true;
    bool harms = peer->heads.count > 0;
    outbox_drop_all(&peer->heads, peer->status);
    outbox_drop_all(&peer->control, peer->status);
    peer->assembly = (struct assembly){0};
    const bool in_our_job = is_of_our_job(peer);
    FOR_EACH_REQUEST (request, &transfer->requests)
        harms |= fail_request(peer, request, in_our_job);
    if (peer->status != WEIR_ECLOSED && !transfer->status)
        log_line(harms && !transfer->closing ? WEIR_LOG_WARNING : WEIR_LOG_INFO, "%s",
                 peer->reason ? peer->reason : weir_strerror(peer->status));
    if (peer_has_left(peer) && !transfer->orphaned_at)
        transfer->orphaned_at = now_ns();
    if (transfer->rma.peer_ended)
        transfer->rma.peer_ended(transfer->rma.context, peer);
}

int peers_settle(struct transfer *transfer)
{
    int count = 0;
    for (struct peer *peer; (peer = transfer->ended); count++) {
        transfer->ended = peer->next_ended;
        settle(peer);
    }
    return count;
}

void peers_destroy(struct transfer *transfer)
{
    for (uint32_t index = 0; index < transfer->peer_count; index++) {
        struct peer *peer = transfer->peers[index];
        if (peer->tuples)
            adverts_destroy(&peer->tuples->adverts);
        free(peer->tuples);
        free(peer->route);
        free(peer->loss_reason);
        free(peer->reason);
        free(peer);
    }
    free(transfer->peers);
    table_destroy(transfer->identities);
}
