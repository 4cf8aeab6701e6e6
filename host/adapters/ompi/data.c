#include "host/adapters/ompi/data.h"

#include <stdlib.h>

#include "host/adapters/ompi/layouts.h"
#include "host/base/copy.h"

enum { BLOCKS_AT_ONCE = 128 };

/* The convertor only lists blocks: it cannot pack part of an element, and Weir's pieces split them.
 */
struct position {
    opal_convertor_t convertor;
    size_t offset; /* in the message, of blocks[next] */
    uint32_t next, listed;
    struct iovec blocks[BLOCKS_AT_ONCE];
};

struct cursor {
    struct data data;
    struct position now;
    struct position mark; /* of the last piece, which is packed again if its transport was full */
};

enum action { SKIP, PACK, UNPACK };

static void start_over(struct position *at, const struct data *data)
{
    opal_convertor_cleanup(&at->convertor);
    opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &data->type->super,
                                             data->count, data->buffer, 0, &at->convertor);
    at->offset = at->next = at->listed = 0;
}

static void copy_position(struct position *to, const struct position *from)
{
    opal_convertor_cleanup(&to->convertor);
    opal_convertor_clone(&from->convertor, &to->convertor, true);
    to->offset = from->offset;
    to->next = 0;
    to->listed = from->listed - from->next;
    memcpy(to->blocks, from->blocks + from->next, to->listed * sizeof *to->blocks);
}

static inline void advance(struct position *at, enum action action, char *packed, size_t length)
{
    ASSERT(at->offset + length <= at->convertor.local_size);
    at->offset += length;
    while (length) {
        if (at->next == at->listed) {
            size_t bytes;
            at->next = 0;
            at->listed = BLOCKS_AT_ONCE;
            opal_convertor_raw(&at->convertor, at->blocks, &at->listed, &bytes);
            ASSERT(at->listed);
        }
        struct iovec *block = &at->blocks[at->next];
        char *place = block->iov_base;
        const size_t part = smaller(block->iov_len, length);
        if (part == block->iov_len)
            at->next++;
        else
            *block = (struct iovec){place + part, block->iov_len - part};
        length -= part;
        if (action == SKIP)
            continue;
        copy_bytes(action == PACK ? packed : place, action == PACK ? place : packed, part);
        packed += part;
    }
}

static void seek(struct cursor *cursor, size_t offset)
{
    if (offset < cursor->now.offset && offset >= cursor->mark.offset)
        copy_position(&cursor->now, &cursor->mark);
    else if (offset < cursor->now.offset)
        start_over(&cursor->now, &cursor->data);
    advance(&cursor->now, SKIP, NULL, offset - cursor->now.offset);
}

FLAT static void pack_piece(void *base, size_t offset, void *packed, size_t length)
{
    struct cursor *cursor = base;
    seek(cursor, offset);
    if (offset)
        copy_position(&cursor->mark, &cursor->now);
    advance(&cursor->now, PACK, packed, length);
}

FLAT static void unpack_piece(void *base, size_t offset, const void *packed, size_t length)
{
    struct cursor *cursor = base;
    seek(cursor, offset);
    advance(&cursor->now, UNPACK, (char *)packed, length);
}

int data_describe(const struct data *data, struct weir_buffer *description, struct cursor **result)
{
    *description =
        (struct weir_buffer){sizeof *description, data->buffer, .layout = layout_of(data->type)};
    *result = NULL;
    if (LIKELY(description->layout))
        return MPI_SUCCESS;
    struct cursor *cursor = malloc(sizeof *cursor);
    if (!cursor)
        return error_out_of_memory("a message of a derived datatype");
    OBJ_CONSTRUCT(&cursor->now.convertor, opal_convertor_t);
    OBJ_CONSTRUCT(&cursor->mark.convertor, opal_convertor_t);
    OBJ_RETAIN(data->type);
    cursor->data = *data;
    cursor->mark.offset = SIZE_MAX;
    start_over(&cursor->now, data);
    description->base = *result = cursor;
    description->pack = pack_piece;
    description->unpack = unpack_piece;
    return MPI_SUCCESS;
}

void cursor_close(struct cursor *cursor)
{
    if (!cursor)
        return;
    OBJ_DESTRUCT(&cursor->now.convertor);
    OBJ_DESTRUCT(&cursor->mark.convertor);
    OBJ_RELEASE(cursor->data.type);
    free(cursor);
}

static void convert(const struct data *data, void *packed, size_t length, bool packs)
{
    opal_convertor_t convertor;
    struct iovec piece = {packed, length};
    uint32_t pieces = 1;
    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    if (packs) {
        opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &data->type->super,
                                                 data->count, data->buffer, 0, &convertor);
        opal_convertor_pack(&convertor, &piece, &pieces, &length);
    } else {
        opal_convertor_copy_and_prepare_for_recv(ompi_mpi_local_convertor, &data->type->super,
                                                 data->count, data->buffer, 0, &convertor);
        opal_convertor_unpack(&convertor, &piece, &pieces, &length);
    }
    OBJ_DESTRUCT(&convertor);
}

void data_pack(const struct data *data, void *packed)
{
    if (data_length(data))
        convert(data, packed, data_length(data), true);
}

void data_unpack(const struct data *data, void *packed, size_t length)
{
    convert(data, packed, length, false);
}
