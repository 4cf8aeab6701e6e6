#include "host/adapters/layer/cursor.h"

#include <stdlib.h>
#include <string.h>

#include "host/base/base.h"
#include "host/base/copy.h"

/* One turn of a loop, or one element. */
struct frame {
    const struct weir_layout_item *item, *end;
    uint64_t turn; /* of `item` */
    int64_t start;
};

struct position {
    size_t offset;      /* in the message */
    struct extent rest; /* of the current block */
    struct frame *frames;
    size_t depth;
};

struct cursor {
    struct block_list list;
    const struct outline *outline;
    int64_t extent;
    uintptr_t base; /* a number, since it may be MPI_BOTTOM */
    struct position now;
    struct position mark; /* of the last piece, which is packed again if its transport was full */
    struct frame frames[];
};

static void rewind_cursor(struct block_list *list)
{
    struct cursor *cursor = CONTAINER_OF(list, struct cursor, list);
    const struct outline *outline = cursor->outline;
    cursor->now = (struct position){.frames = cursor->frames};
    cursor->frames[0] = (struct frame){outline->items, outline->items + outline->count, 0, 0};
}

static inline struct extent next_block(struct block_list *list)
{
    struct cursor *cursor = CONTAINER_OF(list, struct cursor, list);
    for (;;) {
        struct frame *frame = &cursor->frames[cursor->now.depth];
        if (frame->item == frame->end && cursor->now.depth) {
            cursor->now.depth--;
            continue;
        }
        if (frame->item == frame->end) {
            frame->item = cursor->outline->items;
            frame->start += cursor->extent;
        }
        const struct weir_layout_item *item = frame->item;
        const int64_t place =
            frame->start + item->displacement + (int64_t)frame->turn * item->stride;
        if (++frame->turn == item->count) {
            frame->turn = 0;
            frame->item += 1 + (size_t)item->items;
        }
        if (!item->items)
            return (struct extent){place, item->length};
        ASSERT(cursor->now.depth < cursor->outline->depth);
        cursor->frames[++cursor->now.depth] =
            (struct frame){item + 1, item + 1 + item->items, 0, place};
    }
}

static void copy_position(struct position *to, const struct position *from)
{
    *to = (struct position){from->offset, from->rest, to->frames, from->depth};
    memcpy(to->frames, from->frames, (from->depth + 1) * sizeof *to->frames);
}

struct cursor *cursor_new(const struct outline *outline, int64_t extent, void *base)
{
    ASSERT(outline->count);
    const size_t frames = outline->depth + 1;
    struct cursor *cursor = malloc(sizeof *cursor + 2 * frames * sizeof *cursor->frames);
    if (!cursor)
        return NULL;
    *cursor = (struct cursor){{rewind_cursor, next_block},
                              outline,
                              extent,
                              (uintptr_t)base,
                              .mark = {.frames = cursor->frames + frames}};
    rewind_cursor(&cursor->list);
    copy_position(&cursor->mark, &cursor->now);
    return cursor;
}

struct block_list *cursor_blocks(struct cursor *cursor)
{
    return &cursor->list;
}

enum action { SKIP, PACK, UNPACK };

static inline void advance(struct cursor *cursor, enum action action, char *packed, size_t length)
{
    struct extent rest = cursor->now.rest;
    for (size_t done = 0, part; done < length; done += part) {
        if (!rest.length)
            rest = next_block(&cursor->list);
        part = smaller(rest.length, length - done);
        char *place = (char *)(cursor->base + (uintptr_t)rest.displacement);
        if (action == PACK)
            copy_bytes(packed + done, place, part);
        else if (action == UNPACK)
            copy_bytes(place, packed + done, part);
        rest = (struct extent){rest.displacement + (int64_t)part, rest.length - part};
    }
    cursor->now.rest = rest;
    cursor->now.offset += length;
}

static void seek(struct cursor *cursor, size_t offset)
{
    if (offset < cursor->now.offset && offset >= cursor->mark.offset)
        copy_position(&cursor->now, &cursor->mark);
    else if (offset < cursor->now.offset)
        rewind_cursor(&cursor->list);
    advance(cursor, SKIP, NULL, offset - cursor->now.offset);
}

FLAT static void pack_piece(void *base, size_t offset, void *packed, size_t length)
{
    struct cursor *cursor = base;
    seek(cursor, offset);
    copy_position(&cursor->mark, &cursor->now);
    advance(cursor, PACK, packed, length);
}

FLAT static void unpack_piece(void *base, size_t offset, const void *packed, size_t length)
{
    seek(base, offset);
    advance(base, UNPACK, (char *)packed, length);
}

struct weir_buffer cursor_buffer(struct cursor *cursor)
{
    return (struct weir_buffer){sizeof(struct weir_buffer), cursor, NULL, pack_piece, unpack_piece};
}
