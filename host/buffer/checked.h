/* host/base/checker.h, for memory that may have a layout. Only under a checker. */
#ifndef WEIR_BUFFER_CHECKED_H
#define WEIR_BUFFER_CHECKED_H

#include "host/base/checker.h"
#include "host/buffer/buffer.h"
#include "host/buffer/span.h"

/* The bytes have been written, or will be before the application may read them. */
__attribute__((cold)) void span_note_written(struct span span, size_t length);

/* Callbacks write in the checker's sight. */
static inline void buffer_note_written(const struct buffer *buffer, size_t length)
{
    if (UNLIKELY(checker_is_present) && !buffer_generic(buffer))
        span_note_written((struct span){buffer_layout(buffer), (uintptr_t)buffer->base, 0}, length);
}

#endif
