/* From MPI's operations and types to Weir's. */
#ifndef WEIR_COLL_REDUCTIONS_H
#define WEIR_COLL_REDUCTIONS_H

#include "host/adapters/coll/module.h"

enum { OPERATIONS = 12 };

/* The most common come first. */
static const struct {
    MPI_Op theirs;
    uint8_t ours;
} operations[OPERATIONS] = {
    {MPI_SUM, WEIR_SUM},
    {MPI_MAX, WEIR_MAX},
    {MPI_MIN, WEIR_MIN},
    {MPI_LOR, WEIR_LOGICAL_OR},
    {MPI_LAND, WEIR_LOGICAL_AND},
    {MPI_MAXLOC, WEIR_MAX_LOCATION},
    {MPI_MINLOC, WEIR_MIN_LOCATION},
    {MPI_BOR, WEIR_BIT_OR},
    {MPI_BAND, WEIR_BIT_AND},
    {MPI_PROD, WEIR_PRODUCT},
    {MPI_LXOR, WEIR_LOGICAL_XOR},
    {MPI_BXOR, WEIR_BIT_XOR},
};

/* By the place above, and by Open MPI's number of a type. reductions_start() fills it. */
extern struct reduction reductions[OPERATIONS][OMPI_DATATYPE_MAX_PREDEFINED];

void reductions_start(void);

static inline struct reduction reduction_of(MPI_Op operation, const ompi_datatype_t *type)
{
    if (LIKELY(ompi_datatype_is_predefined(type) &&
               (unsigned)type->id < OMPI_DATATYPE_MAX_PREDEFINED))
        for (size_t i = 0; i < OPERATIONS; i++)
            if (operations[i].theirs == operation)
                return reductions[i][type->id];
    return (struct reduction){0};
}

#endif
