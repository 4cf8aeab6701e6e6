#include "caller.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

static int is_mpi_library(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    return strstr(object->dlpi_name, "/libmpi") != NULL;
}

/* An interpreter loads its MPI library privately, and then only the file's name shows it. */
bool caller_is_mpi(void)
{
    return dlsym(RTLD_DEFAULT, "PMPI_Finalize") || dl_iterate_phdr(is_mpi_library, NULL);
}
