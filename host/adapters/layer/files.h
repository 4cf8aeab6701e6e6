/*
 * Each of ROMIO's nonblocking collectives starts further collectives whenever it is tested. The
 * ranks keep one order in those only if each request is finished before the next is tested, as
 * MPICH's MPI_Waitall() does. Nothing tells such a request from the library's others.
 */
#ifndef WEIR_LAYER_FILES_H
#define WEIR_LAYER_FILES_H

#include <stdbool.h>

/* Whether the program has ever started one. */
bool files_need_order(void);

#endif
