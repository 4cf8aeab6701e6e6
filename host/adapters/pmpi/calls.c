/* The layer's side of each intercepted call. */
#include "host/adapters/pmpi/epoch.h"

static int attach(int code, const void *win, mpi_handle comm, void *const *base, mpi_aint size,
                  mpi_aint unit, bool allocated)
{
    if (code == ABI_SUCCESS)
        window_attach(handle_at(win), comm, *base,
                      (struct target){.size = (uint64_t)size, .unit = (uint64_t)unit}, allocated);
    return code;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own */
#define DEFINE(name, parameters, arguments, step)                                                  \
    static int layer_##name parameters                                                             \
    {                                                                                              \
        struct window *window = window_find(win);                                                  \
        const int code = window ? step : FORWARD;                                                  \
        return code == FORWARD ? library.name arguments : code;                                    \
    }

#define DEFINE_TRANSFER(name, count_type, is_get)                                                  \
    DEFINE(name, (ORIGIN(count_type), TARGET(count_type), mpi_handle win),                         \
           (ORIGIN_NAMES, TARGET_NAMES, win),                                                      \
           epoch_transfer(window, &(struct transfer_call){is_get, ORIGIN_NAMES, TARGET_NAMES}))

/* The library allocates, since it may need memory of its own kind for its accesses. */
#define DEFINE_MAPPED(suffix, count_type, unit_type)                                               \
    static int layer_Win_create##suffix(void *base, mpi_aint size, unit_type unit,                 \
                                        mpi_handle info, mpi_handle comm, void *win)               \
    {                                                                                              \
        const int code = library.Win_create##suffix(base, size, unit, info, comm, win);            \
        return attach(code, win, comm, &base, size, unit, false);                                  \
    }                                                                                              \
    static int layer_Win_allocate##suffix(mpi_aint size, unit_type unit, mpi_handle info,          \
                                          mpi_handle comm, void **base, void *win)                 \
    {                                                                                              \
        const int code = library.Win_allocate##suffix(size, unit, info, comm, base, win);          \
        return attach(code, win, comm, base, size, unit, true);                                    \
    }                                                                                              \
    DEFINE_TRANSFER(Put##suffix, count_type, false)                                                \
    DEFINE_TRANSFER(Get##suffix, count_type, true)
/* NOLINTEND(bugprone-macro-parentheses) */

#define DEFINE_ACCESS(name, parameters, arguments)                                                 \
    DEFINE(name, parameters, arguments, epoch_before_access(window, rank))
#define DEFINE_SYNCHRONISATION(name, parameters, arguments)                                        \
    DEFINE(name, parameters, arguments, epoch_before_synchronisation(window))

DEFINE_MAPPED(, int, int)
DEFINE_MAPPED(_c, mpi_count, mpi_aint)
FORWARDED_ACCESSES(DEFINE_ACCESS)
FORWARDED_SYNCHRONISATIONS(DEFINE_SYNCHRONISATION)

static int layer_Win_fence(int modes, mpi_handle win)
{
    struct window *window = window_find(win);
    return window ? epoch_fence(window, modes) : library.Win_fence(modes, win);
}

static int layer_Win_free(void *win)
{
    struct window *window = win ? window_find(handle_at(win)) : NULL;
    if (!window)
        return library.Win_free(win);
    const int code = epoch_before_synchronisation(window);
    return code == FORWARD ? window_free(window, win) : code;
}

bool weir_mpi_start(struct introduction *introduction)
{
    if (!library_identify(introduction))
        return false;
#define OFFER(name, parameters, arguments)                                                         \
    introduction->calls.name = library.name ? layer_##name : NULL;
    INTERCEPTED_CALLS(OFFER)
    return true;
}
