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
#include "host/adapters/ompi/teams.h"

/* One for each communicator. It is made empty, and filled by the calls that need more. */
struct module {
    mca_coll_base_module_t base;
    weir_team *_Atomic teams[COLL_LANES];
    _Atomic bool declines; /* some rank lacks the component */
    struct neighbours *neighbours;
    ompi_communicator_t *communicator;
    mca_coll_base_comm_coll_t next; /* the communicator holds these modules as long as this one */
};

#endif
