/* The blocks of one element of a datatype, as the items of a layout. No limit holds here. */
#ifndef WEIR_LAYER_OUTLINE_H
#define WEIR_LAYER_OUTLINE_H

#include <stdbool.h>
#include <weir.h>

/* All zero is empty. */
struct outline {
    struct weir_layout_item *items;
    size_t count, room;
    size_t last;   /* the last item that is in no loop */
    size_t depth;  /* no loops are nested deeper */
    uint64_t size; /* the bytes of all blocks */
    bool failed;   /* memory ran out, here or in a part */
};

void outline_add_block(struct outline *outline, int64_t displacement, uint64_t length);

/* Adds `count` copies of `part`: one at `displacement`, and each other `stride` after the last. */
void outline_add(struct outline *outline, const struct outline *part, int64_t displacement,
                 uint64_t count, int64_t stride);

void outline_free(struct outline *outline);

static inline bool outline_is_one_block(const struct outline *outline)
{
    return outline->count == 1 && outline->items->count == 1;
}

/* Copy the first `length` bytes of elements that lie `extent` apart, from `base` on. */
void outline_pack(const struct outline *outline, int64_t extent, const void *base, void *packed,
                  size_t length);
void outline_unpack(const struct outline *outline, int64_t extent, void *base, const void *packed,
                    size_t length);

#endif
