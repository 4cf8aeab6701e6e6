#include "host/worker/connect.h"

#include <glob.h>
#include <stdatomic.h>
#include <string.h>

static bool shares_memory(const struct address *mine, const struct address *theirs)
{
    return mine->has_path[PATH_LOCAL] && theirs->has_path[PATH_LOCAL] && mine->node == theirs->node;
}

/* The faster of the networks that both have, or PATHS. */
static enum path_kind common_network(const struct address *mine, const struct address *theirs)
{
    enum path_kind kind = PATH_NETWORK;
    while (kind < PATHS && !(mine->has_path[kind] && theirs->has_path[kind]))
        kind++;
    return kind;
}

static int no_path(const struct address *mine, const struct address *theirs)
{
    if (mine->has_daemon || theirs->has_daemon)
        return FAIL(WEIR_EUNREACHABLE,
                    "no path from host %s to host %s: they share neither memory nor RDMA, and the "
                    "engine on %s is in weir-dpu, which TCP does not reach; use --engine embedded",
                    mine->host, theirs->host, mine->has_daemon ? mine->host : theirs->host);
    const char *lacking = mine->has_path[PATH_TCP] ? theirs->host : mine->host;
    return FAIL(
        WEIR_EUNREACHABLE,
        "no path from host %s to host %s: they share neither memory nor RDMA, and the endpoint on "
        "%s has no TCP transport; run `weir info` there, and give both the same --transport",
        mine->host, theirs->host, lacking);
}

static struct transport_contact contact_of(const struct address *address, enum path_kind kind)
{
    struct transport_contact contact = {.identity = address->identity};
    memcpy(contact.route, address->route[kind], sizeof contact.route);
    return contact;
}

int worker_listen(struct worker *worker)
{
    struct transport *transport = worker->dormant.transport;
    if (!transport)
        return WEIR_OK;
    const int status = transport->ops->listen(transport);
    if (status)
        return status;
    worker->paths[PATH_TCP] = worker->dormant;
    worker->dormant = (struct path){0};
    worker->networks++;
    worker->on_listening(worker);
    return WEIR_OK;
}

/* Only where Weir has made the choice, and the first rank speaks for the job. */
static void mention_faster_card(const struct address *mine)
{
    static atomic_flag looked = ATOMIC_FLAG_INIT;
    glob_t cards;
    if (!mine->has_path[PATH_LOCAL] || mine->has_path[PATH_NETWORK] ||
        (mine->has_rank && mine->rank) || atomic_flag_test_and_set(&looked) ||
        glob("/sys/class/{infiniband,cxi}/*", GLOB_BRACE, NULL, &cards))
        return;
    log_line(WEIR_LOG_WARNING,
             "using TCP, though host %s has the card %s, which Weir cannot drive; the job may "
             "be faster without Weir. `weir info` says more, and --transport tcp silences this",
             mine->host, strrchr(cards.gl_pathv[0], '/') + 1);
    globfree(&cards);
}

static void depend_on_card(struct worker *worker)
{
    static atomic_flag mentioned = ATOMIC_FLAG_INIT;
    const struct address *mine = &worker->address;
    const char *obstacle = memory_obstacle(worker->paths[PATH_NETWORK].memory);
    worker->needs_card = true;
    if (obstacle && !(mine->has_rank && mine->rank) && !atomic_flag_test_and_set(&mentioned))
        log_line(WEIR_LOG_WARNING,
                 "host %s has no userfaultfd (%s), so RDMA copies or pins each large buffer "
                 "afresh; it takes Linux 5.11, or 6.10 on arm64, and a container that allows it. "
                 "--registration-watch off silences this",
                 mine->host, obstacle);
}

int peer_add(struct worker *worker, const void *bytes, struct peer **result)
{
    const struct address *mine = &worker->address;
    struct address theirs;
    int status = address_unpack(bytes, &theirs);
    if (status == WEIR_EVERSION)
        return FAIL(status,
                    "host %s speaks Weir's wire version %d, and host %s version %d; install one "
                    "release of Weir on both",
                    mine->host, WIRE_VERSION, theirs.host, theirs.version);
    if (status)
        return status;
    const enum path_kind kind =
        shares_memory(mine, &theirs) ? PATH_LOCAL : common_network(mine, &theirs);
    if (kind == PATHS)
        return no_path(mine, &theirs);
    /* The peer may be the first to speak. */
    if (kind == PATH_TCP && (status = worker_listen(worker)))
        return status;
    if (kind == PATH_TCP)
        mention_faster_card(mine);
    else if (theirs.identity != mine->identity)
        worker->has_fast_peers = true;
    if (kind == PATH_NETWORK)
        depend_on_card(worker);
    struct peer *peer = *result = peer_with(worker, theirs.identity);
    if (!peer)
        return FAIL(WEIR_ENOMEM, "out of memory for peer number %u", worker->peer_count);
    struct transport *transport = worker->paths[kind].transport;
    if (!peer->addressed && !peer->connection && !peer->status && transport &&
        transport->ops->expect) {
        const struct transport_contact contact = contact_of(&theirs, kind);
        transport->ops->expect(transport, &contact);
    }
    memcpy(peer->address, bytes, sizeof peer->address);
    peer->addressed = true;
    return WEIR_OK;
}

static void bind(struct peer *peer, struct connection *connection)
{
    connection->owner = peer;
    peer->worker->credits.senders++;
    peer->connection = peer->control.connection = peer->payloads.connection = connection;
    peer->path = peer->worker->paths;
    while (peer->path->transport != connection->transport)
        peer->path++;
    peer->worker->handlers->connected(peer);
}

static int connect_by(struct peer *peer, const struct address *theirs, enum path_kind kind)
{
    int status = kind == PATH_TCP ? worker_listen(peer->worker) : WEIR_OK;
    if (status)
        return status;
    struct transport *transport = peer->worker->paths[kind].transport;
    const struct transport_contact contact = contact_of(theirs, kind);
    struct connection *connection;
    status = transport->ops->connect(transport, &contact, &connection);
    if (!status)
        bind(peer, connection);
    return status;
}

/* Both sides choose by the same rule, so they meet on one transport. */
static int connect_host(struct peer *peer, const struct address *theirs)
{
    const struct address *mine = &peer->worker->address;
    const enum path_kind network = common_network(mine, theirs);
    if (!shares_memory(mine, theirs))
        return network == PATHS ? no_path(mine, theirs) : connect_by(peer, theirs, network);
    const int status = connect_by(peer, theirs, PATH_LOCAL);
    /* Two nodes of a large job can have the same number. */
    if ((status == WEIR_EPEER || status == WEIR_ECLOSED) && network != PATHS &&
        strncmp(mine->host, theirs->host, strlen(theirs->host)) != 0)
        return connect_by(peer, theirs, network);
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
    address_set_identity(address, 0);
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
    uint8_t address[WEIR_ADDRESS_SIZE] = {0};
    memcpy(address, bytes, smaller(length, sizeof address));
    address_set_identity(address, peer->identity);
    if (length != sizeof address || address_unpack(address, &theirs)) {
        peer_reject(peer, "a malformed address");
        return;
    }
    memcpy(peer->address, address, sizeof peer->address);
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
