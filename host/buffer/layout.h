/*
 * A strided layout: a tree of loops with blocks at its leaves, in one piece of memory that holds no
 * pointer, so that another process can copy it and follow it. Its root repeats without end, and an
 * *offset* counts the bytes of the blocks in their order, as if they were packed.
 */
#ifndef WEIR_BUFFER_LAYOUT_H
#define WEIR_BUFFER_LAYOUT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/uio.h>
#include <weir.h>

/* `count` turns, `stride` apart, each of which is a block or else all the node's children. */
struct layout_node {
    int64_t displacement, stride;
    uint64_t count;
    uint64_t length; /* the bytes of one turn; never zero */
    uint64_t before; /* the bytes of its elder siblings */
    uint32_t first_child, children;
};

/* What a layout has in common with the callbacks of buffer.h. */
struct shape {
    bool is_generic;
};

struct weir_layout {
    struct shape shape;
    _Atomic uint32_t references; /* the last release acquires the uses of all others */
    uint32_t node_count;         /* zero if it has no bytes */
    uint32_t mean_block;         /* at least one; saturates */
    struct layout_node nodes[];
};

static inline size_t layout_bytes(uint32_t node_count)
{
    return sizeof(struct weir_layout) + node_count * sizeof(struct layout_node);
}

/* Whether all its blocks touch. They then begin at the root's displacement. */
static inline bool layout_is_dense(const struct weir_layout *layout, size_t length)
{
    const struct layout_node *root = layout->nodes;
    return !root->children && (length <= root->length || root->stride == (int64_t)root->length);
}

static inline void layout_retain(struct weir_layout *layout)
{
    atomic_fetch_add_explicit(&layout->references, 1, memory_order_relaxed);
}

/* walk.c. Each covers the packed bytes from `offset` on. `base` may be any number. */

void layout_pack(const struct weir_layout *layout, uintptr_t base, size_t offset, void *packed,
                 size_t length);
void layout_unpack(const struct weir_layout *layout, uintptr_t base, size_t offset,
                   const void *packed, size_t length);

/* Lists at most `*count` blocks, sets that to their number, and returns their bytes. */
size_t layout_blocks(const struct weir_layout *layout, uintptr_t base, size_t offset, size_t length,
                     struct iovec *blocks, size_t *count);

/* Where the first `length` bytes begin and end. False if that is beyond any address space. */
bool layout_reach(const struct weir_layout *layout, size_t length, int64_t *low, int64_t *high);

#endif
