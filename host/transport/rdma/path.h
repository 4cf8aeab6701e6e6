/* What a data path provides: the few things that touch the card's queues for every message. */
#ifndef WEIR_TRANSPORT_RDMA_PATH_H
#define WEIR_TRANSPORT_RDMA_PATH_H

#include <infiniband/verbs.h>

#include "host/transport/transport.h"

struct rdma;
struct rdma_link;

enum { RDMA_SAVED_WORK_SIZE = 256 };

/* One request to the card, in the terms of verbs. */
struct rdma_work {
    enum ibv_wr_opcode opcode;
    unsigned flags; /* IBV_SEND_SIGNALED, IBV_SEND_FENCE, IBV_SEND_INLINE */
    uint32_t queue; /* XRC: the receive queue, which also picks the peer's protection domain */
    uint32_t immediate;
    uint32_t key;
    int count; /* of pieces; none is empty */
    uint64_t remote;
    uint64_t operand, compare;
    struct ibv_sge pieces[2];
};

struct rdma_completion {
    uint32_t queue_pair;
    uint16_t position; /* as post() returned; it stands for all earlier work too */
    uint8_t status;    /* an enum ibv_wc_status */
    uint8_t vendor_status;
};

struct rdma_arrival {
    uint32_t queue_pair;
    uint32_t buffer;
    uint32_t length;
    uint32_t immediate;
    uint8_t status;    /* an enum ibv_wc_status; if it is bad, the next field means nothing */
    bool is_immediate; /* else a message in the buffer */
};

struct rdma_path {
    const char *name;
    size_t size, link_size; /* of the structs that begin with a struct rdma and an rdma_link */

    /* Called once the queues exist. */
    int (*attach)(struct rdma *rdma);
    /* Creates the link's queue pair, and sets its depth and inline limit. errno tells a failure. */
    bool (*open_link)(struct rdma_link *link, struct ibv_qp_init_attr_ex *attributes);

    uint16_t (*post)(struct rdma_link *link, const struct rdma_work *work);
    bool (*next_completion)(struct rdma *rdma, struct rdma_completion *completion);

    /* Hands the card a new buffer, or a used one again. It may hold back the latest. */
    void (*add_buffer)(struct rdma *rdma, uint32_t buffer);
    void (*return_buffer)(struct rdma *rdma, uint32_t buffer);
    bool (*next_arrival)(struct rdma *rdma, struct rdma_arrival *arrival);

    /* Moves work that was never executed to another link. A path without these cannot use XRC. */
    void (*save)(const struct rdma_link *link, uint16_t position, void *saved);
    uint16_t (*post_saved)(struct rdma_link *link, const void *saved);

    /* The functions of hot.h, compiled with this path's own. */
    int (*send)(struct connection *connection, const struct transport_header *header,
                const void *payload, size_t length, unsigned flags);
    void (*submit)(struct connection *connection, struct transport_operation *operation);
    int (*poll)(struct transport *transport);
};

extern const struct rdma_path rdma_verbs_path, rdma_mlx5_path;

#endif
