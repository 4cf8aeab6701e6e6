/*
 * Writes, reads, atomics and fills for a transport that has only ordered messages. Each end of a
 * connection embeds one `struct emulation`. The two talk in frames: a header and some data, which
 * the transport carries in order with its messages, and tells apart from them. A frame always needs
 * the processor of the side that gets it, so the transport treats every one as urgent.
 *
 * With that, all of transport.h's rules for operations hold. Nothing is allocated.
 */
#ifndef WEIR_TRANSPORT_EMULATION_H
#define WEIR_TRANSPORT_EMULATION_H

#include "host/transport/transport.h"

enum {
    EMULATION_WINDOW = 128, /* operations under way in each direction; more wait their turn */
    EMULATION_BORROWED = 1,
};

struct emulation;

struct emulation_hooks {
    /*
     * Sends a frame, and runs no handler. WEIR_OK: it is copied. An error, such as WEIR_EAGAIN: it
     * is not taken. EMULATION_BORROWED, only for more than TRANSPORT_MAX_INLINE bytes: it has its
     * place in the order, but the transport reads `data` until it calls emulation_give_back().
     */
    int (*send)(struct emulation *emulation, const struct transport_header *frame, const void *data,
                size_t length);
    /* Whether the peer may do this. Asked again before each touch, since a key can die any time. */
    bool (*allows)(struct emulation *emulation, uint32_t key, enum transport_kind kind,
                   uint64_t address, uint64_t length);
    void (*immediate)(struct emulation *emulation, uint32_t value);
    size_t piece; /* the most data in one frame; at least TRANSPORT_MAX_INLINE */
    /* The payload is in place. False if the peer had no such slot. NULL without slots. */
    bool (*filled)(struct emulation *emulation, uint32_t slot, uint64_t address,
                   const struct transport_header *header, size_t length);
};

/* All fields are the emulation's own. */
struct emulation {
    const struct emulation_hooks *hooks;
    int status; /* once it is an error, nothing more moves */
    uint8_t borrowed, arriving;
    bool answers_next;
    size_t borrowed_bytes, arriving_bytes;

    struct emulation_initiator {
        struct transport_operation *first, *unsent, *last;
        uint32_t unanswered; /* the operations before `unsent` */
        uint64_t sent;       /* bytes of `unsent` */
        uint64_t received;   /* bytes of `first` */
    } initiator;

    struct emulation_target {
        struct transport_header request; /* the one whose data is arriving */
        uint64_t received, operands[3];  /* of an atomic, or a fill's header */
        bool open, refusing;
        uint32_t head, count;
        uint64_t sent; /* bytes of the answer at `head` */
        struct transport_header answers[EMULATION_WINDOW];
    } target;
};

void emulation_init(struct emulation *emulation, const struct emulation_hooks *hooks);

/* These two run no handler. The first only queues; the second sends a few frames, if it can. */
void emulation_submit(struct emulation *emulation, struct transport_operation *operation);
int emulation_issue(struct emulation *emulation);

/* Whether emulation_progress() has something to do, given room to send. */
bool emulation_has_work(const struct emulation *emulation);

/* Whether an operation of this side has yet to complete. */
static inline bool emulation_is_waiting(const struct emulation *emulation)
{
    return emulation->initiator.first;
}

/*
 * WEIR_OK, or why the transport must now end the connection: WEIR_EACCESS for a refused operation
 * and WEIR_EPEER for a frame that makes no sense. It should still hand over the frames that it has
 * taken, the last of which tells the peer why. Look after each call that may run handlers.
 */
static inline int emulation_status(const struct emulation *emulation)
{
    return emulation->status;
}

/* For ended(), to follow the peer's name. */
const char *emulation_reason(const struct emulation *emulation);

/* The rest may run done(), immediate() and filled(), so they belong inside poll(). */

/* Sends a bounded number of frames, and returns how many. */
int emulation_progress(struct emulation *emulation);
/* The borrowed data has left. Call it before delivering anything more from the peer. */
void emulation_give_back(struct emulation *emulation);

void emulation_receive(struct emulation *emulation, const struct transport_header *frame,
                       const void *data, size_t length);

/*
 * The same for a stream, with no copy: announce a frame that has `length` bytes of data, and then,
 * until all have come, ask where the rest goes and say how many were put there. NULL means that
 * they are to be dropped. The place is good until the next call of a handler or of the transport.
 */
void emulation_begin(struct emulation *emulation, const struct transport_header *frame,
                     size_t length);
void *emulation_place(struct emulation *emulation);
void emulation_placed(struct emulation *emulation, size_t length);

/*
 * Ends all traffic, and fails every operation with `status`; call it again for later ones. The
 * transport has stopped reading what it borrowed. disconnect() may call this too.
 */
void emulation_abandon(struct emulation *emulation, int status);

#endif
