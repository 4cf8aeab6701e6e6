/*
 * A slot under XRC: a receive queue with one request, which scatters a send into a header and the
 * caller's buffer. These queues go through libibverbs, because an mlx5 completion names its receive
 * queue by an index that only libmlx5 knows.
 */
#include "host/transport/rdma/slot_queues.h"

#include <errno.h>

enum { DRAIN_WORK_SIZE = 256, BATCH = 16 };

/* A request's id is twice the slot's index, plus one for a drain. */
static uint64_t request_id(const struct rdma_slots *slots, const struct rdma_slot *slot, bool drain)
{
    return 2 * (uint64_t)(slot - slots->all) + drain;
}

/* To the front, so that few queues are ever created. */
void rdma_slot_recycle(struct rdma_slots *slots, struct rdma_slot *slot)
{
    if (slot->stage != RDMA_SLOT_CLOSED || slot->armed || slot->draining)
        return;
    slot->stage = RDMA_SLOT_FREE;
    TAILQ_INSERT_HEAD(&slots->free, slot, sibling);
}

static int prepare(struct rdma *rdma, struct rdma_slot *slot)
{
    struct rdma_slots *slots = rdma->slots;
    if (!slots->headers.memory) {
        int status =
            rdma_block_open(rdma, slots->count * sizeof(struct wire_message), 0, &slots->headers);
        if (status)
            return status;
    }
    if (!slots->completions)
        slots->completions = rdma_create_completion_queue(rdma, 2 * slots->count, NULL);
    if (slots->completions)
        slot->queue =
            rdma_create_receive_queue(rdma, 1, 2, slots->completions, &slot->visible.name);
    if (!slot->queue) {
        rdma_port_error(&rdma->port, "create a slot's receive queue");
        return WEIR_ELIMIT;
    }
    rdma_count_queue(&rdma->pinned, 1, 1);
    return WEIR_OK;
}

int rdma_slot_arm(struct rdma *rdma, struct rdma_slot *slot, struct ibv_sge buffer)
{
    struct rdma_slots *slots = rdma->slots;
    int status = slot->queue ? WEIR_OK : prepare(rdma, slot);
    if (status)
        return status;
    struct ibv_sge pieces[] = {
        rdma_piece(rdma_slot_header(slots, slot), sizeof(struct wire_message),
                   slots->headers.registration->lkey),
        buffer,
    };
    /* To the card, a length of zero means 2 GiB. */
    struct ibv_recv_wr *bad;
    struct ibv_recv_wr request = {.wr_id = request_id(slots, slot, false),
                                  .sg_list = pieces,
                                  .num_sge = buffer.length ? 2 : 1};
    errno = ibv_post_srq_recv(slot->queue, &request, &bad);
    if (errno)
        return rdma_port_error(&rdma->port, "post a slot's buffer");
    slot->armed = true;
    slots->armed++;
    return WEIR_OK;
}

static void close_drain(struct rdma_slots *slots)
{
    if (slots->drain)
        ibv_destroy_qp(slots->drain);
    if (slots->drain_target)
        ibv_destroy_qp(slots->drain_target);
    rdma_uncount(slots->drain_pinned);
    slots->drain = slots->drain_target = NULL;
    slots->drain_pinned = 0;
    slots->drain_broken = false;
}

/* A queue pair of its own, since a drain that meets a late fill fails. */
static bool open_drain(struct rdma *rdma)
{
    struct rdma_slots *slots = rdma->slots;
    struct ibv_qp_init_attr_ex attributes = {
        .qp_type = IBV_QPT_XRC_SEND,
        .send_cq = slots->completions,
        .cap = {.max_send_wr = slots->count, .max_send_sge = 1},
        .comp_mask = IBV_QP_INIT_ATTR_PD,
        .pd = rdma->protection,
    };
    slots->drain = ibv_create_qp_ex(rdma->device, &attributes);
    slots->drain_target = rdma_create_target(rdma);
    rdma_count_queue(&slots->drain_pinned, slots->count, DRAIN_WORK_SIZE);
    if (slots->drain && slots->drain_target &&
        rdma_join_locally(rdma, slots->drain_target, slots->drain) &&
        rdma_join_locally(rdma, slots->drain, slots->drain_target))
        return true;
    close_drain(slots);
    return false;
}

/* The slow way to be rid of a request. */
static void destroy_queue(struct rdma_slots *slots, struct rdma_slot *slot)
{
    if (slot->queue)
        ibv_destroy_srq(slot->queue);
    slots->armed -= slot->armed;
    slot->queue = NULL;
    slot->armed = false;
}

/* A request cannot be withdrawn, but an empty send consumes it and touches no memory. */
void rdma_slot_disarm(struct rdma *rdma, struct rdma_slot *slot)
{
    struct rdma_slots *slots = rdma->slots;
    struct ibv_send_wr *bad;
    struct ibv_send_wr request = {
        .wr_id = request_id(slots, slot, true),
        .opcode = IBV_WR_SEND,
        .send_flags = IBV_SEND_SIGNALED,
        .qp_type.xrc.remote_srqn = slot->visible.name,
    };
    if ((slots->drain || open_drain(rdma)) && ibv_post_send(slots->drain, &request, &bad) == 0) {
        slot->draining = true;
        slots->draining++;
    } else {
        destroy_queue(slots, slot);
    }
}

static void drained(struct rdma_slots *slots, struct rdma_slot *slot, enum ibv_wc_status status)
{
    slot->draining = false;
    slots->draining--;
    if (status != IBV_WC_SUCCESS) {
        slots->drain_broken = true;
        if (slot->armed)
            destroy_queue(slots, slot);
    }
    if (slots->drain_broken && !slots->draining)
        close_drain(slots);
}

static void consumed(struct rdma_slots *slots, struct rdma_slot *slot, const struct ibv_wc *arrival)
{
    slot->armed = false;
    slots->armed--;
    if (slot->stage != RDMA_SLOT_OPEN)
        return;
    slot->stage = RDMA_SLOT_SPENT;
    const struct wire_message *header = rdma_slot_header(slots, slot);
    if (!slot->peer)
        return;
    if (arrival->status != IBV_WC_SUCCESS) {
        rdma_peer_fail(slot->peer, WEIR_EPEER, "the card refused what the peer put in a slot (%s)",
                       ibv_wc_status_str(arrival->status));
    } else if (arrival->opcode != IBV_WC_RECV || arrival->byte_len < sizeof *header ||
               header->kind != WIRE_FILL || header->token != (uint16_t)slot->peer->token) {
        rdma_peer_fail(slot->peer, WEIR_EPEER, "a slot was filled by someone else, or malformed");
    } else {
        slot->length = arrival->byte_len - sizeof *header;
        slot->stage = RDMA_SLOT_LANDED;
        TAILQ_INSERT_TAIL(&slots->landed, slot, sibling);
    }
}

int rdma_slots_harvest(struct rdma *rdma)
{
    struct rdma_slots *slots = rdma->slots;
    struct ibv_wc completions[BATCH];
    int done = 0;
    for (int count = BATCH; count == BATCH;) {
        count = ibv_poll_cq(slots->completions, BATCH, completions);
        for (int index = 0; index < count; index++, done++) {
            struct rdma_slot *slot = &slots->all[completions[index].wr_id / 2];
            if (completions[index].wr_id % 2)
                drained(slots, slot, completions[index].status);
            else
                consumed(slots, slot, &completions[index]);
            rdma_slot_recycle(slots, slot);
        }
    }
    return done;
}

void rdma_slot_queues_close(struct rdma_slots *slots)
{
    close_drain(slots);
    for (unsigned index = 0; index < slots->count; index++)
        destroy_queue(slots, &slots->all[index]);
    if (slots->completions)
        ibv_destroy_cq(slots->completions);
    rdma_block_close(&slots->headers);
}
