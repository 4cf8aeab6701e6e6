/*
 * What a team's window adds to window.h: flavors, every kind of epoch, and accesses with layouts.
 * The files are listed from the top down. A function that would have to wait gives WEIR_EAGAIN, and
 * host/core calls it again after a round of progress.
 */
#ifndef WEIR_RMA_TEAM_WINDOW_H
#define WEIR_RMA_TEAM_WINDOW_H

#include "host/rma/window.h"

/* An access, from its call until all of it has been carried out or sent. */
struct transfer {
    struct member *member;
    uint8_t kind, operation, type;
    bool fetches;
    size_t length, done;
    size_t element;     /* no piece splits one */
    struct span target; /* from the start of the part */
    struct span origin, result;
    const char *compare;
    struct ticket *ticket; /* of a request */
    /* For a dynamic window that the origin cannot see. */
    size_t checked;
    struct ticket check;
};

/* opening.c. Between the calls, the ranks gather each other's `part`. */
int opening_begin(struct rma *rma, const struct weir_window_options *options,
                  struct peer *const *peers, uint32_t rank, uint32_t ranks,
                  struct weir_window **result, struct rma_part *part);
/* The first failure that a rank reports, or a disagreement. */
int opening_verdict(const struct rma_part *parts, uint32_t rank, uint32_t ranks);
int opening_join(struct weir_window *window, const struct rma_part *parts, uint32_t ranks);
/* A shared window takes two more rounds: rank 0 allocates for all, and the others map that. */
int opening_allocate_shared(struct weir_window *window, const struct rma_part *parts,
                            struct rma_part *part);
int opening_map_shared(struct weir_window *window, const struct rma_part *parts);

/*
 * transfer.c. The first three are the straight line, for contiguous accesses that are in order and
 * need not wait. They give WEIR_EAGAIN if they have done nothing.
 */
int transfer_put_now(struct weir_window *window, uint32_t rank, uint64_t offset, const void *buffer,
                     size_t length);
int transfer_get_now(struct weir_window *window, uint32_t rank, uint64_t offset, void *buffer,
                     size_t length);
int transfer_word_now(struct weir_window *window, const struct weir_transfer *call);
/* Each that has begun must be ended, with the status of its last step. */
int transfer_begin(struct weir_window *window, const struct weir_transfer *call,
                   struct transfer *transfer);
int transfer_step(struct transfer *transfer);
void transfer_end(struct transfer *transfer, int status);

/* remote.c: accesses by messages and transport operations, and the target's side of a piece. */
int remote_step(struct transfer *transfer);
void remote_serve(struct weir_window *window, struct peer *peer, const union rma_header *header,
                  const void *payload, size_t length);

/* direct.c: accesses by this processor. WEIR_EUNREACHABLE if the system refuses cross-memory
 * attach. */
int direct_transfer(struct transfer *transfer);

struct word_update {
    uint8_t operation, type;
    const void *operand, *compare;
    void *result; /* may be NULL */
};

static inline bool is_one_word(const void *place, size_t length, size_t element)
{
    return length == element && (length == 4 || length == 8) && !((uintptr_t)place & (length - 1));
}

/* For such a word in a mapped part. */
int direct_update_word(const struct member *member, void *place, size_t length,
                       struct word_update update);

/* epoch.c */
/* Whether an access to the member may start. */
int epoch_admit(struct member *member);
/* Also starts the next epoch, and may drop a flag that this window cannot use. */
int epoch_fence(struct weir_window *window, uint32_t *flags);
int epoch_check_closed(const struct weir_window *window, const char *call);
int epoch_lock(struct weir_window *window, uint32_t rank, uint32_t flags);
/* `next` starts as zero. After an error the epoch has ended. */
int epoch_await_lock(struct weir_window *window, uint32_t rank, uint32_t *next);
int epoch_check_locked(const struct weir_window *window, uint32_t rank, const char *call);
int epoch_check_unlock(const struct weir_window *window, uint32_t rank);
void epoch_unlock(struct weir_window *window, uint32_t rank);
int epoch_post(struct weir_window *window, const uint32_t *ranks, uint32_t count);
int epoch_start(struct weir_window *window, const uint32_t *ranks, uint32_t count);
int epoch_complete(struct weir_window *window);
int epoch_wait(struct weir_window *window);
void epoch_on_message(struct member *sender, const union rma_header *header);

static inline bool epoch_has_admitted(const struct member *member)
{
    const struct weir_window *window = member->window;
    return LIKELY(member->admitted == window->epochs.serial) &&
           (LIKELY(ring_is_empty(&window->region.rma->unsettled)) ||
            window->epochs.access == ACCESS_FENCE);
}

/* lock.c */
int lock_acquire(struct member *member);
/* Whatever its state. */
void lock_release(struct member *member);
/* The window may be NULL. */
void lock_on_message(struct weir_window *window, struct peer *peer, const union rma_header *header,
                     const void *payload, size_t length);
void lock_on_ended(struct member *member);

#endif
