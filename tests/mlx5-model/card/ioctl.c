/* The kernel's ioctl interface, for the objects of the mlx5 driver: doorbell pages and DEVX.
 *
 * The common verbs have no method here, so libibverbs sends them by write. */
#include "devx.h"

#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>

struct method {
    struct command *command;
    struct context *context;
    struct ib_uverbs_ioctl_hdr *header; /* in the reply, which takes it back to the caller */
};

struct doorbell_page {
    struct object object;
    unsigned index;
};

static struct ib_uverbs_attr *attribute(const struct method *method, unsigned id)
{
    for (unsigned i = 0; i < method->header->num_attrs; i++)
        if (method->header->attrs[i].attr_id == id)
            return &method->header->attrs[i];
    return NULL;
}

/* A constant, a handle or an integer, all of which travel in the attribute. */
static uint64_t value_of(const struct method *method, unsigned id)
{
    const struct ib_uverbs_attr *found = attribute(method, id);
    return found ? found->data : UINT32_MAX;
}

static bool give(const struct method *method, unsigned id, const void *bytes, size_t length)
{
    struct ib_uverbs_attr *found = attribute(method, id);
    if (!found || found->len != length)
        return false;
    found->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
    return memory_write(method->context, found->data, bytes, length);
}

/* Takes the object: it is destroyed unless all went well. */
static int hand_out(const struct method *method, unsigned id, struct object *object, int error)
{
    struct ib_uverbs_attr *found = attribute(method, id);
    if (found && !error) {
        found->data = object->handle;
        return 0;
    }
    if (object)
        object_destroy(object);
    return error ? error : EINVAL;
}

static int allocate_page(const struct method *method)
{
    struct context *context = method->context;
    unsigned index = (unsigned)__builtin_ctz(~context->dynamic_pages);
    if (value_of(method, MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE) > MLX5_IB_UAPI_UAR_ALLOC_TYPE_NC)
        return EINVAL;
    if (!context->has_dynamic_pages)
        return EOPNOTSUPP;
    if (index >= REGISTERS / 2)
        return ENOMEM;
    struct doorbell_page *page = object_new(context, KIND_UAR, sizeof *page);
    page->index = index;
    context->dynamic_pages |= 1U << index;
    count_level(context->process, LEVEL_doorbell_pages, 1);
    uint64_t offset = ((uint64_t)DYNAMIC_MAPPING * 256 + index) * PAGE_BYTES;
    uint32_t length = PAGE_BYTES, id = FIRST_PAGE_ID + index;
    bool given = give(method, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, &offset, sizeof offset) &&
                 give(method, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, &length, sizeof length) &&
                 give(method, MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, &id, sizeof id);
    return hand_out(method, MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE, &page->object, given ? 0 : EINVAL);
}

static int destroy(const struct method *method, enum kind kind, unsigned id)
{
    struct context *context = method->context;
    struct object *object = object_find(context, kind, (uint32_t)value_of(method, id));
    if (!object)
        return ENOENT;
    if (object->users ||
        (kind == KIND_KEY && context->settings.alias_holds && ((struct made_key *)object)->aliases))
        return EBUSY;
    if (kind == KIND_UAR)
        context->dynamic_pages &= ~(1U << ((struct doorbell_page *)object)->index);
    object_destroy(object);
    return 0;
}

static int pin_pages(const struct method *method)
{
    uint64_t start = value_of(method, MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR);
    uint64_t length = value_of(method, MLX5_IB_ATTR_DEVX_UMEM_REG_LEN);
    uint32_t access = (uint32_t)value_of(method, MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS);
    char probe;
    if (!method->context->has_devx || !length || length > INT64_MAX / 2 ||
        access & ~(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ) ||
        (access & IBV_ACCESS_REMOTE_WRITE && !(access & IBV_ACCESS_LOCAL_WRITE)))
        return EINVAL;
    if (!memory_read(method->context, start, &probe, 1) ||
        !memory_read(method->context, start + length - 1, &probe, 1))
        return EFAULT;
    struct pages *pages = object_new(method->context, KIND_UMEM, sizeof *pages);
    pages->start = start;
    pages->length = length;
    pages->access = access;
    int error = memory_pin(method->command, &pages->object, start, length);
    if (!error && !give(method, MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID, &pages->object.handle, 4))
        error = EINVAL;
    return hand_out(method, MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE, &pages->object, error);
}

/* NULL if the kernel would not pass the command on. */
static struct mailbox *open_mailbox(const struct method *method, unsigned in_id, unsigned out_id)
{
    enum { SHORTEST = 16 };
    static struct mailbox mailbox;
    const struct ib_uverbs_attr *in = attribute(method, in_id), *out = attribute(method, out_id);
    struct context *context = method->context;
    if (!context->has_devx || !in || !out || MIN(in->len, out->len) < SHORTEST ||
        MAX(in->len, out->len) > MAILBOX_BYTES)
        return NULL;
    mailbox = (struct mailbox){.context = context, .in_length = in->len, .out_length = out->len};
    count(context->process, COUNT_firmware_commands, 1);
    method->command->reply->cost_ns = (uint32_t)(context->settings.firmware_us * 1000);
    return memory_read(context, in->data, mailbox.in, in->len) ? &mailbox : NULL;
}

static int close_mailbox(const struct method *method, unsigned out_id,
                         const struct mailbox *mailbox, int error)
{
    count(method->context->process, COUNT_firmware_refusals, error != 0);
    if (error && error != EREMOTEIO)
        return error;
    return give(method, out_id, mailbox->out, mailbox->out_length) ? error : EFAULT;
}

static int run_general(const struct method *method)
{
    enum { OUT = MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT };
    struct mailbox *mailbox = open_mailbox(method, MLX5_IB_ATTR_DEVX_OTHER_CMD_IN, OUT);
    return mailbox ? close_mailbox(method, OUT, mailbox, firmware_general(mailbox)) : EINVAL;
}

static int run_create(const struct method *method)
{
    enum { OUT = MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT };
    struct mailbox *mailbox = open_mailbox(method, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN, OUT);
    if (!mailbox)
        return EINVAL;
    int error = close_mailbox(method, OUT, mailbox, firmware_create(mailbox));
    return hand_out(method, MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE, mailbox->made, error);
}

static int run_modify(const struct method *method)
{
    enum { OUT = MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_OUT };
    struct queue_pair_handle *handle = object_find(
        method->context, KIND_QP, (uint32_t)value_of(method, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_HANDLE));
    struct mailbox *mailbox =
        handle ? open_mailbox(method, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN, OUT) : NULL;
    return mailbox ? close_mailbox(method, OUT, mailbox, firmware_modify(mailbox, handle->pair))
                   : EINVAL;
}

static int dispatch(const struct method *method)
{
#define ON(object, name, action)                                                                   \
    case (uint32_t)MLX5_IB_OBJECT_##object << 16 | MLX5_IB_METHOD_##name:                          \
        return action
    switch ((uint32_t)method->header->object_id << 16 | method->header->method_id) {
        ON(UAR, UAR_OBJ_ALLOC, allocate_page(method));
        ON(UAR, UAR_OBJ_DESTROY, destroy(method, KIND_UAR, MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE));
        ON(DEVX, DEVX_OTHER, run_general(method));
        ON(DEVX_OBJ, DEVX_OBJ_CREATE, run_create(method));
        ON(DEVX_OBJ, DEVX_OBJ_MODIFY, run_modify(method));
        ON(DEVX_OBJ, DEVX_OBJ_DESTROY,
           destroy(method, KIND_KEY, MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE));
        ON(DEVX_UMEM, DEVX_UMEM_REG, pin_pages(method));
        ON(DEVX_UMEM, DEVX_UMEM_DEREG,
           destroy(method, KIND_UMEM, MLX5_IB_ATTR_DEVX_UMEM_DEREG_HANDLE));
    default:
        return EPROTONOSUPPORT;
    }
}

int run_ioctl(struct command *command, size_t length)
{
    struct method method = {command, command->context, (void *)command->reply->body};
    if (length < sizeof *method.header || length > sizeof command->reply->body ||
        !command->context->process)
        return EINVAL;
    respond_with(command, command->call->body, length);
    if (length != sizeof *method.header + method.header->num_attrs * sizeof *method.header->attrs)
        return EINVAL;
    return dispatch(&method);
}
