/* Contexts, and the lifetime of the objects in them. */
#include "card.h"

#include <sys/mman.h>
#include <sys/socket.h>

/* Low numbers are special: queue pairs 0 and 1, and the key that ends a scatter list. */
enum { FIRST_NUMBER = 0x40, NUMBER_SPACE = 8 * MAX_NUMBERS };

void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory) {
        fputs("mlx5-model: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}

uint32_t number_take(struct numbers *numbers, void *entry, uint64_t limit)
{
    if (numbers->used >= limit)
        return 0;
    if (!numbers->entries)
        numbers->entries = allocate(NUMBER_SPACE * sizeof(void *));
    uint32_t index;
    do {
        index = numbers->next;
        numbers->next = (index + 1) % NUMBER_SPACE;
        numbers->laps += !numbers->next;
    } while (numbers->entries[index]);
    numbers->entries[index] = entry;
    numbers->used++;
    return index + FIRST_NUMBER;
}

void *number_find(const struct numbers *numbers, uint32_t number)
{
    uint32_t index = number - FIRST_NUMBER;
    return numbers->entries && index < NUMBER_SPACE ? numbers->entries[index] : NULL;
}

void number_release(struct numbers *numbers, uint32_t number)
{
    if (!number)
        return;
    numbers->entries[number - FIRST_NUMBER] = NULL;
    numbers->used--;
    if (numbers->reuses)
        numbers->next = MIN(numbers->next, number - FIRST_NUMBER);
}

void *object_new(struct context *context, enum kind kind, size_t bytes)
{
    struct object *object = allocate(bytes);
    object->kind = kind;
    object->context = context;
    object->handle = number_take(&context->handles, object, NUMBER_SPACE);
    LIST_INSERT_HEAD(&context->objects[kind], object, link);
    return object;
}

void *object_find(const struct context *context, enum kind kind, uint32_t handle)
{
    struct object *object = number_find(&context->handles, handle);
    return object && object->kind == kind ? object : NULL;
}

void object_use(struct object *object, void *used)
{
    if (!used)
        return;
    struct object **slot = object->uses;
    while (*slot)
        slot++;
    *slot = used;
    (*slot)->users++;
}

/* Also takes an object whose creation failed half-way. */
void object_destroy(struct object *object)
{
    if (object->kind == KIND_QP)
        queue_pair_handle_release((struct queue_pair_handle *)object);
    else if (object->kind == KIND_SRQ)
        shared_queue_release((struct shared_queue *)object);
    else if (object->kind == KIND_CQ)
        completion_queue_release((struct completion_queue *)object);
    else if (object->kind == KIND_MR)
        region_release((struct region *)object);
    else if (object->kind == KIND_KEY)
        key_release((struct region *)object);
    else if (object->kind == KIND_UAR)
        count_level(object->context->process, LEVEL_doorbell_pages, -1);
    else if (object->kind == KIND_XRCD)
        xrc_handle_release((struct xrc_handle *)object);
    for (size_t i = 0; i < sizeof object->uses / sizeof(void *) && object->uses[i]; i++)
        object->uses[i]->users--;
    count_level(object->context->process, LEVEL_pinned_bytes, -(int64_t)object->pinned);
    number_release(&object->context->handles, object->handle);
    LIST_REMOVE(object, link);
    free(object);
}

struct context *context_open(int socket, const struct settings *defaults)
{
    struct context *context = allocate(sizeof *context);
    struct ucred peer = {0};
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    context->socket = socket;
    context->pid = peer.pid;
    context->settings = *defaults;
    context->async_pipe = -1;
    context->doorbell_file = memfd_create("mlx5-model-doorbells", MFD_CLOEXEC);
    context->bells = MAP_FAILED;
    if (context->doorbell_file >= 0 && !ftruncate(context->doorbell_file, sizeof *context->bells))
        context->bells = mmap(NULL, sizeof *context->bells, PROT_READ | PROT_WRITE, MAP_SHARED,
                              context->doorbell_file, 0);
    if (context->bells != MAP_FAILED)
        return context;
    perror("mlx5-model: doorbell pages");
    context_close(context);
    return NULL;
}

void context_close(struct context *context)
{
    for (int kind = 0; kind < KINDS; kind++)
        for (struct object *object = LIST_FIRST(&context->objects[kind]), *next; object;
             object = next) {
            next = LIST_NEXT(object, link);
            object_destroy(object);
        }
    for (struct channel *channel = LIST_FIRST(&context->channels), *next; channel; channel = next) {
        next = LIST_NEXT(channel, link);
        channel_close(channel);
    }
    if (context->bells != MAP_FAILED) {
        context->bells->card_sleeps = false;
        munmap(context->bells, sizeof *context->bells);
    }
    close(context->doorbell_file);
    close(context->async_pipe);
    close(context->socket);
    free(context->handles.entries);
    free(context);
}

int get_context(struct command *command)
{
    struct context *context = command->context;
    const struct ib_uverbs_get_context *input = command->input;
    const struct mlx5_ib_alloc_ucontext_req_v2 *driver = (const void *)(input + 1);
    if (context->process)
        return EINVAL;
    context->has_devx = driver->flags & MLX5_IB_ALLOC_UCTX_DEVX;
    context->has_dynamic_pages =
        context->settings.dynamic_pages && driver->lib_caps & MLX5_LIB_CAP_DYN_UAR;
    if (context->has_devx && !context->settings.devx)
        return EOPNOTSUPP;
    if (!function_join(port_host(context->settings.host), &context->settings))
        return EINVAL;
    char probe;
    if (!memory_read(context, input->response, &probe, sizeof probe))
        return EPERM;
    context->async_pipe = event_pipe(command);
    if (context->async_pipe < 0)
        return errno;
    context->process = process_of(context->pid);
    context->host = port_host(context->settings.host);
    struct host *host = context->host;
    host->regions.reuses = host->queue_pairs.reuses = host->shared_queues.reuses =
        context->settings.reuse;
    uint32_t depth = (uint32_t)context->settings.max_requests;
    RESPOND(command, ib_uverbs_get_context_resp, .num_comp_vectors = 1);
    /* Naming a number of registers selects static doorbell pages, which need no ioctl. */
    RESPOND(command, mlx5_ib_alloc_ucontext_resp, .qp_tab_size = NUMBER_SPACE,
            .bf_reg_size = REGISTER_BYTES,
            .tot_bfregs = context->has_dynamic_pages ? 0 : STATIC_REGISTERS, .cache_line_size = 64,
            .max_sq_desc_sz = MAX_SEND_BYTES, .max_rq_desc_sz = MAX_RECEIVE_BYTES,
            .max_send_wqebb = depth, .max_recv_wr = depth, .max_srq_recv_wr = depth, .num_ports = 1,
            .response_length = sizeof(struct mlx5_ib_alloc_ucontext_resp), .cqe_version = 1,
            .cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_CREATE_AH);
    return 0;
}
