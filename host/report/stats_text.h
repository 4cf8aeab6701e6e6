/* A tally as JSON. docs/commands.md lists the keys, which are kept for ever. */
#ifndef WEIR_REPORT_STATS_TEXT_H
#define WEIR_REPORT_STATS_TEXT_H

#include <stdio.h>

#include "host/report/tally.h"

enum { STATS_FORMAT = 1 };

void stats_print(FILE *stream, const struct tally *tally);

/*
 * Fills an empty tally from what stats_print() wrote, and cuts `text` into lines. Any other text
 * belongs to no job. False when memory runs out.
 */
bool stats_parse(char *text, struct tally *tally);

#endif
