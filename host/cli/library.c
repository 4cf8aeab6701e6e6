#include "host/cli/library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "host/base/error.h"
#include "host/cli/command.h"
#include "host/cli/places.h"

#define FIND_CALL(call) found = found && (library->call = dlsym(handle, "weir_" #call)) != NULL;

bool library_load(struct library *library)
{
    char *plugins = place_of_plugins();
    char *path =
        text_printf("%.*s/%s", (int)(strrchr(plugins, '/') - plugins), plugins, LIBRARY_FILE);
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    free(path);
    free(plugins);
    bool found = handle != NULL;
    LIBRARY_CALLS(FIND_CALL)
    return found || FAIL(false, "cannot load libweir: %s; reinstall Weir", dlerror());
}
