/*
 * One-sided access: what host/core includes.
 * docs/internals.md has the design. One thread at a time is in here, as in host/worker.
 */
#ifndef WEIR_RMA_RMA_H
#define WEIR_RMA_RMA_H

#include "host/rma/team_window.h"

/* The endpoint's state, made at the first call. NULL, with the error text, if out of memory. */
struct rma *rma_of(struct worker *worker);
/* Lets an endpoint answer peers, even before it has a region. */
void rma_listen(struct worker *worker);

/* As the functions of those names in the headers below, and then what follows from them. */
int rma_window_join(struct weir_window *window, const void *descriptors, uint32_t ranks);
int rma_opening_join(struct weir_window *window, const struct rma_part *parts, uint32_t ranks);
int rma_fence_begin(struct weir_window *window, uint32_t flags);
bool rma_window_retire(struct weir_window *window);
void rma_window_destroy(struct weir_window *window);

#endif
