/* Which of a host's ports a process takes. */
#ifndef WEIR_TRANSPORT_RDMA_CHOICE_H
#define WEIR_TRANSPORT_RDMA_CHOICE_H

#include "host/transport/rdma/device.h"

struct rdma_choice {
    const struct rdma_port *best; /* the same for every process of the host */
    const struct rdma_port *near; /* as good, and on the process's NUMA node; else `best` */
};

/* Among usable ports, of which there is at least one. A negative node is near none. */
struct rdma_choice rdma_choose_port(const struct rdma_port *ports, size_t count, int numa_node,
                                    unsigned core);

/* Whether a datagram from one port reaches the other within `wait` nanoseconds. */
bool rdma_ports_meet(struct ibv_context *device, const struct rdma_port *port,
                     struct ibv_context *other_device, const struct rdma_port *other,
                     uint64_t wait);

/* Opens the device of the port that this process should use, of those that `config` allows. */
int rdma_port_open(const struct rdma_config *config, struct rdma_port *port,
                   struct ibv_context **context);

#endif
