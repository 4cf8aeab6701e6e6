/* What an adapter tells of its library's datatypes. */
#ifndef WEIR_MPI_COLLECTIVE_DATATYPES_H
#define WEIR_MPI_COLLECTIVE_DATATYPES_H

#include <stdbool.h>
#include <weir_coll.h>

#include "host/base/base.h"

typedef uintptr_t datatype; /* an MPI_Datatype, be that a pointer or an integer */

struct shape {
    size_t size;
    ptrdiff_t extent, true_lower_bound;
    bool contiguous; /* one element is */
};

/* So many elements. `buffer` may be MPI_BOTTOM, which must be zero. */
struct block {
    void *buffer;
    size_t count;
    datatype type;
    struct shape shape;
};

struct datatypes {
    datatype (*entry)(const void *array, uint32_t index);
    struct shape (*shape)(datatype type);
    weir_layout *(*layout)(datatype type); /* NULL if it has none */
    /* Between these two, the type outlives MPI_Type_free(). */
    void (*hold)(datatype type);
    void (*release)(datatype type);
    void (*pack)(const struct block *block, void *packed);
    void (*unpack)(const struct block *block, void *packed);
};

static inline size_t block_length(const struct block *block)
{
    return block->count * block->shape.size;
}

#endif
