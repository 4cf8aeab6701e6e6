/* How the shim finds what lies behind it: the MPI library, and other PMPI tools. */
#ifndef WEIR_LAYER_SYMBOLS_H
#define WEIR_LAYER_SYMBOLS_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/* The next definition, or NULL. */
void *symbol_find(const char *name);

/* The same, and if there is none it turns to objects that were opened with RTLD_LOCAL. */
void *symbol_search(const char *name);

/* The file that holds an address, or "". */
const char *symbol_file(const void *address);

/* Where the shim is loaded. */
uintptr_t symbol_own_base(void);

/* An entry of a dynamic section, as a number or as an address in an object at `base`; or zero. */
uintptr_t dynamic_value(const ElfW(Dyn) * section, intptr_t tag);
void *dynamic_table(const ElfW(Dyn) * section, uintptr_t base, intptr_t tag);

/*
 * Whether `function`, the next MPI_X, is a tool's. One that finds the library's function by
 * dlsym(), and not by linking to `profiling_name`, goes past the layer, and sets `*bypassed`.
 */
bool symbol_is_tools(const void *function, const char *profiling_name, bool *bypassed);

#endif
