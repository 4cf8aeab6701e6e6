#include "host/adapters/layer/symbols.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

static void *scope; /* an object that was loaded late, and brought MPI with it */

static struct link_map *object_of(const void *address)
{
    Dl_info unused;
    struct link_map *object = NULL;
    return address && dladdr1(address, &unused, (void **)&object, RTLD_DL_LINKMAP) ? object : NULL;
}

const char *symbol_file(const void *address)
{
    const struct link_map *object = object_of(address);
    return object ? object->l_name : "";
}

void *symbol_find(const char *name)
{
    void *found = dlsym(RTLD_NEXT, name);
    return found || !scope ? found : dlsym(scope, name);
}

struct nth_object {
    size_t skip;
    char path[PATH_MAX];
};

static int copy_path(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    struct nth_object *nth = context;
    if (nth->skip--)
        return 0;
    snprintf(nth->path, sizeof nth->path, "%s", object->dlpi_name);
    return 1;
}

/* dlopen() inside the iteration can deadlock. */
void *symbol_search(const char *name)
{
    void *found = symbol_find(name);
    const char *own = symbol_file(&scope);
    bool behind_us = false;
    for (size_t position = 1; !found; position++) {
        struct nth_object nth = {.skip = position};
        if (!dl_iterate_phdr(copy_path, &nth))
            break;
        void *object = behind_us ? dlopen(nth.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        if (object && (found = dlsym(object, name)))
            scope = object;
        else if (object)
            dlclose(object);
        behind_us |= strcmp(nth.path, own) == 0;
    }
    return found;
}

uintptr_t symbol_own_base(void)
{
    const struct link_map *object = object_of(&scope);
    return object ? object->l_addr : 0;
}

uintptr_t dynamic_value(const ElfW(Dyn) * section, intptr_t tag)
{
    for (const ElfW(Dyn) *entry = section; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

void *dynamic_table(const ElfW(Dyn) * section, uintptr_t base, intptr_t tag)
{
    const uintptr_t address = dynamic_value(section, tag);
    /* The loader relocates the entry only where the section is writable. */
    return (void *)(address && address < base ? address + base : address);
}

static bool links_to(const struct link_map *object, const char *name)
{
    const char *strings = dynamic_table(object->l_ld, object->l_addr, DT_STRTAB);
    return strings &&
           memmem(strings, dynamic_value(object->l_ld, DT_STRSZ), name, strlen(name) + 1) != NULL;
}

bool symbol_is_tools(const void *function, const char *profiling_name, bool *bypassed)
{
    const void *profiling = symbol_find(profiling_name);
    const struct link_map *library = NULL, *object = NULL;
    if (function != profiling) {
        object = object_of(function);
        library = object_of(symbol_find("PMPI_Get_library_version"));
    }
    if (!object || object == library)
        return false;
    *bypassed |= !links_to(object, profiling_name) || object == object_of(profiling);
    return true;
}
