/*
 * Large transfers within a node. Both ranks put their runs in slots, and tell each other where.
 * From then on no message passes between them: once a send and its receive have both started,
 * either rank may copy the bytes and end both steps. Two ranks that both wait, on cores that are
 * far apart, use messages after all.
 */
#ifndef WEIR_COLLECTIVE_DIRECT_H
#define WEIR_COLLECTIVE_DIRECT_H

#include "host/collective/state.h"

/* Takes a slot if some pair can use it, and sets each pair's state and what it is to be told. */
void direct_open(struct weir_plan *plan);
/* On return no peer touches the run's memory. */
void direct_close(struct weir_plan *plan);

/* For an undecided pair whose whereabouts have come. False if the two schedules do not fit. */
bool direct_decide(struct weir_plan *plan, struct pair *pair);

/* Carries out a part of one step that has started. False if none is to be had. */
bool direct_work(struct weir_plan *plan);

/* A peer that has ended, and without which the run cannot; or NULL. */
struct peer *direct_missing_peer(const struct weir_plan *plan);

#endif
