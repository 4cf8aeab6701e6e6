/* What Open MPI calls when it loads the component, and when it makes or frees a communicator. */
#include <stdlib.h>

#include "host/adapters/coll/entries.h"
#include "host/adapters/coll/request.h"
#include "host/adapters/coll/teams.h"
#include "host/adapters/common/settings.h"

extern mca_coll_base_component_t mca_coll_weir_component;

static int priority = 90;

/* For a communicator that can have no module of its own. Its other ranks would not know to decline.
 */
static mca_coll_base_module_t refusing;

static int enable(mca_coll_base_module_t *base, ompi_communicator_t *communicator)
{
    struct module *module = (struct module *)base;
    module->communicator = communicator;
    module->next = *communicator->c_coll;
    const mca_coll_base_comm_coll_t *next = &module->next;
    return next->coll_allreduce && next->coll_iallreduce && next->coll_neighbor_alltoall
               ? OMPI_SUCCESS
               : OMPI_ERR_NOT_FOUND;
}

static void construct(struct module *module)
{
    for (enum lane lane = 0; lane < COLL_LANES; lane++)
        atomic_init(&module->teams[lane], NULL);
    atomic_init(&module->declines, false);
    module->neighbours = NULL;
    module->base.coll_module_enable = enable;
    entries_install(&module->base);
}

/* A request holds its communicator, so none is left by now, except against MPI_Finalize. */
static void destruct(struct module *module)
{
    teams_close(module);
    free(module->neighbours);
}

typedef struct module weir_coll_module;
static OBJ_CLASS_INSTANCE(weir_coll_module, mca_coll_base_module_t, construct, destruct);

/* One rank alone is served too: the library misplaces its MPI_Alltoallw, and forgets its types. */
static mca_coll_base_module_t *query(ompi_communicator_t *communicator, int *result)
{
    if (OMPI_COMM_IS_INTER(communicator))
        return NULL;
    *result = priority;
    mca_coll_base_module_t *module = (mca_coll_base_module_t *)OBJ_NEW(weir_coll_module);
    if (module)
        return module;
    OBJ_RETAIN(&refusing);
    return &refusing;
}

static int enable_refusing(mca_coll_base_module_t *base, ompi_communicator_t *communicator)
{
    (void)base;
    (void)communicator;
    return OMPI_SUCCESS;
}

static int initialize(bool progress_threads, bool mpi_threads)
{
    (void)progress_threads;
    (void)mpi_threads;
    OBJ_CONSTRUCT(&refusing, mca_coll_base_module_t);
    refusing.coll_module_enable = enable_refusing;
    entries_install_refusals(&refusing);
    return pml.endpoint ? OMPI_SUCCESS : OMPI_ERR_NOT_AVAILABLE;
}

/* This precedes the start of the PML, which tells the other ranks. */
static int open_component(void)
{
    if (priority < 0 || !plugin_settings().collectives)
        return OMPI_ERR_NOT_AVAILABLE;
    pml.components |= COMPONENT_COLL;
    return OMPI_SUCCESS;
}

static int close_component(void)
{
    collective_drop_spare();
    return OMPI_SUCCESS;
}

static int register_parameters(void)
{
    mca_base_component_var_register(&mca_coll_weir_component.collm_version, "priority",
                                    "Priority of Weir's collectives; the same on all ranks",
                                    MCA_BASE_VAR_TYPE_INT, NULL, 0, 0, OPAL_INFO_LVL_6,
                                    MCA_BASE_VAR_SCOPE_ALL_EQ, &priority);
    return OMPI_SUCCESS;
}

__attribute__((visibility("default"))) mca_coll_base_component_t mca_coll_weir_component = {
    .collm_version = {COLL_VERSION, .mca_component_name = "weir",
                      .mca_open_component = open_component, .mca_close_component = close_component,
                      .mca_register_component_params = register_parameters},
    .collm_init_query = initialize,
    .collm_comm_query = query,
};
