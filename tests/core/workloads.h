/*
 * What two ranks do while calls fail. Each opens, works until its first error, and closes. An error
 * must have a cause, whatever succeeds must be right, and a rank that gives up must not leave the
 * other waiting.
 */
#ifndef WEIR_TESTS_CORE_WORKLOADS_H
#define WEIR_TESTS_CORE_WORKLOADS_H

#include <weir_rma.h>

#include "tests/conformance/operation.h"

/* Shared by the ranks. Their barriers order the plain fields. */
struct notices {
    bool ready[2];
    uint8_t descriptors[2][WEIR_DESCRIPTOR_SIZE];
    uint64_t keys[2];
    _Atomic bool finished[2]; /* seq_cst; it needs the other rank no more */
    _Atomic bool gave_up;     /* orders nothing */
};

/* Returns whether it met an error. */
typedef bool workload(struct rank *rank, struct notices *notices);

workload trade_messages, trade_deeply, trade_described, share_memory, run_collectives,
    use_team_windows, use_the_provider;

/* Loads the provider. Before the ranks are forked. */
void provider_load(void);

#endif
