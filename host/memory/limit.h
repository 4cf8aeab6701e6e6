/* What the system lets this process pin, and the words for when that is not enough. */
#ifndef WEIR_MEMORY_LIMIT_H
#define WEIR_MEMORY_LIMIT_H

#include <stddef.h>

/* The part of `ulimit -l` that is left for the application's buffers; SIZE_MAX if none binds. */
size_t limit_of_system(void);

/* Both set the error text and return WEIR_ELIMIT. */
int limit_explain(size_t size, size_t in_use, size_t configured);
int limit_explain_refusal(size_t size, size_t in_use);

#endif
