#include "host/buffer/buffer.h"

#include <stdlib.h>

#include "host/base/error.h"

static int open_strided(struct buffer *buffer, struct weir_layout *layout, size_t length)
{
    if (!layout->node_count)
        return FAIL(WEIR_EINVAL, "the layout has no bytes, and the length is %zu", length);
    int64_t reach;
    if (__builtin_mul_overflow((length - 1) / layout->nodes->length, layout->nodes->stride, &reach))
        return FAIL(WEIR_EINVAL, "%zu bytes of this layout reach beyond any address space", length);
    if (!layout->nodes->displacement && layout_is_dense(layout, length))
        return buffer->base
                   ? WEIR_OK
                   : FAIL(WEIR_EINVAL, "the buffer is NULL, and its length is %zu", length);
    layout_retain(layout);
    buffer->shape = &layout->shape;
    return WEIR_OK;
}

static int open_generic(struct buffer *buffer, const struct weir_buffer *description, size_t staged)
{
    struct generic *generic = malloc(sizeof *generic + staged);
    if (!generic)
        return FAIL(WEIR_ENOMEM, "out of memory for a buffer with callbacks; let some complete");
    *generic = (struct generic){{true}, description->pack, .unpack = description->unpack};
    buffer->shape = &generic->shape;
    return WEIR_OK;
}

int buffer_open(struct buffer *buffer, const struct weir_buffer *description, size_t length,
                bool receives)
{
    if (!description || description->size < sizeof *description)
        return FAIL(WEIR_EINVAL, "WEIR_DESCRIBED needs a struct weir_buffer that has its size set");
    for (size_t i = sizeof *description; i < description->size; i++)
        if (((const char *)description)[i])
            return FAIL(WEIR_EINVAL, "the buffer has a field that Weir %s lacks; upgrade it",
                        weir_version());
    if (!description->layout == !(receives ? (bool)description->unpack : (bool)description->pack))
        return FAIL(WEIR_EINVAL, "a described buffer needs either a layout or the callback `%s`",
                    receives ? "unpack" : "pack");
    *buffer = (struct buffer){description->base, NULL};
    if (!length)
        return WEIR_OK;
    return description->layout
               ? open_strided(buffer, description->layout, length)
               : open_generic(buffer, description, receives ? smaller(length, STAGING_BYTES) : 0);
}

void buffer_close(struct buffer *buffer)
{
    struct generic *generic = buffer_generic(buffer);
    if (generic)
        task_cancel(&generic->task);
    weir_layout_free(buffer_layout(buffer));
    free(generic);
    buffer->shape = NULL;
}

void buffer_pack(const struct buffer *buffer, size_t offset, void *to, size_t length)
{
    if (!length)
        return;
    if (!buffer->shape)
        memcpy(to, buffer->base + offset, length);
    else if (buffer->shape->is_generic)
        buffer_generic(buffer)->pack(buffer->base, offset, to, length);
    else
        layout_pack(buffer_layout(buffer), (uintptr_t)buffer->base, offset, to, length);
}

void buffer_scatter(const struct buffer *buffer, size_t offset, const void *from, size_t length)
{
    struct generic *generic = buffer_generic(buffer);
    if (!generic) {
        layout_unpack(buffer_layout(buffer), (uintptr_t)buffer->base, offset, from, length);
        return;
    }
    ASSERT(offset >= generic->unpacked && offset + length - generic->unpacked <= STAGING_BYTES);
    const size_t at = offset % STAGING_BYTES, first = smaller(length, STAGING_BYTES - at);
    copy_bytes(generic->staging + at, from, first);
    copy_bytes(generic->staging, (const char *)from + first, length - first);
}

void buffer_unstage(const struct buffer *buffer, size_t end)
{
    struct generic *generic = buffer_generic(buffer);
    while (generic->unpacked < end) {
        const size_t at = generic->unpacked % STAGING_BYTES;
        const size_t length = smaller(end - generic->unpacked, STAGING_BYTES - at);
        generic->unpack(buffer->base, generic->unpacked, generic->staging + at, length);
        generic->unpacked += length;
    }
}
