/* Writing an mlx5 send queue, and ringing its doorbell. The layouts are those of mlx5dv.h. */
#ifndef WEIR_TRANSPORT_MLX5_SEND_QUEUE_H
#define WEIR_TRANSPORT_MLX5_SEND_QUEUE_H

#include <infiniband/mlx5dv.h>
#include <string.h>

#include "host/transport/mlx5/barrier.h"
#include "host/transport/rdma/hot.h"

/* An entry is made of 16-byte segments, and takes up whole blocks. */
enum {
    MLX5_SEGMENT = 16,
    MLX5_BLOCK = MLX5_SEND_WQE_BB,
    MLX5_LONGEST_ENTRY = RDMA_SAVED_WORK_SIZE,
    MLX5_INLINE_LIMIT = MLX5_LONGEST_ENTRY - 3 * MLX5_SEGMENT - sizeof(uint32_t),
};

/* A doorbell register has two halves, which take turns. Queue pairs may share one. */
struct mlx5_doorbell {
    char *address;
    uint32_t half; /* its size; zero if it takes no entries, only rings */
    uint32_t offset;
};

struct mlx5_send_queue {
    char *start;
    uint32_t size;     /* in bytes, a power of two */
    uint16_t position; /* counts blocks */
    bool xrc;
    uint32_t number; /* the queue pair's, where the control segment has it */
    volatile __be32 *record;
    struct mlx5_doorbell *doorbell;
};

typedef uint64_t mlx5_vector __attribute__((vector_size(16), may_alias));

RDMA_INLINE uint32_t mlx5_offset(const struct mlx5_send_queue *queue, uint16_t position)
{
    return position * MLX5_BLOCK & (queue->size - 1);
}

RDMA_INLINE uint8_t mlx5_opcode(enum ibv_wr_opcode opcode)
{
    static const uint8_t opcodes[] = {
        [IBV_WR_SEND] = MLX5_OPCODE_SEND,
        [IBV_WR_RDMA_WRITE] = MLX5_OPCODE_RDMA_WRITE,
        [IBV_WR_RDMA_WRITE_WITH_IMM] = MLX5_OPCODE_RDMA_WRITE_IMM,
        [IBV_WR_RDMA_READ] = MLX5_OPCODE_RDMA_READ,
        [IBV_WR_ATOMIC_CMP_AND_SWP] = MLX5_OPCODE_ATOMIC_CS,
        [IBV_WR_ATOMIC_FETCH_AND_ADD] = MLX5_OPCODE_ATOMIC_FA,
    };
    return opcodes[opcode];
}

/* Spares the commonest lengths a call. */
RDMA_INLINE void mlx5_copy(char *to, const char *from, size_t length)
{
    if (length - 8 <= 8) {
        memcpy(to, from, 8);
        memcpy(to + length - 8, from + length - 8, 8);
    } else {
        memcpy(to, from, length);
    }
}

/* These two return the end of what they wrote. */
RDMA_INLINE char *mlx5_write_inline(char *segment, const struct rdma_work *work)
{
    char *data = segment + sizeof(struct mlx5_wqe_inl_data_seg);
    uint32_t length = 0;
    for (int index = 0; index < work->count; index++) {
        mlx5_copy(data + length, rdma_piece_address(&work->pieces[index]),
                  work->pieces[index].length);
        length += work->pieces[index].length;
    }
    ((struct mlx5_wqe_inl_data_seg *)segment)->byte_count = htobe32(length | MLX5_INLINE_SEG);
    return data + length;
}

RDMA_INLINE char *mlx5_write_pointers(char *segment, const struct rdma_work *work)
{
    for (int index = 0; index < work->count; index++, segment += MLX5_SEGMENT) {
        const struct ibv_sge *piece = &work->pieces[index];
        mlx5dv_set_data_seg((struct mlx5_wqe_data_seg *)segment, piece->length, piece->lkey,
                            piece->addr);
    }
    return segment;
}

/* Writes the queue's next entry at `entry`, and returns its size in segments. */
RDMA_INLINE uint32_t mlx5_write_entry(const struct mlx5_send_queue *queue, char *entry,
                                      const struct rdma_work *work)
{
    char *segment = entry + MLX5_SEGMENT;
    if (queue->xrc) {
        *(mlx5_vector *)segment = (mlx5_vector){htobe32(work->queue), 0};
        segment += MLX5_SEGMENT;
    }
    if (work->opcode != IBV_WR_SEND) {
        *(struct mlx5_wqe_raddr_seg *)segment =
            (struct mlx5_wqe_raddr_seg){htobe64(work->remote), htobe32(work->key), 0};
        segment += MLX5_SEGMENT;
    }
    if (work->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || work->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        bool swaps = work->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
        *(struct mlx5_wqe_atomic_seg *)segment = (struct mlx5_wqe_atomic_seg){
            htobe64(work->operand), swaps ? htobe64(work->compare) : 0};
        segment += MLX5_SEGMENT;
    }
    char *end = work->flags & IBV_SEND_INLINE ? mlx5_write_inline(segment, work)
                                              : mlx5_write_pointers(segment, work);
    uint32_t segments = (uint32_t)(end - entry + MLX5_SEGMENT - 1) / MLX5_SEGMENT;
    *(struct mlx5_wqe_ctrl_seg *)entry = (struct mlx5_wqe_ctrl_seg){
        .opmod_idx_opcode = htobe32((uint32_t)queue->position << 8 | mlx5_opcode(work->opcode)),
        .qpn_ds = htobe32(queue->number | segments),
        .fm_ce_se = (work->flags & IBV_SEND_SIGNALED ? MLX5_WQE_CTRL_CQ_UPDATE : 0) |
                    (work->flags & IBV_SEND_FENCE ? MLX5_WQE_CTRL_FENCE : 0),
        .imm = work->opcode == IBV_WR_RDMA_WRITE_WITH_IMM ? htobe32(work->immediate) : 0,
    };
    return segments;
}

/* BlueFlame: the entry itself goes to the register, in ascending order, so the card need not fetch
 * it. */
RDMA_INLINE void mlx5_push_block(char *to, const char *from)
{
    volatile mlx5_vector *target = (volatile mlx5_vector *)to;
    const mlx5_vector *source = (const mlx5_vector *)from;
    mlx5_vector first = source[0], second = source[1], third = source[2], fourth = source[3];
    target[0] = first;
    target[1] = second;
    target[2] = third;
    target[3] = fourth;
}

/* Hands the card the entry that is in the queue, and of which `entry` is an unbroken image. */
RDMA_INLINE uint16_t mlx5_ring(struct mlx5_send_queue *queue, const char *entry, uint32_t segments)
{
    uint16_t position = queue->position;
    uint32_t blocks = (segments * MLX5_SEGMENT + MLX5_BLOCK - 1) / MLX5_BLOCK;
    uint16_t next = queue->position = (uint16_t)(position + blocks);
    volatile __be32 *record = queue->record;
    struct mlx5_doorbell *doorbell = queue->doorbell;
    char *target = doorbell->address + doorbell->offset;
    uint32_t half = doorbell->half;
    doorbell->offset ^= half;

    before_card_reads();
    *record = htobe32(next);
    flush_doorbell();
    if (blocks * MLX5_BLOCK <= half) {
        do {
            mlx5_push_block(target, entry);
            target += MLX5_BLOCK;
            entry += MLX5_BLOCK;
        } while (--blocks);
    } else {
        uint64_t head;
        memcpy(&head, entry, sizeof head);
        *(volatile uint64_t *)target = head;
    }
    flush_doorbell();
    return position;
}

uint16_t mlx5_post_near_end(struct mlx5_send_queue *queue, const struct rdma_work *work);

RDMA_INLINE uint16_t mlx5_post(struct mlx5_send_queue *queue, const struct rdma_work *work)
{
    uint32_t offset = mlx5_offset(queue, queue->position);
    if (UNLIKELY(offset + MLX5_LONGEST_ENTRY > queue->size)) {
        /* A copy, so that the common case can keep `work` in registers. */
        struct rdma_work copy = *work;
        return mlx5_post_near_end(queue, &copy);
    }
    char *entry = queue->start + offset;
    return mlx5_ring(queue, entry, mlx5_write_entry(queue, entry, work));
}

/* `doorbell` stands for the register that `layout` names. */
void mlx5_send_queue_init(struct mlx5_send_queue *queue, const struct ibv_qp *queue_pair,
                          const struct mlx5dv_qp *layout, struct mlx5_doorbell *doorbell);
void mlx5_save_entry(const struct mlx5_send_queue *queue, uint16_t position, void *saved);
/* Posts an entry of another queue as this one's own, and asks for a completion. */
uint16_t mlx5_post_saved(struct mlx5_send_queue *queue, const void *saved);

#endif
