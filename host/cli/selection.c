#include "host/cli/selection.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/base/file.h"
#include "host/cli/environment.h"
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

void selection_apply(const struct invocation *invocation)
{
    export_settings(invocation);
    char *plugins = place_of_plugins();
    char *provider = text_printf("%s/%s", plugins, PROVIDER_FILE);
    if (!file_allows(provider, R_OK))
        complain("warning: MPI cannot use Weir without %s: %m; build Weir with libfabric-dev",
                 provider);
    else if (strchr(plugins, ':'))
        complain("warning: libfabric cannot search %s, for its colon; move Weir", plugins);
    mpi_environment_select(&invocation->settings, plugins);
    preload_select(invocation->settings.pmpi, plugins);
    free(provider);
    free(plugins);
}

bool selection_undo(void)
{
    preload_select(false, NULL);
    return mpi_environment_deselect();
}
