/*
 * The engine's room for schedules: slots in shared memory, where the other ranks of the node can
 * follow a run and carry out its steps. Every step is cut into chunks, which any of them may claim.
 *
 * A peer may look at a slot that has since gone to another run. So it trusts only what it reads
 * while it holds a claim, and every word that it changes without one carries the generation.
 */
#ifndef WEIR_COLLECTIVE_ROOM_H
#define WEIR_COLLECTIVE_ROOM_H

#include "engine/schedule.h"
#include "host/base/base.h"
#include "host/transport/shm/shm.h"

enum { ROOM_SLOTS = 32, SLOT_STEPS = 320 };

/* Of a transfer, only the receive's chunks are claimed. */
struct chunks {
    _Atomic uint64_t unclaimed; /* generation:32, first:16, end:16 */
    _Atomic uint32_t unfinished;
    _Atomic bool ended;
};

struct slot {
    /* By the owner, before it tells anyone of the run. */
    _Alignas(CACHE_LINE) struct schedule schedule;
    uint64_t addresses[SCHEDULE_KEYS];
    uint32_t keys[SCHEDULE_KEYS];
    uint32_t signature;
    bool attended; /* the owner waits until the end */

    /* By whoever ends a step. All seq_cst. */
    _Alignas(CACHE_LINE) _Atomic uint64_t started; /* the generation, above a count of steps */
    _Atomic uint32_t left;    /* steps that have not ended; at zero, the slot is the owner's */
    _Atomic int32_t status;   /* once it is set, steps end without touching memory */
    _Atomic uint32_t helpers; /* that may hold a claim on a copy or a reduction */

    _Alignas(CACHE_LINE) _Atomic uint32_t visits; /* by the owner; odd while it works here */
    _Alignas(CACHE_LINE) _Atomic uint32_t counters[SLOT_STEPS];
    struct chunks chunks[SLOT_STEPS];
    struct schedule_step steps[SLOT_STEPS];
};

/* The owner's side. */
struct room {
    _Atomic(struct slot *) slots; /* NULL until first used; releases the mapping */
    _Atomic uint32_t in_use;      /* a bit for each slot; orders nothing */
    uint32_t retired;
};

/* A share leaves some for another rank. The owner takes it from the front, and others from the
 * back. */
enum appetite { CLAIM_FRONT, CLAIM_BACK, CLAIM_ALL };

/* Part of a step. */
struct claim {
    uint32_t chunks;
    uint64_t offset, length;
};

/* Lays out a run that no step of has ended. NULL if it does not fit, or the room is full. */
struct slot *room_take(struct room *room, struct transport *shm, const struct schedule *schedule,
                       const struct schedule_step *steps);
/* A slot whose run has not ended is never used again: a peer may still hold a claim there. */
void room_give_back(struct room *room, struct slot *slot);
/* For any thread: the steps left in all slots. */
uint32_t room_steps_left(struct room *room);

static inline uint32_t slot_generation(struct slot *slot)
{
    return (uint32_t)(atomic_load(&slot->started) >> 32);
}

/* Those that may start. Zero if the run is gone. */
static inline uint32_t slot_started(struct slot *slot, uint32_t generation)
{
    const uint64_t word = atomic_load(&slot->started);
    return word >> 32 == generation ? (uint32_t)smaller((uint32_t)word, SLOT_STEPS) : 0;
}

bool slot_has_unclaimed(struct slot *slot, uint32_t generation, uint32_t step);
/* For a step that has started. */
bool slot_claim(struct slot *slot, uint32_t generation, uint32_t step, enum appetite appetite,
                struct claim *claim);
/* Returns whether those were the last chunks. The caller must then end the step. */
bool slot_finish(struct slot *slot, uint32_t step, const struct claim *claim);
/* The last that anyone but the owner may do with the slot. */
void slot_end_step(struct slot *slot, uint32_t step);
/* The first status stays. */
void slot_spoil(struct slot *slot, int status);

#endif
