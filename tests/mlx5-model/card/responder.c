/* The receiving side: checks what arrives at a queue pair, and carries it out. */
#include "card.h"

#include <inttypes.h>

enum {
    INVALID_REQUEST = MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR,
    ACCESS_REFUSED = MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR,
    OPERATION_FAILED = MLX5_CQE_SYNDROME_REMOTE_OP_ERR,
};

/* Where a request lands. With XRC, the shared queue that it names also gives the domain of keys. */
struct landing {
    struct queue_pair *pair;
    struct shared_queue *shared;
    struct object *domain;
};

static uint32_t path_mtu(const struct queue_pair *pair)
{
    return 128U << pair->attributes.path_mtu;
}

uint32_t burst_packets(const struct burst *burst)
{
    return MAX(1, howmany(burst->length, path_mtu(burst->sender)));
}

static uint8_t refuse(struct queue_pair *pair, uint8_t result)
{
    queue_pair_event(pair,
                     result == ACCESS_REFUSED ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
    if (pair->settings.quirk != QUIRK_runs_on || result != ACCESS_REFUSED)
        queue_pair_fail(pair);
    return result;
}

static uint8_t fail_receive(struct queue_pair *pair, uint8_t syndrome, uint8_t result)
{
    receive_fail(pair, syndrome);
    queue_pair_fail(pair);
    return result;
}

static uint8_t take_receive(const struct landing *landing)
{
    if (landing->pair->receive.taken || receive_take(landing->pair, landing->shared))
        return 0;
    return landing->domain->context->gone
               ? NO_ANSWER
               : explain(landing->pair, NOT_READY, "a message finds no receive");
}

static struct mlx5_cqe64 describe(const struct burst *burst)
{
    const struct request *request = burst->request;
    uint8_t opcode = request->opcode == MLX5_OPCODE_SEND       ? MLX5_CQE_RESP_SEND
                     : request->opcode == MLX5_OPCODE_SEND_IMM ? MLX5_CQE_RESP_SEND_IMM
                                                               : MLX5_CQE_RESP_WR_IMM;
    const struct settings *source = &burst->sender->settings;
    return (struct mlx5_cqe64){.slid = htobe16(source->roce ? 0 : source->host),
                               .flags_rqpn = htobe32(burst->sender->number),
                               .imm_inval_pkey =
                                   opcode == MLX5_CQE_RESP_SEND ? 0 : request->immediate,
                               .byte_cnt = htobe32((uint32_t)request->segments.length),
                               .op_own = opcode << 4};
}

static bool solicits(const struct burst *burst)
{
    return burst->request->flags & MLX5_WQE_CTRL_SOLICITED;
}

/* Puts bytes in the taken receive; with none given, only checks that they would go there. */
static uint8_t scatter(const struct landing *landing, uint64_t offset, uint8_t *bytes,
                       uint32_t length)
{
    struct queue_pair *pair = landing->pair;
    const struct segments *buffers = &pair->receive.segments;
    if (offset + length > buffers->length) {
        explain(pair, 0, "a message is longer than its receive's %" PRIu64 " bytes",
                buffers->length);
        return fail_receive(pair, MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR, INVALID_REQUEST);
    }
    if (bytes
            ? segments_move(buffers, landing->domain, offset, bytes, length, IBV_ACCESS_LOCAL_WRITE)
            : segments_allow(buffers, landing->domain, offset + length, IBV_ACCESS_LOCAL_WRITE))
        return 0;
    if (landing->domain->context->gone)
        return NO_ANSWER;
    explain(pair, 0, "a receive's key does not allow the message");
    return fail_receive(pair, MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, OPERATION_FAILED);
}

static uint8_t accept_send(const struct landing *landing, const struct burst *burst)
{
    struct queue_pair *pair = landing->pair;
    uint64_t length = burst->request->segments.length;
    bool in_completion =
        pair->scatters_receives && length && length <= pair->receive_completions->entry_bytes / 2;
    uint8_t result = take_receive(landing);
    if (!result)
        result = scatter(landing, burst->offset, in_completion ? NULL : burst->data, burst->length);
    if (result || !burst->last)
        return result;
    struct mlx5_cqe64 entry = describe(burst);
    receive_complete(pair, &entry, solicits(burst), in_completion ? burst->data : NULL);
    return 0;
}

/* Checks the whole of the remote range, which a request of no bytes does not have. */
static uint8_t open_range(const struct landing *landing, const struct request *request,
                          unsigned access, struct segments *range)
{
    struct queue_pair *pair = landing->pair;
    const struct ib_uverbs_modify_qp *attributes = &pair->attributes;
    if (!(attributes->qp_access_flags & access) ||
        (access != IBV_ACCESS_REMOTE_WRITE && !attributes->max_dest_rd_atomic))
        return refuse(pair, explain(pair, INVALID_REQUEST, "access %#x is not enabled", access));
    range->count = 1;
    range->length = request->segments.length;
    range->at[0] = (struct segment){.address = request->remote_address,
                                    .length = (uint32_t)range->length,
                                    .key = request->remote_key};
    if (segments_allow(range, landing->domain, range->length, access))
        return 0;
    explain(pair, 0, "key %#x does not allow access %#x to %" PRIu64 " bytes at %#" PRIx64,
            request->remote_key, access, range->length, request->remote_address);
    return refuse(pair, ACCESS_REFUSED);
}

static uint8_t unreachable_memory(const struct landing *landing)
{
    return landing->domain->context->gone ? NO_ANSWER : refuse(landing->pair, ACCESS_REFUSED);
}

static uint8_t accept_transfer(const struct landing *landing, const struct burst *burst,
                               unsigned access)
{
    bool notifies = burst->request->opcode == MLX5_OPCODE_RDMA_WRITE_IMM && burst->last;
    struct segments range;
    uint8_t result = open_range(landing, burst->request, access, &range);
    if (!result && notifies)
        result = take_receive(landing);
    if (result)
        return result;
    if (!segments_move(&range, landing->domain, burst->offset, burst->data, burst->length, access))
        return unreachable_memory(landing);
    if (notifies) {
        struct mlx5_cqe64 entry = describe(burst);
        receive_complete(landing->pair, &entry, solicits(burst), NULL);
    }
    return 0;
}

/* Atomic against other requests, but not against the processor: IBV_ATOMIC_HCA. */
static uint8_t accept_atomic(const struct landing *landing, const struct burst *burst)
{
    const struct request *request = burst->request;
    struct segments range;
    uint64_t value;
    if (request->remote_address % sizeof value)
        return refuse(landing->pair, explain(landing->pair, INVALID_REQUEST, "unaligned atomic"));
    uint8_t result = open_range(landing, request, IBV_ACCESS_REMOTE_ATOMIC, &range);
    if (result)
        return result;
    if (!segments_move(&range, landing->domain, 0, burst->data, sizeof value, 0))
        return unreachable_memory(landing);
    memcpy(&value, burst->data, sizeof value);
    bool adds = request->opcode == MLX5_OPCODE_ATOMIC_FA;
    if (!adds && value != request->compare)
        return 0;
    value = request->swap_or_add + (adds ? value : 0);
    return segments_move(&range, landing->domain, 0, (uint8_t *)&value, sizeof value,
                         IBV_ACCESS_LOCAL_WRITE)
               ? 0
               : unreachable_memory(landing);
}

/* Whether the burst belongs to this queue pair's connection. What does not is dropped. */
static uint8_t check_connection(const struct queue_pair *pair, const struct burst *burst)
{
    const struct queue_pair *sender = burst->sender;
    const struct ib_uverbs_modify_qp *own = &pair->attributes, *other = &sender->attributes;
    if (pair->type != (sender->type == IBV_QPT_RC ? IBV_QPT_RC : IBV_QPT_XRC_RECV))
        return explain(pair, NO_ANSWER, "a packet of another service");
    if (own->dest_qp_num != sender->number ||
        port_route(&pair->settings, &own->dest) != sender->host ||
        (pair->settings.roce && own->dest.sgid_index != other->dest.sgid_index))
        return explain(pair, NO_ANSWER, "the path does not lead back to queue pair %#x",
                       sender->number);
    if (own->rq_psn != other->sq_psn)
        return explain(pair, NO_ANSWER, "sequence number %#x, not %#x", other->sq_psn, own->rq_psn);
    if (MIN(burst->length, path_mtu(sender)) > MIN(pair->settings.mtu, sender->settings.mtu))
        return explain(pair, NO_ANSWER, "a packet is larger than the link's MTU");
    return 0;
}

static uint8_t find_landing(struct queue_pair *pair, const struct request *request,
                            struct landing *landing)
{
    struct shared_queue *shared = pair->shared;
    if (pair->xrc_domain) {
        shared = number_find(&pair->host->shared_queues, request->shared_number);
        if (!shared || shared->xrc_domain != pair->xrc_domain) {
            explain(pair, 0, "no shared queue %#x in its domain", request->shared_number);
            if (pair->settings.quirk == QUIRK_ignores_queue)
                return NO_ANSWER;
            refuse(pair, INVALID_REQUEST);
            return INVALID_REQUEST;
        }
    }
    bool sends = request->opcode == MLX5_OPCODE_SEND || request->opcode == MLX5_OPCODE_SEND_IMM;
    bool by_queue = shared && (sends || pair->xrc_domain);
    *landing = (struct landing){pair, shared, by_queue ? shared->queue.domain : pair->domain};
    return landing->domain->context->gone ? NO_ANSWER : 0;
}

static uint8_t accept_burst(const struct landing *landing, const struct burst *burst)
{
    struct queue_pair *pair = landing->pair;
    if (path_mtu(pair) != path_mtu(burst->sender) &&
        burst->length > MIN(path_mtu(pair), path_mtu(burst->sender)))
        return refuse(pair, explain(pair, INVALID_REQUEST, "the two ends' path MTUs differ"));
    if (request_has_response(burst->request) &&
        burst->sender->send.reads_in_flight > MAX(1, pair->attributes.max_dest_rd_atomic))
        return refuse(pair, explain(pair, INVALID_REQUEST, "too many reads are in flight"));
    switch (burst->request->opcode) {
    case MLX5_OPCODE_SEND:
    case MLX5_OPCODE_SEND_IMM:
        return accept_send(landing, burst);
    case MLX5_OPCODE_RDMA_WRITE:
    case MLX5_OPCODE_RDMA_WRITE_IMM:
        return accept_transfer(landing, burst, IBV_ACCESS_REMOTE_WRITE);
    case MLX5_OPCODE_RDMA_READ:
        return accept_transfer(landing, burst, IBV_ACCESS_REMOTE_READ);
    default:
        return accept_atomic(landing, burst);
    }
}

uint8_t respond(struct queue_pair *pair, const struct burst *burst)
{
    uint8_t result = check_connection(pair, burst);
    if (result)
        return result;
    if (pair->state == IBV_QPS_RTR && !pair->established) {
        pair->established = true;
        queue_pair_event(pair, IBV_EVENT_COMM_EST);
    }
    struct landing landing;
    result = find_landing(pair, burst->request, &landing);
    if (!result)
        result = accept_burst(&landing, burst);
    if (!result)
        pair->attributes.rq_psn = (pair->attributes.rq_psn + burst_packets(burst)) & NUMBER_MASK;
    return result;
}

/* The first 40 bytes of a datagram's receive are for the routing header, if there is one. */
bool accept_datagram(struct queue_pair *pair, const struct burst *burst,
                     const struct ib_uverbs_qp_dest *path, uint32_t key)
{
    struct landing landing;
    struct ibv_grh header;
    if (pair->type != IBV_QPT_UD || key != pair->attributes.qkey ||
        burst->length > pair->settings.mtu)
        return explain(pair, false, "a datagram has the wrong service, key or size");
    if (find_landing(pair, burst->request, &landing) || take_receive(&landing) ||
        scatter(&landing, sizeof header, burst->data, burst->length))
        return false;
    if (path->is_global) {
        port_routing_header(&burst->sender->settings, path, burst->length, &header);
        if (scatter(&landing, 0, (uint8_t *)&header, sizeof header))
            return false;
    }
    struct mlx5_cqe64 entry = describe(burst);
    entry.byte_cnt = htobe32(sizeof header + burst->length);
    entry.flags_rqpn |= htobe32((uint32_t)path->is_global << 28 | (uint32_t)path->sl << 24);
    receive_complete(pair, &entry, solicits(burst), NULL);
    return true;
}
