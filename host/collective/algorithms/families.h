/* The builders of each family of collectives. */
#ifndef WEIR_COLLECTIVE_ALGORITHMS_FAMILIES_H
#define WEIR_COLLECTIVE_ALGORITHMS_FAMILIES_H

#include "host/collective/algorithms/draft.h"

typedef void builder(const struct problem *problem, struct draft *draft);

builder build_barrier, build_broadcast;                      /* broadcast.c */
builder build_reduce, build_allreduce, build_reduce_scatter; /* reduce.c */
builder build_gather_or_scatter, build_allgather;            /* gather.c */
builder build_alltoall;                                      /* alltoall.c */
builder build_neighbors;                                     /* neighbors.c */

/* From alltoall.c: one message to and from each rank, for an allgather as well. */
builder build_direct_exchange;

#endif
