/* A program's typed buffer, as Weir takes it. */
#ifndef WEIR_OMPI_DATA_H
#define WEIR_OMPI_DATA_H

#include "host/adapters/ompi/pml.h"

struct data {
    void *buffer;
    size_t count;
    ompi_datatype_t *type;
};

static inline size_t data_length(const struct data *data)
{
    return data->count * data->type->super.size;
}

static inline bool data_is_contiguous(const struct data *data)
{
    const unsigned flags = data->type->super.flags;
    return LIKELY(flags & OPAL_DATATYPE_FLAG_CONTIGUOUS &&
                  (flags & OPAL_DATATYPE_FLAG_NO_GAPS || data->count == 1)) ||
           data_length(data) == 0;
}

/* Of contiguous data. The buffer may be MPI_BOTTOM. */
static inline void *data_start(const struct data *data)
{
    return (void *)((uintptr_t)data->buffer + (uintptr_t)data->type->super.true_lb);
}

/* The state of the callbacks that serve a type without a layout. It holds the type. */
struct cursor;

/*
 * For WEIR_DESCRIBED. `*result` is NULL, or else must be closed when the operation is over. Returns
 * an error code, and prints its cause.
 */
int data_describe(const struct data *data, struct weir_buffer *description, struct cursor **result);
void cursor_close(struct cursor *cursor);

void data_pack(const struct data *data, void *packed);
/* `length` may fall short of the data's. */
void data_unpack(const struct data *data, void *packed, size_t length);

#endif
