#include "host/adapters/coll/datatypes.h"

#include "host/adapters/ompi/layouts.h"

static datatype entry(const void *array, uint32_t index)
{
    return (datatype)((ompi_datatype_t *const *)array)[index];
}

static struct shape shape(datatype handle)
{
    const opal_datatype_t *type = &type_of(handle)->super;
    return (struct shape){type->size, type->ub - type->lb, type->true_lb,
                          type->flags & OPAL_DATATYPE_FLAG_CONTIGUOUS};
}

static weir_layout *layout(datatype type)
{
    return layout_of(type_of(type));
}

static void hold(datatype type)
{
    OBJ_RETAIN(type_of(type));
}

static void release(datatype handle)
{
    ompi_datatype_t *type = type_of(handle);
    OBJ_RELEASE(type);
}

static void pack(const struct block *block, void *packed)
{
    data_pack(&(struct data){block->buffer, block->count, type_of(block->type)}, packed);
}

static void unpack(const struct block *block, void *packed)
{
    data_unpack(&(struct data){block->buffer, block->count, type_of(block->type)}, packed,
                block_length(block));
}

const struct datatypes open_mpi_datatypes = {entry, shape, layout, hold, release, pack, unpack};
