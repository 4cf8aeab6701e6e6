/* Where Weir's other parts are. The build tree and an installation have the same shape. */
#ifndef WEIR_CLI_PLACES_H
#define WEIR_CLI_PLACES_H

#define PROVIDER_FILE "libweir-fi.so"
#define SHIM_FILE "libweir-pmpi.so"
#define PML_SELECTOR_FILE "mca_hook_weir.so"

/* The caller frees these absolute paths. Neither need exist. */
char *place_of_program(const char *name);
char *place_of_plugins(void);

#endif
