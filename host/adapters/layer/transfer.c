#include "host/adapters/layer/transfer.h"

#include <stdlib.h>

#include "host/adapters/layer/cursor.h"

/*
 * A message in the layer's memory. It is also the last resort for a type that has no layout, unless
 * the call blocks: Weir's callbacks would not run while the program waits in the library.
 */
struct copy {
    struct sequel sequel;
    struct data data;
    struct send_buffer *buffer;
    unsigned flushes;
    _Alignas(max_align_t) char bytes[];
};

static struct copy *copy_new(const struct data *data,
                             void (*run)(struct sequel *, struct request *))
{
    struct copy *copy = data->length < SIZE_MAX / 2 ? malloc(sizeof *copy + data->length) : NULL;
    if (copy)
        *copy = (struct copy){.sequel = {run}, .data = *data};
    return copy;
}

static void after_send(struct sequel *sequel, struct request *request)
{
    (void)request;
    struct copy *copy = CONTAINER_OF(sequel, struct copy, sequel);
    if (copy->buffer && copy->buffer->flushes == copy->flushes)
        copy->buffer->used -= copy->data.length;
    free(copy);
}

static void after_receive(struct sequel *sequel, struct request *request)
{
    struct copy *copy = CONTAINER_OF(sequel, struct copy, sequel);
    if (!request->cancelled && (!request->code || request->code == MPI_ERR_TRUNCATE))
        data_unpack(&copy->data, copy->bytes, request->length);
    type_release(copy->data.type);
    free(copy);
}

ASIDE int transfer_send_copy(struct transfer transfer, uint32_t flags, struct send_buffer *buffer,
                             struct request *request)
{
    struct copy *copy = copy_new(&transfer.data, after_send);
    if (!copy)
        return error_out_of_memory("a copy of a message");
    data_pack(&transfer.data, copy->bytes);
    if (buffer) {
        copy->buffer = buffer;
        copy->flushes = buffer->flushes;
        buffer->used += transfer.data.length;
    }
    request->sequel = &copy->sequel;
    return transfer_send_bytes(&transfer.envelope, copy->bytes, transfer.data.length, flags,
                               request);
}

/* A message that Weir packs or unpacks by callbacks. */
struct stream {
    struct sequel sequel;
    struct cursor *cursor;
    struct type *type;
};

static void after_stream(struct sequel *sequel, struct request *request)
{
    (void)request;
    struct stream *stream = CONTAINER_OF(sequel, struct stream, sequel);
    free(stream->cursor);
    type_release(stream->type);
    free(stream);
}

/* False if the message must be copied. */
static bool describe(const struct data *data, struct request *request,
                     struct weir_buffer *description)
{
    *description = data_description(data);
    if (description->layout || !request || !request_is_on_stack(request))
        return description->layout;
    struct stream *stream = malloc(sizeof *stream);
    struct cursor *cursor =
        stream ? cursor_new(&data->type->outline, data->type->extent, data->start) : NULL;
    if (!cursor) {
        free(stream);
        return false;
    }
    *stream = (struct stream){{after_stream}, cursor, type_hold(data->type)};
    request->sequel = &stream->sequel;
    *description = cursor_buffer(cursor);
    return true;
}

ASIDE int transfer_send_described(struct transfer transfer, uint32_t flags, struct request *request)
{
    struct weir_buffer description;
    if (describe(&transfer.data, request, &description))
        return transfer_send_bytes(&transfer.envelope, &description, transfer.data.length,
                                   flags | WEIR_DESCRIBED, request);
    return flags & WEIR_INJECT ? NOT_SENT : transfer_send_copy(transfer, flags, NULL, request);
}

#if defined(ABI_MPICH)
/* MPICH refuses a message that ends within an element of a type with gaps. Open MPI accepts it. */
struct whole_elements {
    struct sequel sequel;
    size_t size;
};

static void check_whole_elements(struct sequel *sequel, struct request *request)
{
    const size_t size = CONTAINER_OF(sequel, struct whole_elements, sequel)->size;
    if (!request->code && !request->cancelled && request->length % size)
        request->code = MPI_ERR_TYPE;
}

static void expect_whole_elements(const struct type *type, struct request *request)
{
    static struct whole_elements checks[] = {{{check_whole_elements}, 2},
                                             {{check_whole_elements}, 4},
                                             {{check_whole_elements}, 8},
                                             {{check_whole_elements}, 16}};
    /* A pair is two elements, of which a message may hold the first alone. */
    if (request->sequel || !type->element.type || type->element.type >= WEIR_INT16_PAIR)
        return;
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        if (checks[i].size == type->element_size)
            request->sequel = &checks[i].sequel;
}
#endif

ASIDE int transfer_receive_described(struct transfer transfer, uint32_t flags,
                                     struct request *request)
{
    struct weir_buffer description;
    if (describe(&transfer.data, request, &description)) {
#if defined(ABI_MPICH)
        expect_whole_elements(transfer.data.type, request);
#endif
        return transfer_receive_bytes(&transfer, &description, flags | WEIR_DESCRIBED, request);
    }
    struct copy *copy = copy_new(&transfer.data, after_receive);
    if (!copy)
        return error_out_of_memory("a copy of a message");
    type_hold(transfer.data.type);
    request->sequel = &copy->sequel;
    return transfer_receive_bytes(&transfer, copy->bytes, flags, request);
}

static void free_persistent(struct persistent *persistent)
{
    type_release(transfer_of(persistent)->data.type);
    free(CONTAINER_OF(persistent, struct persistent_transfer, persistent));
}

ASIDE int transfer_prepare(struct arguments given, MPI_Comm handle, bool receives,
                           int (*start)(struct persistent *, struct request *),
                           MPI_Request *request)
{
    struct transfer transfer;
    layer_enter();
    struct comm *comm = request ? comm_find(handle) : NULL;
    const int code = transfer_bind(&transfer, comm, given, receives);
    if (code)
        return comm_leave(comm, code);
    struct persistent_transfer *kept = malloc(sizeof *kept);
    if (!kept)
        return comm_leave(comm, error_out_of_memory("a request"));
    *kept = (struct persistent_transfer){{.start = start, .free = free_persistent}, transfer};
    type_hold(transfer.data.type);
    return comm_leave(comm, request_new_persistent(comm, receives, &kept->persistent, request));
}
