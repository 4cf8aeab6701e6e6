/* The plots of `weir report`. Only the marks stretch with the page, so the text stays legible. */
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

enum { MOST_PARTS = 8 };

struct rank_value {
    uint64_t rank, value;
    uint64_t parts[MOST_PARTS]; /* of the value, if the plot has a legend */
};

/* For qsort(). Of equal values, the lowest rank comes last. */
int rank_values_compare(const void *first, const void *second);

struct rank_plot {
    const char *title;
    figure_format format;
    const struct rank_value *values;
    size_t count;
    uint64_t usual;            /* of several ranks in one column, the furthest from this is shown */
    const char *const *legend; /* a name for each part, or NULL */
};

/* A column for each rank, in the order given. */
void bars_by_rank(FILE *file, const struct rank_plot *plot);

#endif
