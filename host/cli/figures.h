/* Numbers for people to read. */
#ifndef WEIR_CLI_FIGURES_H
#define WEIR_CLI_FIGURES_H

#include <stdint.h>

struct figure {
    char text[32];
};

struct figure figure_count(uint64_t count); /* 12,345 */
struct figure figure_bytes(uint64_t bytes); /* 12.1 KiB */
struct figure figure_time(double ns);       /* 12.3 ms */
struct figure figure_duration(uint64_t ns);

/* 99.9%. It shows 100% and 0% only if they are exact, and a dash for a share of nothing. */
struct figure figure_share(uint64_t part, uint64_t whole);

#endif
