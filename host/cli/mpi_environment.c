#include "host/cli/mpi_environment.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/base/file.h"
#include "host/cli/complain.h"
#include "host/cli/environment.h"
#include "host/cli/places.h"

/* What sends the MPI libraries through the provider. */
static const struct {
    const char *name, *value;
    bool yields; /* to a value that the user has set */
} PROVIDER[] = {
    {"OMPI_MCA_pml", "cm", false},
    {"OMPI_MCA_mtl", "ofi", false},
    {"OMPI_MCA_mtl_ofi_provider_include", "weir", false},
    /* For windows. Open MPI 4 and 5 name the components differently, and a list that names a
     * missing one is an error, so it says only what to leave out. The btl list stays the site's:
     * version 5 puts windows on Weir through btl/ofi, which in version 4 sleeps for a second. */
    {"OMPI_MCA_osc", "^ucx", true},
    /* Registering with Weir pins nothing, so Open MPI's own cache gains nothing, and it aborts a
     * program that frees a window's memory before the window. */
    {"OMPI_MCA_opal_leave_pinned", "0", true},
    /* mpi4py receives objects by matched probe, and Open MPI 4 then never ends an ssend(). */
    {"MPI4PY_RC_RECV_MPROBE", "0", true},
    {"MPIR_CVAR_CH4_NETMOD", "ofi", false},
    {"MPIR_CVAR_NOLOCAL", "1", false},
    {"FI_PROVIDER", "weir", false},
};

/* Open MPI then finds host/adapters/ompi/selector.c, which switches to Weir's PML if that fits. */
void mpi_environment_offer_components(const char *plugins)
{
    /* Open MPI 5 hands the usual name to PMIx, which complains. This one outranks it. */
    static const char variable[] = "OMPI_MCA_opal_mca_base_component_path";
    const char *own = getenv("OMPI_MCA_mca_base_component_path");
    if (!getenv(variable))
        environment_set(variable, own ? own : "SYSTEM_DEFAULT:USER_DEFAULT");
    environment_prepend(variable, plugins, ':');
}

void mpi_environment_select_provider(const char *plugins)
{
    environment_prepend("FI_PROVIDER_PATH", plugins, ':');
    for (size_t i = 0; i < COUNT_OF(PROVIDER); i++) {
        const char *own = PROVIDER[i].yields ? getenv(PROVIDER[i].name) : NULL;
        /* `weir env` prints the value again where it is Weir's own, from an earlier call. */
        if (!own || strcmp(own, PROVIDER[i].value) == 0)
            environment_set(PROVIDER[i].name, PROVIDER[i].value);
    }
}

static bool holds_plugins(const char *folder)
{
    char *provider = text_printf("%s/" PROVIDER_FILE, folder),
         *selector = text_printf("%s/" PML_SELECTOR_FILE, folder);
    const bool holds = file_allows(provider, F_OK) || file_allows(selector, F_OK);
    free(provider);
    free(selector);
    return holds;
}

static bool has_value(const char *name, const char *value)
{
    const char *own = getenv(name);
    return own && strcmp(own, value) == 0;
}

static bool deselect_provider(void)
{
    bool selected = environment_remove("FI_PROVIDER_PATH", holds_plugins);
    for (size_t i = 0; i < COUNT_OF(PROVIDER); i++)
        selected |= has_value(PROVIDER[i].name, "weir");
    for (size_t i = 0; selected && i < COUNT_OF(PROVIDER); i++)
        if (has_value(PROVIDER[i].name, PROVIDER[i].value))
            unsetenv(PROVIDER[i].name);
    return selected;
}

bool mpi_environment_deselect(void)
{
    bool selected = environment_remove("OMPI_MCA_opal_mca_base_component_path", holds_plugins);
    selected |= deselect_provider();
    if (!selected)
        return false;
    /* It names variables that are now unset, which Open MPI 4 would warn of. */
    unsetenv("OMPI_MCA_mca_base_env_list_internal");
    return true;
}

/*
 * Open MPI 4 forwards only OMPI_*. This list is the one behind the -x lines of a tuning file.
 * Unlike mca_base_env_list it is allowed beside the user's own -x, which outranks it, and unlike a
 * fork agent it carries values with spaces. Every name on it must be set.
 */
static void forward_in_open_mpi_4(void)
{
    size_t count = 0;
    while (environ[count])
        count++;
    char **names = allocated(calloc(count + 1, sizeof *names));
    for (size_t i = 0, found = 0; i < count; i++)
        if (strncmp(environ[i], "WEIR_", 5) == 0 || strncmp(environ[i], "FI_", 3) == 0 ||
            strncmp(environ[i], "MPI4PY_RC_", 10) == 0)
            names[found++] = text_printf("%.*s", (int)strcspn(environ[i], "="), environ[i]);
    for (char **name = names; *name; name++) {
        environment_prepend("OMPI_MCA_mca_base_env_list_internal", *name, ';');
        free(*name);
    }
    free(names);
}

/* MPICH's launcher and srun forward everything. */
void mpi_environment_forward(void)
{
    forward_in_open_mpi_4();
    static const char *const patterns[] = {"FI_*", "WEIR_*", "OMPI_*"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        environment_prepend("PMIX_MCA_pmdl_ompi_include_envars", patterns[i], ',');
    /* These are for the MPI layer's shim, and are the user's own business without it. */
    for (size_t i = 0; environment_variable(i); i++) {
        const char *name = environment_variable(i)->name;
        if (strcmp(name, "LD_PRELOAD") != 0 && strcmp(name, "ASAN_OPTIONS") != 0)
            continue;
        environment_prepend("OMPI_MCA_mca_base_env_list_internal", name, ';');
        environment_prepend("PMIX_MCA_pmdl_ompi_include_envars", name, ',');
    }
}
