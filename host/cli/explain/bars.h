/* The plots of `weir report`, as inline SVG. */
#ifndef WEIR_CLI_EXPLAIN_BARS_H
#define WEIR_CLI_EXPLAIN_BARS_H

#include "host/cli/figures.h"
#include "host/cli/sheet.h"

struct bar {
    const char *label;
    uint64_t value;
};

typedef struct figure (*figure_format)(uint64_t value);

/* The parts of a whole, with their shares. As plain text, it is a table. */
void bars_of_whole(struct sheet *sheet, const char *title, const struct bar *bars, size_t count,
                   figure_format format);

struct rank_value {
    uint64_t rank, value;
};

/* A column for each rank, in the order given. In a large job, one shows the largest of several. */
void bars_by_rank(FILE *file, const char *title, const struct rank_value *values, size_t count,
                  figure_format format);

#endif
