/* Address vectors. An fi_addr_t is an index in both types; each endpoint maps it to its own peer.
 */
#ifndef WEIR_OFI_ADDRESS_VECTOR_H
#define WEIR_OFI_ADDRESS_VECTOR_H

#include "provider.h"

#define NO_PEER (WEIR_ANY_IN_JOB - 1)

/* What the provider knows of one of Weir's peers. */
struct contact {
    fi_addr_t index; /* FI_ADDR_NOTAVAIL if the vector has none */
    size_t indices;  /* the same address may have been inserted several times */
    void *copy;      /* see copied_send.h */
};

/* One endpoint's view of its vector. */
struct peer_map {
    weir_peer *peers; /* by index; NO_PEER where the vector has none */
    size_t peers_size;
    struct contact *contacts; /* by peer */
    size_t contacts_size;
};

static inline weir_peer peer_at(const struct peer_map *map, fi_addr_t index)
{
    return LIKELY(index < map->peers_size) ? map->peers[index] : NO_PEER;
}

static inline fi_addr_t index_of_peer(const struct peer_map *map, weir_peer peer)
{
    return peer < map->contacts_size ? map->contacts[peer].index : FI_ADDR_NOTAVAIL;
}

int vector_open(struct fid_domain *domain, struct fi_av_attr *attributes, struct fid_av **result,
                void *context);

/* Binds the endpoint to the vector, and gives it the addresses that are already there. */
int vector_bind(struct fid *handle, struct endpoint *endpoint);

#endif
