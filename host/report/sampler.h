/*
 * Finds where the application waits, by looking now and then. Reading a clock in each call would
 * add a tenth to a short message's time.
 */
#ifndef WEIR_REPORT_SAMPLER_H
#define WEIR_REPORT_SAMPLER_H

#include "host/report/counters.h"

struct sampler;

/* `hook` is that of weir_set_call_hook(). */
int sampler_start(int (*hook)(void), struct sampler **result);

/* Sets `sampled_ns` and the waits. This and the next accept NULL. */
void sampler_read(const struct sampler *sampler, struct counters *counters);

void sampler_stop(struct sampler *sampler);

#endif
