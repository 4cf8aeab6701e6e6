/*
 * What builders write with. A schedule is a series of rounds: the steps of one run side by side,
 * once all earlier steps have ended. One counter, of the steps that have ended, says when.
 *
 * No schedule can deadlock, even if each send waits for its receive, because all ranks go through
 * the messages of a collective in one order, and only differ in where they end their rounds.
 */
#ifndef WEIR_COLLECTIVE_ALGORITHMS_DRAFT_H
#define WEIR_COLLECTIVE_ALGORITHMS_DRAFT_H

#include "host/base/base.h"
#include "host/collective/algorithms/build.h"

enum {
    ROUND_STEPS = 64, /* where a round that could grow with the ranks is cut */
    FLAT_RANKS = 8,   /* so many ranks of a node all talk to each other, or to one */
    BRUCK_RANKS = 16, /* beyond so many, tiny blocks of an all-to-all travel together */
};

/* Every choice that rests on a length must show in size_class_of(). */
enum {
    TINY_BLOCK = 256,          /* up to here, fewer messages are worth more copies */
    FLAT_BYTES = 2 << 10,      /* the most that a member takes in from an exchange among all */
    SHORT_MESSAGE = 8 << 10,   /* up to here a message costs about as much as an empty one */
    LONG_REDUCTION = 32 << 10, /* from here on the members share the arithmetic */
    LONG_BROADCAST = 256 << 10,
    SEGMENT = 4 << 20, /* the most data that go through scratch at a time */
};

static inline uint64_t segments_of(uint64_t length)
{
    return length ? (length - 1) / SEGMENT + 1 : 1;
}

struct span {
    uint32_t key;
    uint64_t offset, length;
};

static inline struct span side_span(const struct side *side, uint32_t block)
{
    return (struct span){side->key, side_place(side, block).offset, side_length(side, block)};
}

/* As much of `length` bytes from `offset` on as the span has. */
static inline struct span span_part(struct span span, uint64_t offset, uint64_t length)
{
    offset = smaller(offset, span.length);
    return (struct span){span.key, span.offset + offset, smaller(length, span.length - offset)};
}

/* Part `index` of `count` nearly equal ones, in whole elements. */
struct span span_share(struct span span, uint64_t index, uint64_t count, uint32_t element);

static inline bool span_same(struct span a, struct span b)
{
    return a.key == b.key && a.offset == b.offset;
}

/* `action` is SCHEDULE_SEND or SCHEDULE_RECEIVE. An empty message is sent like any other. */
void draft_message(struct draft *draft, uint32_t action, uint32_t peer, struct span span);

static inline void draft_send(struct draft *draft, uint32_t peer, struct span span)
{
    draft_message(draft, SCHEDULE_SEND, peer, span);
}

static inline void draft_receive(struct draft *draft, uint32_t peer, struct span span)
{
    draft_message(draft, SCHEDULE_RECEIVE, peer, span);
}

/* These two add no step where there is nothing to do. */
void draft_copy(struct draft *draft, struct span to, struct span from);
void draft_reduce(struct draft *draft, struct span to, struct span left, struct span right);

/* Ends the round. */
static inline void draft_fence(struct draft *draft)
{
    draft->fence = draft->step_count;
}

/* Ends the round if it is full. Not between a send and a receive that are due at the same time. */
static inline void draft_throttle(struct draft *draft)
{
    if (draft->step_count - draft->fence >= ROUND_STEPS)
        draft_fence(draft);
}

/* Sets aside scratch, aligned to a cache line. */
struct span draft_scratch(struct draft *draft, uint64_t length);

/* Ends the round, and takes back the scratch set aside since `scratch_used` was `mark`. */
static inline void draft_release(struct draft *draft, uint64_t mark)
{
    draft_fence(draft);
    draft->scratch_used = mark;
}

/* Zeroed memory for the builder itself, which frees it. NULL marks the draft as failed. */
void *draft_allocate(struct draft *draft, size_t count, size_t size);

#endif
