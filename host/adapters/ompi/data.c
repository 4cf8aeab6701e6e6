#include "host/adapters/ompi/data.h"

static void convert(const struct data *data, void *packed, size_t length, bool packs)
{
    opal_convertor_t convertor;
    struct iovec piece = {packed, length};
    uint32_t pieces = 1;
    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    if (packs) {
        opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &data->type->super,
                                                 data->count, data->buffer, 0, &convertor);
        opal_convertor_pack(&convertor, &piece, &pieces, &length);
    } else {
        opal_convertor_copy_and_prepare_for_recv(ompi_mpi_local_convertor, &data->type->super,
                                                 data->count, data->buffer, 0, &convertor);
        opal_convertor_unpack(&convertor, &piece, &pieces, &length);
    }
    OBJ_DESTRUCT(&convertor);
}

void data_pack(const struct data *data, void *packed)
{
    if (data_length(data))
        convert(data, packed, data_length(data), true);
}

void data_unpack(const struct data *data, void *packed, size_t length)
{
    convert(data, packed, length, false);
}
