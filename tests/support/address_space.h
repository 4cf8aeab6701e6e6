/* `ulimit -v` for a process that already runs. */
#ifndef WEIR_TESTS_ADDRESS_SPACE_H
#define WEIR_TESTS_ADDRESS_SPACE_H

#include <stdbool.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

/* Lets the process map `spare` bytes more than it has, or with RLIM_INFINITY all that it may. */
static inline bool limit_address_space(rlim_t spare)
{
    struct rlimit limit;
    size_t pages = 0;
    FILE *file = spare == RLIM_INFINITY ? NULL : fopen("/proc/self/statm", "re");
    if (file) {
        if (fscanf(file, "%zu", &pages) != 1)
            pages = 0;
        fclose(file);
    }
    if ((spare != RLIM_INFINITY && !pages) || getrlimit(RLIMIT_AS, &limit) != 0)
        return false;
    limit.rlim_cur = pages ? pages * (size_t)getpagesize() + spare : limit.rlim_max;
    return setrlimit(RLIMIT_AS, &limit) == 0;
}

#endif
