/* Between the provider and the module that patches an MPI library's path to libfabric. */
#ifndef WEIR_PLUGIN_PATCHES_H
#define WEIR_PLUGIN_PATCHES_H

#include <stdbool.h>
#include <stdint.h>

#define PATCHES_FILE "libweir-patches.so"
#define PATCHES_SYMBOL "weir_patches"

struct patches {
    /* For each time that the library adds addresses. It leaves alone one that it does not know. */
    void (*apply)(void);
    /* Whether this peek is to discard every message that it accepts. If so, it widens `ignore`. */
    bool (*wants_discard)(uint64_t *ignore);
};

#endif
