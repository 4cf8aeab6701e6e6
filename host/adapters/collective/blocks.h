/* From a side to Weir's blocks: contiguous, by layouts, or else through a stage. */
#ifndef WEIR_MPI_COLLECTIVE_BLOCKS_H
#define WEIR_MPI_COLLECTIVE_BLOCKS_H

#include "host/adapters/collective/stage.h"

enum { FEW_BLOCKS = 32 };

/* The arrays of one side. They must last until Weir has been called. */
struct block_arrays {
    void *allocated; /* for free(), and NULL at first */
    size_t lengths[FEW_BLOCKS];
    int64_t displacements[FEW_BLOCKS];
    weir_layout *layouts[FEW_BLOCKS];
};

/* It may set `*stage`. Returns false if memory has run out. */
bool blocks_describe(const struct side *side, const struct datatypes *datatypes,
                     struct weir_blocks *blocks, struct block_arrays *arrays, struct stage **stage);

#endif
