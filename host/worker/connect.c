#include "host/worker/connect.h"

#include <string.h>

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

int peer_add(struct worker *worker, const void *bytes, struct peer **result)
{
    const struct address *mine = &worker->address;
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
    struct peer *peer = *result = peer_with(worker, theirs.identity);
    if (!peer)
        return FAIL(WEIR_ENOMEM, "out of memory for peer number %u", worker->peer_count);
    struct transport *local = worker->paths[PATH_LOCAL].transport;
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
    struct path *paths = peer->worker->paths;
    connection->owner = peer;
    peer->worker->credits.senders++;
    peer->connection = peer->control.connection = peer->payloads.connection = connection;
    peer->path =
        &paths[connection->transport == paths[PATH_LOCAL].transport ? PATH_LOCAL : PATH_NETWORK];
    peer->worker->handlers->connected(peer);
}

static int connect_by(struct peer *peer, const struct address *theirs, enum path_kind kind)
{
    struct transport *transport = peer->worker->paths[kind].transport;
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
    const struct address *mine = &peer->worker->address;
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
    if (peer->headers.connection)
        return WEIR_OK;
    const struct address theirs = peer_address(peer);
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
    address_pack(&peer->worker->address, address);
    peer->headers.connection = peer->connection;
    if (peer->path->transport->is_shm)
        peer->near = peer->connection;
    worker_post(peer->worker, &peer->headers, &(union wire_header){.type = WIRE_ADDRESS}, address,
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

void peer_on_accepted(struct worker *worker, struct connection *connection)
{
    struct peer *peer = peer_with(worker, connection->identity);
    if (!peer)
        worker_break(worker, WEIR_ENOMEM, "out of memory for a new peer");
    else if (!peer->connection && !peer->status)
        bind(peer, connection);
}
