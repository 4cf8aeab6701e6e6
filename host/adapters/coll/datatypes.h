/* Open MPI's datatypes, for the translation that all adapters share. */
#ifndef WEIR_COLL_DATATYPES_H
#define WEIR_COLL_DATATYPES_H

#include "host/adapters/collective/datatypes.h"
#include "host/adapters/ompi/data.h"

extern const struct datatypes open_mpi_datatypes;

static inline ompi_datatype_t *type_of(datatype type)
{
    return (ompi_datatype_t *)type;
}

#endif
