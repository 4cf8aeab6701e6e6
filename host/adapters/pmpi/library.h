/* The program's MPI library, as the layer uses it. No tool sees these calls. */
#ifndef WEIR_MPI_LIBRARY_H
#define WEIR_MPI_LIBRARY_H

#include <stddef.h>

#include "host/adapters/pmpi/abi.h"

/* clang-format off */
#define HELPER_CALLS(X) \
    X(Initialized, (int *flag), ) \
    X(Query_thread, (int *level), ) \
    X(Comm_size, (mpi_handle comm, int *size), ) \
    X(Comm_create_keyval, (void *copy, void *delete, int *key, void *state), ) \
    X(Comm_free_keyval, (int *key), ) \
    X(Comm_set_attr, (mpi_handle comm, int key, void *value), ) \
    X(Allgather, (const void *own, int own_count, mpi_handle own_type, void *all, int count, \
                  mpi_handle type, mpi_handle comm), ) \
    X(Iallreduce, (const void *own, void *result, int count, mpi_handle type, mpi_handle op, \
                   mpi_handle comm, void *request), ) \
    X(Type_get_envelope, (mpi_handle type, int *integers, int *addresses, int *types, \
                          int *combiner), ) \
    X(Type_get_extent, (mpi_handle type, mpi_aint *lower_bound, mpi_aint *extent), ) \
    X(Type_size, (mpi_handle type, int *size), ) \
    X(Grequest_start, (void *query, void *free, void *cancel, void *state, void *request), ) \
    X(Grequest_complete, (mpi_handle request), ) \
    X(Request_free, (void *request), ) \
    X(Test, (void *request, int *flag, void *status), ) \
    X(Win_call_errhandler, (mpi_handle win, int code), )
/* clang-format on */

struct library {
    struct abi abi; /* with every predefined handle as a number */
    bool bypassed;
    INTERCEPTED_CALLS(CALL_FIELD)
    HELPER_CALLS(CALL_FIELD)
};

extern struct library library;

/* False if the library is not one that the layer knows. */
bool library_identify(const struct introduction *introduction);

static inline mpi_handle handle_of(mpi_handle argument)
{
    return argument & library.abi.handle_mask;
}

static inline uint8_t hash_handle(mpi_handle handle)
{
    return (uint8_t)(handle * UINT64_C(0x9e3779b97f4a7c15) >> 56);
}

/* Reads a variable of a handle's type. */
mpi_handle handle_at(const void *place);

/* The size of a named datatype without gaps. Zero for every other handle. */
size_t library_plain_size(mpi_handle type);

/* Collective: whether `holds` is true on every rank. It warns if some rank stays away. */
bool library_agree(mpi_handle comm, bool holds);

/* Keeps the library moving while the caller waits for something else. It starts as zeros. */
struct pump {
    bool started;
    mpi_handle request;
};

void pump_turn(struct pump *pump);
void pump_stop(struct pump *pump);

/* Calls `function` at the start of MPI_Finalize(). */
void library_at_finalize(void (*function)(void));

#endif
