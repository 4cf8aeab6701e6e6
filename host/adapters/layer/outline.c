#include "host/adapters/layer/outline.h"

#include <stdlib.h>
#include <string.h>

#include "host/base/base.h"
#include "host/base/copy.h"

/* Room for `count` more items, of which the first is in no loop. */
static struct weir_layout_item *extend(struct outline *outline, size_t count)
{
    if (outline->count + count > outline->room) {
        const size_t room = larger(outline->count + count, 2 * outline->room);
        void *items = reallocarray(outline->items, room, sizeof *outline->items);
        outline->failed |= !items;
        if (!items)
            return NULL;
        outline->items = items;
        outline->room = room;
    }
    outline->last = outline->count;
    outline->count += count;
    return &outline->items[outline->last];
}

/* A list of blocks often has long regular runs, which take one item each. */
static bool absorbs(struct weir_layout_item *last, const struct weir_layout_item *block)
{
    if (last->items || block->count != 1)
        return false;
    const int64_t distance = block->displacement - last->displacement;
    if (last->count == 1 && distance == (int64_t)last->length) {
        last->length += block->length;
        return true;
    }
    if (last->length != block->length ||
        (last->count > 1 && distance != last->stride * (int64_t)last->count))
        return false;
    if (last->count++ == 1)
        last->stride = distance;
    return true;
}

static void add_blocks(struct outline *outline, struct weir_layout_item blocks)
{
    if (blocks.stride == (int64_t)blocks.length) {
        blocks.length *= blocks.count;
        blocks.count = 1;
    }
    if (outline->items && absorbs(&outline->items[outline->last], &blocks))
        return;
    struct weir_layout_item *item = extend(outline, 1);
    if (item)
        *item = blocks;
}

void outline_add_block(struct outline *outline, int64_t displacement, uint64_t length)
{
    outline->size += length;
    if (length)
        add_blocks(outline, (struct weir_layout_item){sizeof *outline->items, 0, displacement, 0, 1,
                                                      length});
}

/* Adds the items of `part` once, with no loop round them. */
static void add_shifted(struct outline *outline, const struct outline *part, int64_t displacement)
{
    for (size_t i = 0; i < part->count; i += 1 + (size_t)part->items[i].items) {
        struct weir_layout_item item = part->items[i], *copy;
        item.displacement += displacement;
        if (!item.items) {
            add_blocks(outline, item);
        } else if ((copy = extend(outline, 1 + (size_t)item.items))) {
            *copy = item;
            memcpy(copy + 1, &part->items[i + 1], item.items * sizeof item);
        }
    }
}

void outline_add(struct outline *outline, const struct outline *part, int64_t displacement,
                 uint64_t count, int64_t stride)
{
    outline->failed |= part->failed || part->count > UINT32_MAX;
    if (!count || !part->count || outline->failed)
        return;
    outline->size += count * part->size;
    outline->depth = larger(outline->depth, part->depth + 1);
    struct weir_layout_item turns = {sizeof turns, 0, displacement, stride, count, 0}, *loop;
    if (count == 1) {
        add_shifted(outline, part, displacement);
    } else if (outline_is_one_block(part)) {
        turns.displacement += part->items->displacement;
        turns.length = part->items->length;
        add_blocks(outline, turns);
    } else if ((loop = extend(outline, 1 + part->count))) {
        turns.items = (uint32_t)part->count;
        *loop = turns;
        memcpy(loop + 1, part->items, part->count * sizeof turns);
    }
}

void outline_free(struct outline *outline)
{
    free(outline->items);
    *outline = (struct outline){0};
}

struct copying {
    char *packed;
    size_t left;
    bool packs;
};

/* Addresses are numbers here, since a base may be MPI_BOTTOM. */
static void copy_items(struct copying *copying, const struct weir_layout_item *item,
                       const struct weir_layout_item *end, uintptr_t base)
{
    for (; item < end && copying->left; item += 1 + (size_t)item->items) {
        uintptr_t place = base + (uintptr_t)item->displacement;
        for (uint64_t turn = 0; turn < item->count && copying->left; turn++) {
            const size_t length = smaller(item->length, copying->left);
            if (item->items)
                copy_items(copying, item + 1, item + 1 + item->items, place);
            else if (copying->packs)
                copy_bytes(copying->packed, (const void *)place, length);
            else
                copy_bytes((void *)place, copying->packed, length);
            copying->packed += length;
            copying->left -= length;
            place += (uintptr_t)item->stride;
        }
    }
}

static void copy_elements(const struct outline *outline, int64_t extent, uintptr_t base,
                          struct copying copying)
{
    ASSERT(outline->count || !copying.left);
    for (; copying.left; base += (uintptr_t)extent)
        copy_items(&copying, outline->items, outline->items + outline->count, base);
}

void outline_pack(const struct outline *outline, int64_t extent, const void *base, void *packed,
                  size_t length)
{
    copy_elements(outline, extent, (uintptr_t)base, (struct copying){packed, length, true});
}

void outline_unpack(const struct outline *outline, int64_t extent, void *base, const void *packed,
                    size_t length)
{
    copy_elements(outline, extent, (uintptr_t)base,
                  (struct copying){(char *)packed, length, false});
}
