/*
 * What `weir run` preloads into every process. It needs only libc, and does nothing before a
 * window call.
 *
 * The layer lies beneath all PMPI tools: MPI_X goes to the next tool, if there is one, and PMPI_X
 * to the layer. That also catches the Fortran bindings, most of which call PMPI_X.
 */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "host/adapters/pmpi/calls.h"

static struct calls upper, lower; /* where MPI_X and PMPI_X lead */
static _Atomic bool chosen;       /* its store releases the two tables */
static void *scope;               /* an object that was loaded late, and brought MPI with it */

static struct link_map *object_of(const void *address)
{
    Dl_info unused;
    struct link_map *object = NULL;
    return address && dladdr1(address, &unused, (void **)&object, RTLD_DL_LINKMAP) ? object : NULL;
}

static void *find(const char *name)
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

/* RTLD_NEXT misses what was opened with RTLD_LOCAL. dlopen() inside the iteration can deadlock. */
static void *find_scope(const char *name)
{
    bool behind_us = false;
    for (size_t position = 1;; position++) {
        struct nth_object nth = {.skip = position};
        if (!dl_iterate_phdr(copy_path, &nth))
            return NULL;
        void *object = behind_us ? dlopen(nth.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        if (object && dlsym(object, name))
            return object;
        if (object)
            dlclose(object);
        behind_us |= strcmp(nth.path, object_of(&scope)->l_name) == 0;
    }
}

static bool links_to(const struct link_map *object, const char *name)
{
    ElfW(Addr) strings = 0;
    size_t size = 0;
    for (const ElfW(Dyn) *entry = object->l_ld; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_STRTAB)
            strings = entry->d_un.d_ptr;
        else if (entry->d_tag == DT_STRSZ)
            size = entry->d_un.d_val;
    }
    /* The loader relocates the entry only where the section is writable. */
    if (strings < object->l_addr)
        strings += object->l_addr;
    return strings && memmem((const void *)strings, size, name, strlen(name) + 1) != NULL;
}

/*
 * The next tool's MPI_X, or NULL. One that finds the library's function by dlsym(), and not by
 * linking to PMPI_X, goes past the layer.
 */
static void *find_tool(const char *profiling_name, bool *bypassed)
{
    void *next = find(profiling_name + 1);
    const struct link_map *object = object_of(next);
    if (!object || object == object_of(find("PMPI_Get_library_version")))
        return NULL;
    *bypassed |= !links_to(object, profiling_name) || object == object_of(find(profiling_name));
    return next;
}

static bool start_back_end(struct introduction *introduction)
{
    char path[PATH_MAX];
    const char *own = object_of(&scope)->l_name;
    const char *slash = strrchr(own, '/');
    snprintf(path, sizeof path, "%.*s%s", slash ? (int)(slash + 1 - own) : 0, own, BACK_END_FILE);
    void *back_end = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    bool (*start)(struct introduction *) = back_end ? dlsym(back_end, BACK_END_START) : NULL;
    if (!start)
        dprintf(STDERR_FILENO, "weir: warning: windows are left to MPI: %s; reinstall Weir\n",
                dlerror());
    return start && start(introduction);
}

static void fill_tables(const char *first_call)
{
    if (!find(first_call))
        scope = find_scope(first_call);
    struct introduction introduction = {.find = find};
#define FIND(name, parameters, arguments)                                                          \
    introduction.calls.name = find("PMPI_" #name);                                                 \
    upper.name = find_tool("PMPI_" #name, &introduction.bypassed);
    INTERCEPTED_CALLS(FIND)
    const bool serves = find("PMPI_Get_library_version") && start_back_end(&introduction);
    lower = introduction.calls;
#define JOIN(name, parameters, arguments)                                                          \
    if (!upper.name)                                                                               \
        upper.name = serves ? lower.name : find("MPI_" #name);
    INTERCEPTED_CALLS(JOIN)
    dlerror(); /* the application must not find our failed look-ups there */
}

static void choose(const char *first_call)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!atomic_load_explicit(&chosen, memory_order_relaxed))
        fill_tables(first_call);
    atomic_store_explicit(&chosen, true, memory_order_release);
    pthread_mutex_unlock(&lock);
}

static int missing(const char *name)
{
    enum { SOME_ERROR = 1 }; /* only success has the same number in every library */
    dprintf(STDERR_FILENO, "weir: error: no MPI library in this process has %s; try --pmpi off\n",
            name);
    return SOME_ERROR;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own */
#define ENTRY(symbol, target, parameters, arguments)                                               \
    __attribute__((visibility("default"))) int symbol parameters                                   \
    {                                                                                              \
        if (!atomic_load_explicit(&chosen, memory_order_acquire))                                  \
            choose(#symbol);                                                                       \
        return target ? target arguments : missing(#symbol);                                       \
    }
#define ENTRIES(name, parameters, arguments)                                                       \
    ENTRY(MPI_##name, upper.name, parameters, arguments)                                           \
    ENTRY(PMPI_##name, lower.name, parameters, arguments)
/* NOLINTEND(bugprone-macro-parentheses) */

INTERCEPTED_CALLS(ENTRIES)
