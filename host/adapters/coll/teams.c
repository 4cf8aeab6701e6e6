#include "host/adapters/coll/teams.h"

#include <pthread.h>
#include <stdlib.h>

#include "host/adapters/common/log.h"
#include "host/adapters/ompi/peers.h"

/* It also delivers the PML's completions. */
static void let_library_progress(void *unused)
{
    (void)unused;
    opal_progress();
}

/* Every rank reads what all have published, so they agree. The first that could serve says so. */
static bool all_have_component(ompi_communicator_t *communicator)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    int with = -1, without = -1;
    for (int rank = ompi_comm_size(communicator); rank-- > 0;)
        *(peer_has_collectives(communicator, rank) ? &with : &without) = rank;
    if (without >= 0 && with == ompi_comm_rank(communicator) && !atomic_flag_test_and_set(&warned))
        plugin_log(WEIR_LOG_WARNING,
                   "collectives are left to Open MPI, because rank %d of a communicator runs "
                   "without Weir's; give every rank the same --collectives",
                   without);
    return without < 0;
}

static int create(struct module *module, enum lane lane, weir_peer *peers)
{
    ompi_communicator_t *communicator = module->communicator;
    const int ranks = ompi_comm_size(communicator);
    for (int rank = 0; rank < ranks; rank++) {
        const int code = peer_of(communicator, rank, &peers[rank]);
        if (code)
            return code;
    }
    if (!all_have_component(communicator)) {
        module->declines = true;
        return DECLINED;
    }
    const struct weir_team_options options = {
        .size = sizeof options,
        .peers = peers,
        .ranks = (uint32_t)ranks,
        .number = context_of(communicator) * LANES + lane,
        .idle = let_library_progress,
    };
    weir_team *team;
    const int status = weir_team_create(pml.endpoint, &options, &team);
    if (status)
        return error_of_call(status);
    module->teams[lane] = team;
    return MPI_SUCCESS;
}

/* A failure is an error and no reason to decline: the other ranks would not know of it. */
ASIDE int teams_open(struct module *module, enum lane lane)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    weir_peer *peers = calloc((size_t)ompi_comm_size(module->communicator), sizeof *peers);
    if (!peers)
        return error_out_of_memory("a communicator's collectives");
    pthread_mutex_lock(&lock);
    const int code = module->teams[lane] ? MPI_SUCCESS : create(module, lane, peers);
    pthread_mutex_unlock(&lock);
    free(peers);
    return code;
}

void teams_close(struct module *module)
{
    for (enum lane lane = 0; lane < LANES && pml.endpoint; lane++)
        if (module->teams[lane])
            weir_team_free(module->teams[lane]);
}
