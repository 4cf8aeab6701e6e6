/* How an endpoint's counters reach `weir run`, or the statistics file. Never harms the job. */
#ifndef WEIR_REPORT_H
#define WEIR_REPORT_H

#include "host/report/adapter.h"
#include "host/report/counters.h"
#include "host/settings/settings.h"

struct report;

/* Whether somebody has asked for statistics, and not only whether Weir is in use. */
bool report_is_wanted(const struct settings *settings);

/* Announces a new endpoint. NULL if nobody is listening; the other calls accept that. */
struct report *report_open(const struct settings *settings, uint64_t identity,
                           enum adapter adapter);

/*
 * Passes on the counters so far, if statistics are wanted, so that they survive a bad end. Call it
 * a few times a second: it decides how often the job can afford that, and waits for nobody.
 */
void report_progress(struct report *report, const struct counters *counters);

/* Delivers the final counters and frees the report. Also runs at exit for open endpoints. */
void report_close(struct report *report, const struct counters *counters);

#endif
