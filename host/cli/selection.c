#include "host/cli/selection.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weir.h>

#include "host/base/file.h"
#include "host/cli/environment.h"
#include "host/cli/launcher.h"
#include "host/cli/mpi_environment.h"
#include "host/cli/places.h"
#include "host/cli/preload.h"
#include "host/report/stats_file.h"

/* Ranks may start in another directory. */
static void set_path(const char *name, const char *path)
{
    char *whole = absolute_path(path);
    environment_set(name, whole ? whole : path);
    free(whole);
}

static void export_settings(const struct invocation *invocation)
{
    for (size_t i = 0; i < settings_row_count; i++) {
        const struct setting *row = &settings_rows[i];
        struct setting_text name = setting_variable(row);
        struct setting_text value = setting_value(&invocation->settings, row);
        bool is_path =
            strcmp(row->placeholder, "FILE") == 0 || strcmp(row->placeholder, "DIR") == 0;
        /* What came from this host's file stays here: every host has a file of its own. */
        if (is_path && *value.text && getenv(name.text))
            set_path(name.text, value.text);
        else if (setting_given(&invocation->typed, row))
            environment_set(name.text, value.text);
    }
    const char *file = getenv("WEIR_CONF");
    if (file && *file && *file != '/')
        set_path("WEIR_CONF", file);
}

struct routes selection_routes(const struct settings *settings)
{
    const enum adapter_choice route = settings->pml ? settings->adapter : BY_PROVIDER;
    const bool any = route == BY_AUTO;
    return (struct routes){.components = any || route == BY_COMPONENTS,
                           .layer = (any || route == BY_LAYER) && settings->pmpi,
                           .provider = route == BY_PROVIDER || (any && !settings->pmpi)};
}

bool selection_check(const struct settings *settings)
{
    const enum adapter_choice route = settings->adapter;
    if (!settings->pml && (route == BY_COMPONENTS || route == BY_LAYER))
        complain("--pml off goes through libfabric, and --adapter asks for another route; leave "
                 "one of them out");
    else if (!settings->pmpi && route == BY_LAYER)
        complain("--adapter layer needs the preloading that --pmpi off forbids; leave one of them "
                 "out");
    else
        return true;
    return false;
}

static void select_provider(const char *plugins)
{
    char *provider = text_printf("%s/%s", plugins, PROVIDER_FILE);
    if (!file_allows(provider, R_OK))
        complain("warning: MPI cannot use Weir without %s: %m; build Weir with libfabric-dev",
                 provider);
    else if (strchr(plugins, ':'))
        complain("warning: libfabric cannot search %s, for its colon; move Weir", plugins);
    mpi_environment_select_provider(plugins);
    free(provider);
}

static void name_known_faults(const struct settings *settings)
{
    if (settings->log < WEIR_LOG_WARNING)
        return;
    complain(
        "warning: MPI over libfabric has known faults. MPICH can lose a message when a receive "
        "from MPI_ANY_SOURCE is cancelled, matches many such receives slowly, and sees one "
        "rank on each node. Open MPI can hang in nonblocking collectives, in MPI_Comm_idup "
        "among threads and in a truncated MPI_Ssend, and %s. Both copy a strided message "
        "whole. The default route has none of these",
        settings->patches ? "fails an MPI_Mrecv of over 2 GiB in a derived type"
                          : "with --patches off gives wrong data in persistent sends, matched "
                            "receives and new communicators");
}

void selection_apply(const struct invocation *invocation, bool speaks)
{
    const struct settings *settings = &invocation->settings;
    struct routes routes = selection_routes(settings);
    char *plugins = place_of_plugins();
    export_settings(invocation);
    const bool has_components =
        routes.components && launcher_has_components(invocation->operands, plugins);
    if (has_components)
        routes.layer = false;
    if (routes.components)
        mpi_environment_offer_components(plugins);
    const bool preloads = preload_select(routes.layer, plugins);
    /* Where the layer cannot be preloaded, the provider is the only route that is left. */
    const bool is_auto = settings->adapter == BY_AUTO;
    const bool mpi_needs_provider = routes.provider || (routes.layer && !preloads && is_auto);
    if (mpi_needs_provider || (is_auto && command_runs_on_libfabric(invocation->operands)))
        select_provider(plugins);
    if (mpi_needs_provider && speaks && !has_components)
        name_known_faults(settings);
    free(plugins);
}

bool selection_undo(void)
{
    const bool preloaded = preload_remove();
    return mpi_environment_deselect() || preloaded;
}
