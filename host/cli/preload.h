/* Puts the PMPI layer's shim in LD_PRELOAD, behind the user's own libraries. */
#ifndef WEIR_CLI_PRELOAD_H
#define WEIR_CLI_PRELOAD_H

#include <stdbool.h>

/* Unless it is `wanted`, a shim that is there already is taken out. */
void preload_select(bool wanted, const char *plugins);

/* Adds it to each value that the command itself gives, as in `mpirun -x LD_PRELOAD=tool.so`. */
void preload_keep_in(char **words);

#endif
