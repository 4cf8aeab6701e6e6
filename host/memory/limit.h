/* What the system lets this process pin, and the words for when that is not enough. */
#ifndef WEIR_MEMORY_LIMIT_H
#define WEIR_MEMORY_LIMIT_H

#include <stddef.h>

#define RAISE_MEMLOCK                                                                              \
    "raise `ulimit -l` (memlock in /etc/security/limits.conf, LimitMEMLOCK for a systemd "         \
    "service, --ulimit memlock for a container)"

/* The part of `ulimit -l` that is left for the application's buffers; SIZE_MAX if none binds. */
size_t limit_of_system(void);

/* Both set the error text and return WEIR_ELIMIT. */
int limit_explain(size_t size, size_t in_use, size_t configured);
int limit_explain_refusal(size_t size, size_t in_use);

#endif
