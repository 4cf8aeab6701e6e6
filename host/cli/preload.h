/* Puts the MPI layer's shim in LD_PRELOAD, behind the user's own libraries. */
#ifndef WEIR_CLI_PRELOAD_H
#define WEIR_CLI_PRELOAD_H

#include <stdbool.h>

/* It takes the place of any that is there already. Returns whether the layer is preloaded. */
bool preload_select(bool wanted, const char *plugins);

/* Takes out that of any installation. False if there was none. */
bool preload_remove(void);

/* Adds it to each value that the command itself gives, as in `mpirun -x LD_PRELOAD=tool.so`. */
void preload_keep_in(char **words);

#endif
