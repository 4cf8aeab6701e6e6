/* Fetching and decoding send-queue entries. */
#include "card.h"

enum { BLOCK = MLX5_SEND_WQE_BB, MALFORMED = MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR };

static unsigned segments_in(const uint8_t *entry)
{
    return entry[offsetof(struct mlx5_wqe_ctrl_seg, qpn_ds) + 3] & 0x3f;
}

static uint16_t blocks_in(const uint8_t *entry)
{
    return MAX(1, howmany(segments_in(entry), BLOCK / SEGMENT_BYTES));
}

/* The window starts at the oldest entry, and holds at least the two oldest. */
static bool fill_window(struct queue_pair *pair)
{
    struct send_queue *send = &pair->send;
    size_t blocks = MIN((uint16_t)(send->posted - send->done), WINDOW_BLOCKS);
    size_t first = send->done & (send->blocks - 1), straight = MIN(blocks, send->blocks - first);
    bool read =
        memory_read(pair->context, send->buffer + first * BLOCK, send->window, straight * BLOCK) &&
        (straight == blocks ||
         memory_read(pair->context, send->buffer, send->window + straight * BLOCK,
                     (blocks - straight) * BLOCK));
    send->window_start = send->done;
    send->window_blocks = read ? blocks : 0;
    return read;
}

static const uint8_t *in_window(const struct send_queue *send, uint16_t index)
{
    uint16_t offset = index - send->window_start;
    if (offset >= send->window_blocks)
        return NULL;
    const uint8_t *entry = send->window + (size_t)offset * BLOCK;
    return offset + blocks_in(entry) <= send->window_blocks ? entry : NULL;
}

const uint8_t *request_fetch(struct queue_pair *pair, uint16_t index)
{
    const uint8_t *entry = in_window(&pair->send, index);
    return entry || !fill_window(pair) ? entry : in_window(&pair->send, index);
}

static bool is_atomic(const struct request *request)
{
    return request->opcode == MLX5_OPCODE_ATOMIC_CS || request->opcode == MLX5_OPCODE_ATOMIC_FA;
}

bool request_has_response(const struct request *request)
{
    return request->opcode == MLX5_OPCODE_RDMA_READ || is_atomic(request);
}

struct cursor {
    const uint8_t *at, *end;
};

static bool take(struct cursor *cursor, void *segment, size_t bytes)
{
    if ((size_t)(cursor->end - cursor->at) < bytes)
        return false;
    memcpy(segment, cursor->at, bytes);
    cursor->at += bytes;
    return true;
}

/* The segments between the control segment and the data. */
static bool decode_headers(enum ibv_qp_type type, struct cursor *cursor, struct request *request)
{
    bool sends = request->opcode == MLX5_OPCODE_SEND || request->opcode == MLX5_OPCODE_SEND_IMM;
    bool writes =
        request->opcode == MLX5_OPCODE_RDMA_WRITE || request->opcode == MLX5_OPCODE_RDMA_WRITE_IMM;
    __be32 xrc[SEGMENT_BYTES / 4] = {0};
    struct mlx5_wqe_raddr_seg remote = {0};
    struct mlx5_wqe_atomic_seg operands = {0};
    if (type == IBV_QPT_UD)
        return sends && take(cursor, &request->destination, sizeof request->destination) &&
               be32toh(request->destination.dqp_dct) & MLX5_EXTENDED_UD_AV;
    if (!(sends || writes || request_has_response(request)) ||
        (type == IBV_QPT_XRC_SEND && !take(cursor, xrc, sizeof xrc)) ||
        (!sends && !take(cursor, &remote, sizeof remote)) ||
        (is_atomic(request) && !take(cursor, &operands, sizeof operands)))
        return false;
    request->shared_number = be32toh(xrc[0]) & NUMBER_MASK;
    request->remote_address = be64toh(remote.raddr);
    request->remote_key = be32toh(remote.rkey);
    request->swap_or_add = be64toh(operands.swap_add);
    request->compare = be64toh(operands.compare);
    return true;
}

static bool decode_data(struct cursor *cursor, struct request *request)
{
    struct segments *segments = &request->segments;
    struct mlx5_wqe_data_seg pointer;
    for (const uint8_t *start = cursor->at; take(cursor, &pointer, sizeof pointer);
         start = cursor->at) {
        uint32_t length = be32toh(pointer.byte_count);
        if (!(length & MLX5_INLINE_SEG)) {
            segments_add(segments, &pointer);
            continue;
        }
        length &= ~MLX5_INLINE_SEG;
        size_t bytes = roundup(sizeof pointer.byte_count + length, SEGMENT_BYTES);
        if (request_has_response(request) || bytes > (size_t)(cursor->end - start))
            return false;
        segments->at[segments->count++] =
            (struct segment){.inlined = start + sizeof pointer.byte_count, .length = length};
        segments->length += length;
        cursor->at = start + bytes;
    }
    return true;
}

/* A place for the engine's report, the source, and the target, which counts as the data. */
static bool decode_copy(struct cursor *cursor, struct request *request)
{
    struct mlx5_wqe_data_seg parts[3];
    if (!take(cursor, parts, sizeof parts) || cursor->at != cursor->end || parts[0].byte_count)
        return false;
    request->copy_report =
        (struct segment){.address = be64toh(parts[0].addr), .key = be32toh(parts[0].lkey)};
    request->copy_source = (struct segment){.address = be64toh(parts[1].addr),
                                            .length = be32toh(parts[1].byte_count),
                                            .key = be32toh(parts[1].lkey)};
    segments_add(&request->segments, &parts[2]);
    return true;
}

/* Sets `blocks` and `opcode` even for a bad entry. Inline data stays in the window. */
uint8_t request_decode(struct queue_pair *pair, uint16_t index, struct request *request)
{
    memset(request, 0, offsetof(struct request, segments.at));
    const uint8_t *entry = request_fetch(pair, index);
    request->blocks = entry ? blocks_in(entry) : (uint16_t)(pair->send.posted - index);
    if (!entry)
        return explain(pair, MALFORMED, "entry %u runs past the doorbell record", index);
    struct cursor cursor = {entry, entry + segments_in(entry) * SEGMENT_BYTES};
    struct mlx5_wqe_ctrl_seg control;
    if (!take(&cursor, &control, sizeof control))
        return explain(pair, MALFORMED, "entry %u has a size of zero", index);
    uint32_t word = be32toh(control.opmod_idx_opcode);
    request->opcode = (uint8_t)word;
    request->flags = control.fm_ce_se;
    request->immediate = control.imm;
    uint32_t modifier = request->opcode == MLX5_OPCODE_MMO; /* of the engines, 1 copies */
    if (word >> 8 != (modifier << 16 | index) || be32toh(control.qpn_ds) >> 8 != pair->number)
        return explain(pair, MALFORMED, "entry %u has the wrong index, modifier or number", index);
    if (request->opcode == MLX5_OPCODE_NOP)
        return 0;
    if (request->opcode == MLX5_OPCODE_MMO)
        return decode_copy(&cursor, request)
                   ? 0
                   : explain(pair, MALFORMED, "entry %u is no copy", index);
    if (!decode_headers(pair->type, &cursor, request) || !decode_data(&cursor, request))
        return explain(pair, MALFORMED, "entry %u does not fit opcode %#x", index, request->opcode);
    uint64_t length = request->segments.length;
    uint64_t most = pair->type == IBV_QPT_UD ? pair->settings.mtu : pair->settings.max_message;
    if (is_atomic(request) ? length != sizeof(uint64_t) : length > most)
        return explain(pair, MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR, "entry %u has %ju bytes", index,
                       (uintmax_t)length);
    return 0;
}
