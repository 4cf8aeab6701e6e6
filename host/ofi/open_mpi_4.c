/*
 * Wraps the entry for persistent sends in Open MPI's table of messaging calls, and describes the
 * same bytes by a type whose lower bound is zero. That is right with or without the fault.
 */
#include "open_mpi_4.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef int start_function(const void *buffer, size_t count, void *type, int rank, int tag,
                           int mode, void *communicator, void **request);

/* The start of `mca_pml`, which is the same throughout version 4. */
struct messaging_calls {
    void (*others[9])(void);
    start_function *isend_init;
};

static struct {
    start_function *isend_init;
    int (*size)(void *type, long long *size);
    int (*true_extent)(void *type, long long *lower_bound, long long *extent);
    int (*create)(int blocks, const int *lengths, const ptrdiff_t *offsets, void *type,
                  void **made);
    int (*commit)(void **type);
    int (*free)(void **type);
} mpi;

static int isend_init(const void *buffer, size_t count, void *type, int rank, int tag, int mode,
                      void *communicator, void **request)
{
    long long start, extent, size;
    if (count == 0 || count > INT_MAX || mpi.true_extent(type, &start, &extent) || start == 0 ||
        mpi.size(type, &size) || size != extent)
        return mpi.isend_init(buffer, count, type, rank, tag, mode, communicator, request);

    const int length = (int)count;
    const ptrdiff_t back = -start;
    void *shifted;
    int error = mpi.create(1, &length, &back, type, &shifted);
    if (error)
        return error;
    if (!(error = mpi.commit(&shifted)))
        error = mpi.isend_init((const void *)((uintptr_t)buffer + start), 1, shifted, rank, tag,
                               mode, communicator, request);
    mpi.free(&shifted); /* the request holds its own reference */
    return error;
}

static void mend(void)
{
    static const char affected[] = "Open MPI v4.";
    void *library = dlopen("libmpi.so.40", RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return;
    char version[256] = ""; /* MPI_MAX_LIBRARY_VERSION_STRING */
    int length;
    int (*get_version)(char *text, int *length) = dlsym(library, "PMPI_Get_library_version");
    struct messaging_calls *calls = dlsym(library, "mca_pml");
    if (get_version && get_version(version, &length) == 0 &&
        strncmp(version, affected, strlen(affected)) == 0 && calls && calls->isend_init &&
        (mpi.size = dlsym(library, "PMPI_Type_size_x")) &&
        (mpi.true_extent = dlsym(library, "PMPI_Type_get_true_extent_x")) &&
        (mpi.create = dlsym(library, "PMPI_Type_create_hindexed")) &&
        (mpi.commit = dlsym(library, "PMPI_Type_commit")) &&
        (mpi.free = dlsym(library, "PMPI_Type_free"))) {
        mpi.isend_init = calls->isend_init;
        calls->isend_init = isend_init;
    }
    dlclose(library);
}

void open_mpi_4_mend(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, mend);
}
