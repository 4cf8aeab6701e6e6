/* The calls that make, describe and free windows. */
#include <stdlib.h>
#include <string.h>

#include "host/adapters/common/log.h"
#include "host/adapters/layer/carriers.h"
#include "host/adapters/layer/lookup.h"
#include "host/adapters/layer/window.h"

static bool make_carrier(struct window *window, MPI_Info info, MPI_Comm comm)
{
    if (library.Comm_group(comm, &window->group) != MPI_SUCCESS)
        return false;
    window->is_as_new = info == MPI_INFO_NULL;
    if (carrier_take(info, &window->handle))
        return true;
    library.Group_free(&window->group);
    return false;
}

static bool allows_gaps(MPI_Info info)
{
    char value[8] = "";
    int found = false;
    if (info != MPI_INFO_NULL)
        library.Info_get(info, "alloc_shared_noncontig", sizeof value - 1, value, &found);
    return found && strcmp(value, "true") == 0;
}

/* A collective, which fails on every rank if one gives no `window`. */
static bool open_together(struct comm *comm, struct window *window, struct window given)
{
    const struct weir_window_options options = {
        .size = sizeof options,
        .flavor = given.flavor == MPI_WIN_FLAVOR_CREATE     ? WEIR_CREATED
                  : given.flavor == MPI_WIN_FLAVOR_ALLOCATE ? WEIR_ALLOCATED
                  : given.flavor == MPI_WIN_FLAVOR_SHARED   ? WEIR_SHARED
                                                            : WEIR_DYNAMIC,
        .flags = (given.is_apart ? WEIR_NONCONTIGUOUS : 0) |
                 OF_THIS_ABI(0, WEIR_CLOSE_FENCES, 0), /* as the library would */
        .base = given.base,
        .length = (size_t)given.size,
        .unit = (uint64_t)given.unit,
        .idle = library_idle};
    if (weir_window_open(comm->team, &options, window ? &window->weir : NULL) == WEIR_OK)
        return window;
    plugin_log(WEIR_LOG_WARNING, "a window is left to the MPI library: %s",
               window ? weir_last_error() : "it has no room for another of its own");
    return false;
}

static int make(struct window given, MPI_Aint unit, MPI_Info info, MPI_Comm handle, void **base,
                MPI_Win *result)
{
    layer_enter();
    struct comm *comm = result && given.size >= 0 && unit > 0 ? comm_find(handle) : NULL;
    const int code = comm_leave(comm, comm ? comm_need_team(comm) : FORWARD);
    if (code || !comm)
        return code;
    given.unit = (int)unit;
    given.model = MPI_WIN_UNIFIED;
    given.comm = comm;
    given.is_apart = given.flavor == MPI_WIN_FLAVOR_SHARED && allows_gaps(info);
    struct window *window = unit == given.unit ? malloc(sizeof *window) : NULL;
    const bool is_carried = window && (*window = given, make_carrier(window, info, handle));
    if (!open_together(comm, is_carried ? window : NULL, given) || !is_carried) {
        if (is_carried) {
            library.Group_free(&window->group);
            carrier_give(&window->handle, window->is_as_new);
        }
        free(window);
        return FORWARD;
    }
    struct weir_window_part part = {.size = sizeof part};
    if (base && weir_window_query(window->weir, comm->rank, &part) == WEIR_OK)
        *base = window->base = part.base;
    *result = window->handle;
    layer_enter();
    comm_hold(comm);
    window_show(window);
    return comm_leave(comm, MPI_SUCCESS);
}

/* Those that this thread is freeing, whose attributes' callbacks may still ask about them. */
static _Thread_local struct window *dying;

static struct window *find_even_dying(MPI_Win handle)
{
    struct window *window = dying;
    while (window && window->handle != handle)
        window = window->next;
    return window ? window : window_find(handle);
}

ENTRY(Win_free, (MPI_Win * handle))
{
    struct window *window = handle ? window_find(*handle) : NULL;
    if (!window)
        return THEIRS(Win_free)(handle);
    const int status = weir_window_close(window->weir);
    const int failure = window_result(window, status);
    if (status == WEIR_ESYNC)
        return failure;
    layer_enter();
    window_hide(window);
    layer_leave();
    window->next = dying;
    dying = window;
    const int code = carrier_give(handle, window->is_as_new);
    dying = window->next;
    library.Group_free(&window->group);
    layer_enter();
    comm_release(window->comm);
    layer_leave();
    free(window);
    return failure ? failure : code;
}

ENTRY(Win_get_group, (MPI_Win handle, MPI_Group *group))
{
    const struct window *window = group ? find_even_dying(handle) : NULL;
    return window ? library.Group_union(window->group, MPI_GROUP_EMPTY, group)
                  : THEIRS(Win_get_group)(handle, group);
}

static MPI_Win marked(MPI_Win handle)
{
    layer_enter();
    struct window *window = window_known(handle);
    if (window)
        window->is_as_new = false;
    layer_leave();
    return handle;
}

ENTRY(Win_set_attr, (MPI_Win handle, int key, void *value))
{
    return THEIRS(Win_set_attr)(marked(handle), key, value);
}

ENTRY(Win_set_name, (MPI_Win handle, const char *name))
{
    return THEIRS(Win_set_name)(marked(handle), name);
}

ENTRY(Win_set_info, (MPI_Win handle, MPI_Info info))
{
    return THEIRS(Win_set_info)(marked(handle), info);
}

/* Fortran's bindings set attributes past the C interface. */
ENTRY(Win_c2f, (MPI_Win handle))
{
    return THEIRS(Win_c2f)(marked(handle));
}

static int *integer_attribute(struct window *window, int key)
{
    return key == MPI_WIN_DISP_UNIT       ? &window->unit
           : key == MPI_WIN_CREATE_FLAVOR ? &window->flavor
           : key == MPI_WIN_MODEL         ? &window->model
                                          : NULL;
}

ENTRY(Win_get_attr, (MPI_Win handle, int key, void **value, int *found))
{
    const int code = THEIRS(Win_get_attr)(handle, key, value, found);
    struct window *window = code ? NULL : find_even_dying(handle);
    if (window && key == MPI_WIN_BASE)
        *value = window->base;
    else if (window && key == MPI_WIN_SIZE)
        *value = &window->size;
    else if (window && integer_attribute(window, key))
        *value = integer_attribute(window, key);
    return code;
}

/* Fortran's bindings read attributes past the C interface. MPICH's keys are one higher there. */
static void correct_for_fortran(int handle, int key, MPI_Aint *value)
{
    struct window *window = find_even_dying(
        library.window_from_integer ? library.window_from_integer(handle) : (MPI_Win)handle);
    key -= OF_THIS_ABI(1, 0, 0);
    if (window && (key == MPI_WIN_BASE || key == MPI_WIN_SIZE))
        *value = key == MPI_WIN_BASE ? (MPI_Aint)window->base : window->size;
    else if (window && integer_attribute(window, key))
        *value = *integer_attribute(window, key);
}

/* A rank's part of a window that is not shared is empty, unless it is within reach. */
static int query(MPI_Win handle, int rank, MPI_Aint *size, void *unit, size_t unit_size,
                 void **base)
{
    const struct window *window = size && unit && base ? window_find(handle) : NULL;
    if (!window)
        return FORWARD;
    if (rank != MPI_PROC_NULL && (uint32_t)rank >= window->comm->size)
        return window_raise(window, MPI_ERR_RANK);
    struct weir_window_part part = {.size = sizeof part};
    const int status = weir_window_query(
        window->weir, rank == MPI_PROC_NULL ? WEIR_ALL_RANKS : (uint32_t)rank, &part);
    *base = part.length || !window->is_apart ? part.base : NULL;
    *size = part.base ? (MPI_Aint)part.length : 0;
    if (unit_size == sizeof(int))
        *(int *)unit = (int)part.unit;
    else
        *(MPI_Aint *)unit = (MPI_Aint)part.unit;
    return window_result(window, status);
}

ENTRY(Win_attach, (MPI_Win handle, void *base, MPI_Aint size))
{
    const struct window *window = size >= 0 ? window_find(handle) : NULL;
    return window ? window_result(window, weir_window_attach(window->weir, base, (size_t)size))
                  : THEIRS(Win_attach)(handle, base, size);
}

ENTRY(Win_detach, (MPI_Win handle, const void *base))
{
    const struct window *window = window_find(handle);
    if (!window)
        return THEIRS(Win_detach)(handle, base);
    const int status = weir_window_detach(window->weir, base);
    /* MPICH keeps no list, so its programs may detach anything. */
    return window_result(window, status == WEIR_ENOTFOUND ? WEIR_OK : status);
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): these make declarators */
#define GIVEN(kind, address, bytes) \
    (struct window){.flavor = MPI_WIN_FLAVOR_##kind, .base = address, .size = bytes}

#define IN_WIDTH(width, unit_type) \
    SERVE_PLAINLY(Win_create##width, \
                  (void *base, MPI_Aint size, unit_type unit, MPI_Info info, MPI_Comm comm, MPI_Win *win), \
                  (base, size, unit, info, comm, win), \
                  make(GIVEN(CREATE, base, size), unit, info, comm, NULL, win)) \
    SERVE_PLAINLY(Win_allocate##width, \
                  (MPI_Aint size, unit_type unit, MPI_Info info, MPI_Comm comm, void **base, MPI_Win *win), \
                  (size, unit, info, comm, base, win), \
                  base ? make(GIVEN(ALLOCATE, NULL, size), unit, info, comm, base, win) : FORWARD) \
    SERVE_PLAINLY(Win_allocate_shared##width, \
                  (MPI_Aint size, unit_type unit, MPI_Info info, MPI_Comm comm, void **base, MPI_Win *win), \
                  (size, unit, info, comm, base, win), \
                  base ? make(GIVEN(SHARED, NULL, size), unit, info, comm, base, win) : FORWARD) \
    SERVE_PLAINLY(Win_shared_query##width, \
                  (MPI_Win win, int rank, MPI_Aint *size, unit_type *unit, void **base), \
                  (win, rank, size, unit, base), query(win, rank, size, unit, sizeof *unit, base))

#define FORTRAN_ATTRIBUTE(name, arguments) \
    ENTRY_OF_TYPE(void, name, (const int *win, const int *key, MPI_Aint *value, int *found, int *code)) \
    { \
        THEIRS(name)(win, key, value, found, code); \
        correct_for_fortran(*win, *key, value); \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

IN_WIDTH(, int)
IN_WIDTH(_c, MPI_Aint)
SERVE_PLAINLY(Win_create_dynamic, (MPI_Info info, MPI_Comm comm, MPI_Win *win), (info, comm, win),
              make(GIVEN(DYNAMIC, NULL, 0), 1, info, comm, NULL, win))
FORTRAN_CALLS(FORTRAN_ATTRIBUTE)
/* clang-format on */
