/* From a communicator to Weir's teams. */
#ifndef WEIR_OMPI_TEAMS_H
#define WEIR_OMPI_TEAMS_H

#include <weir_coll.h>

#include "host/adapters/ompi/pml.h"

/* In the place of an error code: the call goes to the library's own components. */
enum { DECLINED = INT32_MIN };

/* A team's collectives meet in the order of the calls, and a communicator has several orders. */
enum lane {
    LANE_PROGRAM,
    /* MPI_Comm_idup makes its calls within progress, so anywhere among those of the program. */
    LANE_SETUP,
    /* Open MPI drops an empty call, which a rank with no neighbours may be alone in making. */
    LANE_NEIGHBOURS,
    COLL_LANES,
    /* Weir may make a communicator's windows and not its collectives. */
    LANE_WINDOWS = COLL_LANES,
    LANES,
};

/*
 * It makes no traffic. Returns an error code, or on all ranks alike DECLINED, if one of them lacks
 * the lane's component. A failure is no reason to decline: the other ranks would not know of it.
 */
int team_open(ompi_communicator_t *communicator, enum lane lane, weir_team **team);

/* The idle hook of Weir's blocking calls. It also delivers the PML's completions. */
void let_library_progress(void *unused);

#endif
