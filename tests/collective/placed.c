#include "tests/collective/placed.h"

#include <stdlib.h>
#include <string.h>

#include "tests/conformance/job.h"

enum { MARGIN = 64 };

static bool has_many_blocks(uint32_t kind, enum direction direction)
{
    if (kind == WEIR_ALLTOALL || kind == WEIR_NEIGHBOR_ALLTOALL)
        return true;
    return direction == INPUT
               ? kind == WEIR_SCATTER || kind == WEIR_REDUCE_SCATTER
               : kind == WEIR_GATHER || kind == WEIR_ALLGATHER || kind == WEIR_NEIGHBOR_ALLGATHER;
}

static size_t reach_of(const struct placed *placed, uint32_t block, size_t offset)
{
    return offset + (placed->layouts[block] ? offset / placed->unit * placed->gap : 0);
}

static void draw_layout(uint64_t *random, struct placed *placed, const struct example *example)
{
    placed->unit = example->element * (1 + random_below(random, 1 + example->block / 16));
    placed->gap = random_below(random, 4) * 5;
    const struct weir_layout_item item = {.size = sizeof item, .count = 1, .length = placed->unit};
    CHECK_OK(weir_layout_create(&item, 1, (int64_t)(placed->unit + placed->gap), &placed->layout));
}

/* Returns the bytes from the lowest block to the end of the highest. */
static size_t place_evenly(uint64_t *random, struct placed *placed, bool is_dense)
{
    for (uint32_t i = 0; i < placed->count; i++)
        placed->layouts[i] = placed->layout;
    const size_t step = reach_of(placed, 0, placed->lengths[0]) + (is_dense ? 0 : 3);
    const bool backwards = !is_dense && !random_below(random, 3);
    for (uint32_t i = 0; i < placed->count; i++)
        placed->displacements[i] = (int64_t)(step * i) * (backwards ? -1 : 1);
    placed->blocks.length = placed->lengths[0];
    placed->blocks.stride = is_dense ? 0 : (int64_t)step * (backwards ? -1 : 1);
    placed->blocks.layout = placed->layout;
    return step * placed->count;
}

static size_t place_unevenly(uint64_t *random, struct placed *placed, bool is_dense)
{
    const uint32_t first = is_dense ? 0 : (uint32_t)random_below(random, placed->count);
    size_t end = 0;
    for (uint32_t turn = 0; turn < placed->count; turn++) {
        const uint32_t i = (first + turn) % placed->count;
        placed->layouts[i] = random_below(random, 3) ? placed->layout : NULL;
        placed->displacements[i] = (int64_t)end;
        end += reach_of(placed, i, placed->lengths[i]) + (is_dense ? 0 : random_below(random, 9));
    }
    placed->blocks.lengths = placed->lengths;
    placed->blocks.displacements = is_dense ? NULL : placed->displacements;
    placed->blocks.layouts = placed->layout ? placed->layouts : NULL;
    return end;
}

struct placed placed_draw(uint64_t *random, const struct example *example, uint32_t rank,
                          enum direction direction)
{
    const uint32_t count = example_blocks(example, rank, direction);
    struct placed placed = {.count = count,
                            .lengths = allocate(count + 1, sizeof(size_t)),
                            .displacements = allocate(count + 1, sizeof(int64_t)),
                            .layouts = allocate(count + 1, sizeof(void *))};
    for (uint32_t i = 0; i < count; i++)
        placed.lengths[i] = example_length(example, rank, direction, i);
    const bool uneven = example->varying && has_many_blocks(example->kind, direction);
    /* There the result may run on from the first block into the next. */
    const bool runs_on = uneven && example->kind == WEIR_REDUCE_SCATTER && example->in_place;
    const bool is_dense = runs_on || random_below(random, 2);
    if (!is_dense && random_below(random, 2))
        draw_layout(random, &placed, example);
    const size_t span = !count   ? 0
                        : uneven ? place_unevenly(random, &placed, is_dense)
                                 : place_evenly(random, &placed, is_dense);
    placed.bytes = MARGIN + span + MARGIN;
    placed.arena = memset(allocate(placed.bytes, 1), BLANK, placed.bytes);
    placed.blocks.base =
        placed.arena + MARGIN - (placed.blocks.stride < 0 ? placed.displacements[count - 1] : 0);
    return placed;
}

void placed_free(struct placed *placed)
{
    weir_layout_free(placed->layout);
    free(placed->lengths);
    free(placed->displacements);
    free((void *)placed->layouts);
    free(placed->arena);
}

/* The bytes that lie together from this offset on, but no more than `*length`. */
static uint8_t *piece_at(const struct placed *placed, uint32_t block, size_t offset, size_t *length)
{
    if (placed->layouts[block])
        *length = smaller(*length, placed->unit);
    return (uint8_t *)placed->blocks.base + placed->displacements[block] +
           reach_of(placed, block, offset);
}

void placed_write(struct placed *placed, uint32_t block, const uint8_t *bytes, size_t length)
{
    for (size_t done = 0, piece; (piece = length - done); done += piece) {
        uint8_t *to = piece_at(placed, block, done, &piece);
        if (bytes)
            memcpy(to, bytes + done, piece);
        else
            memset(to, BLANK, piece);
    }
}

void placed_read(const struct placed *placed, uint32_t block, uint8_t *bytes, size_t length)
{
    for (size_t done = 0, piece; (piece = length - done); done += piece) {
        const uint8_t *from = piece_at(placed, block, done, &piece);
        memcpy(bytes + done, from, piece);
    }
}

bool placed_wipe(struct placed *placed)
{
    for (uint32_t i = 0; i < placed->count; i++)
        placed_write(placed, i, NULL, placed->lengths[i]);
    return placed->arena[0] == BLANK &&
           memcmp(placed->arena, placed->arena + 1, placed->bytes - 1) == 0;
}
