/* A rank waits for a silent daemon without limit, so the self-test first connects by itself. */
#include <unistd.h>

#include "host/base/random.h"
#include "host/selftest/parts.h"
#include "host/transport/rdma/parts.h"

static void on_accepted(void *context, struct connection *connection)
{
    (void)context, (void)connection;
}

static void on_message(void *context, struct connection *connection,
                       const struct transport_header *header, const void *payload, size_t length)
{
    (void)context, (void)connection, (void)header, (void)payload, (void)length;
}

static void on_immediate(void *context, struct connection *connection, uint32_t value)
{
    (void)context, (void)connection, (void)value;
}

static void on_ended(void *context, struct connection *connection, int status, const char *reason)
{
    (void)context, (void)connection, (void)status, (void)reason;
}

static bool waits(const struct rdma_peer *peer)
{
    return !peer->status && (!peer->ready || peer->probing || peer->probe_due);
}

static void await(struct rdma_peer *peer, uint64_t deadline)
{
    struct transport *transport = &peer->rdma->transport;
    while (waits(peer) && now_ns() < deadline) {
        transport->ops->tick(transport, now_ns());
        if (!transport->ops->poll(transport))
            usleep(200);
    }
}

/* Datagrams make the connection, and a probe is the first thing that crosses it. */
static int connect_to(struct transport *transport, const struct transport_contact *daemon)
{
    struct connection *connection;
    const int status = transport->ops->connect(transport, daemon, &connection);
    if (status)
        return status;
    struct rdma_peer *peer = rdma_peer_of(connection);
    const uint64_t deadline = now_ns() + CHECK_WAIT;
    await(peer, deadline);
    rdma_ask_for_probe(peer);
    await(peer, deadline);
    if (peer->status && peer->status != WEIR_EPEER)
        return FAIL(peer->status, "%s", peer->cause);
    if (!peer->status && !waits(peer))
        return WEIR_OK;
    char own[RDMA_ADDRESS_TEXT_SIZE], theirs[RDMA_ADDRESS_TEXT_SIZE];
    rdma_route_text(&peer->rdma->route, own);
    rdma_route_text(&peer->route, theirs);
    return FAIL(WEIR_EUNREACHABLE, "%s does not answer %s (%s) over RDMA; %s", theirs, own,
                peer->rdma->port.device,
                peer->route.fabric == WIRE_ROCE
                    ? "give both interfaces addresses in one subnet, join them in the card's "
                      "switch, and check --traffic-class"
                    : "give both a --device on one fabric, and the same --pkey and "
                      "--service-level");
}

int self_test_reach(const struct rdma_config *config, const struct transport_contact *daemon)
{
    static const struct transport_handlers handlers = {on_accepted, on_message, on_immediate,
                                                       .ended = on_ended};
    struct rdma_config brief = *config;
    brief.retry_timeout = CHECK_RETRY_TIMEOUT;
    struct transport *transport;
    int status = rdma_transport_open(&(struct transport_config){random_word(), &handlers, NULL},
                                     &brief, &transport);
    if (status)
        return status;
    struct wire_route route;
    memcpy(&route, daemon->route, sizeof route);
    status = connect_to(transport, daemon);
    if (status && rdma_route_is_link_local(&route) &&
        !rdma_route_is_link_local(&rdma_of(transport)->route))
        status = FAIL(status, "its RDMA device has only a link-local GID; give that device's "
                              "interface (on a BlueField, the sub-function's) an IP address in "
                              "this host's subnet, and restart the daemon");
    transport->ops->close(transport);
    return status;
}
