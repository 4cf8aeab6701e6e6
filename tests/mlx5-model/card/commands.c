/* The kernel's write interface: finds each command's handler, and destroys objects. */
#include "card.h"

void respond_with(struct command *command, const void *part, size_t length)
{
    memcpy(command->reply->body + command->reply_length, part, length);
    command->reply_length += length;
}

static int allocate_domain(struct command *command)
{
    struct object *domain = object_new(command->context, KIND_PD, sizeof *domain);
    RESPOND(command, ib_uverbs_alloc_pd_resp, .pd_handle = domain->handle);
    RESPOND(command, mlx5_ib_alloc_pd_resp, .pdn = domain->handle);
    return 0;
}

/* libibverbs waits until as many events are acknowledged as the response says were read. */
static void report_events(struct command *command, const struct object *object)
{
    if (object->kind == KIND_CQ) {
        const struct completion_queue *queue = (const void *)object;
        uint32_t read = queue->events;
        if (read)
            read -= events_withdraw(queue->channel->pipe, object->user_handle,
                                    sizeof(struct ib_uverbs_comp_event_desc));
        respond_with(command, &read, sizeof read);
    }
    uint32_t read = object->async_events;
    if (read)
        read -= events_withdraw(object->context->async_pipe, object->user_handle,
                                sizeof(struct ib_uverbs_async_event_desc));
    respond_with(command, &read, sizeof read);
}

static int destroy(struct command *command, enum kind kind)
{
    /* The handle comes first, after the response's address if there is a response. */
    bool has_events = kind == KIND_QP || kind == KIND_SRQ || kind == KIND_CQ;
    const uint32_t *words = command->input;
    struct object *object = object_find(command->context, kind, words[has_events ? 2 : 0]);
    if (!object)
        return EINVAL;
    if (object->users)
        return EBUSY;
    if (has_events)
        report_events(command, object);
    if (kind == KIND_MR)
        count(command->context->process, COUNT_deregistrations, 1);
    object_destroy(object);
    return 0;
}

static int dispatch(struct command *command, uint32_t number)
{
#define ON(name, action)                                                                           \
    case IB_USER_VERBS_CMD_##name:                                                                 \
        return action
    switch (number) {
        ON(GET_CONTEXT, get_context(command));
        ON(QUERY_DEVICE, query_device(command));
        ON(QUERY_DEVICE | IB_USER_VERBS_CMD_FLAG_EXTENDED, query_device_extended(command));
        ON(QUERY_PORT, query_port(command));
        ON(ALLOC_PD, allocate_domain(command));
        ON(DEALLOC_PD, destroy(command, KIND_PD));
        ON(CREATE_AH, create_address_handle(command));
        ON(DESTROY_AH, destroy(command, KIND_AH));
        ON(REG_MR, register_region(command));
        ON(DEREG_MR, destroy(command, KIND_MR));
        ON(CREATE_COMP_CHANNEL, create_channel(command));
        ON(CREATE_CQ, create_completion_queue(command));
        ON(DESTROY_CQ, destroy(command, KIND_CQ));
        ON(CREATE_QP, create_queue_pair(command));
        ON(OPEN_QP, open_queue_pair(command));
        ON(QUERY_QP, query_queue_pair(command));
        ON(MODIFY_QP, modify_queue_pair(command));
        ON(DESTROY_QP, destroy(command, KIND_QP));
        ON(CREATE_SRQ, create_shared_queue(command));
        ON(CREATE_XSRQ, create_xrc_shared_queue(command));
        ON(MODIFY_SRQ, modify_shared_queue(command));
        ON(QUERY_SRQ, query_shared_queue(command));
        ON(DESTROY_SRQ, destroy(command, KIND_SRQ));
        ON(OPEN_XRCD, open_xrc_domain(command));
        ON(CLOSE_XRCD, destroy(command, KIND_XRCD));
    default:
        return EOPNOTSUPP;
    }
}

static bool releases(uint32_t number)
{
    return number == IB_USER_VERBS_CMD_DEALLOC_PD || number == IB_USER_VERBS_CMD_DESTROY_AH ||
           number == IB_USER_VERBS_CMD_DEREG_MR || number == IB_USER_VERBS_CMD_DESTROY_CQ ||
           number == IB_USER_VERBS_CMD_DESTROY_QP || number == IB_USER_VERBS_CMD_DESTROY_SRQ ||
           number == IB_USER_VERBS_CMD_CLOSE_XRCD;
}

int run_command(struct command *command, size_t length)
{
    const struct ib_uverbs_cmd_hdr *header = (const void *)command->call->body;
    const struct ib_uverbs_ex_cmd_hdr *extension = (const void *)(header + 1);
    bool extended = header->command & IB_USER_VERBS_CMD_FLAG_EXTENDED;
    if (length < sizeof *header || (!extended && header->in_words * 4UL != length))
        return EINVAL;
    if (!command->context->process && header->command != IB_USER_VERBS_CMD_GET_CONTEXT)
        return EINVAL;
    if (command->context->was_reset && !releases(header->command))
        return EIO;
    if (header->command == IB_USER_VERBS_CMD_CREATE_QP ||
        header->command == IB_USER_VERBS_CMD_MODIFY_QP)
        command->reply->cost_ns = (uint32_t)command->context->settings.queue_pair_us * 1000;
    command->input = extended ? extension + 1 : extension;
    /* In both forms, the response's address directly follows the header. */
    command->reply->address = extension->response;
    int error = dispatch(command, header->command);
    size_t room = header->out_words * (extended ? 8UL : 4UL);
    command->reply_length = error ? 0 : MIN(command->reply_length, room);
    return error;
}
