/* The sections of `weir report`. Each leaves out what the job did not do, or the file does not say.
 */
#ifndef WEIR_CLI_EXPLAIN_SECTIONS_H
#define WEIR_CLI_EXPLAIN_SECTIONS_H

#include "host/cli/explain/statistics.h"
#include "host/cli/sheet.h"

/* topics.c */
void explain_job(struct sheet *sheet, const struct statistics *statistics);
void explain_topics(struct sheet *sheet, const struct statistics *statistics);
void explain_counters(struct sheet *sheet, const struct statistics *statistics);

/* advice.c */
void explain_advice(struct sheet *sheet, const struct statistics *statistics);

/* ranks.c */
void explain_ranks(struct sheet *sheet, const struct statistics *statistics);

#endif
