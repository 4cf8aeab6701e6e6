#include "host/adapters/pmpi/window.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "host/adapters/common/log.h"
#include "host/adapters/common/settings.h"
#include "host/adapters/pmpi/endpoint.h"
#include "host/base/base.h"

/* Entries are reused and never freed, so that readers need no lock. */
struct entry {
    _Atomic mpi_handle handle; /* zero hides the entry; a store of any other releases `window` */
    struct window *window;     /* NULL if the entry is free */
    struct entry *next;
};

static struct entry *_Atomic buckets[UINT8_MAX + 1]; /* a store releases the new entry */
static pthread_mutex_t writers = PTHREAD_MUTEX_INITIALIZER;

static struct entry *find_entry(mpi_handle handle)
{
    struct entry *entry = atomic_load_explicit(&buckets[hash_handle(handle)], memory_order_acquire);
    while (entry && atomic_load_explicit(&entry->handle, memory_order_acquire) != handle)
        entry = entry->next;
    return entry;
}

struct window *window_find(mpi_handle handle)
{
    const struct entry *entry = handle_of(handle) ? find_entry(handle_of(handle)) : NULL;
    return entry ? entry->window : NULL;
}

static struct entry *take_entry(struct window *window)
{
    struct entry *_Atomic *bucket = &buckets[hash_handle(window->handle)];
    pthread_mutex_lock(&writers);
    struct entry *entry = *bucket;
    while (entry && entry->window)
        entry = entry->next;
    if (!entry && (entry = calloc(1, sizeof *entry))) {
        entry->next = *bucket;
        *bucket = entry;
    }
    if (entry)
        entry->window = window;
    pthread_mutex_unlock(&writers);
    return entry;
}

static void destroy(struct entry *entry)
{
    struct window *window = entry->window;
    if (window->native) {
        weir_window_free(window->native);
        layer_endpoint_release();
    }
    pthread_mutex_destroy(&window->lock);
    free(window->targets);
    free(window);
    pthread_mutex_lock(&writers);
    entry->window = NULL;
    pthread_mutex_unlock(&writers);
}

static struct entry *create(mpi_handle handle, int ranks, bool allocated)
{
    struct window *window = malloc(sizeof *window);
    struct target *targets = calloc((size_t)ranks, sizeof *targets);
    struct entry *entry = NULL;
    if (window && targets) {
        *window = (struct window){.handle = handle,
                                  .targets = targets,
                                  .ranks = ranks,
                                  .allocated = allocated,
                                  .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
        entry = take_entry(window);
    }
    if (!entry) {
        free(window);
        free(targets);
    }
    return entry;
}

/* Warns once, and returns false. */
static bool decline(const char *cause)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&warned))
        plugin_log(WEIR_LOG_WARNING, "a window is left to the MPI library: %s", cause);
    return false;
}

static bool make_native(struct window *window, void *base, size_t size)
{
    /* `weir run` then preloads nothing, but a module file may have. */
    if (!plugin_settings().pmpi)
        return false;
    /* A window at MPI_BOTTOM spans memory that is not mapped. */
    if (!base && size)
        return false;
    if (library.bypassed)
        return decline("a PMPI tool finds MPI's functions by dlsym(); put it in LD_PRELOAD");
    weir_endpoint *endpoint = layer_endpoint_hold(&window->threaded);
    if (endpoint && weir_window_create(endpoint, base, size, 0, &window->native) == WEIR_OK)
        return true;
    decline(weir_last_error());
    if (endpoint)
        layer_endpoint_release();
    return false;
}

static bool gather(mpi_handle comm, const void *own, int size, void *all)
{
    const mpi_handle byte = library.abi.byte.number;
    return library.Allgather(own, size, byte, all, size, byte, comm) == ABI_SUCCESS;
}

static bool join(struct window *window, mpi_handle comm, struct target own, void *descriptors)
{
    char descriptor[WEIR_DESCRIPTOR_SIZE] = "";
    weir_window_describe(window->native, descriptor);
    return gather(comm, descriptor, sizeof descriptor, descriptors) &&
           gather(comm, &own, sizeof own, window->targets) &&
           (weir_window_join(window->native, descriptors, (uint32_t)window->ranks) == WEIR_OK ||
            decline(weir_last_error()));
}

void window_attach(mpi_handle handle, mpi_handle comm, void *base, struct target own,
                   bool allocated)
{
    int ranks = 1;
    library.Comm_size(comm, &ranks);
    void *descriptors = calloc((size_t)ranks, WEIR_DESCRIPTOR_SIZE);
    struct entry *entry = descriptors ? create(handle, ranks, allocated) : NULL;
    const bool ready =
        entry ? make_native(entry->window, base, own.size) : decline("out of memory");
    if (library_agree(comm, ready) && ready &&
        library_agree(comm, join(entry->window, comm, own, descriptors)))
        entry->handle = handle;
    else if (entry)
        destroy(entry);
    free(descriptors);
}

/* The entry is hidden first, because another thread may get the handle as soon as it is free. */
int window_free(struct window *window, void *place)
{
    struct entry *entry = find_entry(window->handle);
    entry->handle = 0;
    const int code = library.Win_free(place);
    if (code == ABI_SUCCESS)
        destroy(entry);
    else
        entry->handle = window->handle;
    return code;
}
