/*
 * The frames. A target answers requests in their order, so no frame names an operation.
 *
 *   word 0: kind:8, flags:8, amount:48
 *   word 1: address or result
 *   word 2: key:32, immediate or slot:32
 */
#ifndef WEIR_TRANSPORT_EMULATION_FRAME_H
#define WEIR_TRANSPORT_EMULATION_FRAME_H

#include "host/transport/transport.h"

enum frame_kind {
    /* Requests. The amount is the whole length, so that a bad one touches nothing. */
    FRAME_WRITE = TRANSPORT_WRITE, /* data: the first piece. An empty read is an empty write */
    FRAME_READ = TRANSPORT_READ,
    FRAME_FETCH_ADD = TRANSPORT_FETCH_ADD, /* data: operand and compare, little-endian */
    FRAME_COMPARE_SWAP = TRANSPORT_COMPARE_SWAP,
    FRAME_FILL = TRANSPORT_FILL, /* data: the header, little-endian. Answered only by a refusal */
    FRAME_WRITE_DATA,            /* a later piece of a write, or any piece of a fill */
    /* Answers. */
    FRAME_ACK, /* of `amount` writes */
    FRAME_READ_DATA,
    FRAME_RESULT,
    FRAME_REFUSED,
};

#define FRAME_MAX_AMOUNT (UINT64_MAX >> 16)

static inline uint64_t frame_word(enum frame_kind kind, unsigned flags, uint64_t amount)
{
    return kind | flags << 8 | amount << 16;
}

static inline unsigned frame_kind(const struct transport_header *frame)
{
    return frame->word[0] & UINT8_MAX;
}

static inline bool frame_has_immediate(const struct transport_header *frame)
{
    return frame->word[0] >> 8 & TRANSPORT_IMMEDIATE;
}

static inline uint64_t frame_amount(const struct transport_header *frame)
{
    return frame->word[0] >> 16;
}

/* What a request of this kind has ahead of its payload. */
static inline size_t prefix_length(unsigned kind)
{
    return kind == TRANSPORT_FILL ? sizeof(struct transport_header) : 0;
}

static inline bool is_atomic(unsigned kind)
{
    return kind == TRANSPORT_FETCH_ADD || kind == TRANSPORT_COMPARE_SWAP;
}

#endif
