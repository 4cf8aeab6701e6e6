/* The input or the output of a collective, as MPI gives it. */
#ifndef WEIR_MPI_COLLECTIVE_SIDE_H
#define WEIR_MPI_COLLECTIVE_SIDE_H

#include "host/adapters/collective/datatypes.h"

/* It has no blocks where this rank's arguments mean nothing. */
struct side {
    const void *buffer;
    datatype type;
    int64_t count;
    uint32_t blocks;
    /* Each of these that is not NULL has an entry for each block. */
    const void *counts;       /* of int, or with `wide_counts` of int64_t */
    const int *displacements; /* in extents, or with `types` in bytes; else blocks lie end to end */
    const ptrdiff_t *wide_displacements; /* likewise */
    const void *types;
    const uint32_t *neighbours;
    bool wide_counts;
    bool crossed; /* the blocks of a neighbour that is on both sides change places */
    bool read, written;
    /*
     * Not zero for pairs with padding: the bytes of the value. Weir reduces whole C structs, but
     * the padding is the program's, and that of the last pair may not exist.
     */
    uint8_t pair_value;
};

/* Whether Weir needs a length and a place for each block. */
static inline bool side_is_irregular(const struct side *side)
{
    return side->counts || side->crossed;
}

static inline int64_t side_count(const struct side *side, uint32_t block)
{
    if (!side->counts)
        return side->count;
    return side->wide_counts ? ((const int64_t *)side->counts)[block]
                             : ((const int *)side->counts)[block];
}

/* Its arguments mean nothing. */
static inline bool side_lacks(const struct side *side, uint32_t block)
{
    return side->neighbours && side->neighbours[block] == WEIR_NO_RANK;
}

/* Over the blocks of a side, in their order. */
struct walk {
    const struct side *side;
    const struct datatypes *datatypes;
    struct shape shape;
    uint32_t next;
    ptrdiff_t end; /* of the last block */
};

static inline struct walk walk_begin(const struct side *side, const struct datatypes *datatypes)
{
    return (struct walk){side, datatypes,
                         side->types ? (struct shape){0} : datatypes->shape(side->type), 0, 0};
}

/* The type of a block whose count is zero means nothing. */
static inline struct block walk_step(struct walk *walk)
{
    const struct side *side = walk->side;
    uint32_t i = walk->next++;
    if (side->crossed && side->neighbours[i] == side->neighbours[i ^ 1])
        i ^= 1;
    const int64_t count = side_count(side, i);
    if (!count || (side->counts && side_lacks(side, i)))
        return (struct block){.buffer = (void *)side->buffer};
    const datatype type = side->types ? walk->datatypes->entry(side->types, i) : side->type;
    const struct shape shape = side->types ? walk->datatypes->shape(type) : walk->shape;
    ptrdiff_t offset = side->counts ? walk->end : (ptrdiff_t)i * count * shape.extent;
    if (side->wide_displacements)
        offset = side->wide_displacements[i] * (side->types ? 1 : shape.extent);
    else if (side->displacements)
        offset = side->displacements[i] * (side->types ? 1 : shape.extent);
    walk->end = offset + count * shape.extent;
    return (struct block){(void *)((uintptr_t)side->buffer + (uintptr_t)offset), (size_t)count,
                          type, shape};
}

#endif
