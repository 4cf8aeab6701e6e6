/* MPI's types and constants, in the binary interface that this back end is compiled for. */
#ifndef WEIR_LAYER_ABI_H
#define WEIR_LAYER_ABI_H

#include <stddef.h>
#include <stdint.h>

#include "host/adapters/layer/constants.h"

#if defined(ABI_MPICH)
#define OF_THIS_ABI(mpich, open_mpi, standard) mpich
typedef uint32_t mpi_handle;
typedef struct {
    uint32_t length_low, length_high_and_cancelled;
    int MPI_SOURCE, MPI_TAG, MPI_ERROR;
} MPI_Status;
#elif defined(ABI_OPEN_MPI)
#define OF_THIS_ABI(mpich, open_mpi, standard) open_mpi
typedef uintptr_t mpi_handle;
/* The Fortran bindings pass statuses that are aligned only as integers are. */
typedef struct __attribute__((packed, aligned(4))) {
    int MPI_SOURCE, MPI_TAG, MPI_ERROR;
    int cancelled;
    size_t length;
} MPI_Status;
#else
#define OF_THIS_ABI(mpich, open_mpi, standard) standard
typedef uintptr_t mpi_handle;
typedef struct {
    int MPI_SOURCE, MPI_TAG, MPI_ERROR;
    uint32_t length_low, length_high_and_cancelled, unused[3];
} MPI_Status;
#endif

typedef mpi_handle MPI_Comm, MPI_Datatype, MPI_Errhandler, MPI_Group, MPI_Info, MPI_Message, MPI_Op,
    MPI_Request, MPI_Win;
typedef intptr_t MPI_Aint;
typedef int64_t MPI_Count;

/* NOLINTBEGIN(bugprone-macro-parentheses): these make declarators */
#define ABI_NUMBER(name, ...) name = OF_THIS_ABI(__VA_ARGS__),
enum { ABI_NUMBERS(ABI_NUMBER) };

#define ABI_POINTER(name, ...) static void *const name = (void *)OF_THIS_ABI(__VA_ARGS__);
ABI_POINTERS(ABI_POINTER)

/* Open MPI has none: a buffer that cannot exist stands for it. */
#define MPI_BUFFER_AUTOMATIC ((void *)OF_THIS_ABI(-2, -2, 2))

#if defined(ABI_OPEN_MPI)
#define ABI_HANDLE(name, ...) extern __attribute__((visibility("hidden"))) mpi_handle name;
#else
#define ABI_HANDLE(name, ...) static const mpi_handle name = OF_THIS_ABI(__VA_ARGS__);
#endif
ABI_HANDLES(ABI_HANDLE)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
