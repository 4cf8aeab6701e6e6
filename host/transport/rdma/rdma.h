/*
 * The transports between nodes: "verbs" for any InfiniBand or RoCE card, and "mlx5", which drives a
 * ConnectX or BlueField directly. Both ends of a connection must use XRC, or neither.
 * These functions also exist in a build without rdma-core, where they say so.
 */
#ifndef WEIR_TRANSPORT_RDMA_H
#define WEIR_TRANSPORT_RDMA_H

#include "host/transport/transport.h"

enum rdma_kind { RDMA_AUTO, RDMA_VERBS, RDMA_MLX5 };

struct rdma_config {
    enum rdma_kind kind;   /* auto: mlx5 on a card that has it, else verbs */
    const char *device;    /* NULL or empty: the fastest that is active */
    int port;              /* zero or negative: choose */
    int gid_index;         /* negative: choose */
    const char *interface; /* a name or a subnet that RoCE prefers; NULL or empty: any */
    int pkey;              /* zero or negative: choose */
    int service_level;
    int traffic_class; /* negative: choose */
    int retry_timeout; /* seconds of outage to survive; zero: the default */
    int slots;         /* the most that may be open at once; negative: the default */
    bool isolate;      /* for a server: no two peers share a queue pair or an XRC domain */
};

#define RDMA_CONFIG_DEFAULT                                                                        \
    ((struct rdma_config){.gid_index = -1, .traffic_class = -1, .slots = -1})

/* WEIR_ENOTFOUND, with a text that lists what is there, if no device fits. That case is cheap. */
int rdma_transport_open(const struct transport_config *config, const struct rdma_config *rdma,
                        struct transport **transport);

/*
 * Passes `line` one sentence for each port of each device, or one that says why there is none.
 * Returns the number of ports that Weir can use.
 */
int rdma_describe_devices(void (*line)(void *context, const char *text), void *context);

/*
 * What the open RDMA transports of this process pin for their own queues and buffers, in bytes. It
 * counts against `ulimit -l`, and grows with connections. Any thread may ask.
 */
size_t rdma_pinned_bytes(void);

/* Has `hook` called whenever that has grown, so that idle memory can be unpinned to make room. */
void rdma_on_growth(void (*hook)(void));

#endif
