/* A buffer, a count and a datatype. */
#ifndef WEIR_LAYER_DATA_H
#define WEIR_LAYER_DATA_H

#include <string.h>

#include "host/adapters/layer/types.h"

struct data {
    void *start;
    size_t length;
    struct type *type; /* NULL if the bytes are contiguous */
};

/* Every buffer of the program's passes here, so this is the place to tell a device's. */
static inline int data_of(struct data *data, const void *buffer, MPI_Count count, struct type *type)
{
    if (LIKELY((uint64_t)count <= type->contiguous_count)) {
        *data = (struct data){(void *)((uintptr_t)buffer + (uintptr_t)type->start),
                              (size_t)count * type->size, NULL};
        return LIKELY(data->start || !data->length) ? MPI_SUCCESS : FORWARD;
    }
    *data = (struct data){(void *)buffer, 0, type};
    const bool overflows = __builtin_mul_overflow(count, type->size, &data->length);
    return count < 0 || overflows || (!buffer && !type->is_displaced) ? FORWARD : MPI_SUCCESS;
}

/* It may leave the gate for a while. */
static inline int data_bind(struct data *data, const void *buffer, MPI_Count count,
                            MPI_Datatype handle)
{
    struct type *type;
    const int code = type_find(handle, &type);
    if (LIKELY(!code))
        return data_of(data, buffer, count, type);
    /* Some libraries do not look at the type of an empty message, and would then send it. */
    *data = (struct data){0};
    return count == 0 && code == FORWARD ? MPI_SUCCESS : code;
}

static inline void data_pack(const struct data *data, void *packed)
{
    if (data->type)
        outline_pack(&data->type->outline, data->type->extent, data->start, packed, data->length);
    else if (data->length)
        memcpy(packed, data->start, data->length);
}

static inline void data_unpack(const struct data *data, const void *packed, size_t length)
{
    if (data->type)
        outline_unpack(&data->type->outline, data->type->extent, data->start, packed, length);
    else if (length)
        memcpy(data->start, packed, length);
}

static inline struct weir_buffer data_description(const struct data *data)
{
    return (struct weir_buffer){sizeof(struct weir_buffer), data->start,
                                .layout = data->type->layout};
}

#endif
