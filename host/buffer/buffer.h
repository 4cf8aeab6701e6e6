/* The memory of a send or a receive: contiguous, strided, or behind the caller's callbacks. */
#ifndef WEIR_BUFFER_BUFFER_H
#define WEIR_BUFFER_BUFFER_H

#include "host/base/base.h"
#include "host/base/copy.h"
#include "host/base/task.h"
#include "host/buffer/layout.h"

struct buffer {
    char *base;
    struct shape *shape; /* NULL if it is contiguous */
};

enum { STAGING_BYTES = 1 << 20 };

/*
 * Callbacks run only in the application's threads. So what arrives goes to a ring first, and may be
 * at most STAGING_BYTES ahead of what has been unpacked.
 */
struct generic {
    struct shape shape;
    void (*pack)(void *base, size_t offset, void *packed, size_t length);
    void (*unpack)(void *base, size_t offset, const void *packed, size_t length);
    size_t unpacked;
    struct task task; /* for whoever fills the buffer, as is `owner`; closing cancels it */
    void *owner;
    char staging[];
};

/* After an error there is nothing to close. */
int buffer_open(struct buffer *buffer, const struct weir_buffer *description, size_t length,
                bool receives);
void buffer_close(struct buffer *buffer);

static inline struct generic *buffer_generic(const struct buffer *buffer)
{
    return buffer->shape && buffer->shape->is_generic ? (struct generic *)buffer->shape : NULL;
}

static inline struct weir_layout *buffer_layout(const struct buffer *buffer)
{
    return buffer->shape && !buffer->shape->is_generic ? (struct weir_layout *)buffer->shape : NULL;
}

void buffer_pack(const struct buffer *buffer, size_t offset, void *to, size_t length);
void buffer_scatter(const struct buffer *buffer, size_t offset, const void *from, size_t length);

static inline void buffer_write(const struct buffer *buffer, size_t offset, const void *from,
                                size_t length)
{
    if (UNLIKELY(buffer->shape))
        buffer_scatter(buffer, offset, from, length);
    else if (length)
        copy_bytes(buffer->base + offset, from, length);
}

/* Hands what has been written to a generic buffer, up to `end`, to its callback. */
void buffer_unstage(const struct buffer *buffer, size_t end);

#endif
