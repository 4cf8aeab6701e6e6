/* From a datatype to its blocks, by what MPI_Type_get_contents() tells. Not inside the gate. */
#ifndef WEIR_LAYER_FLATTEN_H
#define WEIR_LAYER_FLATTEN_H

#include "host/adapters/layer/abi.h"
#include "host/adapters/layer/outline.h"

struct flat {
    struct outline outline; /* the caller frees it. Its size is wrong if a combiner was unknown */
    MPI_Count size, extent;
    bool predefined;
    /* The one predefined type that it is made of; all zero if there are several. */
    MPI_Datatype basic;
    int basic_combiner;
    MPI_Count basic_size;
};

struct flat flatten(MPI_Datatype type);

#endif
