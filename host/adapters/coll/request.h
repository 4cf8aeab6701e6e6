/* MPI's requests for non-blocking and persistent collectives. */
#ifndef WEIR_COLL_REQUEST_H
#define WEIR_COLL_REQUEST_H

#include "host/adapters/coll/module.h"
#include "host/adapters/collective/stage.h"

/* Both take the stages over, even if they fail. */
int collective_start(struct module *module, weir_team *team,
                     const struct weir_collective *collective, struct stages stages,
                     ompi_request_t **result);
int collective_prepare(struct module *module, weir_team *team,
                       const struct weir_collective *collective, struct stages stages,
                       ompi_request_t **result);
/* Not Open MPI's own empty request: its Fortran bindings write past the end of that. */
int collective_prepare_nothing(struct module *module, ompi_request_t **result);

/* Its class does not outlive the last session. */
void collective_drop_spare(void);

#endif
