/*
 * What `weir run` preloads into every process. It needs only libc, and passes every call on until
 * MPI_Init() has ended. Then it loads the back end for the library's binary interface.
 *
 * The layer lies beneath all PMPI tools: MPI_X goes to the next tool, if there is one, and PMPI_X
 * to the layer. That also catches the Fortran bindings and MPI-IO, which call PMPI_X.
 */
#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/adapters/common/arity.h"
#include "host/adapters/layer/calls.h"
#include "host/adapters/layer/exports.h"
#include "host/adapters/layer/symbols.h"

#define EXPORTED __attribute__((visibility("default")))

enum { NEWEST_STANDARD = 5 }; /* a later one may have calls that would go past the layer */

EXPORTED bool weir_job_is_claimed; /* see host/adapters/common/claim.h */

/* AddressSanitizer refuses to start behind a preload, and a job may set ASAN_OPTIONS anew. */
EXPORTED const char *sanitizer_options(void) __asm__("__asan_default_options");
const char *sanitizer_options(void)
{
    return "verify_asan_link_order=0";
}

#define PROFILING_NAME(name, arguments) "PMPI_" #name,
#define WHOLE_NAME(name, arguments) #name,
static const char names[CALLS][40] = {INTERCEPTED_CALLS(PROFILING_NAME) FORTRAN_CALLS(WHOLE_NAME)};

/* Where MPI_X and PMPI_X lead; NULL until it is known. A store releases what it leads to. */
static void *_Atomic upper[CALLS], *_Atomic lower[CALLS];

static bool says(const char *banner, const char *start)
{
    return strncmp(banner, start, strlen(start)) == 0;
}

/* NULL for an unknown library. MPICH has the same banner with the standard's interface. */
static const char *back_end_file(void)
{
    static char banner[1 << 16]; /* the longest that any library writes is an eighth of this */
    int (*get_banner)(char *, int *) = symbol_find("PMPI_Get_library_version");
    int (*get_standard)(int *, int *) = symbol_find("PMPI_Get_version");
    int (*get_abi)(int *, int *) = symbol_find("PMPI_Abi_get_version");
    int major = -1, unused;
    if (!get_banner || !get_standard || get_banner(banner, &unused) != 0 ||
        get_standard(&major, &unused) != 0 || major < 3 || major > NEWEST_STANDARD)
        return NULL;
    if (get_abi && get_abi(&major, &unused) == 0 && major > 0)
        return major == 1 ? "libweir-mpi.so" : NULL;
    if (says(banner, "Open MPI v4.") || says(banner, "Open MPI v5."))
        return "libweir-mpi-openmpi.so";
    /* Every library with MPICH's interface has that number in its name. */
    return strstr(symbol_file(get_banner), ".so.12") ? "libweir-mpi-mpich.so" : NULL;
}

struct folder {
    const char *path;
    int length;
};

static struct folder own_folder(void)
{
    const char *file = symbol_file(names), *slash = strrchr(file, '/');
    return slash ? (struct folder){file, (int)(slash - file)} : (struct folder){".", 1};
}

static bool start_back_end(const char *file, struct introduction *introduction)
{
    char path[PATH_MAX];
    const struct folder own = own_folder();
    snprintf(path, sizeof path, "%.*s/%s", own.length, own.path, file);
    void *back_end = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    bool (*start)(struct introduction *) = back_end ? dlsym(back_end, BACK_END_START) : NULL;
    if (!start)
        dprintf(STDERR_FILENO, "weir: warning: this rank is left to MPI: %s; reinstall Weir\n",
                dlerror());
    return start && start(introduction);
}

static void start_layer(void)
{
    static atomic_flag started = ATOMIC_FLAG_INIT;
    if (weir_job_is_claimed || atomic_flag_test_and_set(&started))
        return;
    struct introduction introduction = {
        .find = symbol_find, .has_session = upper[CALL_Session_init] || lower[CALL_Session_init]};
    const char *file = back_end_file();
    bool has_tool[CALLS];
    for (size_t i = 0; file && i < CALLS; i++) {
        introduction.calls[i] = symbol_find(names[i]);
        has_tool[i] = says(names[i], "PMPI_") &&
                      symbol_is_tools(symbol_find(names[i] + 1), names[i], &introduction.bypassed);
    }
    if (file && start_back_end(file, &introduction)) {
        for (size_t i = 0; i < CALLS; i++) {
            lower[i] = introduction.calls[i];
            if (!has_tool[i])
                upper[i] = introduction.calls[i];
        }
    }
    dlerror(); /* the application must not find our failed look-ups there */
}

/* A program on libfabric itself gets the provider, whose variables an MPI library must not see. */
static void offer_provider(void)
{
    const char *route = getenv("WEIR_ADAPTER"), *others = getenv("FI_PROVIDER_PATH");
    if ((!route || strcmp(route, "auto") == 0) && symbol_find("fi_getinfo") &&
        !symbol_find("MPI_Init")) {
        char list[2 * PATH_MAX];
        const struct folder own = own_folder();
        snprintf(list, sizeof list, "%.*s%s%s", own.length, own.path, others ? ":" : "",
                 others ? others : "");
        if (!others || strncmp(others, own.path, (size_t)own.length) != 0)
            setenv("FI_PROVIDER_PATH", list, true);
        setenv("FI_PROVIDER", "weir", false);
    }
}

__attribute__((constructor)) static void enter_process(void)
{
    offer_provider();
    exports_withdraw_missing();
    dlerror();
}

static uintptr_t refuse(void)
{
    return 1; /* only success has the same number in every library */
}

static void *bind_slot(void *_Atomic *slot, const char *name)
{
    void *next = symbol_search(name), *earlier = NULL;
    exports_withdraw_missing(); /* a library that was loaded late has only now been seen */
    dlerror();
    if (next)
        return atomic_compare_exchange_strong(slot, &earlier, next) ? next : earlier;
    dprintf(STDERR_FILENO, "weir: error: no MPI library in this process has %s; try --pmpi off\n",
            name);
    return refuse;
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): these make declarators */
/* The first call is apart, so that every other is a load and a jump. */
#define PASSAGE(symbol, slot, count) \
    __attribute__((cold, noinline)) static uintptr_t first_##symbol PARAMETERS(count) \
    { \
        return PASS_ON(bind_slot(&slot, #symbol), count); \
    } \
    EXPORTED uintptr_t symbol PARAMETERS(count) \
    { \
        void *next = atomic_load_explicit(&slot, memory_order_acquire); \
        return PASS_ON(next ? next : first_##symbol, count); \
    }

#define START(symbol, slot, count) \
    EXPORTED int symbol PARAMETERS(count) \
    { \
        const int code = (int)PASS_ON(bind_slot(&slot, #symbol), count); \
        if (code == 0) \
            start_layer(); \
        return code; \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define PASSAGES(name, count) \
    PASSAGE(MPI_##name, upper[CALL_##name], count) PASSAGE(PMPI_##name, lower[CALL_##name], count)
#define STARTS(name, count) \
    START(MPI_##name, upper[CALL_##name], count) START(PMPI_##name, lower[CALL_##name], count)

#define FORTRAN_PASSAGE(name, count) PASSAGE(name, lower[CALL_##name], count)

FORTRAN_CALLS(FORTRAN_PASSAGE)
STARTING_CALLS(STARTS)
SERVED_CALLS(PASSAGES)
/* clang-format on */
