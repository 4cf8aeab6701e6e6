/*
 * Reductions in a host's memory: both operands are read into the daemon, a chunk at a time, and the
 * result is written back. Each endpoint has buffers of its own, so a stuck one holds up no other.
 */
#ifndef WEIR_DPU_REDUCER_H
#define WEIR_DPU_REDUCER_H

#include "dpu/service.h"

/* Every element's size divides a chunk. */
enum { REDUCER_CHUNK = 32 * 1024, REDUCER_LANES = 4 };
enum { REDUCER_BYTES = REDUCER_LANES * 2 * REDUCER_CHUNK };

struct operand {
    uint64_t address;
    uint32_t key;
};

/* to = left operation right. */
struct reduction {
    struct operand to, left, right;
    uint32_t length; /* from one element to a chunk */
    uint16_t operation, type;
    /* Runs once, later. After an error the client's connection has ended, or is about to. */
    void (*done)(void *context, uint32_t number, int status);
    void *context;
    uint32_t number;
};

/* NULL if the buffers cannot be had, or pinned. */
struct reducer *reducer_open(struct client *client);
/* Once nothing is under way. */
void reducer_close(struct reducer *reducer);

/* For a client that has not ended. False if every lane is taken. */
bool reducer_submit(struct reducer *reducer, const struct reduction *reduction);

#endif
