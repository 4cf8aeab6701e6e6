#include "host/adapters/pmpi/library.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "host/adapters/common/log.h"
#include "host/base/base.h"

enum { PATIENCE_SECONDS = 5 };

struct library library;

/* MPICH also comes with the MPI standard's own ABI, under the same banner. */
static bool has_standard_abi(const struct introduction *introduction)
{
    int (*get_version)(int *, int *) = introduction->find("PMPI_Abi_get_version");
    int major = -1, minor = -1;
    return get_version && get_version(&major, &minor) == ABI_SUCCESS && major > 0;
}

static const struct abi *find_abi(const struct introduction *introduction)
{
    static const struct abi *const known[] = {&OPEN_MPI_ABI, &MPICH_ABI};
    static char version[8 * ABI_LONGEST_VERSION]; /* an unknown library may write more */
    int (*get_version)(char *, int *) = introduction->find("PMPI_Get_library_version");
    int length;
    if (get_version(version, &length) != ABI_SUCCESS || has_standard_abi(introduction))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        const size_t prefix = strlen(known[i]->banner);
        const long major = strtol(version + prefix, NULL, 10);
        if (strncmp(version, known[i]->banner, prefix) == 0 && major >= known[i]->oldest &&
            major <= known[i]->newest)
            return known[i];
    }
    return NULL;
}

/* A program may hold its own copy of the library's variable, and then that is the one in use. */
static bool resolve(const struct introduction *introduction, struct predefined *handle)
{
    if (handle->symbol) {
        const void *global = dlsym(RTLD_DEFAULT, handle->symbol);
        handle->number = (mpi_handle)(global ? global : introduction->find(handle->symbol));
    }
    return handle->number != 0;
}

bool library_identify(const struct introduction *introduction)
{
    const struct abi *abi = find_abi(introduction);
    if (!abi)
        return false;
    library.abi = *abi;
    library.bypassed = introduction->bypassed;
    bool whole = resolve(introduction, &library.abi.byte) &&
                 resolve(introduction, &library.abi.bit_and) &&
                 resolve(introduction, &library.abi.comm_self) &&
                 resolve(introduction, &library.abi.datatype_null);
#define TAKE(name, parameters, arguments) library.name = introduction->calls.name;
    INTERCEPTED_CALLS(TAKE)
#define FIND(name, parameters, arguments)                                                          \
    library.name = introduction->find("PMPI_" #name);                                              \
    whole &= library.name != NULL;
    HELPER_CALLS(FIND)
    return whole;
}

mpi_handle handle_at(const void *place)
{
    mpi_handle wide;
    uint32_t narrow;
    if (library.abi.handle_mask == UINT32_MAX) {
        memcpy(&narrow, place, sizeof narrow);
        return narrow;
    }
    memcpy(&wide, place, sizeof wide);
    return wide;
}

/* A bad handle must not reach these calls: their errors would go to the wrong handler. */
static size_t ask_plain_size(mpi_handle type)
{
    const struct abi *abi = &library.abi;
    if (!type || type == abi->datatype_null.number || (type & abi->named_mask) != abi->named_bits)
        return 0;
    int unused, combiner, size;
    mpi_aint lower_bound, extent;
    if (library.Type_get_envelope(type, &unused, &unused, &unused, &combiner) != ABI_SUCCESS ||
        combiner != abi->combiner_named || library.Type_size(type, &size) != ABI_SUCCESS ||
        library.Type_get_extent(type, &lower_bound, &extent) != ABI_SUCCESS)
        return 0;
    return lower_bound == 0 && extent == size && size <= UINT8_MAX ? (size_t)size : 0;
}

size_t library_plain_size(mpi_handle type)
{
    /* A word holds a handle above its size, so it pairs with nothing. Named types never go. */
    static _Atomic uint64_t known[UINT8_MAX + 1];
    _Atomic uint64_t *place = &known[hash_handle(type)];
    const uint64_t word = atomic_load_explicit(place, memory_order_relaxed);
    if (LIKELY(word >> 8 == type))
        return word & UINT8_MAX;
    const size_t size = ask_plain_size(type);
    if (size)
        atomic_store_explicit(place, (uint64_t)type << 8 | size, memory_order_relaxed);
    return size;
}

/*
 * A rank without the layer never calls this, and cannot be told from one that is slow or stopped,
 * so the others only warn. A nonblocking collective matches none of its blocking ones.
 */
bool library_agree(mpi_handle comm, bool holds)
{
    const unsigned char own = holds;
    unsigned char all = 0;
    mpi_handle request = 0;
    int code = library.Iallreduce(&own, &all, 1, library.abi.byte.number,
                                  library.abi.bit_and.number, comm, &request);
    uint64_t warn_at = now_ns() + PATIENCE_SECONDS * SECOND;
    for (int done = false; code == ABI_SUCCESS && !done;) {
        if (now_ns() >= warn_at) {
            warn_at = UINT64_MAX;
            plugin_log(WEIR_LOG_WARNING,
                       "a new window has waited %d s for some rank; if that rank has lost "
                       "LD_PRELOAD or is linked statically, it will never come: use --pmpi off",
                       PATIENCE_SECONDS);
        }
        code = library.Test(&request, &done, library.abi.status_ignore);
    }
    return code == ABI_SUCCESS && all;
}

static int ignore_query(void *state, void *status)
{
    (void)state, (void)status;
    return ABI_SUCCESS;
}

static int ignore_free(void *state)
{
    (void)state;
    return ABI_SUCCESS;
}

static int ignore_cancel(void *state, int complete)
{
    (void)state, (void)complete;
    return ABI_SUCCESS;
}

/* Testing a request that never completes makes progress, and takes no communicator or message. */
void pump_turn(struct pump *pump)
{
    int done;
    if (!pump->started)
        pump->started = library.Grequest_start(ignore_query, ignore_free, ignore_cancel, NULL,
                                               &pump->request) == ABI_SUCCESS;
    if (pump->started)
        library.Test(&pump->request, &done, library.abi.status_ignore);
}

void pump_stop(struct pump *pump)
{
    if (!pump->started)
        return;
    library.Grequest_complete(handle_at(&pump->request));
    library.Request_free(&pump->request);
}

static int copy_nothing(mpi_handle comm, int key, void *state, void *value, void *copy, int *copied)
{
    (void)comm, (void)key, (void)state, (void)value, (void)copy;
    *copied = false;
    return ABI_SUCCESS;
}

static int call_value(mpi_handle comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)state;
    ((void (*)(void))value)();
    return ABI_SUCCESS;
}

void library_at_finalize(void (*function)(void))
{
    int key;
    if (library.Comm_create_keyval(copy_nothing, call_value, &key, NULL) != ABI_SUCCESS)
        return;
    library.Comm_set_attr(library.abi.comm_self.number, key, function);
    library.Comm_free_keyval(&key);
}
