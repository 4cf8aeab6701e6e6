/* What the layer knows of each datatype that it has met. */
#ifndef WEIR_LAYER_TYPES_H
#define WEIR_LAYER_TYPES_H

#include "host/adapters/layer/elements.h"
#include "host/adapters/layer/layer.h"
#include "host/adapters/layer/outline.h"

struct type {
    MPI_Datatype handle;
    struct type *next;
    size_t size;
    /* The most elements that lie in one block, which begins at `start`. */
    uint64_t contiguous_count;
    int64_t start, extent;
    size_t references;
    bool predefined;
    bool is_displaced;      /* so it may be used with MPI_BOTTOM */
    struct element element; /* the one predefined type that it is made of */
    size_t element_size;    /* zero if there are several */
    weir_layout *layout;    /* NULL if none is needed, or it would pass Weir's limits */
    struct outline outline;
};

enum { HANDLE_BITS = 12 };

extern __attribute__((visibility("hidden"))) struct type *type_buckets[1 << HANDLE_BITS];

static inline size_t handle_bucket(mpi_handle handle)
{
    return (uint32_t)handle * UINT32_C(2654435761) >> (32 - HANDLE_BITS);
}

/* Not inside the gate. */
bool types_start(void);

static inline struct type *type_known(MPI_Datatype handle)
{
    struct type *type = type_buckets[handle_bucket(handle)];
    while (type && UNLIKELY(type->handle != handle))
        type = type->next;
    return type;
}

/* Leaves the gate for a while. FORWARD if the type is not valid, or not committed. */
int type_learn(MPI_Datatype handle);

/* The type lasts as long as the program holds its handle, or somebody a reference. */
static inline int type_find(MPI_Datatype handle, struct type **type)
{
    if (LIKELY(*type = type_known(handle)))
        return MPI_SUCCESS;
    const int code = type_learn(handle);
    *type = type_known(handle);
    return code;
}

/* Both accept NULL. */
static inline struct type *type_hold(struct type *type)
{
    if (type)
        type->references++;
    return type;
}

void type_release(struct type *type);

#endif
