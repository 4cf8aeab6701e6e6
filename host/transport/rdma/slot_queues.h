/* Slots, and the XRC receive queues behind them. slots.c hands them out. */
#ifndef WEIR_TRANSPORT_RDMA_SLOT_QUEUES_H
#define WEIR_TRANSPORT_RDMA_SLOT_QUEUES_H

#include "host/transport/rdma/parts.h"

enum rdma_slot_stage {
    RDMA_SLOT_FREE,
    RDMA_SLOT_OPEN,
    RDMA_SLOT_LANDED, /* filled, and poll() has yet to say so */
    RDMA_SLOT_SPENT,
    RDMA_SLOT_CLOSED, /* but the card has yet to report on it */
};

struct rdma_slot {
    struct transport_slot visible;
    struct rdma_peer *peer; /* who may fill it; NULL once that connection is over */
    size_t length;          /* of the buffer; once it has landed, of the data */
    enum rdma_slot_stage stage;
    struct ibv_srq *queue;
    bool armed;    /* its queue holds a request */
    bool draining; /* an empty send to it is under way */
    TAILQ_ENTRY(rdma_slot) sibling;
};

struct rdma_slots {
    TAILQ_HEAD(, rdma_slot) free, landed;
    unsigned count;
    unsigned armed, draining;

    struct ibv_cq *completions; /* NULL until the first XRC slot is opened */
    struct rdma_block headers;
    struct ibv_qp *drain, *drain_target;
    bool drain_broken;
    size_t drain_pinned;

    struct rdma_slot all[];
};

static inline struct wire_message *rdma_slot_header(const struct rdma_slots *slots,
                                                    const struct rdma_slot *slot)
{
    return (struct wire_message *)slots->headers.memory + (slot - slots->all);
}

/* Returns a closed slot to the pool, unless the card has yet to report on it. */
void rdma_slot_recycle(struct rdma_slots *slots, struct rdma_slot *slot);

int rdma_slot_arm(struct rdma *rdma, struct rdma_slot *slot, struct ibv_sge buffer);
void rdma_slot_disarm(struct rdma *rdma, struct rdma_slot *slot);
/* Reads what the card has reported. It runs no handler. */
int rdma_slots_harvest(struct rdma *rdma);
void rdma_slot_queues_close(struct rdma_slots *slots);

#endif
