/* Making and destroying queue pairs. An XRC target lives until its last handle is gone. */
#include "card.h"

static void count_pair(const struct queue_pair *pair, int change)
{
    static const enum level levels[] = {[IBV_QPT_RC] = LEVEL_rc_queue_pairs,
                                        [IBV_QPT_UD] = LEVEL_ud_queue_pairs,
                                        [IBV_QPT_XRC_SEND] = LEVEL_xrc_send_queue_pairs,
                                        [IBV_QPT_XRC_RECV] = LEVEL_xrc_recv_queue_pairs};
    count_level(pair->creator, LEVEL_queue_pairs, change);
    count_level(pair->creator, levels[pair->type], change);
}

static struct queue_pair_handle *add_handle(struct context *context, struct queue_pair *pair,
                                            uint64_t user_handle)
{
    struct queue_pair_handle *handle = object_new(context, KIND_QP, sizeof *handle);
    handle->object.user_handle = user_handle;
    handle->pair = pair;
    LIST_INSERT_HEAD(&pair->handles, handle, link);
    return handle;
}

static int attach_xrc_domain(struct queue_pair_handle *handle, uint32_t domain_handle)
{
    struct xrc_handle *xrc = object_find(handle->object.context, KIND_XRCD, domain_handle);
    if (!xrc)
        return EINVAL;
    object_use(&handle->object, xrc);
    handle->pair->xrc_domain = xrc->domain;
    return 0;
}

static int attach_objects(struct queue_pair_handle *handle, const struct ib_uverbs_create_qp *input)
{
    struct context *context = handle->object.context;
    struct queue_pair *pair = handle->pair;
    bool receives = pair->type != IBV_QPT_XRC_SEND;
    pair->context = context;
    pair->domain = object_find(context, KIND_PD, input->pd_handle);
    pair->send_completions = object_find(context, KIND_CQ, input->send_cq_handle);
    if (receives)
        pair->receive_completions = object_find(context, KIND_CQ, input->recv_cq_handle);
    if (receives && input->is_srq) {
        pair->shared = object_find(context, KIND_SRQ, input->srq_handle);
        if (!pair->shared || pair->shared->xrc_domain)
            return EINVAL;
    }
    if (!pair->domain || !pair->send_completions || (receives && !pair->receive_completions))
        return EINVAL;
    object_use(&handle->object, pair->domain);
    object_use(&handle->object, pair->send_completions);
    object_use(&handle->object, pair->receive_completions);
    object_use(&handle->object, pair->shared);
    return 0;
}

/* One buffer holds the receive ring, then the send ring. */
static int attach_rings(struct command *command, struct queue_pair_handle *handle,
                        const struct mlx5_ib_create_qp *driver)
{
    struct queue_pair *pair = handle->pair;
    if (!powerof2(driver->sq_wqe_count) || !powerof2(driver->rq_wqe_count) ||
        MAX(driver->sq_wqe_count, driver->rq_wqe_count) > pair->settings.max_requests ||
        driver->rq_wqe_shift > (unsigned)__builtin_ctz(MAX_RECEIVE_BYTES))
        return EINVAL;
    uint64_t ring_bytes = (uint64_t)driver->rq_wqe_count << driver->rq_wqe_shift;
    if (pair->receive_completions && !pair->shared)
        pair->ring = (struct receive_queue){.buffer = driver->buf_addr,
                                            .record = driver->db_addr + 4 * MLX5_RCV_DBR,
                                            .entries = driver->rq_wqe_count,
                                            .entry_bytes = 1U << driver->rq_wqe_shift,
                                            .domain = pair->domain};
    pair->send.buffer = driver->buf_addr + ring_bytes;
    pair->send.record = driver->db_addr + 4 * MLX5_SND_DBR;
    pair->send.blocks = driver->sq_wqe_count;
    if (pair->settings.delay_us && pair->send.blocks)
        pair->send.posted_at = allocate(pair->send.blocks * sizeof *pair->send.posted_at);

    /* The driver's rule: only RC, and a response only where each request has a completion. */
    pair->scatters_receives = pair->type == IBV_QPT_RC && driver->flags & MLX5_QP_FLAG_SCATTER_CQE;
    pair->scatters_responses =
        pair->scatters_receives &&
        (pair->created.sq_sig_all || driver->flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE);
    return memory_pin(command, &handle->object, driver->buf_addr,
                      ring_bytes + (uint64_t)pair->send.blocks * MLX5_SEND_WQE_BB);
}

static bool is_supported(const struct settings *settings, unsigned type, uint32_t flags)
{
    bool is_xrc = type == IBV_QPT_XRC_SEND || type == IBV_QPT_XRC_RECV;
    return (type == IBV_QPT_RC || type == IBV_QPT_UD || (is_xrc && settings->xrc)) &&
           !(flags & ~(MLX5_QP_FLAG_UAR_PAGE_INDEX | MLX5_QP_FLAG_SCATTER_CQE |
                       MLX5_QP_FLAG_ALLOW_SCATTER_CQE));
}

int create_queue_pair(struct command *command)
{
    const struct ib_uverbs_create_qp *input = command->input;
    const struct mlx5_ib_create_qp *driver = (const void *)(input + 1);
    struct context *context = command->context;
    if (!is_supported(&context->settings, input->qp_type, driver->flags))
        return EOPNOTSUPP;
    struct queue_pair *pair = allocate(sizeof *pair);
    pair->creator = context->process;
    pair->settings = context->settings;
    pair->host = context->host;
    pair->type = input->qp_type;
    pair->user_index = driver->uidx;
    pair->created = *input;
    struct queue_pair_handle *handle = add_handle(context, pair, input->user_handle);

    int error = pair->type == IBV_QPT_XRC_RECV
                    ? attach_xrc_domain(handle, input->pd_handle)
                    : attach_objects(handle, input) ?: attach_rings(command, handle, driver);
    if (!error && pair->send.blocks && context->has_dynamic_pages &&
        !(driver->flags & MLX5_QP_FLAG_UAR_PAGE_INDEX &&
          doorbell_attach_to_page(pair, driver->bfreg_index)))
        error = EINVAL;
    if (!error)
        pair->number = number_take(&pair->host->queue_pairs, pair, pair->settings.max_queue_pairs);
    if (!pair->number) {
        object_destroy(&handle->object);
        return error ? error : ENOMEM;
    }
    count_pair(pair, 1);
    RESPOND(command, ib_uverbs_create_qp_resp, .qp_handle = handle->object.handle,
            .qpn = pair->number, .max_send_wr = input->max_send_wr,
            .max_recv_wr = input->max_recv_wr, .max_send_sge = input->max_send_sge,
            .max_recv_sge = input->max_recv_sge, .max_inline_data = input->max_inline_data);
    RESPOND(command, mlx5_ib_create_qp_resp,
            .bfreg_index = pair->send.blocks && !pair->doorbell ? doorbell_attach(pair) : 0);
    return 0;
}

int open_queue_pair(struct command *command)
{
    const struct ib_uverbs_open_qp *input = command->input;
    struct context *context = command->context;
    struct xrc_handle *xrc = object_find(context, KIND_XRCD, input->pd_handle);
    struct queue_pair *pair = number_find(&context->host->queue_pairs, input->qpn);
    if (!xrc || !pair || input->qp_type != IBV_QPT_XRC_RECV || pair->xrc_domain != xrc->domain)
        return EINVAL;
    struct queue_pair_handle *handle = add_handle(context, pair, input->user_handle);
    object_use(&handle->object, xrc);
    RESPOND(command, ib_uverbs_create_qp_resp, .qp_handle = handle->object.handle,
            .qpn = pair->number);
    return 0;
}

void queue_pair_handle_release(struct queue_pair_handle *handle)
{
    struct queue_pair *pair = handle->pair;
    LIST_REMOVE(handle, link);
    if (!LIST_EMPTY(&pair->handles))
        return;
    if (pair->number)
        count_pair(pair, -1);
    if (pair->receive.taken && pair->receive.shared_number)
        count(pair->creator, COUNT_lost_receives, 1);
    requester_reset(pair);
    doorbell_detach(pair);
    number_release(&pair->host->queue_pairs, pair->number);
    free(pair->send.posted_at);
    free(pair);
}

void queue_pair_event(struct queue_pair *pair, enum ibv_event_type type)
{
    struct queue_pair_handle *handle;
    LIST_FOREACH (handle, &pair->handles, link)
        async_event(&handle->object, type);
}
