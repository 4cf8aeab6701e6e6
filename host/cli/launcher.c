#include "host/cli/launcher.h"

#include <stdlib.h>
#include <string.h>

#include "host/base/file.h"
#include "host/cli/complain.h"
#include "host/cli/linkage.h"
#include "host/cli/places.h"

static bool is_our_launcher(const char *path)
{
    struct stat given, ours;
    return stat(path, &given) == 0 && stat(OPEN_MPI_LAUNCHER, &ours) == 0 &&
           given.st_dev == ours.st_dev && given.st_ino == ours.st_ino;
}

/* Asks about the program that execvp() would run for this word. False if there is none. */
static bool leads_to(const char *word, bool (*is_wanted)(const char *path))
{
    if (strchr(word, '/'))
        return file_allows(word, X_OK) && is_wanted(word);
    const char *search = getenv("PATH");
    char *folders = text_printf("%s", search ? search : "/bin:/usr/bin");
    bool found = false, wanted = false;
    for (char *rest = folders; rest && !found;) {
        const char *folder = strsep(&rest, ":");
        char *path = text_printf("%s/%s", *folder ? folder : ".", word);
        found = file_allows(path, X_OK);
        wanted = found && is_wanted(path);
        free(path);
    }
    free(folders);
    return wanted;
}

static bool has_file(const char *folder, const char *name)
{
    char *path = text_printf("%s/%s", folder, name);
    const bool has = file_allows(path, R_OK);
    free(path);
    return has;
}

static bool names_a_pml(char *const *command)
{
    while (*command && strcmp(*command, "pml") != 0)
        command++;
    return *command || getenv("OMPI_MCA_pml");
}

/* The library's file is named for its release, so an upgrade takes it away. */
bool launcher_has_components(char *const *command, const char *plugins)
{
    return *command && leads_to(*command, is_our_launcher) && !names_a_pml(command) &&
           file_allows(OPEN_MPI_LIBRARY, F_OK) && has_file(plugins, PML_SELECTOR_FILE) &&
           has_file(plugins, "openmpi/mca_osc_weir.so");
}

bool command_runs_on_libfabric(char *const *command)
{
    while (*command && !leads_to(*command, links_libfabric_alone))
        command++;
    return *command;
}
