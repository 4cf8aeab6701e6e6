/*
 * Open MPI's path to libfabric has faults that give wrong data unnoticed, over any provider. Its
 * own stacks do not have them, so a program that moves to Weir must not meet them. This module
 * wraps four entries of Open MPI's table of messaging calls. Each mend is right without its fault
 * too.
 */
#include "library.h"

#include "host/adapters/common/patches.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

enum { ADD_COMM_ENTRY = 4, OFFSET_IN_4 = 9, OFFSET_IN_5 = 10 };

static add_comm_call **add_comm;
static struct messaging_calls *table; /* NULL unless the library is one that is known */

/* How many entries precede the one for persistent sends; zero for another version. */
static size_t table_offset(void *library)
{
    static const char four[] = "Open MPI v4.", five[] = "Open MPI v5.0.";
    char version[256] = ""; /* MPI_MAX_LIBRARY_VERSION_STRING */
    int length;
    int (*get_version)(char *text, int *length) = dlsym(library, "PMPI_Get_library_version");
    if (!get_version || get_version(version, &length) != 0)
        return 0;
    if (strncmp(version, four, strlen(four)) == 0)
        return OFFSET_IN_4;
    return strncmp(version, five, strlen(five)) == 0 ? OFFSET_IN_5 : 0;
}

/* A program may hold its own copy of the library's variable, and then that is the one in use. */
static void *find_variable(void *library, const char *name)
{
    void *variable = dlsym(RTLD_DEFAULT, name);
    return variable ? variable : dlsym(library, name);
}

static bool find_calls(void *library)
{
    return (mpi.packed = find_variable(library, "ompi_mpi_packed")) &&
           (mpi.world = find_variable(library, "ompi_mpi_comm_world")) &&
           (mpi.test_inter = dlsym(library, "PMPI_Comm_test_inter")) &&
           (mpi.remote_size = dlsym(library, "PMPI_Comm_remote_size")) &&
           (mpi.size = dlsym(library, "PMPI_Type_size_x")) &&
           (mpi.extent = dlsym(library, "PMPI_Type_get_extent_x")) &&
           (mpi.true_extent = dlsym(library, "PMPI_Type_get_true_extent_x")) &&
           (mpi.envelope = dlsym(library, "PMPI_Type_get_envelope")) &&
           (mpi.create = dlsym(library, "PMPI_Type_create_hindexed")) &&
           (mpi.commit = dlsym(library, "PMPI_Type_commit")) &&
           (mpi.free = dlsym(library, "PMPI_Type_free")) &&
           (mpi.copy = dlsym(library, "ompi_datatype_sndrcv")) &&
           (mpi.start_request = dlsym(library, "PMPI_Grequest_start")) &&
           (mpi.complete_request = dlsym(library, "PMPI_Grequest_complete"));
}

static void find_table(void)
{
    void *library = dlopen("libmpi.so.40", RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return;
    void **entries = dlsym(library, "mca_pml");
    const size_t offset = entries ? table_offset(library) : 0;
    if (offset && find_calls(library)) {
        table = (struct messaging_calls *)(entries + offset);
        add_comm = (add_comm_call **)(entries + ADD_COMM_ENTRY);
        if (offset == OFFSET_IN_5)
            mpi.mixed_communicators = dlsym(library, "ompi_comm_num_dyncomm");
    }
    dlclose(library);
}

/* Open MPI fills the table anew when a session starts after the last one has ended. */
static void mend(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_once(&once, find_table);
    pthread_mutex_lock(&lock);
    if (table && table->isend_init && table->mrecv && table->mrecv != mended_mrecv) {
        mpi.own = *table;
        mpi.own_add_comm = *add_comm;
        *add_comm = mended_add_comm;
        table->isend_init = mended_isend_init;
        table->imrecv = mended_imrecv;
        table->mrecv = mended_mrecv;
    }
    pthread_mutex_unlock(&lock);
}

__attribute__((visibility("default"))) const struct patches weir_patches = {mend, wants_discard};
