/* Creating, finding and destroying peers. */
#include <stdlib.h>

#include "host/base/random.h"
#include "host/transport/rdma/parts.h"

struct rdma_peer *rdma_peer_find(struct rdma *rdma, uint64_t identity)
{
    /* The owner's is the newest. */
    struct rdma_entry *entry = rdma_map_find(&rdma->peers_by_identity, identity);
    struct rdma_peer *peer = entry ? CONTAINER_OF(entry, struct rdma_peer, entry) : NULL;
    return peer && !peer->released ? peer : NULL;
}

static int acquire_resources(struct rdma_peer *peer)
{
    struct rdma *rdma = peer->rdma;
    int status = rdma->transport.failure
                     ? FAIL(WEIR_ESYSTEM, "%s", rdma->transport.failure)
                     : rdma_routes_check(&rdma->port, rdma->host, &rdma->route, &peer->route);
    if (status)
        return status;
    peer->destination = rdma_destination_open(rdma, &peer->route);
    if (!peer->destination)
        return FAIL(WEIR_ENOMEM, "out of memory for a connection");
    rdma_destination_resolve(peer->destination);
    status = rdma_destination_check(peer->destination);
    return status ? status : rdma_mailbox_open(peer);
}

int rdma_peer_create(struct rdma *rdma, uint64_t identity, const struct wire_route *route,
                     struct rdma_peer **created)
{
    struct rdma_peer *peer = calloc(1, sizeof *peer);
    if (!peer)
        return FAIL(WEIR_ENOMEM, "out of memory for a connection");
    peer->connection = (struct connection){.transport = &rdma->transport, .identity = identity};
    peer->rdma = rdma;
    peer->route = *route;
    peer->token = (uint32_t)random_word() | UINT32_C(1) << 31; /* never zero */
    peer->credits = peer->granted = RDMA_RESTING_CREDITS;
    peer->probed_in = rdma->probe_round - 1;
    rdma_map_add(&rdma->peers_by_identity, &peer->entry, identity);
    LIST_INSERT_HEAD(&rdma->peers, peer, sibling);
    int status = acquire_resources(peer);
    if (status) {
        rdma_peer_destroy(peer);
        return status;
    }
    rdma_make_busy(peer);
    *created = peer;
    return WEIR_OK;
}

void rdma_peer_destroy(struct rdma_peer *peer)
{
    struct rdma *rdma = peer->rdma;
    ASSERT(!peer->link && !peer->replay && !peer->backlog && !peer->operations);
    rdma_responders_close(rdma, &peer->responder);
    rdma_credits_close(peer);
    rdma_mailbox_close(peer);
    rdma_destination_release(peer->destination);
    rdma_map_remove(&rdma->peers_by_identity, &peer->entry);
    LIST_REMOVE(peer, sibling);
    if (peer->busy)
        LIST_REMOVE(peer, busy_sibling);
    free(peer);
}
