/*
 * Aliases and lanes have a protection domain of their own, and no lane accepts a request from
 * outside. So no client can reach an alias, whatever key it guesses.
 */
#include <errno.h>
#include <stdlib.h>

#include "host/base/random.h"
#include "host/transport/alias/firmware.h"
#include "host/transport/rdma/parts.h"

enum { LONGEST_COPY = 2 << 20 }; /* the most that the copy engine is known to take */

struct importer {
    struct rdma *rdma;
    struct firmware firmware;
    struct ibv_pd *protection;
    struct ibv_cq *completions;
    size_t copy_limit;
    __typeof__(mlx5dv_create_qp) *create_copier;
    __typeof__(mlx5dv_qp_ex_from_ibv_qp_ex) *copier_of;
    struct ibv_mr *sink_registration;
    uint8_t sink; /* where the bytes that are read back go */
};

struct alias_key {
    const struct importer *importer;
    struct firmware_key made;
};

struct lane {
    struct importer *importer;
    struct ibv_qp *queue_pair;
    bool is_loop;
    struct mlx5dv_qp_ex *copier;
    uint32_t sequence;
    struct wire_route route;
    struct wire_profile profile;
};

static void find_copy_engine(struct importer *importer)
{
    __typeof__(mlx5dv_query_device) *query = mlx5_find("mlx5dv_query_device");
    struct mlx5dv_context card = {.comp_mask = MLX5DV_CONTEXT_MASK_WR_MEMCPY_LENGTH};
    importer->create_copier = mlx5_find("mlx5dv_create_qp");
    importer->copier_of = mlx5_find("mlx5dv_qp_ex_from_ibv_qp_ex");
    if (query && importer->create_copier && importer->copier_of &&
        !query(importer->rdma->device, &card) &&
        card.comp_mask & MLX5DV_CONTEXT_MASK_WR_MEMCPY_LENGTH)
        importer->copy_limit = smaller(card.max_wr_memcpy_length, LONGEST_COPY);
}

static int open_parts(struct importer *importer)
{
    struct rdma *rdma = importer->rdma;
    if (!(importer->protection = ibv_alloc_pd(rdma->device)))
        return rdma_port_error(&rdma->port, "make a domain for alias keys");
    const int status = firmware_open(&importer->firmware, importer->protection);
    if (status)
        return status;
    find_copy_engine(importer);
    importer->completions = rdma_create_completion_queue(rdma, IMPORTER_MOST_WORK, NULL);
    if (importer->completions)
        importer->sink_registration = ibv_reg_mr(importer->protection, &importer->sink, 1,
                                                 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    return importer->sink_registration ? WEIR_OK
                                       : rdma_port_error(&rdma->port, "make queues for alias keys");
}

int importer_open(struct transport *transport, struct importer **result)
{
    struct importer *importer = calloc(1, sizeof *importer);
    if (!importer)
        return FAIL(WEIR_ENOMEM, "out of memory for alias keys");
    importer->rdma = rdma_of(transport);
    const int status = open_parts(importer);
    if (status)
        importer_close(importer);
    else
        *result = importer;
    return status;
}

void importer_close(struct importer *importer)
{
    if (importer->sink_registration)
        ibv_dereg_mr(importer->sink_registration);
    if (importer->completions)
        ibv_destroy_cq(importer->completions);
    if (importer->protection)
        ibv_dealloc_pd(importer->protection);
    free(importer);
}

uint64_t importer_card(const struct importer *importer)
{
    return be64toh(importer->rdma->port.limits.sys_image_guid);
}

size_t importer_copy_limit(const struct importer *importer)
{
    return importer->copy_limit;
}

int importer_import(struct importer *importer, const struct alias_grant *grant,
                    struct alias_key **result)
{
    struct alias_key *key = malloc(sizeof *key);
    if (!key)
        return FAIL(WEIR_ENOMEM, "out of memory for an alias key");
    key->importer = importer;
    const int status = firmware_import(&importer->firmware, grant, &key->made);
    if (status)
        free(key);
    else
        *result = key;
    return status;
}

void importer_destroy(struct alias_key *key)
{
    firmware_destroy(&key->importer->firmware, &key->made);
    free(key);
}

struct lane *lane_new(struct importer *importer, struct connection *connection)
{
    struct lane *lane = malloc(sizeof *lane);
    const struct rdma_peer *peer = connection ? rdma_peer_of(connection) : NULL;
    if (lane)
        *lane = (struct lane){.importer = importer,
                              .is_loop = !peer,
                              .sequence = random_word() & WIRE_NUMBER_MASK,
                              .route = peer ? peer->route : importer->rdma->route,
                              .profile = peer ? peer->profile : importer->rdma->profile};
    return lane;
}

static void create_queue_pair(struct lane *lane)
{
    const struct importer *importer = lane->importer;
    struct ibv_qp_init_attr_ex attributes = {
        .send_cq = importer->completions,
        .recv_cq = importer->completions,
        .cap = {.max_send_wr = LANE_DEPTH, .max_send_sge = 1},
        .qp_type = IBV_QPT_RC,
        .comp_mask = IBV_QP_INIT_ATTR_PD,
        .pd = importer->protection,
    };
    if (!lane->is_loop || !importer->copy_limit) {
        lane->queue_pair = ibv_create_qp_ex(importer->rdma->device, &attributes);
        return;
    }
    struct mlx5dv_qp_init_attr copying = {.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS,
                                          .send_ops_flags = MLX5DV_QP_EX_WITH_MEMCPY};
    attributes.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    attributes.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE;
    lane->queue_pair = importer->create_copier(importer->rdma->device, &attributes, &copying);
    if (lane->queue_pair)
        lane->copier = importer->copier_of(ibv_qp_to_qp_ex(lane->queue_pair));
}

int lane_open(struct lane *lane, struct lane_offer *offer)
{
    create_queue_pair(lane);
    if (!lane->queue_pair)
        return rdma_port_error(&lane->importer->rdma->port, "make a queue pair for alias keys");
    *offer = (struct lane_offer){lane->queue_pair->qp_num, lane->sequence};
    return lane->is_loop ? lane_join(lane, offer->queue_pair) : WEIR_OK;
}

int lane_join(struct lane *lane, uint32_t answer)
{
    struct rdma *rdma = lane->importer->rdma;
    const struct wire_offer theirs = {.queue_pair = answer & WIRE_NUMBER_MASK,
                                      .sequence = lane->sequence};
    return rdma_join_with_access(rdma, lane->queue_pair, &lane->route, &lane->profile, &theirs,
                                 lane->sequence, lane->is_loop ? IBV_ACCESS_REMOTE_WRITE : 0)
               ? WEIR_OK
               : rdma_port_error(&rdma->port, "connect a queue pair for alias keys");
}

void lane_halt(struct lane *lane)
{
    if (lane->queue_pair)
        rdma_halt_queue_pair(lane->queue_pair);
}

void lane_close(struct lane *lane)
{
    if (lane->queue_pair)
        ibv_destroy_qp(lane->queue_pair);
    free(lane);
}

static bool post(struct lane *lane, void *owner, enum ibv_wr_opcode opcode,
                 struct alias_place local, size_t length, uint64_t remote, uint32_t key)
{
    struct ibv_sge piece = {local.address, (uint32_t)length, local.key->made.key};
    struct ibv_send_wr *refused, work = {.wr_id = (uintptr_t)owner,
                                         .sg_list = &piece,
                                         .num_sge = 1,
                                         .opcode = opcode,
                                         .send_flags = IBV_SEND_SIGNALED,
                                         .wr.rdma = {remote, key}};
    return !ibv_post_send(lane->queue_pair, &work, &refused);
}

bool lane_read(struct lane *lane, void *owner, struct alias_place to, uint64_t from, uint32_t key,
               size_t *length)
{
    *length = smaller(*length, lane->profile.max_transfer);
    return *length && post(lane, owner, IBV_WR_RDMA_READ, to, *length, from, key);
}

bool lane_copy(struct lane *loop, void *owner, struct alias_place to, struct alias_place from,
               size_t length)
{
    ASSERT(loop->copier && length && length <= loop->importer->copy_limit);
    struct ibv_qp_ex *queue = ibv_qp_to_qp_ex(loop->queue_pair);
    ibv_wr_start(queue);
    queue->wr_id = (uintptr_t)owner;
    queue->wr_flags = IBV_SEND_SIGNALED;
    mlx5dv_wr_memcpy(loop->copier, to.key->made.key, to.address, from.key->made.key, from.address,
                     length);
    return !ibv_wr_complete(queue);
}

bool lane_read_back(struct lane *loop, void *owner, struct alias_place place)
{
    const struct importer *importer = loop->importer;
    ASSERT(loop->is_loop);
    return post(loop, owner, IBV_WR_RDMA_WRITE, place, 1, (uintptr_t)&importer->sink,
                importer->sink_registration->rkey);
}

static enum lane_result result_of(enum ibv_wc_status status)
{
    switch (status) {
    case IBV_WC_SUCCESS:
        return LANE_DONE;
    case IBV_WC_WR_FLUSH_ERR:
        return LANE_FLUSHED;
    case IBV_WC_REM_INV_REQ_ERR:
    case IBV_WC_REM_ACCESS_ERR:
    case IBV_WC_REM_OP_ERR:
    case IBV_WC_BAD_RESP_ERR:
    case IBV_WC_RETRY_EXC_ERR:
    case IBV_WC_RNR_RETRY_EXC_ERR:
        return LANE_BAD_PEER;
    default:
        return LANE_BAD_ALIAS;
    }
}

bool importer_poll(struct importer *importer, struct lane_completion *completion)
{
    struct ibv_wc entry;
    if (ibv_poll_cq(importer->completions, 1, &entry) != 1)
        return false;
    *completion = (struct lane_completion){(void *)(uintptr_t)entry.wr_id, result_of(entry.status)};
    return true;
}
