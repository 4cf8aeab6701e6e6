#include "host/cli/environment.h"

#include <stdlib.h>
#include <string.h>

#include "host/cli/complain.h"

static char **names;
static size_t name_count;

const char *environment_name(size_t position)
{
    return position < name_count ? names[position] : NULL;
}

static void remember(const char *name)
{
    for (size_t i = 0; i < name_count; i++)
        if (strcmp(names[i], name) == 0)
            return;
    names = allocated(reallocarray(names, name_count + 1, sizeof *names));
    names[name_count++] = text_printf("%s", name);
}

void environment_set(const char *name, const char *value)
{
    if (setenv(name, value, 1) != 0)
        allocated(NULL);
    remember(name);
}

static bool list_has(const char *list, const char *item, char separator)
{
    size_t length = strlen(item);
    for (const char *at = strstr(list, item); at; at = strstr(at + 1, item))
        if ((at == list || at[-1] == separator) && (!at[length] || at[length] == separator))
            return true;
    return false;
}

void environment_prepend(const char *name, const char *item, char separator)
{
    const char *list = getenv(name);
    if (!list || !*list) {
        environment_set(name, item);
    } else if (list_has(list, item, separator)) {
        remember(name);
    } else {
        char *longer = text_printf("%s%c%s", item, separator, list);
        environment_set(name, longer);
        free(longer);
    }
}

bool environment_remove(const char *name, bool (*unwanted)(const char *item))
{
    const char *list = getenv(name);
    if (!list)
        return false;
    char *items = text_printf("%s", list), *kept = allocated(calloc(strlen(list) + 2, 1)),
         *end = kept;
    bool removed = false;
    for (char *rest = items; rest;) {
        const char *item = strsep(&rest, ":");
        if (unwanted(item))
            removed = true;
        else
            end = stpcpy(stpcpy(end, ":"), item);
    }
    if (removed && end == kept)
        unsetenv(name);
    else if (removed && setenv(name, kept + 1, 1) != 0)
        allocated(NULL);
    free(kept);
    free(items);
    return removed;
}
