#include "host/adapters/layer/library.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

struct library library;

#if defined(ABI_OPEN_MPI)
#define DEFINE_HANDLE(name, ...) mpi_handle name;
ABI_HANDLES(DEFINE_HANDLE)

/* A program may hold its own copy of the library's variable, and then that is the one in use. */
static bool resolve(const struct introduction *introduction, const char *symbol, mpi_handle *handle)
{
    const void *global = dlsym(RTLD_DEFAULT, symbol);
    *handle = (mpi_handle)(global ? global : introduction->find(symbol));
    return *handle != 0;
}
#define RESOLVE(name, mpich, open_mpi, standard) whole &= resolve(introduction, #open_mpi, &(name));
#else
#define RESOLVE(name, ...)
#endif

/* A library may have a call of a later standard as an extension. */
static void *find_optional(const struct introduction *introduction, const char *name)
{
    char symbol[64];
    snprintf(symbol, sizeof symbol, "PMPI_%s", name);
    void *found = introduction->find(symbol);
    snprintf(symbol, sizeof symbol, "PMPIX_%s", name);
    return found ? found : introduction->find(symbol);
}

static MPI_Request endless; /* testing it makes progress, and takes no message */

static int do_nothing(void)
{
    return MPI_SUCCESS;
}

bool library_bind(const struct introduction *introduction)
{
    bool whole = true;
    ABI_HANDLES(RESOLVE)
#define FIND(name, parameters) whole &= (library.name = introduction->find("PMPI_" #name)) != NULL;
    NEEDED_CALLS(FIND)
#define FIND_OPTIONAL(name, parameters) library.name = find_optional(introduction, #name);
    OPTIONAL_CALLS(FIND_OPTIONAL)
    library.window_from_integer = OF_THIS_ABI(NULL, introduction->find("PMPI_Win_f2c"),
                                              introduction->find("PMPI_Win_fromint"));
    memcpy(library.calls, introduction->calls, sizeof library.calls);

    int *limit = NULL, found = false;
    if (!whole || library.Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &limit, &found) || !found)
        return false;
    library.tag_limit = *limit;
    if (library.Grequest_start(do_nothing, do_nothing, do_nothing, NULL, &endless) ||
        library.Comm_dup(MPI_COMM_SELF, &library.quiet) ||
        library.Comm_set_errhandler(library.quiet, MPI_ERRORS_RETURN))
        return false;
    /* That depends on its build and its settings. With no data, it is harmless where it passes. */
    int zero = 0;
    library.refuses_aliases = library.Alltoallv(&zero, &zero, &zero, MPI_INT, &zero, &zero, &zero,
                                                MPI_INT, library.quiet) != MPI_SUCCESS;
    return true;
}

int library_copy_nothing(mpi_handle handle, int key, void *state, void *value, void *copy,
                         int *copied)
{
    (void)handle, (void)key, (void)state, (void)value, (void)copy;
    *copied = false;
    return MPI_SUCCESS;
}

void library_progress(void)
{
    static atomic_flag busy = ATOMIC_FLAG_INIT; /* a request is for one thread at a time */
    int done;
    if (atomic_flag_test_and_set_explicit(&busy, memory_order_acquire))
        return;
    library.Test(&endless, &done, MPI_STATUS_IGNORE);
    atomic_flag_clear_explicit(&busy, memory_order_release);
}

void library_idle(void *context)
{
    enum { CALLS_PER_PROGRESS = 8 };
    static _Atomic unsigned calls; /* threads may lose counts */
    (void)context;
    const unsigned count = atomic_load_explicit(&calls, memory_order_relaxed) + 1;
    atomic_store_explicit(&calls, count, memory_order_relaxed);
    if (count % CALLS_PER_PROGRESS == 0)
        library_progress();
}
