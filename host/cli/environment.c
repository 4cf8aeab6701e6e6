#include "host/cli/environment.h"

#include <stdlib.h>
#include <string.h>

#include "host/cli/complain.h"

static struct variable *variables;
static size_t variable_count;

const struct variable *environment_variable(size_t position)
{
    return position < variable_count ? &variables[position] : NULL;
}

static struct variable *find(const char *name)
{
    for (size_t i = 0; i < variable_count; i++)
        if (strcmp(variables[i].name, name) == 0)
            return &variables[i];
    return NULL;
}

static struct variable *remember(const char *name)
{
    if (!find(name)) {
        variables = allocated(reallocarray(variables, variable_count + 1, sizeof *variables));
        variables[variable_count++] = (struct variable){.name = text_printf("%s", name)};
    }
    return find(name);
}

void environment_set(const char *name, const char *value)
{
    if (setenv(name, value, 1) != 0)
        allocated(NULL);
    remember(name)->item = NULL;
}

static bool list_has(const char *list, const char *item, char separator)
{
    size_t length = strlen(item);
    for (const char *at = strstr(list, item); at; at = strstr(at + 1, item))
        if ((at == list || at[-1] == separator) && (!at[length] || at[length] == separator))
            return true;
    return false;
}

static void extend(const char *name, const char *item, char separator, enum list_end end)
{
    const char *list = getenv(name);
    if (!list || !*list) {
        environment_set(name, item);
    } else if (list_has(list, item, separator)) {
        remember(name);
    } else {
        char *longer = end == AT_FRONT ? text_printf("%s%c%s", item, separator, list)
                                       : text_printf("%s%c%s", list, separator, item);
        environment_set(name, longer);
        free(longer);
    }
}

void environment_prepend(const char *name, const char *item, char separator)
{
    extend(name, item, separator, AT_FRONT);
}

void environment_add(const char *name, const char *item, enum list_end end)
{
    const bool only_adds = !find(name);
    extend(name, item, ':', end);
    *find(name) = (struct variable){find(name)->name, item, end, only_adds};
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
