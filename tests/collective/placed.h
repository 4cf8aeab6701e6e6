/* One side of an example, laid out in memory in a way that each rank draws by itself. */
#ifndef WEIR_TESTS_COLLECTIVE_PLACED_H
#define WEIR_TESTS_COLLECTIVE_PLACED_H

#include "tests/collective/example.h"

enum { BLANK = 0xa5 };

struct placed {
    struct weir_blocks blocks;
    uint32_t count;
    size_t *lengths;
    int64_t *displacements;
    weir_layout **layouts, *layout;
    size_t unit, gap; /* of that layout */
    uint8_t *arena;   /* the blocks, with gaps between and around them */
    size_t bytes;
};

/* It starts blank. */
struct placed placed_draw(uint64_t *random, const struct example *example, uint32_t rank,
                          enum direction direction);
void placed_free(struct placed *placed);

/* The first `length` bytes from the start of a block. */
void placed_write(struct placed *placed, uint32_t block, const uint8_t *bytes, size_t length);
void placed_read(const struct placed *placed, uint32_t block, uint8_t *bytes, size_t length);

/* Blanks the blocks, and returns whether all else was still blank. */
bool placed_wipe(struct placed *placed);

#endif
