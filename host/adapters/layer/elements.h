/* From MPI's predefined types and operations to Weir's. */
#ifndef WEIR_LAYER_ELEMENTS_H
#define WEIR_LAYER_ELEMENTS_H

#include <weir_coll.h>

#include "host/adapters/layer/abi.h"

/* All zero if Weir lacks the type. */
struct element {
    uint8_t type;        /* an enum weir_type or weir_pair_type */
    uint8_t pair_value;  /* of a pair with padding: the bytes of its value */
    uint32_t reductions; /* a bit for each of Weir's operations that it computes as MPI would */
};

struct element element_of(MPI_Datatype type, int combiner, size_t size);

/* Zero, which no element has a bit for, if Weir lacks it. */
static inline uint8_t operation_of(MPI_Op op)
{
    /* The most common come first. */
    return op == MPI_SUM       ? WEIR_SUM
           : op == MPI_MAX     ? WEIR_MAX
           : op == MPI_MIN     ? WEIR_MIN
           : op == MPI_REPLACE ? WEIR_REPLACE
           : op == MPI_NO_OP   ? WEIR_FETCH
           : op == MPI_LOR     ? WEIR_LOGICAL_OR
           : op == MPI_LAND    ? WEIR_LOGICAL_AND
           : op == MPI_MAXLOC  ? WEIR_MAX_LOCATION
           : op == MPI_MINLOC  ? WEIR_MIN_LOCATION
           : op == MPI_BOR     ? WEIR_BIT_OR
           : op == MPI_BAND    ? WEIR_BIT_AND
           : op == MPI_PROD    ? WEIR_PRODUCT
           : op == MPI_LXOR    ? WEIR_LOGICAL_XOR
           : op == MPI_BXOR    ? WEIR_BIT_XOR
                               : 0;
}

#endif
