/* Gathers the reports of a job's endpoints. host/report/courier.h is the other side. */
#ifndef WEIR_CLI_COLLECTOR_H
#define WEIR_CLI_COLLECTOR_H

#include "host/report/tally.h"

struct collector;

/* NULL, after a complaint, if no report could reach it. */
struct collector *collector_open(bool on_network);

/* What the job needs in WEIR_COLLECTOR. */
const char *collector_contact(const struct collector *collector);

/*
 * Waits up to `milliseconds` (or for ever, if negative) for reports, or for `other` to become
 * readable (unless it is negative), and takes the reports. Returns whether anything was ready.
 */
bool collector_serve(struct collector *collector, int other, int milliseconds);

/* For a job that has ended: takes what its ranks had sent, which is already queued. */
void collector_drain(struct collector *collector);

struct tally *collector_tally(struct collector *collector);

void collector_close(struct collector *collector);

#endif
