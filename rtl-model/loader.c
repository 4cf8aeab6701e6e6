#include "rtl-model/loader.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/base/error.h"
#include "host/base/file.h"
#include "rtl-model/plugin.h"
#include "rtl_places.h"

struct rtl_table {
    const struct rtl_plugin *plugin;
    struct rtl_model *model;
    struct match_list posted;
    struct match_list unexpected;
    int waveform; /* -1 if none is being written */
    char waveform_path[];
};

/*
 * The folder of the library or program that holds this code; the caller frees it. The kernel's
 * name for the file, unlike the dynamic linker's, is absolute and has no symbolic link.
 */
static char *own_folder(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return NULL;
    const uintptr_t here = (uintptr_t)own_folder;
    char *line = NULL;
    char *folder = NULL;
    size_t size = 0;
    while (!folder && getline(&line, &size, maps) > 0) {
        char *dash;
        const uintptr_t start = strtoull(line, &dash, 16);
        const uintptr_t end = strtoull(dash + 1, NULL, 16);
        const char *path = strchr(line, '/');
        if (path && start <= here && here < end)
            folder = strndup(path, (size_t)(strrchr(path, '/') - path));
    }
    free(line);
    fclose(maps);
    return folder;
}

static bool ends_with(const char *text, const char *suffix)
{
    const size_t length = strlen(text);
    return length >= strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0;
}

static int locate(char path[PATH_MAX])
{
    /* The suffix keeps an installed Weir from loading code from outside its prefix. */
    static const struct {
        const char *folder_suffix;
        const char *route;
    } places[] = {
        {"", RTL_FROM_LIBRARY},
        {"", RTL_FROM_PROGRAM},
        {"/tests/bin", RTL_FROM_TEST},
    };
    char *folder = own_folder();
    if (!folder)
        return FAIL(WEIR_ESYSTEM, "cannot look for the RTL model, because /proc/self/maps does not "
                                  "say where Weir is installed; mount /proc");
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(places) && !found; i++) {
        const int length =
            snprintf(path, PATH_MAX, "%s/%s/" RTL_PLUGIN_FILE, folder, places[i].route);
        found = length < PATH_MAX && ends_with(folder, places[i].folder_suffix) &&
                file_allows(path, F_OK);
    }
    if (!found)
        error_describe("the Weir in %s has no RTL model (" RTL_PLUGIN_DIR "/" RTL_PLUGIN_FILE
                       " is missing); install verilator and g++ and build Weir again, or choose "
                       "another engine",
                       folder);
    free(folder);
    return found ? WEIR_OK : WEIR_ENOTFOUND;
}

static int load(const struct rtl_plugin **loaded)
{
    char path[PATH_MAX];
    const int status = locate(path);
    if (status < 0)
        return status;
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return FAIL(WEIR_ESYSTEM, "cannot load the RTL model: %s; install Weir again", dlerror());
    const struct rtl_plugin *plugin = dlsym(library, RTL_PLUGIN_SYMBOL);
    if (!plugin || plugin->version != RTL_PLUGIN_VERSION) {
        dlclose(library);
        return FAIL(WEIR_EVERSION,
                    "%s is not the RTL model of this version of Weir; install Weir again", path);
    }
    *loaded = plugin;
    return WEIR_OK;
}

/* Once loaded, the plug-in stays until the process ends. */
static int get_plugin(const struct rtl_plugin **plugin)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static const struct rtl_plugin *loaded;
    pthread_mutex_lock(&lock);
    const int status = loaded ? WEIR_OK : load(&loaded);
    *plugin = loaded;
    pthread_mutex_unlock(&lock);
    return status;
}

int rtl_depth(uint32_t *depth)
{
    const struct rtl_plugin *plugin;
    const int status = get_plugin(&plugin);
    if (status == WEIR_OK)
        *depth = plugin->depth;
    return status;
}

static int refuse_capacity(const char *setting, uint32_t value, uint32_t depth)
{
    return FAIL(WEIR_EINVAL,
                "%s is %" PRIu32 ", but the RTL model holds at most %" PRIu32
                "; lower --%s, or build Weir with -DWEIR_RTL_DEPTH=%" PRIu32,
                setting, value, depth, setting, value);
}

/* A full disk ends the waveform, and matching goes on. */
static void record(void *context, const char *text, uint64_t length)
{
    struct rtl_table *table = context;
    while (length > 0 && table->waveform >= 0) {
        const ssize_t written = write(table->waveform, text, length);
        if (written >= 0) {
            text += written;
            length -= (uint64_t)written;
        } else if (errno != EINTR) {
            log_line(WEIR_LOG_WARNING, "the waveform %s is cut short: %s", table->waveform_path,
                     strerror(errno));
            close(table->waveform);
            table->waveform = -1;
        }
    }
}

static int start_model(struct rtl_table *table)
{
    const struct rtl_recorder recorder = {record, table};
    if (table->waveform_path[0]) {
        table->waveform =
            open(table->waveform_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
        if (table->waveform < 0)
            return FAIL(WEIR_ESYSTEM, "cannot write the waveform %s: %s; name another file",
                        table->waveform_path, strerror(errno));
    }
    table->model = table->plugin->open(table->waveform >= 0 ? &recorder : NULL);
    if (!table->model)
        return FAIL(WEIR_ENOMEM, "out of memory for the RTL model");
    table->posted = table->plugin->list(table->model, RTL_POSTED);
    table->unexpected = table->plugin->list(table->model, RTL_UNEXPECTED);
    return WEIR_OK;
}

int rtl_open(uint32_t posted, uint32_t unexpected, const char *waveform, struct rtl_table **table)
{
    const struct rtl_plugin *plugin;
    int status = get_plugin(&plugin);
    if (status < 0)
        return status;
    if (posted > plugin->depth)
        return refuse_capacity("posted", posted, plugin->depth);
    if (unexpected > plugin->depth)
        return refuse_capacity("unexpected", unexpected, plugin->depth);

    const size_t path_length = waveform ? strlen(waveform) : 0;
    struct rtl_table *opened = calloc(1, sizeof *opened + path_length + 1);
    if (!opened)
        return FAIL(WEIR_ENOMEM, "out of memory for an RTL table");
    opened->plugin = plugin;
    opened->waveform = -1;
    if (waveform)
        memcpy(opened->waveform_path, waveform, path_length + 1);
    status = start_model(opened);
    if (status < 0) {
        rtl_close(opened);
        return status;
    }
    opened->posted.capacity = posted;
    opened->unexpected.capacity = unexpected;
    *table = opened;
    return WEIR_OK;
}

struct match_list rtl_posted(struct rtl_table *table)
{
    return table->posted;
}

struct match_list rtl_unexpected(struct rtl_table *table)
{
    return table->unexpected;
}

uint64_t rtl_cycles(const struct rtl_table *table)
{
    return table->plugin->cycles(table->model);
}

void rtl_close(struct rtl_table *table)
{
    if (!table)
        return;
    if (table->model)
        table->plugin->close(table->model);
    if (table->waveform >= 0)
        close(table->waveform);
    free(table);
}
