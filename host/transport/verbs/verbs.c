/* The data path for any card: every request and completion goes through libibverbs. */
#include "host/transport/rdma/hot.h"
#include "host/transport/verbs/request.h"

/* Each peer has a queue pair of its own here, so it is short. */
enum { DEPTH = 64, WORK_SIZE = 512 };

struct verbs_link {
    struct rdma_link shared;
    uint16_t position;
};

static int attach(struct rdma *rdma)
{
    (void)rdma;
    return WEIR_OK;
}

/* No query tells how much a device takes inline: it refuses what is too much. */
static bool open_link(struct rdma_link *link, struct ibv_qp_init_attr_ex *attributes)
{
    static const uint32_t inline_limits[] = {192, 96, 32, 0};
    CONTAINER_OF(link, struct verbs_link, shared)->position = (uint16_t)FIRST_COUNT;
    link->depth = attributes->cap.max_send_wr = smaller(attributes->cap.max_send_wr, DEPTH);
    for (size_t choice = 0; !link->queue_pair && choice < COUNT_OF(inline_limits); choice++) {
        struct ibv_qp_init_attr_ex attempt = *attributes;
        link->inline_limit = attempt.cap.max_inline_data = inline_limits[choice];
        link->queue_pair = ibv_create_qp_ex(link->rdma->device, &attempt);
    }
    if (link->queue_pair)
        rdma_count_queue(&link->pinned, link->depth, WORK_SIZE);
    return link->queue_pair != NULL;
}

static uint16_t post(struct rdma_link *link, const struct rdma_work *work)
{
    uint16_t position = CONTAINER_OF(link, struct verbs_link, shared)->position++;
    struct ibv_send_wr *bad, request = rdma_verbs_request(work);
    request.wr_id = position;
    /* Nothing may pass a request that was refused. */
    if (LIKELY(!link->refusal))
        link->refusal = ibv_post_send(link->queue_pair, &request, &bad);
    if (UNLIKELY(link->refusal))
        rdma_make_busy(LIST_FIRST(&link->members));
    return position;
}

static bool next_completion(struct rdma *rdma, struct rdma_completion *completion)
{
    struct ibv_wc entry;
    if (ibv_poll_cq(rdma->completions, 1, &entry) <= 0)
        return false;
    *completion = (struct rdma_completion){entry.qp_num, (uint16_t)entry.wr_id, entry.status,
                                           entry.status ? (uint8_t)entry.vendor_err : 0};
    return true;
}

/* The queue has room for every buffer, so this fails only with the device, as all sends then do. */
static void post_buffer(struct rdma *rdma, uint32_t buffer)
{
    struct ibv_sge piece = rdma_buffer(rdma, buffer);
    struct ibv_recv_wr request = {.wr_id = buffer, .sg_list = &piece, .num_sge = 1}, *bad;
    ibv_post_srq_recv(rdma->receive_queue, &request, &bad);
}

static bool next_arrival(struct rdma *rdma, struct rdma_arrival *arrival)
{
    struct ibv_wc entry;
    if (ibv_poll_cq(rdma->arrivals, 1, &entry) <= 0)
        return false;
    *arrival = (struct rdma_arrival){
        .queue_pair = entry.qp_num, .buffer = (uint32_t)entry.wr_id, .status = entry.status};
    if (entry.status != IBV_WC_SUCCESS)
        return true;
    arrival->is_immediate = entry.opcode == IBV_WC_RECV_RDMA_WITH_IMM;
    arrival->length = entry.byte_len;
    arrival->immediate = arrival->is_immediate ? be32toh(entry.imm_data) : 0;
    return true;
}

static int verbs_send(struct connection *connection, const struct transport_header *header,
                      const void *payload, size_t length, unsigned flags)
{
    return rdma_send_with(post, connection, header, payload, length, flags);
}

static void verbs_submit(struct connection *connection, struct transport_operation *operation)
{
    rdma_submit_with(post, connection, operation);
}

static int verbs_poll(struct transport *transport)
{
    return rdma_poll_with(next_arrival, next_completion, transport);
}

const struct rdma_path rdma_verbs_path = {
    .name = "verbs",
    .size = sizeof(struct rdma),
    .link_size = sizeof(struct verbs_link),
    .attach = attach,
    .open_link = open_link,
    .post = post,
    .next_completion = next_completion,
    .add_buffer = post_buffer,
    .return_buffer = post_buffer,
    .next_arrival = next_arrival,
    .send = verbs_send,
    .submit = verbs_submit,
    .poll = verbs_poll,
};
