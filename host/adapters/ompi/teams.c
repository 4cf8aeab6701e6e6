#include "host/adapters/ompi/teams.h"

#include <stdlib.h>

#include "host/adapters/common/log.h"
#include "host/adapters/ompi/peers.h"

void let_library_progress(void *unused)
{
    (void)unused;
    opal_progress();
}

/* Every rank reads what all have published, so they agree. The first that could serve says so. */
static bool all_have(ompi_communicator_t *communicator, enum component component)
{
    static _Atomic unsigned warned;
    const bool windows = component == COMPONENT_OSC;
    int with = -1, without = -1;
    for (int rank = ompi_comm_size(communicator); rank-- > 0;)
        *(peer_has_component(communicator, rank, component) ? &with : &without) = rank;
    if (without >= 0 && with == ompi_comm_rank(communicator) &&
        !(atomic_fetch_or(&warned, component) & component))
        plugin_log(WEIR_LOG_WARNING,
                   "%s are left to Open MPI, because rank %d of a communicator runs without "
                   "Weir's; give every rank the same %s",
                   windows ? "windows" : "collectives", without,
                   windows ? "--pmpi" : "--collectives");
    return without < 0;
}

static int create(ompi_communicator_t *communicator, enum lane lane, weir_peer *peers,
                  weir_team **team)
{
    const int ranks = ompi_comm_size(communicator);
    for (int rank = 0; rank < ranks; rank++) {
        const int code = peer_of(communicator, rank, &peers[rank]);
        if (code)
            return code;
    }
    if (!all_have(communicator, lane == LANE_WINDOWS ? COMPONENT_OSC : COMPONENT_COLL))
        return DECLINED;
    const struct weir_team_options options = {
        .size = sizeof options,
        .peers = peers,
        .ranks = (uint32_t)ranks,
        .number = (uint32_t)lane << CONTEXT_BITS | context_of(communicator),
        .idle = let_library_progress,
    };
    const int status = weir_team_create(pml.endpoint, &options, team);
    return status ? error_of_call(status) : MPI_SUCCESS;
}

int team_open(ompi_communicator_t *communicator, enum lane lane, weir_team **team)
{
    weir_peer *peers = malloc((size_t)ompi_comm_size(communicator) * sizeof *peers);
    const int code =
        peers ? create(communicator, lane, peers, team) : error_out_of_memory("a team");
    free(peers);
    return code;
}
