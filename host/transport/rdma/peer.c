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
    char address[RDMA_ADDRESS_TEXT_SIZE];
    rdma_route_text(&peer->route, address);
    if (peer->route.fabric != rdma->route.fabric)
        return FAIL(WEIR_EUNREACHABLE,
                    "%s (%s) and the peer at %s are not on the same kind of RDMA fabric: compare "
                    "`weir info` on both hosts",
                    rdma->host, rdma->port.device, address);
    peer->destination = rdma_destination_open(rdma, &peer->route);
    if (!peer->destination)
        return FAIL(WEIR_EUNREACHABLE,
                    "%s (%s) has no RDMA path to %s (%m): compare `weir info` on both hosts",
                    rdma->host, rdma->port.device, address);
    int status = rdma_block_open(rdma, sizeof(struct wire_mailbox),
                                 IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE, &peer->mailbox);
    return status ? status : rdma_credits_open(peer);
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
    rdma_block_close(&peer->mailbox);
    rdma_destination_release(peer->destination);
    rdma_map_remove(&rdma->peers_by_identity, &peer->entry);
    LIST_REMOVE(peer, sibling);
    if (peer->busy)
        LIST_REMOVE(peer, busy_sibling);
    free(peer);
}
