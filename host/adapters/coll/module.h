/*
 * Weir as a `coll` component of Open MPI: it only translates. Calls return MPI's error codes.
 *
 * Ranks choose between Weir and the library without a word to each other. So a choice may rest only
 * on what MPI makes equal on all of them: the communicator, the call, a reduction's operation and
 * type, and a length in bytes.
 */
#ifndef WEIR_COLL_MODULE_H
#define WEIR_COLL_MODULE_H

#include <stdatomic.h>
#include <weir_coll.h>

#include "host/adapters/collective/kinds.h"
#include "host/adapters/ompi/pml.h"

#if OMPI_MAJOR_VERSION < 5
#define COLL_VERSION MCA_COLL_BASE_VERSION_2_0_0
#define context_of ompi_comm_get_cid
#else
#define COLL_VERSION MCA_COLL_BASE_VERSION_2_4_0
#define context_of                                                                                 \
    ompi_comm_get_local_cid /* the same on all members, unless the PML takes extended ones */
#endif

/* In the place of an error code: the call goes to the library's next module. */
enum { DECLINED = INT32_MIN };

/* A team's collectives meet in the order of the calls, and a communicator has three such orders. */
enum lane {
    LANE_PROGRAM,
    /* MPI_Comm_idup makes its calls within progress, so anywhere among those of the program. */
    LANE_SETUP,
    /* Open MPI drops an empty call, which a rank with no neighbours may be alone in making. */
    LANE_NEIGHBOURS,
    LANES,
};

/* One for each communicator. It is made empty, and filled by the calls that need more. */
struct module {
    mca_coll_base_module_t base;
    weir_team *_Atomic teams[LANES];
    _Atomic bool declines; /* some rank lacks the component */
    struct neighbours *neighbours;
    ompi_communicator_t *communicator;
    mca_coll_base_comm_coll_t next; /* the communicator holds these modules as long as this one */
};

#endif
