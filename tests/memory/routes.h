/* The ways in which an address comes to have other pages behind it. */
#ifndef WEIR_TESTS_MEMORY_ROUTES_H
#define WEIR_TESTS_MEMORY_ROUTES_H

#include <stdbool.h>
#include <stddef.h>

enum { ROUTE_BYTES = 256 << 10 };

struct route {
    const char *name;
    void *(*make)(void); /* ROUTE_BYTES of writable memory, which is never given back */
    void (*change)(void *bytes);
    bool cacheable;
};

/* Ends with an empty one. */
extern const struct route routes[];

/* Zeroed private memory that shares no mapping with any other. */
void *map_alone(size_t length);

/* Whether this process could watch its memory. */
bool userfaultfd_works(void);
/* For the rest of the process's life, as a container's filter does. */
void forbid_userfaultfd(void);

#endif
