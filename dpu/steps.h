/*
 * Carrying out what an endpoint's runs have queued, in order. What cannot be done yet holds up the
 * rest of its queue, but waits for no other step: only for room on a connection, for a move to end,
 * or for a route that its sender has already opened.
 */
#ifndef WEIR_DPU_STEPS_H
#define WEIR_DPU_STEPS_H

#include "dpu/service.h"

/* For a client that has attached. Returns the number that it has done. */
int steps_attend(struct client *client);
/* Whether it needs another turn, or may not yet be released. */
bool steps_are_due(const struct client *client);

#endif
