/*
 * MPI's waits and MPI_Test(), through the table that Open MPI keeps for components that want to
 * wrap them. Its own cost two atomic operations for each request under MPI_THREAD_MULTIPLE, and put
 * all threads but one to sleep. These do the waiting, and leave every unusual ending to Open MPI's.
 */
#ifndef WEIR_OMPI_WAITS_H
#define WEIR_OMPI_WAITS_H

void waits_install(void);
void waits_remove(void);

#endif
