#include "host/cli/places.h"

#include <stdlib.h>
#include <string.h>

#include "host/cli/command.h"

char *place_of_program(const char *name)
{
    char *self = realpath("/proc/self/exe", NULL);
    if (!self) {
        complain("cannot find my own program through /proc/self/exe: %m; is /proc mounted?");
        exit(EXIT_FAILURE);
    }
    char *path = text_printf("%.*s/%s", (int)(strrchr(self, '/') - self), self, name);
    free(self);
    return path;
}

char *place_of_plugins(void)
{
    char *path = place_of_program(PLUGINS_FROM_PROGRAM);
    char *resolved = realpath(path, NULL);
    if (!resolved)
        return path;
    free(path);
    return resolved;
}
