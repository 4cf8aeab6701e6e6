/*
 * An access whose datatypes are too complex for layouts goes as several, each with layouts that
 * list a few thousand blocks. No data is copied, so the epochs complete it like any other.
 */
#ifndef WEIR_PLUGIN_WINDOW_PIECES_H
#define WEIR_PLUGIN_WINDOW_PIECES_H

#include <stdbool.h>
#include <weir_rma.h>

enum access_side { SIDE_TARGET, SIDE_ORIGIN, SIDE_RESULT, SIDES };

struct extent {
    int64_t displacement; /* from the side's start */
    size_t length;
};

/* Lists one side's blocks, in the order of the data. They cover at least the access's length. */
struct block_list {
    void (*rewind)(struct block_list *list);
    struct extent (*next)(struct block_list *list);
};

struct pieces {
    struct block_list *sides[SIDES]; /* NULL for one that the access lacks */
    size_t element;                  /* no piece splits one; at most 32 bytes */
    bool dynamic;                    /* the window is, so that its bounds are not known here */
    size_t started;                  /* each completes by itself, if the access has WEIR_REQUEST */
};

/* `whole` has no layouts, and is not empty. Returns one of Weir's codes, and prints its cause. */
int access_in_pieces(weir_window *window, const struct weir_transfer *whole, struct pieces *pieces);

#endif
