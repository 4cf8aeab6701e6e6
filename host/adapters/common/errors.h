/* From Weir's statuses to MPI's error classes. Include MPI's constants before it. */
#ifndef WEIR_PLUGIN_ERRORS_H
#define WEIR_PLUGIN_ERRORS_H

#include <weir.h>

static inline int error_class_of(int status)
{
    switch (status) {
    case WEIR_EINVAL:
        return MPI_ERR_ARG;
    case WEIR_ENOMEM:
        return MPI_ERR_NO_MEM;
    case WEIR_ETRUNCATED:
        return MPI_ERR_TRUNCATE;
    case WEIR_ENOTFOUND: /* only a detach reports it */
        return MPI_ERR_BASE;
    case WEIR_EACCESS:
        return MPI_ERR_BUFFER;
    case WEIR_ESYNC:
        return MPI_ERR_RMA_SYNC;
    case WEIR_ERANGE:
        return MPI_ERR_RMA_RANGE;
    case WEIR_EFLAVOR:
        return MPI_ERR_RMA_FLAVOR;
    default:
        return MPI_ERR_OTHER;
    }
}

#endif
