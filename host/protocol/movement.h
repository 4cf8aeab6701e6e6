/* Transport operations on the buffer of a request, which move a payload with no copy between. */
#ifndef WEIR_PROTOCOL_MOVEMENT_H
#define WEIR_PROTOCOL_MOVEMENT_H

#include "host/protocol/protocol.h"

struct movement {
    struct transport_operation operation;
    struct request *request;
    struct wire_rts rts; /* of a read, for whichever protocol comes next if it fails */
};

/* Whether the transport can move this buffer by itself, and that pays. */
bool movement_is_possible(const struct request *request, const struct path *path);

/*
 * For how many rounds of progress to wait for a peer that may be about to poll, before moving a
 * payload without it. That costs about half of what the move would, at some 50 ns a round.
 * `block` is zero for contiguous bytes.
 */
static inline uint32_t movement_patience(size_t length, size_t block)
{
    enum { LEAST = 32, BYTES_PER_ROUND = 256, ROUNDS_PER_BLOCK = 2, MOST = 2048 };
    return (uint32_t)smaller(
        LEAST + length / BYTES_PER_ROUND + (block ? length / block * ROUNDS_PER_BLOCK : 0), MOST);
}

/* Registers the buffer on a path. False if that cannot be done now. */
bool movement_register(struct request *request, struct path *path, unsigned access);

/* Moves the first `length` bytes. The caller adds to it, and submits it. NULL without memory. */
struct movement *movement_create(struct request *request, enum transport_kind kind, size_t length,
                                 uint64_t address, uint32_t key,
                                 void (*done)(struct transport_operation *operation, int status));
void movement_submit(struct movement *movement);

/*
 * The start of every done(): frees the movement, and gives the request back its earlier state.
 * After an error but WEIR_EAGAIN the connection is ending, which will fail the request with the
 * reason.
 */
struct request *movement_end(struct transport_operation *operation);

#endif
