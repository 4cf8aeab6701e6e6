/* Finding a port, what it can do, and how to address others from it. */
#ifndef WEIR_TRANSPORT_RDMA_DEVICE_H
#define WEIR_TRANSPORT_RDMA_DEVICE_H

#include <infiniband/verbs.h>

#include "host/transport/rdma/rdma.h"
#include "host/transport/rdma/wire.h"

enum { RDMA_ADDRESS_TEXT_SIZE = 48, RDMA_PORT_TEXT_SIZE = 256 };

struct rdma_port {
    char device[IBV_SYSFS_NAME_MAX];
    int number;
    int gid_index;
    union ibv_gid gid;
    bool named; /* its GID is on the interface or subnet that the user gave */
    uint16_t pkey, pkey_index;
    uint8_t service_level, traffic_class;
    uint64_t outage; /* the longest that is survived, in nanoseconds */
    int numa_node;   /* negative: unknown */
    struct ibv_device_attr limits;
    struct ibv_port_attr attributes;
    bool mlx5;
    char obstacle[96]; /* why it cannot be used; empty if it can */
};

/* Shows `visit` every port of the devices that `config` allows. WEIR_ENOTFOUND if there is none. */
int rdma_survey(const struct rdma_config *config,
                void (*visit)(void *context, const struct rdma_port *port), void *context);

static inline bool rdma_port_is_ethernet(const struct rdma_port *port)
{
    return port->attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
}

bool rdma_port_is_limited(const struct rdma_port *port); /* as a member of its partition */
unsigned rdma_port_rate(const struct rdma_port *port);   /* in Mbit/s */
void rdma_port_text(const struct rdma_port *port, char text[RDMA_PORT_TEXT_SIZE]);

enum rdma_port_health {
    RDMA_PORT_WELL,
    RDMA_PORT_DOWN,
    RDMA_PORT_NAMELESS, /* its GID is gone, as while an interface is restarted */
    RDMA_PORT_MOVED,    /* it has another LID or GID */
    RDMA_PORT_EXPELLED, /* from its partition */
};

/* Compares the port with what it was when it was surveyed. */
enum rdma_port_health rdma_port_health(struct ibv_context *context, const struct rdma_port *port);

/* Makes a new or reset datagram queue pair ready to send. Returns an errno. */
int rdma_port_start_datagrams(const struct rdma_port *port, struct ibv_qp *queue_pair,
                              uint32_t key);

struct wire_route rdma_port_route(const struct rdma_port *port, uint32_t queue_pair);
struct ibv_ah_attr rdma_port_address(const struct rdma_port *port, const struct wire_route *to);

/* WEIR_EUNREACHABLE if no packet can pass between the two. */
int rdma_routes_check(const struct rdma_port *port, const char *host, const struct wire_route *own,
                      const struct wire_route *theirs);
/* As that of a RoCE port whose interface has no IP address. */
bool rdma_route_is_link_local(const struct wire_route *route);
uint32_t rdma_route_queue_pair(const struct wire_route *route);
void rdma_route_text(const struct wire_route *route, char text[RDMA_ADDRESS_TEXT_SIZE]);

/* Whether this errno of a call that looks for an Ethernet neighbour may pass with an outage. */
bool rdma_is_neighbour_silent(int cause);

/* Describes the failure of a verbs call from errno, and returns its status. */
int rdma_port_error(const struct rdma_port *port, const char *action);

#endif
