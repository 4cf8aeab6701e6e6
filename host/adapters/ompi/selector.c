/*
 * Open MPI loads this as a "hook" component at the start of MPI_Init, whatever its version. If the
 * library is the one that the PML was compiled for, it selects that PML. Any other library is left
 * to the MPI layer, or to `cm` and the libfabric provider, if `weir run` has asked for those.
 *
 * It links to no part of Open MPI, so that it brings none into another version.
 */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/adapters/common/log.h"
#include "host/adapters/common/settings.h"
#include "host/adapters/ompi/open_mpi.h"
#include "host/base/base.h"

#define VERSION_TEXT(major, minor, release) #major "." #minor "." #release
#define VERSION(major, minor, release) VERSION_TEXT(major, minor, release)
#define BANNER                                                                                     \
    "Open MPI v" VERSION(OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION)             \
        OMPI_GREEK_VERSION ", package: " OPAL_PACKAGE_STRING ","

static int select_pml(void);

__attribute__((visibility("default"))) const ompi_hook_base_component_t mca_hook_weir_component = {
    .hookm_version = {OMPI_HOOK_BASE_VERSION_1_0_0, .mca_component_name = "weir",
                      .mca_open_component = select_pml},
};

/* The options of a build change these layouts, even within one version. */
static bool has_our_layouts(void *library)
{
    static const struct {
        const char *name;
        size_t size;
    } classes[] = {
        {"mca_coll_base_module_t_class", sizeof(mca_coll_base_module_t)},
        {"ompi_communicator_t_class", sizeof(ompi_communicator_t)},
        {"ompi_datatype_t_class", sizeof(ompi_datatype_t)},
        {"ompi_group_t_class", sizeof(ompi_group_t)},
        {"ompi_message_t_class", sizeof(ompi_message_t)},
        {"ompi_proc_t_class", sizeof(ompi_proc_t)},
        {"ompi_request_t_class", sizeof(ompi_request_t)},
        {"ompi_win_t_class", sizeof(ompi_win_t)},
        {"opal_convertor_t_class", sizeof(opal_convertor_t)},
    };
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        const opal_class_t *class = dlsym(library, classes[i].name);
        if (!class || class->cls_sizeof != classes[i].size)
            return false;
    }
    return true;
}

static bool is_our_build(void *library)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length;
    int (*get_version)(char *text, int *length) = dlsym(library, "PMPI_Get_library_version");
    return get_version && get_version(version, &length) == MPI_SUCCESS &&
           strncmp(version, BANNER, strlen(BANNER)) == 0 && has_our_layouts(library);
}

/* The PML has a folder of its own, which Open MPI learns of only here. */
static bool offer_pml(void *library)
{
    char path[PATH_MAX];
    Dl_info self;
    int (*add_folder)(const char *path) = dlsym(library, "mca_base_component_repository_add");
    if (!add_folder || !dladdr(&mca_hook_weir_component, &self))
        return false;
    const int folder = (int)(basename(self.dli_fname) - self.dli_fname);
    if (snprintf(path, sizeof path, "%.*s%s", folder, self.dli_fname, PML_PATH) >= PATH_MAX)
        return false;
    void *pml = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!pml) {
        plugin_log(WEIR_LOG_WARNING, "going without the PML: %s; reinstall Weir", dlerror());
        return false;
    }
    dlclose(pml);
    *strrchr(path, '/') = '\0';
    return add_folder(path) == OPAL_SUCCESS;
}

static bool is_wanted(void)
{
    /* A spawned rank inherits "weir". */
    const char *asked = getenv("OMPI_MCA_pml");
    const struct settings settings = plugin_settings();
    return (!asked || strcmp(asked, "cm") == 0 || strcmp(asked, "weir") == 0) && settings.pml &&
           (settings.adapter == BY_AUTO || settings.adapter == BY_COMPONENTS);
}

static int select_pml(void)
{
    void *library = dlopen("libmpi.so.40", RTLD_LAZY | RTLD_NOLOAD);
    if (library && is_our_build(library) && is_wanted() && offer_pml(library) &&
        setenv("OMPI_MCA_pml", "weir", 1) != 0)
        plugin_log(WEIR_LOG_WARNING, "going without the PML: out of memory");
    if (library)
        dlclose(library);
    return OPAL_ERR_NOT_AVAILABLE; /* it has no hooks, so Open MPI may unload it */
}
