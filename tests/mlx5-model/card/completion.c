/* Completion queues: entries, overrun, arming and events. */
#include "card.h"

enum {
    ARM_RECORD = 4,
    ARM_SEQUENCE_SHIFT = 28,
    /* All queues of a context share one arming register, so the card may miss a doorbell and must
     * go by the records. A first arming leaves a record at zero; this unused bit tells it apart. */
    NEVER_ARMED = 1 << 27,
};

uint8_t syndrome_of_status(uint64_t status)
{
    static const uint8_t syndromes[] = {
        [IBV_WC_LOC_LEN_ERR] = MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR,
        [IBV_WC_LOC_QP_OP_ERR] = MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR,
        [IBV_WC_LOC_PROT_ERR] = MLX5_CQE_SYNDROME_LOCAL_PROT_ERR,
        [IBV_WC_WR_FLUSH_ERR] = MLX5_CQE_SYNDROME_WR_FLUSH_ERR,
        [IBV_WC_BAD_RESP_ERR] = MLX5_CQE_SYNDROME_BAD_RESP_ERR,
        [IBV_WC_LOC_ACCESS_ERR] = MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR,
        [IBV_WC_REM_INV_REQ_ERR] = MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR,
        [IBV_WC_REM_ACCESS_ERR] = MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR,
        [IBV_WC_REM_OP_ERR] = MLX5_CQE_SYNDROME_REMOTE_OP_ERR,
        [IBV_WC_RETRY_EXC_ERR] = MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR,
        [IBV_WC_RNR_RETRY_EXC_ERR] = MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR,
        [IBV_WC_REM_ABORT_ERR] = MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR,
    };
    return status < sizeof syndromes ? syndromes[status] : 0;
}

int create_completion_queue(struct command *command)
{
    const struct ib_uverbs_create_cq *input = command->input;
    const struct mlx5_ib_create_cq *driver = (const void *)(input + 1);
    struct context *context = command->context;
    struct channel *channel = NULL;
    if (input->comp_channel >= 0 && !(channel = channel_find(context, input->comp_channel)))
        return EBADF;
    if (input->cqe > context->settings.max_completions || input->comp_vector ||
        !powerof2(input->cqe + 1) || (driver->cqe_size != 64 && driver->cqe_size != 128) ||
        driver->cqe_comp_en)
        return EINVAL;
    /* The card looks for arming on a context's first page, where libmlx5 does it. */
    if (context->has_dynamic_pages && !(driver->flags & MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX &&
                                        driver->uar_page_index == FIRST_PAGE_ID))
        return EINVAL;

    struct completion_queue *queue = object_new(context, KIND_CQ, sizeof *queue);
    queue->object.user_handle = input->user_handle;
    queue->buffer = driver->buf_addr;
    queue->record = driver->db_addr;
    queue->entries = input->cqe + 1;
    queue->entry_bytes = driver->cqe_size;
    queue->channel = channel;
    int error = memory_pin(command, &queue->object, queue->buffer,
                           (uint64_t)queue->entries * queue->entry_bytes);
    if (!error)
        queue->number = number_take(&context->host->completion_queues, queue, MAX_NUMBERS);
    if (!queue->number) {
        object_destroy(&queue->object);
        return error ? error : ENOMEM;
    }
    memory_write(context, queue->record + ARM_RECORD, &(__be32){htobe32(NEVER_ARMED)}, 4);
    count_level(context->process, LEVEL_completion_queues, 1);
    RESPOND(command, ib_uverbs_create_cq_resp, .cq_handle = queue->object.handle,
            .cqe = input->cqe);
    RESPOND(command, mlx5_ib_create_cq_resp, .cqn = queue->number);
    return 0;
}

void completion_queue_release(struct completion_queue *queue)
{
    struct context *context = queue->object.context;
    count_level(context->process, LEVEL_completion_queues, queue->number ? -1 : 0);
    number_release(&context->host->completion_queues, queue->number);
}

static void notify(struct completion_queue *queue)
{
    queue->arming = DISARMED;
    queue->events++;
    count(queue->object.context->process, COUNT_completion_events, 1);
    event_send(queue->channel->pipe, &queue->object.user_handle, sizeof queue->object.user_handle);
}

/* An arming counts only if its sequence number shows that the last event was read. It names the
 * consumer's index, and an entry that is already beyond that raises the event at once. */
static void arm(struct completion_queue *queue)
{
    uint32_t record;
    if (!queue->channel || queue->arming == ARMED ||
        !memory_read_record(queue->object.context, queue->record + ARM_RECORD, &record) ||
        record == NEVER_ARMED || (record >> ARM_SEQUENCE_SHIFT & 3) != (queue->events & 3))
        return;
    queue->arming = record & MLX5_CQ_DB_REQ_NOT_SOL ? ARMED_SOLICITED : ARMED;
    uint32_t unread = (queue->produced - record) & NUMBER_MASK;
    uint32_t since_solicited = queue->produced - queue->solicited_end;
    if (unread > (queue->arming == ARMED ? 0 : since_solicited))
        notify(queue);
}

void completion_queues_arm(struct context *context)
{
    struct object *queue;
    LIST_FOREACH (queue, &context->objects[KIND_CQ], link)
        arm((struct completion_queue *)queue);
}

static bool is_full(const struct completion_queue *queue)
{
    return ((queue->produced - queue->consumed) & NUMBER_MASK) >= queue->entries;
}

static void overrun(struct completion_queue *queue)
{
    struct context *context = queue->object.context;
    queue->overrun = true;
    violation(context->process, "completion queue %#x of %u entries is overrun", queue->number,
              queue->entries);
    async_event(&queue->object, IBV_EVENT_CQ_ERR);
}

static bool has_room(struct completion_queue *queue)
{
    if (!queue->overrun && is_full(queue)) {
        if (!memory_read_record(queue->object.context, queue->record, &queue->consumed))
            return false;
        if (is_full(queue))
            overrun(queue);
    }
    return !queue->overrun;
}

/* A queue pair whose completion has nowhere to go fails. */
static void fail_source(const struct completion_queue *queue, const struct mlx5_cqe64 *entry)
{
    struct queue_pair *pair = number_find(&queue->object.context->host->queue_pairs,
                                          be32toh(entry->sop_drop_qpn) & NUMBER_MASK);
    if (!queue->overrun || !pair || pair->state == IBV_QPS_ERR)
        return;
    queue_pair_event(pair, IBV_EVENT_QP_FATAL);
    queue_pair_fail(pair);
}

void complete(struct completion_queue *queue, struct mlx5_cqe64 *entry, bool solicited,
              const void *data)
{
    struct context *context = queue->object.context;
    if (!has_room(queue)) {
        fail_source(queue, entry);
        return;
    }
    /* In a queue of 128-byte entries, the entry proper is the second half. */
    struct mlx5_cqe64 halves[2] = {[1] = *entry};
    uint32_t length = be32toh(entry->byte_cnt);
    if (data) {
        memcpy(length <= 32 ? &halves[1] : &halves[0], data, length);
        halves[1].op_own |= length <= 32 ? MLX5_INLINE_SCATTER_32 : MLX5_INLINE_SCATTER_64;
        count(context->process, COUNT_scattered_to_completion, 1);
    }
    halves[1].op_own |= !!(queue->produced & queue->entries);
    uint64_t slot = queue->produced++ & (queue->entries - 1);
    count(context->process, COUNT_completions, 1);
    memory_write(context, queue->buffer + slot * queue->entry_bytes,
                 (char *)(halves + 2) - queue->entry_bytes, queue->entry_bytes);
    if (solicited)
        queue->solicited_end = queue->produced;
    if (queue->arming == ARMED || (queue->arming == ARMED_SOLICITED && solicited))
        notify(queue);
}

void complete_with_error(struct completion_queue *queue, struct mlx5_cqe64 *entry, uint8_t syndrome)
{
    ((uint8_t *)entry)[offsetof(struct mlx5_err_cqe, syndrome)] = syndrome;
    count(queue->object.context->process, COUNT_error_completions, 1);
    complete(queue, entry, true, NULL);
}
