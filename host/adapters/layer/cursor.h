/* A place in the blocks of a datatype that has no layout. It needs no gate. */
#ifndef WEIR_LAYER_CURSOR_H
#define WEIR_LAYER_CURSOR_H

#include "host/adapters/common/window_pieces.h"
#include "host/adapters/layer/outline.h"

struct cursor;

/*
 * Elements lie `extent` apart, from `base` on. The outline has bytes, and outlasts the cursor,
 * which is freed with free(). NULL if memory has run out.
 */
struct cursor *cursor_new(const struct outline *outline, int64_t extent, void *base);

/* Its blocks, by their distance from `base`. */
struct block_list *cursor_blocks(struct cursor *cursor);

/* The same as callbacks. A cursor serves only one of the two purposes. */
struct weir_buffer cursor_buffer(struct cursor *cursor);

#endif
