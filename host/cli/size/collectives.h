/* The collectives of a workload: which, how large, and how many at once. */
#ifndef WEIR_CLI_SIZE_COLLECTIVES_H
#define WEIR_CLI_SIZE_COLLECTIVES_H

#include "host/cli/json.h"
#include "host/cli/sheet.h"
#include "host/trace/reader.h"

void collectives_add(struct collective_tally *sum, const struct collective_tally *part);

/* Says nothing if there were none. */
void collectives_describe(struct sheet *sheet, const struct collective_tally *tally);
void collectives_put(struct json *json, const struct collective_tally *tally);

#endif
