#include "host/adapters/collective/blocks.h"

#include <stdlib.h>

/* Returns false if the block has gaps and no layout. */
static bool locate(const struct block *block, const struct datatypes *datatypes, void **start,
                   weir_layout **layout)
{
    const struct shape *shape = &block->shape;
    const bool contiguous =
        !block_length(block) ||
        (shape->contiguous && (block->count == 1 || shape->extent == (ptrdiff_t)shape->size));
    const ptrdiff_t shift = contiguous ? shape->true_lower_bound : 0;
    *start = (void *)((uintptr_t)block->buffer + (uintptr_t)shift);
    *layout = contiguous ? NULL : datatypes->layout(block->type);
    return contiguous || *layout;
}

static bool describe_regular(const struct side *side, const struct datatypes *datatypes,
                             struct weir_blocks *blocks)
{
    const struct block first = {(void *)side->buffer, (size_t)side->count, side->type,
                                datatypes->shape(side->type)};
    blocks->length = block_length(&first);
    blocks->stride = blocks->length ? side->count * first.shape.extent : 0;
    /* Weir has no way to say that all blocks lie in one place. */
    const bool coincide = side->blocks > 1 && blocks->length && !blocks->stride;
    return !coincide && locate(&first, datatypes, &blocks->base, &blocks->layout);
}

static bool describe_irregular(const struct side *side, const struct datatypes *datatypes,
                               struct weir_blocks *blocks, struct block_arrays *arrays)
{
    size_t *lengths = arrays->lengths;
    int64_t *displacements = arrays->displacements;
    weir_layout **layouts = arrays->layouts;
    if (arrays->allocated) {
        lengths = arrays->allocated;
        displacements = (int64_t *)(lengths + side->blocks);
        layouts = (weir_layout **)(displacements + side->blocks);
    }
    *blocks = (struct weir_blocks){(void *)side->buffer, .lengths = lengths,
                                   .displacements = displacements};
    struct walk walk = walk_begin(side, datatypes);
    for (uint32_t i = 0; i < side->blocks; i++) {
        const struct block block = walk_step(&walk);
        void *start;
        if (!locate(&block, datatypes, &start, &layouts[i]))
            return false;
        lengths[i] = block_length(&block);
        displacements[i] = (int64_t)((uintptr_t)start - (uintptr_t)side->buffer);
        if (layouts[i])
            blocks->layouts = layouts;
    }
    return true;
}

bool blocks_describe(const struct side *side, const struct datatypes *datatypes,
                     struct weir_blocks *blocks, struct block_arrays *arrays, struct stage **stage)
{
    if (!side->blocks)
        return true;
    if (!side->pair_value && side_is_irregular(side)) {
        const size_t each = sizeof(size_t) + sizeof(int64_t) + sizeof(void *);
        if (side->blocks > FEW_BLOCKS && !(arrays->allocated = malloc(side->blocks * each)))
            return false;
        if (describe_irregular(side, datatypes, blocks, arrays))
            return true;
    } else if (!side->pair_value && describe_regular(side, datatypes, blocks)) {
        return true;
    }
    *stage = stage_open(side, datatypes, blocks);
    return *stage;
}
