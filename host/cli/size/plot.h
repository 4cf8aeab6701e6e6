/* The plots of the HTML page, as inline SVG. They hold no text from the trace. */
#ifndef WEIR_CLI_SIZE_PLOT_H
#define WEIR_CLI_SIZE_PLOT_H

#include "host/cli/size/study.h"

void plot_offload(FILE *file, const struct study *study);
void plot_depth(FILE *file, const struct study *study);

#endif
