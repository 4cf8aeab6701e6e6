/* Follows a layout from any offset. It keeps nothing between calls, so pieces come in any order. */
#include "host/base/base.h"
#include "host/base/copy.h"
#include "host/buffer/layout.h"

#define INLINE static inline __attribute__((always_inline))

enum action { PACK, UNPACK, LIST };

struct walk {
    const struct layout_node *nodes;
    size_t left; /* bytes */
    char *packed;
    struct iovec *blocks, *end_of_blocks;
    size_t listed;
};

INLINE void copy_block(enum action action, char *packed, uintptr_t place, size_t length,
                       size_t width)
{
    char *to = action == PACK ? packed : (char *)place;
    const char *from = action == PACK ? (char *)place : packed;
    if (!width)
        memcpy(to, from, length);
    else
        copy_ends(to, from, length, width);
}

/* With a constant `length` or `width`, a block is one or two moves and no call. */
INLINE void copy_blocks(enum action action, char *packed, uintptr_t place, uintptr_t stride,
                        size_t count, size_t length, size_t width)
{
#pragma GCC unroll 4
    for (; count; count--, packed += length, place += stride)
        copy_block(action, packed, place, length, width);
}

INLINE void copy_run(enum action action, char *packed, uintptr_t place, uintptr_t stride,
                     size_t count, size_t length)
{
    if (length == 8)
        copy_blocks(action, packed, place, stride, count, 8, 0);
    else if (length == 4)
        copy_blocks(action, packed, place, stride, count, 4, 0);
    else if (length == 16)
        copy_blocks(action, packed, place, stride, count, 16, 0);
    else if (length > 128)
        for (; count; count--, packed += length, place += stride)
            copy_block(action, packed, place, length, 0);
    else if (length > 64)
        copy_blocks(action, packed, place, stride, count, length, 64);
    else if (length > 32)
        copy_blocks(action, packed, place, stride, count, length, 32);
    else if (length > 16)
        copy_blocks(action, packed, place, stride, count, length, 16);
    else if (length > 8)
        copy_blocks(action, packed, place, stride, count, length, 8);
    else if (length > 4)
        copy_blocks(action, packed, place, stride, count, length, 4);
    else if (length > 1)
        copy_blocks(action, packed, place, stride, count, length, 2);
    else
        copy_blocks(action, packed, place, stride, count, 1, 0);
}

ASIDE static void pack_run(char *packed, uintptr_t place, uintptr_t stride, size_t count,
                           size_t length)
{
    copy_run(PACK, packed, place, stride, count, length);
}

ASIDE static void unpack_run(char *packed, uintptr_t place, uintptr_t stride, size_t count,
                             size_t length)
{
    copy_run(UNPACK, packed, place, stride, count, length);
}

INLINE void visit(enum action action, struct walk *walk, uintptr_t place, uintptr_t stride,
                  size_t count, size_t length)
{
    walk->left -= count * length;
    if (action == LIST) {
        for (; count && walk->blocks < walk->end_of_blocks; count--, place += stride) {
            *walk->blocks++ = (struct iovec){(void *)place, length};
            walk->listed += length;
        }
        if (count)
            walk->left = 0;
        return;
    }
    if (count > 1)
        (action == PACK ? pack_run : unpack_run)(walk->packed, place, stride, count, length);
    else if (action == PACK)
        copy_bytes(walk->packed, (void *)place, length);
    else
        copy_bytes((void *)place, walk->packed, length);
    walk->packed += count * length;
}

/* `turns` blocks remain from the one at `place` on, of which `skip` bytes are done. */
INLINE void walk_blocks(enum action action, struct walk *walk, const struct layout_node *node,
                        uintptr_t place, uint64_t turns, size_t skip)
{
    const uintptr_t stride = (uintptr_t)node->stride;
    if (skip || turns == 1) {
        visit(action, walk, place + skip, 0, 1, smaller(node->length - skip, walk->left));
        if (!--turns)
            return;
        place += stride;
    }
    const size_t whole = smaller(turns, walk->left / node->length);
    if (whole)
        visit(action, walk, place, stride, whole, node->length);
    if (whole < turns && walk->left)
        visit(action, walk, place + whole * stride, 0, 1, walk->left);
}

static uint32_t child_at(const struct layout_node *children, uint32_t count, size_t offset)
{
    uint32_t low = 0;
    for (uint32_t high = count; high - low > 1;) {
        const uint32_t middle = low + (high - low) / 2;
        *(children[middle].before <= offset ? &low : &high) = middle;
    }
    return low;
}

typedef void walker(struct walk *walk, const struct layout_node *node, uintptr_t base,
                    size_t offset);

INLINE void walk_node(enum action action, walker *descend, struct walk *walk,
                      const struct layout_node *node, uintptr_t base, size_t offset)
{
    uint64_t turn = offset ? offset / node->length : 0;
    uintptr_t place = base + (uintptr_t)node->displacement + turn * (uintptr_t)node->stride;
    offset -= turn * node->length;
    if (!node->children) {
        walk_blocks(action, walk, node, place, node->count - turn, offset);
        return;
    }
    const struct layout_node *children = &walk->nodes[node->first_child];
    const struct layout_node *child =
        &children[offset ? child_at(children, node->children, offset) : 0];
    offset -= child->before;
    while (walk->left) {
        if (offset || child->children)
            descend(walk, child, place, offset);
        else
            walk_blocks(action, walk, child, place + (uintptr_t)child->displacement, child->count,
                        0);
        offset = 0;
        if (++child < children + node->children)
            continue;
        if (++turn == node->count)
            return;
        child = children;
        place += (uintptr_t)node->stride;
    }
}

static void pack_node(struct walk *walk, const struct layout_node *node, uintptr_t base,
                      size_t offset)
{
    walk_node(PACK, pack_node, walk, node, base, offset);
}

static void unpack_node(struct walk *walk, const struct layout_node *node, uintptr_t base,
                        size_t offset)
{
    walk_node(UNPACK, unpack_node, walk, node, base, offset);
}

static void list_node(struct walk *walk, const struct layout_node *node, uintptr_t base,
                      size_t offset)
{
    walk_node(LIST, list_node, walk, node, base, offset);
}

void layout_pack(const struct weir_layout *layout, uintptr_t base, size_t offset, void *packed,
                 size_t length)
{
    if (length)
        pack_node(&(struct walk){layout->nodes, length, .packed = packed}, layout->nodes, base,
                  offset);
}

void layout_unpack(const struct weir_layout *layout, uintptr_t base, size_t offset,
                   const void *packed, size_t length)
{
    if (length)
        unpack_node(&(struct walk){layout->nodes, length, .packed = (char *)packed}, layout->nodes,
                    base, offset);
}

size_t layout_blocks(const struct weir_layout *layout, uintptr_t base, size_t offset, size_t length,
                     struct iovec *blocks, size_t *count)
{
    struct walk walk = {layout->nodes, length, .blocks = blocks, .end_of_blocks = blocks + *count};
    if (length)
        list_node(&walk, layout->nodes, base, offset);
    *count = (size_t)(walk.blocks - blocks);
    return walk.listed;
}

struct reach {
    __int128 low, high;
};

static struct reach reach_of(const struct layout_node *nodes, const struct layout_node *node,
                             size_t bytes);

static struct reach unite(struct reach one, struct reach other, __int128 shift)
{
    return (struct reach){one.low < other.low + shift ? one.low : other.low + shift,
                          one.high > other.high + shift ? one.high : other.high + shift};
}

static struct reach reach_of_turn(const struct layout_node *nodes, const struct layout_node *node,
                                  size_t bytes)
{
    struct reach reach = {0, bytes};
    const struct layout_node *first = &nodes[node->first_child];
    for (const struct layout_node *child = first;
         child < first + node->children && child->before < bytes; child++) {
        const struct reach its =
            reach_of(nodes, child, smaller(bytes - child->before, child->count * child->length));
        reach = child == first ? its : unite(reach, its, 0);
    }
    return reach;
}

/* The first turn, the last whole one, and what is left bound all the others. */
static struct reach reach_of(const struct layout_node *nodes, const struct layout_node *node,
                             size_t bytes)
{
    const size_t whole = bytes / node->length, rest = bytes % node->length;
    struct reach reach = reach_of_turn(nodes, node, whole ? node->length : rest);
    if (whole)
        reach = unite(reach, reach, (__int128)node->stride * (whole - 1));
    if (whole && rest)
        reach = unite(reach, reach_of_turn(nodes, node, rest), (__int128)node->stride * whole);
    return (struct reach){reach.low + node->displacement, reach.high + node->displacement};
}

bool layout_reach(const struct weir_layout *layout, size_t length, int64_t *low, int64_t *high)
{
    const struct reach reach = reach_of(layout->nodes, layout->nodes, length);
    *low = (int64_t)reach.low;
    *high = (int64_t)reach.high;
    return reach.low > INT64_MIN / 2 && reach.high < INT64_MAX / 2;
}
