/* A piece of work as libibverbs wants it. */
#ifndef WEIR_TRANSPORT_VERBS_REQUEST_H
#define WEIR_TRANSPORT_VERBS_REQUEST_H

#include <endian.h>

#include "host/transport/rdma/path.h"

/* The request points into `work`. */
static inline struct ibv_send_wr rdma_verbs_request(const struct rdma_work *work)
{
    struct ibv_send_wr request = {
        .sg_list = (struct ibv_sge *)work->pieces,
        .num_sge = work->count,
        .opcode = work->opcode,
        .send_flags = work->flags,
        .imm_data = htobe32(work->immediate),
    };
    if (work->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || work->opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
        bool swaps = work->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
        request.wr.atomic.remote_addr = work->remote;
        request.wr.atomic.rkey = work->key;
        request.wr.atomic.compare_add = swaps ? work->compare : work->operand;
        request.wr.atomic.swap = work->operand;
    } else {
        request.wr.rdma.remote_addr = work->remote;
        request.wr.rdma.rkey = work->key;
    }
    return request;
}

#endif
