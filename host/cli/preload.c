#include "host/cli/preload.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/base/file.h"
#include "host/cli/complain.h"
#include "host/cli/environment.h"
#include "host/cli/places.h"
#include "host/settings/parse.h"

#define VARIABLE "LD_PRELOAD"
#define SEPARATORS ": "

static char *shim; /* NULL if it is left out */

/* `list` with no shim in it but this one, which comes last: the layer lies beneath other tools. */
static char *with_shim(const char *list)
{
    char *items = text_printf("%s", list), *result = text_printf("%s", ""), *rest;
    for (char *item = strtok_r(items, SEPARATORS, &rest); item;
         item = strtok_r(NULL, SEPARATORS, &rest)) {
        if (strcmp(basename(item), SHIM_FILE) == 0)
            continue;
        char *longer = text_printf("%s%s%s", result, *result ? ":" : "", item);
        free(result);
        result = longer;
    }
    char *whole = text_printf("%s%s%s", result, *result && shim ? ":" : "", shim ? shim : "");
    free(result);
    free(items);
    return whole;
}

static char *find_shim(const char *plugins)
{
    char *path = text_printf("%s/%s", plugins, SHIM_FILE);
    if (!file_allows(path, R_OK))
        complain("warning: there is no MPI layer without %s: %m; reinstall Weir", path);
    else if (strpbrk(path, SEPARATORS))
        complain("warning: there is no MPI layer, since " VARIABLE " cannot hold the space or "
                 "colon in %s; move Weir, or pass --pmpi off",
                 plugins);
    else
        return path;
    free(path);
    return NULL;
}

bool preload_remove(void)
{
    const char *list = getenv(VARIABLE);
    if (!list || !strstr(list, SHIM_FILE))
        return false;
    char *changed = with_shim(list);
    if (strcmp(changed, list) != 0)
        environment_set(VARIABLE, changed);
    free(changed);
    return true;
}

bool preload_select(bool wanted, const char *plugins)
{
    shim = wanted ? find_shim(plugins) : NULL;
    preload_remove();
    if (!shim)
        return false;
    environment_add(VARIABLE, shim, AT_END);
    /* A program that is built with AddressSanitizer would refuse to start behind any preload. */
    environment_add("ASAN_OPTIONS", "verify_asan_link_order=0", AT_FRONT);
    return true;
}

static void replace(char **word, int kept)
{
    char *list = with_shim(*word + kept);
    *word = text_printf("%.*s%s", kept, *word, list);
    free(list);
}

void preload_keep_in(char **words)
{
    for (char **word = words + 1; shim && *word; word++) {
        if (parse_choice(word[-1], "-x|--x|-genv|-env|--genv|--env|env") < 0)
            continue;
        if (strncmp(*word, VARIABLE "=", sizeof VARIABLE) == 0)
            replace(word, sizeof VARIABLE);
        else if (strcmp(*word, VARIABLE) == 0 && strstr(word[-1], "env") && word[1])
            replace(word + 1, 0);
    }
}
