/* What Open MPI calls when it loads the component, and when it chooses one for a window. */
#include "host/adapters/common/settings.h"
#include "host/adapters/ompi/teams.h"
#include "host/adapters/osc/window.h"

extern ompi_osc_base_component_t mca_osc_weir_component;

static int priority = 110;

static int query(ompi_win_t *win, void **base, size_t length, int unit,
                 ompi_communicator_t *communicator, opal_info_t *info, int flavor)
{
    (void)win;
    (void)base;
    (void)length;
    (void)unit;
    (void)communicator;
    (void)info;
    (void)flavor;
    return priority;
}

/* Open MPI asks no second component, so this makes the choice that it would make without Weir. */
static int leave_to_library(const struct window_call *call, int *model)
{
    const ompi_osc_base_component_t *best = NULL;
    int highest = -1;
    weir_count_declined(pml.endpoint, WEIR_CALL_WINDOW);
    mca_base_component_list_item_t *item;
    OPAL_LIST_FOREACH(item, &ompi_osc_base_framework.framework_components,
                      mca_base_component_list_item_t)
    {
        const ompi_osc_base_component_t *other = (const void *)item->cli_component;
        const int theirs = other == &mca_osc_weir_component
                               ? -1
                               : other->osc_query(call->win, call->base, call->length, call->unit,
                                                  call->communicator, call->info, call->flavor);
        if (theirs > highest) {
            best = other;
            highest = theirs;
        }
    }
    return best ? best->osc_select(call->win, call->base, call->length, call->unit,
                                   call->communicator, call->info, call->flavor, model)
                : MPI_ERR_WIN;
}

static int select_for(ompi_win_t *win, void **base, size_t length, int unit,
                      ompi_communicator_t *communicator, opal_info_t *info, int flavor, int *model)
{
    const struct window_call call = {win, base, length, unit, communicator, info, flavor};
    const int code = window_open(&call);
    *model = MPI_WIN_UNIFIED;
    return code == DECLINED ? leave_to_library(&call, model) : code;
}

static int initialize(bool progress_threads, bool mpi_threads)
{
    (void)progress_threads;
    (void)mpi_threads;
    return pml.endpoint ? OMPI_SUCCESS : OMPI_ERR_NOT_AVAILABLE;
}

static int finalize(void)
{
    return OMPI_SUCCESS;
}

/* This precedes the start of the PML, which tells the other ranks. */
static int open_component(void)
{
    if (priority < 0 || !plugin_settings().pmpi)
        return OMPI_ERR_NOT_AVAILABLE;
    pml.components |= COMPONENT_OSC;
    return OMPI_SUCCESS;
}

static int register_parameters(void)
{
    mca_base_component_var_register(&mca_osc_weir_component.osc_version, "priority",
                                    "Priority of Weir's windows; the same on all ranks",
                                    MCA_BASE_VAR_TYPE_INT, NULL, 0, 0, OPAL_INFO_LVL_6,
                                    MCA_BASE_VAR_SCOPE_ALL_EQ, &priority);
    return OMPI_SUCCESS;
}

__attribute__((visibility("default"))) ompi_osc_base_component_t mca_osc_weir_component = {
    .osc_version = {OMPI_OSC_BASE_VERSION_3_0_0, .mca_component_name = "weir",
                    .mca_open_component = open_component,
                    .mca_register_component_params = register_parameters},
    .osc_init = initialize,
    .osc_query = query,
    .osc_select = select_for,
    .osc_finalize = finalize,
};
