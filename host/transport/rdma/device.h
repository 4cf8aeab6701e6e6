/* Finding a port, what it can do, and how to address others from it. */
#ifndef WEIR_TRANSPORT_RDMA_DEVICE_H
#define WEIR_TRANSPORT_RDMA_DEVICE_H

#include <infiniband/verbs.h>

#include "host/transport/rdma/rdma.h"
#include "host/transport/rdma/wire.h"

enum { RDMA_ADDRESS_TEXT_SIZE = 48 };

struct rdma_port {
    char device[IBV_SYSFS_NAME_MAX];
    int number;
    int gid_index;
    union ibv_gid gid;
    struct ibv_device_attr limits;
    struct ibv_port_attr attributes;
    bool mlx5;
    char obstacle[96]; /* why it cannot be used; empty if it can */
};

/* Shows `visit` every port of the devices that `config` allows. WEIR_ENOTFOUND if there is none. */
int rdma_survey(const struct rdma_config *config,
                void (*visit)(void *context, const struct rdma_port *port), void *context);

/* Opens the device of the best port that `config` allows. */
int rdma_port_open(const struct rdma_config *config, struct rdma_port *port,
                   struct ibv_context **context);

struct wire_route rdma_port_route(const struct rdma_port *port, uint32_t queue_pair);
struct ibv_ah_attr rdma_port_address(const struct rdma_port *port, const struct wire_route *to);

uint32_t rdma_route_queue_pair(const struct wire_route *route);
void rdma_route_text(const struct wire_route *route, char text[RDMA_ADDRESS_TEXT_SIZE]);

/* Describes the failure of a verbs call from errno, and returns its status. */
int rdma_port_error(const struct rdma_port *port, const char *action);

#endif
