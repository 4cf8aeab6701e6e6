/* What kind of memory lies behind a range of addresses. */
#ifndef WEIR_MEMORY_MAPPINGS_H
#define WEIR_MEMORY_MAPPINGS_H

#include <stdbool.h>
#include <stdint.h>

struct mapping {
    uintptr_t start, end;
    bool anonymous; /* and private */
    bool writable;
};

/* Joins the mappings that the range touches into one. False if the range has a hole. */
bool mappings_around(uintptr_t start, uintptr_t end, struct mapping *whole);

#endif
