/* How an endpoint's counters reach `weir run`, or the statistics file. Never harms the job. */
#ifndef WEIR_REPORT_H
#define WEIR_REPORT_H

#include "host/report/counters.h"
#include "host/settings/settings.h"

struct report;

/* Announces a new endpoint. NULL if nobody is listening; the other calls accept that. */
struct report *report_open(const struct settings *settings, uint64_t identity);

/* Delivers the final counters and frees the report. Also runs at exit for open endpoints. */
void report_close(struct report *report, const struct counters *counters);

#endif
