/* From MPI's operations and types to Weir's. */
#ifndef WEIR_OMPI_REDUCTIONS_H
#define WEIR_OMPI_REDUCTIONS_H

#include "host/adapters/collective/kinds.h"
#include "host/adapters/ompi/pml.h"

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

/* What windows can do with a type. They take long double, which collectives lack. */
struct atomic_type {
    uint8_t type;        /* zero if Weir lacks it */
    uint32_t operations; /* a bit for each of Weir's */
};

extern struct atomic_type atomic_types[OMPI_DATATYPE_MAX_PREDEFINED];

void reductions_start(void);

/* Zero, which no type has a bit for, if Weir lacks it. */
static inline uint8_t atomic_operation_of(MPI_Op operation)
{
    if (operation == MPI_NO_OP)
        return WEIR_FETCH;
    if (operation == MPI_REPLACE)
        return WEIR_REPLACE;
    for (size_t i = 0; i < OPERATIONS; i++)
        if (operations[i].theirs == operation)
            return operations[i].ours;
    return 0;
}

/* Of a predefined type. */
static inline struct atomic_type atomic_type_of(const ompi_datatype_t *type)
{
    return LIKELY((unsigned)type->id < OMPI_DATATYPE_MAX_PREDEFINED) ? atomic_types[type->id]
                                                                     : (struct atomic_type){0};
}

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
