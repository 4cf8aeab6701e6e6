/* The reductions of engine/reduce.h, and those on long double, which only a host can do. */
#ifndef WEIR_BASE_REDUCTION_H
#define WEIR_BASE_REDUCTION_H

#include "engine/reduce.h"

/* As reduce_element() and reduce_apply(). */
size_t reduction_element(uint32_t operation, uint32_t type);
void reduction_apply(uint32_t operation, uint32_t type, void *to, const void *a, const void *b,
                     size_t bytes);

#endif
