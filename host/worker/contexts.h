/*
 * Finds a posted receive by its context, in constant time. Most programs never cancel, so posting
 * does not keep this index: a search first takes in the chunks of the pool that have given out
 * requests since the last one, and drops the entries that it finds outdated.
 */
#ifndef WEIR_WORKER_CONTEXTS_H
#define WEIR_WORKER_CONTEXTS_H

#include "host/worker/request.h"

/* NULL if no such receive waits for its match. */
struct request *contexts_find(struct requests *requests, const void *context);

#endif
