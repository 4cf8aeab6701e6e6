/* What a program is linked with. */
#ifndef WEIR_CLI_LINKAGE_H
#define WEIR_CLI_LINKAGE_H

#include <stdbool.h>

/* Whether the file is a program that needs libfabric, and no shared MPI library. */
bool links_libfabric_alone(const char *path);

#endif
