/* The rare cases of a send queue. Each builds the entry aside, since it may wrap around the end. */
#include "host/transport/mlx5/send_queue.h"

enum { SEGMENT_COUNT_MASK = 0x3f, OPCODE_MASK = 0xff };

union image {
    struct mlx5_wqe_ctrl_seg control;
    mlx5_vector alignment;
    char bytes[MLX5_LONGEST_ENTRY];
};

void mlx5_send_queue_init(struct mlx5_send_queue *queue, const struct ibv_qp *queue_pair,
                          const struct mlx5dv_qp *layout, struct mlx5_doorbell *doorbell)
{
    *queue = (struct mlx5_send_queue){
        .start = layout->sq.buf,
        .size = layout->sq.wqe_cnt * MLX5_BLOCK,
        .xrc = queue_pair->qp_type == IBV_QPT_XRC_SEND,
        .number = queue_pair->qp_num << 8,
        .record = &layout->dbrec[MLX5_SND_DBR],
        .doorbell = doorbell,
    };
    doorbell->address = layout->bf.reg;
    doorbell->half = layout->bf.size;
}

static uint16_t post_image(struct mlx5_send_queue *queue, const union image *image,
                           uint32_t segments)
{
    uint16_t position = queue->position;
    for (uint32_t done = 0; done < segments * MLX5_SEGMENT; done += MLX5_BLOCK)
        memcpy(queue->start + mlx5_offset(queue, position++), image->bytes + done, MLX5_BLOCK);
    return mlx5_ring(queue, image->bytes, segments);
}

uint16_t mlx5_post_near_end(struct mlx5_send_queue *queue, const struct rdma_work *work)
{
    union image image = {.bytes = {0}};
    return post_image(queue, &image, mlx5_write_entry(queue, image.bytes, work));
}

void mlx5_save_entry(const struct mlx5_send_queue *queue, uint16_t position, void *saved)
{
    for (uint32_t done = 0; done < MLX5_LONGEST_ENTRY; done += MLX5_BLOCK)
        memcpy((char *)saved + done, queue->start + mlx5_offset(queue, position++), MLX5_BLOCK);
}

uint16_t mlx5_post_saved(struct mlx5_send_queue *queue, const void *saved)
{
    union image image;
    memcpy(&image, saved, sizeof image);
    uint32_t opcode = be32toh(image.control.opmod_idx_opcode) & OPCODE_MASK;
    uint32_t segments = be32toh(image.control.qpn_ds) & SEGMENT_COUNT_MASK;
    image.control.opmod_idx_opcode = htobe32((uint32_t)queue->position << 8 | opcode);
    image.control.qpn_ds = htobe32(queue->number | segments);
    image.control.fm_ce_se |= MLX5_WQE_CTRL_CQ_UPDATE;
    return post_image(queue, &image, segments);
}
