#include "host/adapters/common/window_pieces.h"

#include <inttypes.h>
#include <stdlib.h>

#include "host/adapters/common/log.h"
#include "host/base/base.h"

/* A piece goes on to the end of its last element, which may take a block for each byte. */
enum { BLOCKS = 4096, LARGEST_ELEMENT = 32 };

struct walk {
    struct block_list *list;
    struct extent rest; /* of the current block */
    size_t count;
    struct weir_layout_item items[BLOCKS + LARGEST_ELEMENT];
};

static int reported(int status)
{
    if (status)
        plugin_log(WEIR_LOG_ERROR, "in a window: %s", weir_last_error());
    return status;
}

/* No piece may start if a later one would be refused. */
static int check_range(weir_window *window, const struct weir_transfer *whole,
                       struct block_list *target)
{
    struct weir_window_part part = {.size = sizeof part};
    const int status = weir_window_query(window, whole->rank, &part);
    if (status)
        return reported(status);
    const __int128 start = (__int128)whole->offset * part.unit;
    target->rewind(target);
    for (size_t left = whole->length; left;) {
        const struct extent block = target->next(target);
        const size_t length = smaller(block.length, left);
        if (start + block.displacement < 0 || start + block.displacement + length > part.length) {
            plugin_log(WEIR_LOG_ERROR,
                       "in a window: %zu bytes at offset %" PRIu64 ", by their datatype, do not "
                       "lie within the %zu bytes of rank %u",
                       whole->length, whole->offset, part.length, whole->rank);
            return WEIR_ERANGE;
        }
        left -= length;
    }
    return WEIR_OK;
}

static void take(struct walk *walk, size_t length)
{
    struct weir_layout_item *last = walk->count ? &walk->items[walk->count - 1] : NULL;
    if (last && last->displacement + (int64_t)last->length == walk->rest.displacement)
        last->length += length;
    else
        walk->items[walk->count++] = (struct weir_layout_item){
            sizeof *last, .displacement = walk->rest.displacement, .count = 1, .length = length};
    walk->rest.displacement += (int64_t)length;
    walk->rest.length -= length;
}

/* Lists the same bytes of all sides, until one has its share of blocks. Returns how many. */
static size_t list_piece(struct walk *walks, size_t left, size_t element)
{
    size_t length = 0;
    for (bool full = false; length < left && (!full || length % element);) {
        size_t step = full ? element - length % element : left - length;
        for (struct walk *walk = walks; walk < walks + SIDES; walk++) {
            while (walk->list && !walk->rest.length)
                walk->rest = walk->list->next(walk->list);
            if (walk->list)
                step = smaller(step, walk->rest.length);
        }
        for (struct walk *walk = walks; walk < walks + SIDES; walk++) {
            if (walk->list)
                take(walk, step);
            full |= walk->count >= BLOCKS;
        }
        length += step;
    }
    return length;
}

static int start_piece(weir_window *window, struct weir_transfer piece, struct walk *walks)
{
    weir_layout **layouts[SIDES] = {&piece.target_layout, &piece.origin_layout,
                                    &piece.result_layout};
    int status = WEIR_OK;
    for (enum access_side side = 0; side < SIDES && !status; side++)
        if (walks[side].list)
            status = weir_layout_create(walks[side].items, walks[side].count, 0, layouts[side]);
    status = reported(status ? status : weir_window_access(window, &piece));
    for (enum access_side side = 0; side < SIDES; side++) {
        weir_layout_free(*layouts[side]);
        walks[side].count = 0;
    }
    return status;
}

int access_in_pieces(weir_window *window, const struct weir_transfer *whole, struct pieces *pieces)
{
    ASSERT(pieces->element && pieces->element <= LARGEST_ELEMENT);
    int status = pieces->dynamic ? WEIR_OK : check_range(window, whole, pieces->sides[SIDE_TARGET]);
    if (status)
        return status;
    struct walk *walks = calloc(SIDES, sizeof *walks);
    if (!walks) {
        plugin_log(WEIR_LOG_ERROR, "out of memory for an access's datatypes; let some complete");
        return WEIR_ENOMEM;
    }
    for (enum access_side side = 0; side < SIDES; side++)
        if ((walks[side].list = pieces->sides[side]))
            walks[side].list->rewind(walks[side].list);
    struct weir_transfer piece = *whole;
    for (size_t left = whole->length; left && !status; left -= piece.length) {
        piece.length = list_piece(walks, left, pieces->element);
        status = start_piece(window, piece, walks);
        pieces->started += !status;
    }
    free(walks);
    return status;
}
