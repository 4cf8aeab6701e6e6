/* The variables that make Open MPI and MPICH use Weir, on this host and on the others. */
#ifndef WEIR_CLI_MPI_ENVIRONMENT_H
#define WEIR_CLI_MPI_ENVIRONMENT_H

#include <stdbool.h>

/* `plugins` is the folder of Weir's plug-ins. */
void mpi_environment_offer_components(const char *plugins);
void mpi_environment_select_provider(const char *plugins);

/* Undoes a selection by any installation of Weir. False if there was none. */
bool mpi_environment_deselect(void);

/* Has the launchers carry Weir's variables to other hosts. Call it once all of them are set. */
void mpi_environment_forward(void);

#endif
