#include "host/adapters/collective/stage.h"

#include <stdlib.h>

struct stage {
    const struct datatypes *datatypes;
    char *bytes; /* the blocks, end to end */
    size_t *lengths;
    uint32_t count;
    uint8_t pair_value;
    bool read, written;
    _Alignas(max_align_t) char few_bytes[64];
    struct block blocks[];
};

struct stage *stage_open(const struct side *side, const struct datatypes *datatypes,
                         struct weir_blocks *blocks)
{
    struct stage *stage =
        malloc(sizeof *stage + side->blocks * (sizeof(struct block) + sizeof(size_t)));
    if (!stage)
        return NULL;
    *stage = (struct stage){.datatypes = datatypes,
                            .lengths = (size_t *)&stage->blocks[side->blocks],
                            .count = side->blocks,
                            .pair_value = side->pair_value,
                            .read = side->read,
                            .written = side->written};
    size_t total = 0;
    struct walk walk = walk_begin(side, datatypes);
    for (uint32_t i = 0; i < side->blocks; i++) {
        struct block *block = &stage->blocks[i];
        *block = walk_step(&walk);
        stage->lengths[i] =
            side->pair_value ? block->count * (size_t)block->shape.extent : block_length(block);
        total += stage->lengths[i];
        if (side_lacks(side, i) || !stage->lengths[i])
            block->count = 0;
        if (block->count && !side->pair_value)
            datatypes->hold(block->type);
    }
    stage->bytes = total <= sizeof stage->few_bytes ? stage->few_bytes : calloc(total, 1);
    if (!stage->bytes) {
        stage_close(stage);
        return NULL;
    }
    *blocks = side_is_irregular(side)
                  ? (struct weir_blocks){stage->bytes, .lengths = stage->lengths}
                  : (struct weir_blocks){stage->bytes, .length = total / larger(side->blocks, 1)};
    return stage;
}

static struct pairs pairs_of(const struct stage *stage, const struct block *block)
{
    return (struct pairs){block->count, (size_t)block->shape.extent, stage->pair_value};
}

void stage_fill(const struct stage *stage)
{
    if (!stage || !stage->read)
        return;
    char *copy = stage->bytes;
    for (uint32_t i = 0; i < stage->count; copy += stage->lengths[i++]) {
        const struct block *block = &stage->blocks[i];
        if (stage->pair_value)
            pairs_copy(pairs_of(stage, block), copy, block->buffer);
        else if (block->count)
            stage->datatypes->pack(block, copy);
    }
}

void stage_drain(const struct stage *stage)
{
    if (!stage || !stage->written)
        return;
    char *copy = stage->bytes;
    for (uint32_t i = 0; i < stage->count; copy += stage->lengths[i++]) {
        const struct block *block = &stage->blocks[i];
        if (stage->pair_value)
            pairs_copy(pairs_of(stage, block), block->buffer, copy);
        else if (block->count)
            stage->datatypes->unpack(block, copy);
    }
}

void stage_close(struct stage *stage)
{
    if (!stage)
        return;
    for (uint32_t i = 0; i < stage->count && !stage->pair_value; i++)
        if (stage->blocks[i].count)
            stage->datatypes->release(stage->blocks[i].type);
    if (stage->bytes != stage->few_bytes)
        free(stage->bytes);
    free(stage);
}
