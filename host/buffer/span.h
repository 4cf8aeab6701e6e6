/* One side of a copy, with or without a layout. */
#ifndef WEIR_BUFFER_SPAN_H
#define WEIR_BUFFER_SPAN_H

#include "host/buffer/layout.h"

/* Packed bytes from `offset` on, which are contiguous if there is no layout. */
struct span {
    const struct weir_layout *layout;
    uintptr_t base;
    size_t offset;
};

static inline struct span span_of(const void *memory)
{
    return (struct span){.base = (uintptr_t)memory};
}

static inline struct span span_after(struct span span, size_t bytes)
{
    span.offset += bytes;
    return span;
}

/* Of one that has no layout. */
static inline char *span_start(struct span span)
{
    return (char *)(span.base + span.offset);
}

static inline size_t span_mean_block(struct span span)
{
    return span.layout ? span.layout->mean_block : SIZE_MAX;
}

/* As layout_blocks(). */
static inline size_t span_blocks(struct span span, size_t length, struct iovec *blocks,
                                 size_t *count)
{
    if (span.layout)
        return layout_blocks(span.layout, span.base, span.offset, length, blocks, count);
    *blocks = (struct iovec){span_start(span), length};
    *count = 1;
    return length;
}

/* Within this process. */
void span_copy(struct span to, struct span from, size_t length);

#endif
