/* Checks a caller's items, and builds the smallest tree that has the same blocks. */
#include "host/buffer/layout.h"

#include <stdlib.h>
#include <string.h>

#include "host/base/base.h"
#include "host/base/error.h"

/* No layout reaches further than an address space does, so no sum in walk.c overflows. */
#define FARTHEST (INT64_C(1) << 60)

struct builder {
    const char *items;
    size_t item_size;
    /* Siblings wait on `stack` until their loop ends, and then move to `placed` together. */
    struct layout_node *stack, *placed;
    uint32_t stacked, placed_count;
    const char *fault;
    size_t faulty_item;
};

static bool refuse(struct builder *builder, size_t item, const char *fault)
{
    builder->fault = fault;
    builder->faulty_item = item;
    return false;
}

static bool is_near(int64_t distance, uint64_t times)
{
    int64_t product;
    return !__builtin_mul_overflow(distance, times, &product) && product > -FARTHEST &&
           product < FARTHEST;
}

/* Turns a loop round the siblings from `first` on into one node. */
static struct layout_node close_loop(struct builder *builder, struct layout_node loop,
                                     uint32_t first)
{
    struct layout_node *children = &builder->stack[first];
    const uint32_t count = builder->stacked - first;
    builder->stacked = first;
    struct layout_node only = *children;
    if (count == 1 &&
        (loop.count == 1 || only.count == 1 || only.stride * (int64_t)only.count == loop.stride)) {
        only.displacement = (int64_t)((uint64_t)only.displacement + (uint64_t)loop.displacement);
        only.stride = only.count == 1 ? loop.stride : only.stride;
        only.count = loop.count == UINT64_MAX ? UINT64_MAX : only.count * loop.count;
        return only;
    }
    loop.first_child = builder->placed_count;
    loop.children = count;
    memcpy(&builder->placed[loop.first_child], children, count * sizeof *children);
    builder->placed_count += count;
    return loop;
}

static void push(struct builder *builder, struct layout_node node, uint32_t first)
{
    if (!node.children && (node.count == 1 || node.stride == (int64_t)node.length))
        node =
            (struct layout_node){node.displacement, .count = 1, .length = node.length * node.count};
    struct layout_node *last =
        builder->stacked > first ? &builder->stack[builder->stacked - 1] : NULL;
    node.before = last ? last->before + last->count * last->length : 0;
    if (last && !last->children && !node.children && last->count == 1 && node.count == 1 &&
        (uint64_t)last->displacement + last->length == (uint64_t)node.displacement)
        last->length += node.length;
    else
        builder->stack[builder->stacked++] = node;
}

static bool read_item(struct builder *builder, size_t at, struct weir_layout_item *item)
{
    const char *bytes = builder->items + at * builder->item_size;
    memcpy(item, bytes, sizeof *item);
    bool unknown = item->size != builder->item_size;
    for (size_t i = sizeof *item; i < builder->item_size; i++)
        unknown |= bytes[i] != 0;
    return !unknown || refuse(builder, at, "has another size, or a field that this release lacks");
}

/* Stacks the items from `at` to `end`, and adds up their bytes. */
static bool add_items(struct builder *builder, size_t at, size_t end, unsigned depth,
                      uint64_t *bytes)
{
    const uint32_t first = builder->stacked;
    *bytes = 0;
    for (struct weir_layout_item item; at < end; at += 1 + (size_t)item.items) {
        if (!read_item(builder, at, &item))
            return false;
        if (item.items >= end - at || (item.items && item.length))
            return refuse(builder, at,
                          "repeats more items than there are, or has a length as well");
        if (item.items && depth == WEIR_LAYOUT_DEPTH)
            return refuse(builder, at, "is nested deeper than WEIR_LAYOUT_DEPTH");
        struct layout_node node = {item.displacement, item.count > 1 ? item.stride : 0, item.count,
                                   .length = item.length};
        const uint32_t first_child = builder->stacked;
        if (item.items && !add_items(builder, at + 1, at + 1 + item.items, depth + 1, &node.length))
            return false;
        if (node.length >= FARTHEST || !is_near((int64_t)node.length, node.count) ||
            !is_near(node.stride, node.count) || !is_near(node.displacement, 1) ||
            (*bytes += node.length * node.count) >= FARTHEST)
            return refuse(builder, at, "reaches beyond any address space");
        if (!node.length || !node.count)
            builder->stacked = first_child;
        else
            push(builder, item.items ? close_loop(builder, node, first_child) : node, first);
    }
    return true;
}

static double blocks_in_turn(const struct layout_node *nodes, const struct layout_node *node)
{
    double blocks = !node->children;
    for (uint32_t i = 0; i < node->children; i++) {
        const struct layout_node *child = &nodes[node->first_child + i];
        blocks += (double)child->count * blocks_in_turn(nodes, child);
    }
    return blocks;
}

static int build(struct builder *builder, size_t count, int64_t extent, struct weir_layout *layout)
{
    struct layout_node root = {.stride = extent, .count = UINT64_MAX};
    if (!add_items(builder, 0, count, 0, &root.length))
        return FAIL(WEIR_EINVAL, "item %zu of the layout %s", builder->faulty_item, builder->fault);
    *layout = (struct weir_layout){.references = 1, .mean_block = 1};
    if (!root.length)
        return WEIR_OK;
    root = layout->nodes[0] = close_loop(builder, root, 0);
    layout->node_count = builder->placed_count;
    layout->mean_block = (uint32_t)smaller(
        larger((size_t)((double)root.length / blocks_in_turn(layout->nodes, &root)), 1),
        UINT32_MAX);
    return WEIR_OK;
}

int weir_layout_create(const struct weir_layout_item *items, size_t count, int64_t extent,
                       weir_layout **result)
{
    if (!result || (count && (!items || items->size < sizeof *items)))
        return FAIL(WEIR_EINVAL, "weir_layout_create() needs items whose size is sizeof(struct "
                                 "weir_layout_item), and a place to put the layout");
    if (count > WEIR_LAYOUT_ITEMS)
        return FAIL(WEIR_ELIMIT, "a layout has at most %d items, not %zu; use loops, or callbacks",
                    WEIR_LAYOUT_ITEMS, count);
    if (!is_near(extent, 1))
        return FAIL(WEIR_EINVAL, "the layout's extent reaches beyond any address space");
    struct weir_layout *layout = malloc(layout_bytes((uint32_t)count + 1));
    struct builder builder = {
        .items = (const char *)items,
        .item_size = count ? items->size : 0,
        .stack = malloc((count + 1) * sizeof *builder.stack),
        .placed = layout ? layout->nodes : NULL,
        .placed_count = 1,
    };
    const int status = layout && builder.stack
                           ? build(&builder, count, extent, layout)
                           : FAIL(WEIR_ENOMEM, "out of memory for a layout of %zu items", count);
    free(builder.stack);
    if (status)
        free(layout);
    else
        *result = layout;
    return status;
}

void weir_layout_free(weir_layout *layout)
{
    if (layout && atomic_fetch_sub_explicit(&layout->references, 1, memory_order_acq_rel) == 1)
        free(layout);
}
