/*
 * The buffers of the shared receive queue. None is set aside for a peer: a message that finds the
 * queue empty is retried by its sender's card. The card says when few are left, which wakes this
 * end and makes the queue longer.
 */
#include <sys/resource.h>

#include "host/transport/rdma/parts.h"

enum { FEW_BUFFERS = 32, LOCK_LIMIT_SHARE = 4 };

uint32_t rdma_most_buffers(const struct rdma *rdma)
{
    const struct ibv_device_attr *limits = &rdma->port.limits;
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    const size_t affordable =
        larger(limit.rlim_cur / LOCK_LIMIT_SHARE / RDMA_BUFFER_SIZE, 2 * RDMA_LEAST_BUFFERS);
    return smaller(smaller(RDMA_MOST_BUFFERS, affordable),
                   smaller(limits->max_srq_wr, limits->max_cqe));
}

int rdma_buffers_reserve(struct rdma *rdma, uint32_t wanted)
{
    while (rdma->buffers < smaller(wanted, rdma->most_buffers)) {
        uint32_t count = smaller(RDMA_SLAB_BUFFERS, rdma->most_buffers - rdma->buffers);
        const int status =
            rdma_block_open(rdma, (size_t)count * RDMA_BUFFER_SIZE, IBV_ACCESS_RELAXED_ORDERING,
                            &rdma->slabs[rdma->buffers / RDMA_SLAB_BUFFERS]);
        if (status)
            return status;
        for (; count; count--)
            rdma->path->add_buffer(rdma, rdma->buffers++);
    }
    return WEIR_OK;
}

bool rdma_buffers_grow(struct rdma *rdma, uint32_t wanted)
{
    if (rdma->buffers < wanted && !rdma->cannot_pin)
        rdma->cannot_pin = rdma_buffers_reserve(rdma, wanted) != WEIR_OK;
    return rdma->buffers >= wanted;
}

/* If the card cannot do this, a sender that is held up wakes this end, but later. */
void rdma_buffers_watch(struct rdma *rdma)
{
    struct ibv_srq_attr low = {.srq_limit = smaller(FEW_BUFFERS, rdma->buffers / 2)};
    if (rdma->receive_queue)
        ibv_modify_srq(rdma->receive_queue, &low, IBV_SRQ_LIMIT);
}
