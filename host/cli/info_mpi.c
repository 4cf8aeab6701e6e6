/* The MPI libraries that are installed, and the route into each. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/base/file.h"
#include "host/cli/command.h"
#include "host/cli/info.h"
#include "host/cli/places.h"
#include "host/cli/selection.h"

enum { MOST_LIBRARIES = 32, TOOL_SECONDS = 20 };

/* How to read the tool by which a library describes itself. */
static const struct family {
    const char *name, *tool, *option;
    const char *version_line;
    const char *fabric_line, *fabric_word; /* present if it was built for libfabric */
    long oldest;
    const char *otherwise;
    bool has_components; /* for one build of it */
} FAMILIES[] = {
    {"Open MPI", "ompi_info", "--parsable", "ompi:version:full:", "mca:mtl:ofi:", "", 4,
     "it has no mtl/ofi component; build it --with-ofi", true},
    {"MPICH", "mpichversion", NULL, "MPICH Version:", "MPICH Device:", "ofi", 4,
     "its device is not ch4:ofi; conda-forge's MPICH has that", false},
};

struct survey {
    struct routes routes;
    char *tools[MOST_LIBRARIES]; /* those seen, with links resolved */
    size_t count;
};

static FILE *start_tool(const char *path, const char *option, pid_t *pid)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    *pid = fork();
    if (*pid == 0) {
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        alarm(TOOL_SECONDS);
        execl(path, path, option, NULL);
        _exit(EXIT_FAILURE);
    }
    close(ends[1]);
    return fdopen(ends[0], "r");
}

static const char *after(const char *line, const char *start)
{
    return strncmp(line, start, strlen(start)) == 0 ? line + strlen(start) : NULL;
}

static void describe(struct routes routes, const struct family *family, const char *tool,
                     const char *folder)
{
    char version[24] = "";
    bool has_fabric = false, is_our_package = false;
    pid_t pid = -1;
    FILE *output = start_tool(tool, family->option, &pid);
    char line[4096];
    while (output && fgets(line, sizeof line, output)) {
        const char *rest = after(line, family->version_line);
        if (rest)
            sscanf(rest, "%23s", version);
        rest = after(line, family->fabric_line);
        has_fabric |= rest && strstr(rest, family->fabric_word);
        is_our_package |= strcmp(line, "package:" OPEN_MPI_PACKAGE "\n") == 0;
    }
    if (output)
        fclose(output);
    if (pid > 0)
        waitpid(pid, NULL, 0);

    char *subject = text_printf("%s %s", family->name, version);
    if (!*version)
        info_line(subject, "unknown: %s gave no version", tool);
    else if (strtol(version, NULL, 10) < family->oldest)
        info_line(subject, "cannot use Weir (%s): it is older than %ld", folder, family->oldest);
    else if (routes.components && family->has_components && is_our_package &&
             strcmp(version, OPEN_MPI_VERSION) == 0)
        info_line(subject, "can use Weir (%s): adapter components", folder);
    else if (routes.layer)
        info_line(subject, "can use Weir (%s): adapter layer", folder);
    else if (!routes.provider)
        info_line(subject, "cannot use Weir (%s): no components fit it; try --adapter auto",
                  folder);
    else if (!has_fabric)
        info_line(subject, "cannot use Weir (%s): %s", folder, family->otherwise);
    else
        info_line(subject, "can use Weir (%s): adapter provider", folder);
    free(subject);
}

static bool is_new(const struct survey *survey, const char *tool)
{
    for (size_t i = 0; i < survey->count; i++)
        if (strcmp(survey->tools[i], tool) == 0)
            return false;
    return survey->count < MOST_LIBRARIES;
}

static void search_folder(struct survey *survey, const char *folder)
{
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++) {
        char *path = text_printf("%s/%s", folder, FAMILIES[i].tool);
        char *tool = file_allows(path, X_OK) ? realpath(path, NULL) : NULL;
        if (tool && is_new(survey, tool)) {
            survey->tools[survey->count++] = tool;
            describe(survey->routes, &FAMILIES[i], path, folder);
        } else {
            free(tool);
        }
        free(path);
    }
}

static bool has_plugin(const char *file)
{
    char *plugins = place_of_plugins(), *path = text_printf("%s/%s", plugins, file);
    const bool has = file_allows(path, R_OK);
    free(path);
    free(plugins);
    return has;
}

void info_mpi(const struct settings *settings)
{
    struct survey survey = {.routes = selection_routes(settings)};
    survey.routes.components &= has_plugin(PML_SELECTOR_FILE);
    const char *path = getenv("PATH");
    char *folders = text_printf("%s", path ? path : "/usr/bin");
    for (char *rest = folders; rest;) {
        const char *folder = strsep(&rest, ":");
        if (*folder)
            search_folder(&survey, folder);
    }
    free(folders);
    if (survey.count == 0)
        info_line("none", "neither ompi_info nor mpichversion is on the PATH; install openmpi-bin");
    for (size_t i = 0; i < survey.count; i++)
        free(survey.tools[i]);
}
