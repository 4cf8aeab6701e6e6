#include "caller.h"

#include "host/adapters/common/log.h"
#include "host/adapters/common/settings.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

const struct patches *_Atomic caller_patches;
static bool patches_unwanted;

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

/* The module lies beside the provider, and stays: the library's tables lead into it. */
static const struct patches *load_patches(void)
{
    char path[PATH_MAX];
    Dl_info self;
    const char *own = dladdr(&patches_unwanted, &self) ? self.dli_fname : "";
    snprintf(path, sizeof path, "%.*s" PATCHES_FILE, (int)(basename(own) - own), own);
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const struct patches *patches = module ? dlsym(module, PATCHES_SYMBOL) : NULL;
    if (!patches)
        plugin_log(WEIR_LOG_ERROR,
                   "cannot load the patches for MPI: %s; reinstall Weir, or pass --patches off",
                   dlerror());
    return patches;
}

static void decide_on_patches(void)
{
    patches_unwanted = !caller_is_mpi() || !plugin_settings().patches;
    if (!patches_unwanted)
        caller_patches = load_patches();
}

bool caller_patch(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, decide_on_patches);
    const struct patches *patches = caller_patches;
    if (patches)
        patches->apply();
    return patches || patches_unwanted;
}
