/* Makes the library's allocations and system calls fail, by link-time wrapping. */
#ifndef WEIR_TESTS_CORE_SABOTAGE_H
#define WEIR_TESTS_CORE_SABOTAGE_H

#include <stdatomic.h>

struct sabotage {
    long first, count;          /* the calls that fail, counted from one */
    _Atomic long calls;         /* only counts; orders nothing */
    const char *_Atomic victim; /* the first function that failed */
};

/* For this process. NULL ends it. */
void sabotage_set(struct sabotage *plan);

#endif
