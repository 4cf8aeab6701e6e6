/* Calls a collective in any of its three forms, under any MPI library. */
#ifndef WEIR_TESTS_MPI_FORMS_H
#define WEIR_TESTS_MPI_FORMS_H

#include "common.h"

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define PERSISTENT(name) MPI_##name##_init
#else
#include <mpi-ext.h>
#define PERSISTENT(name) MPIX_##name##_init
#endif

enum form { FORM_BLOCKING, FORM_NON_BLOCKING, FORM_PERSISTENT, FORMS };

#define IN_FORM(form, request, Name, name, ...)                                                    \
    ((form) == FORM_BLOCKING       ? MPI_##Name(__VA_ARGS__)                                       \
     : (form) == FORM_NON_BLOCKING ? MPI_I##name(__VA_ARGS__, request)                             \
                                   : PERSISTENT(Name)(__VA_ARGS__, MPI_INFO_NULL, request))

#endif
