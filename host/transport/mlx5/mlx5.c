/* The data path for ConnectX and BlueField: libibverbs makes the queues, and this file runs them.
 */
#include <errno.h>

#include "host/transport/mlx5/send_queue.h"
#include "host/transport/rdma/libmlx5.h"

enum {
    MOST_DOORBELLS = 128,
    CONSUMER_RECORD = 0, /* in a completion queue's doorbell record */
    COMPLETION_SIZE = sizeof(struct mlx5_cqe64),
};

struct completion_queue {
    char *first; /* the first entry's last 64 bytes, which are all that matters of a longer one */
    uint32_t count, stride;
    uint32_t consumed;
    volatile __be32 *record;
};

/*
 * Entry n always describes buffer n. The card follows a list through the entries, and the last on
 * it is not the card's until another is linked behind it.
 */
struct receive_queue {
    char *start;
    uint32_t stride;
    uint32_t last;
    uint32_t posted;
    volatile __be32 *record;
};

struct mlx5 {
    struct rdma shared;
    struct completion_queue completions, arrivals;
    struct receive_queue receives;
    struct mlx5_doorbell doorbells[MOST_DOORBELLS];
};

struct mlx5_link {
    struct rdma_link shared;
    struct mlx5_send_queue queue;
    struct mlx5_doorbell own_doorbell;
};

static struct mlx5 *mlx5_of(struct rdma *rdma)
{
    return CONTAINER_OF(rdma, struct mlx5, shared);
}

static struct mlx5_send_queue *queue_of(const struct rdma_link *link)
{
    return &CONTAINER_OF(link, struct mlx5_link, shared)->queue;
}

static bool adopt_completion_queue(struct completion_queue *queue, struct ibv_cq *made)
{
    struct mlx5dv_cq layout = {0};
    errno = mlx5_lay_open(&(struct mlx5dv_obj){.cq = {made, &layout}}, MLX5DV_OBJ_CQ);
    if (errno)
        return false;
    *queue = (struct completion_queue){
        .first = (char *)layout.buf + layout.cqe_size - COMPLETION_SIZE,
        .count = layout.cqe_cnt,
        .stride = layout.cqe_size,
        .record = &layout.dbrec[CONSUMER_RECORD],
    };
    return true;
}

static int attach(struct rdma *rdma)
{
    struct mlx5 *mlx5 = mlx5_of(rdma);
    struct mlx5dv_srq layout = {0};
    errno =
        mlx5_lay_open(&(struct mlx5dv_obj){.srq = {rdma->receive_queue, &layout}}, MLX5DV_OBJ_SRQ);
    if (errno || !adopt_completion_queue(&mlx5->completions, rdma->completions) ||
        !adopt_completion_queue(&mlx5->arrivals, rdma->arrivals))
        return rdma_port_error(&rdma->port, "reach its queues directly (try --transport verbs)");
    mlx5->receives = (struct receive_queue){
        .start = layout.buf, .stride = layout.stride, .record = layout.dbrec};
    return WEIR_OK;
}

static struct mlx5_doorbell *doorbell_at(struct mlx5_link *link, const void *address)
{
    struct mlx5_doorbell *known = mlx5_of(link->shared.rdma)->doorbells;
    for (size_t index = 0; index < MOST_DOORBELLS; index++)
        if (!known[index].address || known[index].address == address)
            return &known[index];
    return &link->own_doorbell;
}

static bool open_link(struct rdma_link *link, struct ibv_qp_init_attr_ex *attributes)
{
    /* This makes libmlx5 reckon with four blocks for each entry, which is all that is needed. */
    attributes->cap.max_inline_data = 32;
    link->queue_pair = ibv_create_qp_ex(link->rdma->device, attributes);
    if (!link->queue_pair)
        return false;
    struct mlx5dv_qp layout = {0};
    int cause =
        mlx5_lay_open(&(struct mlx5dv_obj){.qp = {link->queue_pair, &layout}}, MLX5DV_OBJ_QP);
    if (cause) {
        ibv_destroy_qp(link->queue_pair);
        errno = cause;
        return false;
    }
    struct mlx5_link *own = CONTAINER_OF(link, struct mlx5_link, shared);
    mlx5_send_queue_init(&own->queue, link->queue_pair, &layout, doorbell_at(own, layout.bf.reg));
    link->depth = smaller(RDMA_LINK_DEPTH, own->queue.size / MLX5_LONGEST_ENTRY);
    link->inline_limit = MLX5_INLINE_LIMIT;
    rdma_count_queue(&link->pinned, own->queue.size, 1);
    return true;
}

RDMA_INLINE uint16_t post(struct rdma_link *link, const struct rdma_work *work)
{
    return mlx5_post(queue_of(link), work);
}

static void save(const struct rdma_link *link, uint16_t position, void *saved)
{
    mlx5_save_entry(queue_of(link), position, saved);
}

static uint16_t post_saved(struct rdma_link *link, const void *saved)
{
    return mlx5_post_saved(queue_of(link), saved);
}

/* The card flips the owner bit on each lap. Entries that it has never written are invalid. */
RDMA_INLINE const struct mlx5_cqe64 *peek(const struct completion_queue *queue, uint8_t *opcode)
{
    const struct mlx5_cqe64 *entry =
        (const void *)(queue->first +
                       (size_t)(queue->consumed & (queue->count - 1)) * queue->stride);
    uint8_t last_byte = *(const volatile uint8_t *)&entry->op_own;
    *opcode = last_byte >> 4;
    if (*opcode == MLX5_CQE_INVALID ||
        (last_byte & MLX5_CQE_OWNER_MASK) != !!(queue->consumed & queue->count))
        return NULL;
    after_card_wrote();
    return entry;
}

RDMA_INLINE void consume(struct completion_queue *queue)
{
    uint32_t consumed = ++queue->consumed;
    before_card_writes();
    *queue->record = htobe32(consumed & WIRE_NUMBER_MASK);
}

__attribute__((cold)) static enum ibv_wc_status status_of(const struct mlx5_cqe64 *entry)
{
    static const uint8_t statuses[] = {
        [MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR] = IBV_WC_LOC_LEN_ERR,
        [MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR] = IBV_WC_LOC_QP_OP_ERR,
        [MLX5_CQE_SYNDROME_LOCAL_PROT_ERR] = IBV_WC_LOC_PROT_ERR,
        [MLX5_CQE_SYNDROME_WR_FLUSH_ERR] = IBV_WC_WR_FLUSH_ERR,
        [MLX5_CQE_SYNDROME_BAD_RESP_ERR] = IBV_WC_BAD_RESP_ERR,
        [MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR] = IBV_WC_LOC_ACCESS_ERR,
        [MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR] = IBV_WC_REM_INV_REQ_ERR,
        [MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR] = IBV_WC_REM_ACCESS_ERR,
        [MLX5_CQE_SYNDROME_REMOTE_OP_ERR] = IBV_WC_REM_OP_ERR,
        [MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR] = IBV_WC_RETRY_EXC_ERR,
        [MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR] = IBV_WC_RNR_RETRY_EXC_ERR,
        [MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR] = IBV_WC_REM_ABORT_ERR,
    };
    uint8_t syndrome = ((const struct mlx5_err_cqe *)entry)->syndrome;
    bool known = syndrome < COUNT_OF(statuses) && statuses[syndrome] != IBV_WC_SUCCESS;
    return known ? statuses[syndrome] : IBV_WC_GENERAL_ERR;
}

/* An error entry has the queue pair and the counter where a good one has them. */
RDMA_INLINE bool next_completion(struct rdma *rdma, struct rdma_completion *completion)
{
    struct completion_queue *queue = &mlx5_of(rdma)->completions;
    uint8_t opcode;
    const struct mlx5_cqe64 *entry = peek(queue, &opcode);
    if (!entry)
        return false;
    *completion = (struct rdma_completion){
        .queue_pair = be32toh(entry->sop_drop_qpn) & WIRE_NUMBER_MASK,
        .position = be16toh(entry->wqe_counter),
    };
    if (UNLIKELY(opcode != MLX5_CQE_REQ)) {
        completion->status = status_of(entry);
        completion->vendor_status = ((const struct mlx5_err_cqe *)entry)->vendor_err_synd;
    }
    consume(queue);
    return true;
}

/* The card may put a short message in the completion, and leave the buffer untouched. */
static void scatter(struct rdma *rdma, const struct mlx5_cqe64 *entry,
                    const struct rdma_arrival *arrival)
{
    struct ibv_sge buffer = rdma_buffer(rdma, arrival->buffer);
    const void *data = entry->op_own & MLX5_INLINE_SCATTER_32 ? entry : entry - 1;
    memcpy(rdma_piece_address(&buffer), data, smaller(arrival->length, COMPLETION_SIZE));
}

RDMA_INLINE bool next_arrival(struct rdma *rdma, struct rdma_arrival *arrival)
{
    struct completion_queue *queue = &mlx5_of(rdma)->arrivals;
    uint8_t opcode;
    const struct mlx5_cqe64 *entry = peek(queue, &opcode);
    if (!entry)
        return false;
    *arrival = (struct rdma_arrival){
        .queue_pair = be32toh(entry->sop_drop_qpn) & WIRE_NUMBER_MASK,
        .buffer = be16toh(entry->wqe_counter),
        .length = be32toh(entry->byte_cnt),
        .immediate = be32toh(entry->imm_inval_pkey),
        .is_immediate = opcode == MLX5_CQE_RESP_WR_IMM,
    };
    if (UNLIKELY(opcode == MLX5_CQE_RESP_ERR))
        arrival->status = status_of(entry);
    else if (entry->op_own & (MLX5_INLINE_SCATTER_32 | MLX5_INLINE_SCATTER_64))
        scatter(rdma, entry, arrival);
    consume(queue);
    return true;
}

static struct mlx5_wqe_srq_next_seg *receive_entry(const struct receive_queue *queue,
                                                   uint32_t index)
{
    return (struct mlx5_wqe_srq_next_seg *)(queue->start + (size_t)index * queue->stride);
}

static void return_buffer(struct rdma *rdma, uint32_t buffer)
{
    struct receive_queue *queue = &mlx5_of(rdma)->receives;
    ASSERT(buffer < rdma->buffers && buffer != queue->last);
    receive_entry(queue, queue->last)->next_wqe_index = htobe16((uint16_t)buffer);
    queue->last = buffer;
    before_card_writes();
    before_card_reads();
    *queue->record = htobe32(++queue->posted & UINT16_MAX);
}

static void add_buffer(struct rdma *rdma, uint32_t buffer)
{
    struct ibv_sge piece = rdma_buffer(rdma, buffer);
    struct mlx5_wqe_srq_next_seg *entry = receive_entry(&mlx5_of(rdma)->receives, buffer);
    mlx5dv_set_data_seg((struct mlx5_wqe_data_seg *)(entry + 1), piece.length, piece.lkey,
                        piece.addr);
    /* The card begins at entry zero, which is the whole list at first. */
    if (buffer)
        return_buffer(rdma, buffer);
}

static int mlx5_send(struct connection *connection, const struct transport_header *header,
                     const void *payload, size_t length, unsigned flags)
{
    return rdma_send_with(post, connection, header, payload, length, flags);
}

static void mlx5_submit(struct connection *connection, struct transport_operation *operation)
{
    rdma_submit_with(post, connection, operation);
}

static int mlx5_poll(struct transport *transport)
{
    return rdma_poll_with(next_arrival, next_completion, transport);
}

const struct rdma_path rdma_mlx5_path = {
    .name = "mlx5",
    .size = sizeof(struct mlx5),
    .link_size = sizeof(struct mlx5_link),
    .attach = attach,
    .open_link = open_link,
    .post = post,
    .next_completion = next_completion,
    .add_buffer = add_buffer,
    .return_buffer = return_buffer,
    .next_arrival = next_arrival,
    .save = save,
    .post_saved = post_saved,
    .send = mlx5_send,
    .submit = mlx5_submit,
    .poll = mlx5_poll,
};
