/*
 * The few facts that the layer needs of each library's binary interface. With them declared here,
 * a build needs no MPI headers, and serves libraries that its machine never had. The tests compare
 * them with each library's mpi.h.
 */
#ifndef WEIR_MPI_ABI_H
#define WEIR_MPI_ABI_H

#include "calls.h"

enum { ABI_SUCCESS = 0, ABI_THREAD_MULTIPLE = 3, ABI_LONGEST_VERSION = 8192 };

/* A predefined handle: a number, or the address of a symbol. */
struct predefined {
    mpi_handle number;
    const char *symbol;
};

struct abi {
    const char *banner; /* how MPI_Get_library_version() starts, up to the version */
    int oldest, newest; /* major versions: a later one may have accesses that the layer misses */
    mpi_handle handle_mask;
    mpi_handle named_mask, named_bits; /* what the handle of a named datatype must show */
    struct predefined byte, bit_and, comm_self, datatype_null;
    int proc_null, combiner_named;
    int mode_nosucceed, fence_modes;
    int error_other, error_range, error_sync;
    void *status_ignore;
    bool lax_when_allocated; /* it may allow access to an allocated window outside any epoch */
};

static const struct abi OPEN_MPI_ABI = {
    .banner = "Open MPI v",
    .oldest = 4,
    .newest = 5,
    .handle_mask = UINTPTR_MAX,
    .byte = {.symbol = "ompi_mpi_byte"},
    .bit_and = {.symbol = "ompi_mpi_op_band"},
    .comm_self = {.symbol = "ompi_mpi_comm_self"},
    .datatype_null = {.symbol = "ompi_mpi_datatype_null"},
    .proc_null = -2,
    .combiner_named = 0,
    .mode_nosucceed = 16,
    .fence_modes = 2 | 4 | 8 | 16,
    .error_other = 16,
    .error_range = 68,
    .error_sync = 47,
    .lax_when_allocated = true,
};

static const struct abi MPICH_ABI = {
    .banner = "MPICH Version:",
    .oldest = 4,
    .newest = 5,
    .handle_mask = UINT32_MAX,
    .named_mask = 0xfc000000,
    .named_bits = 0x4c000000,
    .byte = {.number = 0x4c00010d},
    .bit_and = {.number = 0x58000006},
    .comm_self = {.number = 0x44000001},
    .datatype_null = {.number = 0x0c000000},
    .proc_null = -1,
    .combiner_named = 1,
    .mode_nosucceed = 16384,
    .fence_modes = 2048 | 4096 | 8192 | 16384,
    .error_other = 15,
    .error_range = 55,
    .error_sync = 50,
    .status_ignore = (void *)1,
};

#endif
