/* Receive queues, shared or not: taking a receive and completing it. */
#include "card.h"

static uint32_t power_of_two_from(uint32_t least)
{
    return least <= 1 ? 1 : 1U << (32 - __builtin_clz(least - 1));
}

static int add_shared_queue(struct command *command, const struct ib_uverbs_create_xsrq *input,
                            const struct mlx5_ib_create_srq *driver)
{
    struct context *context = command->context;
    bool is_xrc = input->srq_type == IBV_SRQT_XRC;
    struct object *domain = object_find(context, KIND_PD, input->pd_handle);
    struct xrc_handle *xrc = is_xrc ? object_find(context, KIND_XRCD, input->xrcd_handle) : NULL;
    struct completion_queue *completions =
        is_xrc ? object_find(context, KIND_CQ, input->cq_handle) : NULL;
    if (input->srq_type > IBV_SRQT_XRC || driver->flags)
        return EOPNOTSUPP;
    if (!domain || (is_xrc && (!xrc || !completions)) ||
        input->max_wr >= context->settings.max_requests ||
        input->max_sge >= MAX_RECEIVE_BYTES / SEGMENT_BYTES)
        return EINVAL;

    struct shared_queue *shared = object_new(context, KIND_SRQ, sizeof *shared);
    struct receive_queue *queue = &shared->queue;
    *queue = (struct receive_queue){
        .buffer = driver->buf_addr,
        .record = driver->db_addr,
        .entries = power_of_two_from(input->max_wr + 1),
        .entry_bytes = power_of_two_from((MAX(input->max_sge, 1) + 1) * SEGMENT_BYTES),
        .domain = domain};
    int error = memory_pin(command, &shared->object, queue->buffer,
                           (uint64_t)queue->entries * queue->entry_bytes);
    if (!error)
        shared->number =
            number_take(&context->host->shared_queues, shared, context->settings.max_shared_queues);
    if (!shared->number) {
        object_destroy(&shared->object);
        return error ? error : ENOMEM;
    }
    shared->object.user_handle = input->user_handle;
    shared->user_index = driver->uidx;
    shared->xrc_domain = xrc ? xrc->domain : NULL;
    shared->completions = completions;
    object_use(&shared->object, domain);
    object_use(&shared->object, xrc);
    object_use(&shared->object, completions);
    count_level(context->process, LEVEL_shared_queues, 1);
    RESPOND(command, ib_uverbs_create_srq_resp, .srq_handle = shared->object.handle,
            .max_wr = queue->entries - 1, .max_sge = input->max_sge, .srqn = shared->number);
    RESPOND(command, mlx5_ib_create_srq_resp, .srqn = shared->number);
    return 0;
}

int create_shared_queue(struct command *command)
{
    const struct ib_uverbs_create_srq *input = command->input;
    struct ib_uverbs_create_xsrq general = {.user_handle = input->user_handle,
                                            .srq_type = IBV_SRQT_BASIC,
                                            .pd_handle = input->pd_handle,
                                            .max_wr = input->max_wr,
                                            .max_sge = input->max_sge};
    return add_shared_queue(command, &general, (const void *)(input + 1));
}

int create_xrc_shared_queue(struct command *command)
{
    const struct ib_uverbs_create_xsrq *input = command->input;
    return add_shared_queue(command, input, (const void *)(input + 1));
}

int modify_shared_queue(struct command *command)
{
    const struct ib_uverbs_modify_srq *input = command->input;
    struct shared_queue *shared = object_find(command->context, KIND_SRQ, input->srq_handle);
    if (!shared || input->attr_mask & IBV_SRQ_MAX_WR)
        return EINVAL;
    if (input->attr_mask & IBV_SRQ_LIMIT) {
        if (input->srq_limit >= shared->queue.entries)
            return EINVAL;
        shared->limit = input->srq_limit;
    }
    return 0;
}

int query_shared_queue(struct command *command)
{
    const struct ib_uverbs_query_srq *input = command->input;
    struct shared_queue *shared = object_find(command->context, KIND_SRQ, input->srq_handle);
    if (!shared)
        return EINVAL;
    RESPOND(command, ib_uverbs_query_srq_resp, .max_wr = shared->queue.entries - 1,
            .max_sge = shared->queue.entry_bytes / SEGMENT_BYTES - 1, .srq_limit = shared->limit);
    return 0;
}

void shared_queue_release(struct shared_queue *shared)
{
    struct context *context = shared->object.context;
    count_level(context->process, LEVEL_shared_queues, shared->number ? -1 : 0);
    number_release(&context->host->shared_queues, shared->number);
}

/* How many receives wait. Reads the record only if fewer than `enough` are known of. */
static uint16_t waiting(struct receive_queue *queue, uint32_t enough)
{
    struct context *context = queue->domain->context;
    uint32_t record;
    if ((uint16_t)(queue->posted - queue->taken) < enough &&
        memory_read_record(context, queue->record, &record)) {
        if ((uint16_t)(record - queue->taken) <= queue->entries)
            queue->posted = (uint16_t)record;
        else
            violation(context->process, "a receive queue of %u entries has %u posted",
                      queue->entries, (uint16_t)(record - queue->taken));
    }
    return queue->posted - queue->taken;
}

static void advance_list(struct shared_queue *shared, const struct mlx5_wqe_srq_next_seg *link)
{
    shared->head = be16toh(link->next_wqe_index) & (shared->queue.entries - 1);
    if (shared->limit && waiting(&shared->queue, shared->limit) < shared->limit) {
        shared->limit = 0;
        if (shared->object.context->settings.quirk != QUIRK_no_limit_event)
            async_event(&shared->object, IBV_EVENT_SRQ_LIMIT_REACHED);
    }
}

bool receive_take(struct queue_pair *pair, struct shared_queue *shared)
{
    struct receive_queue *queue = shared ? &shared->queue : &pair->ring;
    struct receive *receive = &pair->receive;
    if (!queue->entries || !waiting(queue, 1))
        return false;
    struct mlx5_wqe_data_seg entry[MAX_RECEIVE_BYTES / SEGMENT_BYTES];
    receive->index = shared ? shared->head : queue->taken;
    uint64_t slot = receive->index & (queue->entries - 1);
    if (!memory_read(queue->domain->context, queue->buffer + slot * queue->entry_bytes, entry,
                     queue->entry_bytes))
        return false;
    queue->taken++;
    if (shared)
        advance_list(shared, (const void *)entry);
    receive->taken = true;
    receive->shared_number = shared ? shared->number : 0;
    receive->segments.count = 0;
    receive->segments.length = 0;
    for (unsigned i = shared ? 1 : 0;
         i < queue->entry_bytes / SEGMENT_BYTES && be32toh(entry[i].lkey) != MLX5_INVALID_LKEY; i++)
        segments_add(&receive->segments, &entry[i]);
    return true;
}

/* Names the taken receive in `entry`. Returns where that goes: nowhere, if an XRC queue was
 * destroyed while a message was arriving. */
static struct completion_queue *release(struct queue_pair *pair, struct mlx5_cqe64 *entry)
{
    const struct shared_queue *shared = NULL;
    pair->receive.taken = false;
    if (pair->type == IBV_QPT_XRC_RECV &&
        !(shared = number_find(&pair->host->shared_queues, pair->receive.shared_number)))
        return NULL;
    entry->srqn_uidx = htobe32(shared ? shared->user_index : pair->user_index);
    entry->sop_drop_qpn = pair->settings.quirk == QUIRK_wrong_arrival ? 0 : htobe32(pair->number);
    entry->wqe_counter = htobe16(pair->receive.index);
    return shared ? shared->completions : pair->receive_completions;
}

void receive_complete(struct queue_pair *pair, struct mlx5_cqe64 *entry, bool solicited,
                      const void *data)
{
    struct completion_queue *queue = release(pair, entry);
    if (queue)
        complete(queue, entry, solicited, data);
}

void receive_fail(struct queue_pair *pair, uint8_t syndrome)
{
    struct mlx5_cqe64 entry = {.op_own = MLX5_CQE_RESP_ERR << 4};
    struct completion_queue *queue = release(pair, &entry);
    if (queue)
        complete_with_error(queue, &entry, syndrome);
}
