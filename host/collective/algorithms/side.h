/* The input or the output of a collective, as a builder sees it. */
#ifndef WEIR_COLLECTIVE_ALGORITHMS_SIDE_H
#define WEIR_COLLECTIVE_ALGORITHMS_SIDE_H

#include "engine/schedule.h"

/* Contiguous blocks behind one key. Those that have layouts have been packed. */
struct side {
    uint32_t key;   /* an enum schedule_key */
    uint32_t count; /* as weir_coll.h lists by kind; zero where this rank has none */
    uint64_t length;
    /* Both by block, or both NULL: then each has `length`, and they lie end to end from zero. */
    const uint64_t *lengths, *offsets;
};

static inline uint64_t side_length(const struct side *side, uint32_t block)
{
    return side->lengths ? side->lengths[block] : side->length;
}

static inline struct schedule_place side_place(const struct side *side, uint32_t block)
{
    return (struct schedule_place){
        .offset = side->offsets ? side->offsets[block] : block * side->length, .key = side->key};
}

#endif
