/* The WEIR_ADDRESS_SIZE bytes that name an endpoint: its node, its transports and its engine. */
#ifndef WEIR_WIRE_ADDRESS_H
#define WEIR_WIRE_ADDRESS_H

#include <weir.h>

#include "host/transport/transport.h"

enum path_kind { PATH_LOCAL, PATH_NETWORK /* RDMA */, PATH_TCP, PATHS };

enum { ADDRESS_HOST_SIZE = 64, LOCAL_ROUTE_SIZE = 4 };

struct address {
    uint8_t version;
    char host[ADDRESS_HOST_SIZE]; /* cut to the room that the other fields leave */
    uint64_t identity;            /* also the secret that a daemon and TCP ask of senders */
    bool has_rank;                /* a launcher has started it */
    uint32_t rank;                /* fits 24 bits */
    uint16_t job;                 /* a hash, which tells most launches apart */
    uint32_t node;
    bool has_path[PATHS];
    uint8_t route[PATHS][TRANSPORT_ROUTE_SIZE];
    /* The daemon that runs its engine. Such an endpoint has one path, and so has the daemon. */
    bool has_daemon;
    struct transport_contact daemon; /* its identity fits 32 bits */
};

void address_pack(const struct address *address, uint8_t bytes[WEIR_ADDRESS_SIZE]);
/* For a peer, whose connection knows the identity: the secret does not cross the network. */
void address_set_identity(uint8_t bytes[WEIR_ADDRESS_SIZE], uint64_t identity);

/* The version and the host have one place in every version, so WEIR_EVERSION comes with both. */
int address_unpack(const uint8_t bytes[WEIR_ADDRESS_SIZE], struct address *address);

#endif
