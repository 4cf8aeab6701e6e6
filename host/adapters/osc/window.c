#include "host/adapters/osc/window.h"

#include <stdlib.h>

#include "host/adapters/ompi/teams.h"
#include "host/adapters/osc/accesses.h"
#include "host/adapters/osc/epochs.h"

static int query_shared(ompi_win_t *win, int rank, size_t *length, int *unit, void *base)
{
    /* Only from MPI 4.1 on may a program ask about other windows. */
    if (win->w_flavor != MPI_WIN_FLAVOR_SHARED &&
        (OMPI_MAJOR_VERSION < 5 || win->w_flavor == MPI_WIN_FLAVOR_DYNAMIC))
        return MPI_ERR_RMA_FLAVOR;
    struct weir_window_part part = {.size = sizeof part};
    const int status = weir_window_query(
        window_of(win), rank == MPI_PROC_NULL ? WEIR_ALL_RANKS : (uint32_t)rank, &part);
    *length = part.base ? part.length : 0;
    *unit = (int)part.unit;
    *(void **)base = part.length ? part.base : NULL;
    return window_result(status);
}

static int attach(ompi_win_t *win, void *base, size_t length)
{
    const int code = window_result(weir_window_attach(window_of(win), base, length));
    return code == MPI_ERR_NO_MEM ? MPI_ERR_RMA_ATTACH : code;
}

static int detach(ompi_win_t *win, const void *base)
{
    return window_result(weir_window_detach(window_of(win), base));
}

/* After an error Open MPI keeps the handle, and calls again, at the latest in MPI_Finalize. */
static int free_window(ompi_win_t *win)
{
    struct osc_module *module = module_of(win);
    int code = MPI_SUCCESS;
    if (module->window && is_cleaning_up()) {
        /* The program has forgotten it, perhaps within an epoch, and ranks end in any order. */
        weir_window_free(module->window);
    } else if (module->window) {
        const int status = weir_window_close(module->window);
        code = window_result(status);
        if (status == WEIR_ESYNC)
            return code;
    }
    module->window = NULL;
    while (OPAL_THREAD_ADD_FETCH32(&module->requests, 0))
        opal_progress();
    if (!code)
        free(module);
    return code;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): Open MPI 4's signature */
static info_text accept_hint(opal_infosubscriber_t *win, info_text key, info_text value)
{
    (void)win;
    (void)key;
    return value;
}

static struct weir_window_options options_of(const struct window_call *call)
{
    /* Open MPI's own components deliver what a program has put after its last fence. */
    struct weir_window_options options = {.size = sizeof options,
                                          .flags = WEIR_CLOSE_FENCES,
                                          .length = call->length,
                                          .unit = (uint64_t)call->unit,
                                          .idle = let_library_progress};
    bool apart = false;
    int given = false;
    switch (call->flavor) {
    case MPI_WIN_FLAVOR_CREATE:
        options.flavor = WEIR_CREATED;
        options.base = *call->base;
        break;
    case MPI_WIN_FLAVOR_ALLOCATE:
        options.flavor = WEIR_ALLOCATED;
        break;
    case MPI_WIN_FLAVOR_SHARED:
        options.flavor = WEIR_SHARED;
        if (call->info)
            opal_info_get_bool(call->info, "alloc_shared_noncontig", &apart, &given);
        options.flags |= given && apart ? WEIR_NONCONTIGUOUS : 0;
        break;
    default:
        options.flavor = WEIR_DYNAMIC;
    }
    return options;
}

static int open_together(const struct window_call *call, struct osc_module *module)
{
    weir_team *team;
    int code = team_open(call->communicator, LANE_WINDOWS, &team);
    if (code)
        return code;
    const struct weir_window_options options = options_of(call);
    /* A rank that has no place for the window still takes part, so that all fail. */
    const int status = weir_window_open(team, &options, module ? &module->window : NULL);
    if (library_may_open(status)) {
        plugin_log(WEIR_LOG_INFO, "a window is left to Open MPI: %s", weir_last_error());
        code = DECLINED;
    } else {
        code = module ? window_result(status) : error_out_of_memory("a window");
    }
    weir_team_free(team);
    return code;
}

int window_open(const struct window_call *call)
{
    struct osc_module *module = malloc(sizeof *module);
    const int code = open_together(call, module);
    if (code || !module) {
        free(module);
        return code;
    }
    module->requests = 0;
    module->base = (ompi_osc_base_module_t){.osc_win_shared_query = query_shared,
                                            .osc_win_attach = attach,
                                            .osc_win_detach = detach,
                                            .osc_free = free_window};
    accesses_install(&module->base);
    epochs_install(&module->base);
    call->win->w_osc_module = &module->base;
    if (call->flavor == MPI_WIN_FLAVOR_ALLOCATE || call->flavor == MPI_WIN_FLAVOR_SHARED) {
        struct weir_window_part own = {.size = sizeof own};
        weir_window_query(module->window, (uint32_t)ompi_comm_rank(call->communicator), &own);
        *call->base = own.base;
    }
    /* MPI_Win_get_info() then shows what it does with Open MPI's own components. */
    opal_infosubscribe_subscribe(&call->win->super,
                                 call->flavor == MPI_WIN_FLAVOR_SHARED ? "alloc_shared_noncontig"
                                                                       : "no_locks",
                                 "false", accept_hint);
    return MPI_SUCCESS;
}
