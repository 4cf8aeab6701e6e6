/*
 * A window: a region, the group that shares it, and its epochs. The files are listed from the top
 * down, and each calls only those below it, and then those of access.h.
 */
#ifndef WEIR_RMA_WINDOW_H
#define WEIR_RMA_WINDOW_H

#include "host/base/copy.h"
#include "host/report/job.h"
#include "host/rma/access.h"
#include "host/rma/arena.h"
#include "host/rma/control.h"

/* How this processor gets at a part of a team's window. */
enum member_reach { REACH_MESSAGES, REACH_ATTACH, REACH_MAPPED };

enum lock_state { LOCK_NONE, LOCK_ASKED, LOCK_HELD, LOCK_ASSUMED, LOCK_REFUSED };
enum proxy_state { PROXY_IDLE, PROXY_ASKING, PROXY_HOLDING };

struct member_lock {
    /* Ours, on its part. */
    uint8_t state; /* an enum lock_state */
    bool wanted;   /* by a lock of this one rank */
    bool exclusive;
    /* Its, on ours, if we act for it. */
    uint8_t proxy; /* an enum proxy_state */
    uint32_t dead; /* the rank to blame for LOCK_REFUSED */
    uint64_t next_review;
    struct ring among_askers;
};

struct member {
    struct peer *peer;
    struct weir_window *window;
    uint64_t key, base, length;
    uint32_t pending; /* our accesses to it, and our signal */
    bool direct;      /* across the network: we reach its memory by transport operations */
    bool written;     /* it is owed a signal */
    bool unconfirmed; /* puts that get no reply were made since the last flush or fence */
    bool has_terms;   /* and so may have keys of ours */
    bool departed;    /* it has freed the window, and all that it sent has arrived */

    /* The last tiny put is kept back, to share a cache line with the signal. */
    uint8_t kept_length;
    uint64_t kept_offset;
    char kept[SMALL_COPY];

    struct hoses *hoses;     /* what we hold of its memory */
    struct hashed *holdings; /* the buckets of ours that it holds */
    uint32_t holding_count;
    int32_t job_rank; /* or NO_RANK */
    struct ring link; /* among its peer's memberships */

    /* In a team's window. */
    uint64_t unit;
    uint64_t admitted; /* the serial of the last epoch in which we might access it */
    uintptr_t memory;  /* its part: here if it is mapped, and otherwise in its own process */
    struct rma_control *control; /* NULL unless it is mapped */
    uint8_t reach;               /* an enum member_reach */
    bool targeted;               /* by our start */
    bool listed;                 /* while a list of ranks is checked */
    uint32_t copied;             /* those of `pending` that need no buffer of ours */
    uint32_t posts, completions; /* that it has sent, and that no epoch has used up */
    struct member_lock lock;
    struct mapping *mapping;
    struct attached attached; /* to a dynamic window: our own, or a copy */
};

enum fence_phase {
    FENCE_IDLE,
    FENCE_DRAINING,   /* until gets have finished, and puts have left */
    FENCE_COUNTING,   /* until the number of signals is known */
    FENCE_COLLECTING, /* until they are here, and our own puts have finished */
    FENCE_CLOSING,    /* until every rank has got that far */
    FENCE_ENDED,
};

struct fence {
    uint8_t phase; /* an enum fence_phase */
    uint8_t epoch; /* the one that it ends */
    uint8_t lead;  /* fences in a row that waited for nobody */
    bool connected;
    uint32_t backlogged; /* the ranks below this may have messages that have not left */
    uint32_t flags;      /* of the call */
    int result;
    /* By the epoch's parity, since an immediate cannot be held back. */
    uint32_t signals[2];
    uint8_t news[2]; /* RMA_RAISED and RMA_WROTE */
    /* A bit for each round of the count, and of the barrier. */
    uint32_t sent, counted, closed;
    uint32_t *tallies; /* by distance */
};

/* Why fences can no longer end. */
struct failure {
    int status;
    uint8_t epoch; /* the first that cannot */
    bool at_once;  /* nor can an earlier one, if it is still under way */
    struct rma_cause cause;
};

struct held_message {
    struct held_message *next;
    struct peer *peer;
    union rma_header header;
    size_t length;
    char payload[];
};

enum access_epoch { ACCESS_NONE, ACCESS_FENCE, ACCESS_START, ACCESS_LOCK, ACCESS_LOCK_ALL };

/* The epochs of a team's window, in MPI's sense. */
struct epochs {
    uint64_t serial; /* changes with each epoch of access; never zero */
    uint8_t access;  /* an enum access_epoch */
    bool accessed, exposed;
    bool unchecked; /* all ranks are locked, with WEIR_NOCHECK */
    uint32_t locks;
    /* Those that a complete, and a wait, still have to deal with. */
    uint32_t *targets, target_count;
    uint32_t *origins, origin_count;
    struct member *absent; /* an origin that will never complete */
};

struct weir_window {
    struct weir_region region;
    uint8_t epoch; /* accesses of later ones must not land yet */
    bool shut;     /* by WEIR_NOSUCCEED */
    bool networked, allocated;
    uint32_t rank, ranks; /* no ranks until it is joined */
    struct member *members;
    uint32_t *written, written_count;
    uint32_t pending;  /* the sum over the members */
    uint32_t blocking; /* accesses that the signals must wait for */
    struct fence fence;
    struct held_message *held, **held_end;
    bool held_outdated; /* what they wait for has changed since they were held */
    bool departing;
    int status; /* of the first failed access since the last flush or fence */
    struct ring polled;
    struct buckets *buckets;
    uint32_t key_holders; /* members that have terms */

    uint8_t flavor; /* an enum weir_flavor in a team's window, to which the rest belongs */
    bool agreed;    /* every rank has called to close it */
    bool close_fences;
    struct epochs epochs;
    struct rma_control *control;
    uint32_t visitor; /* this process, for control_enter(); zero if it has no number */
    uint32_t copied;  /* the sum over the members */
    uint32_t turns, unhindered_calls; /* for host/core, to time the hook */
    void (*idle)(void *context);
    void *idle_context;
    bool stored;        /* to a mapped part, perhaps, since the last memory barrier */
    struct ring askers; /* the members for which we wait in our lock's queue */
    struct ring unsettled;
    uint32_t settled; /* the ranks below this are known to have left the last fence */
    uint64_t group;   /* the sum of the members' identities, which are random */
    struct arena_block block;
    /* A shared window's data: on rank 0, and on the others. */
    struct arena_block whole;
    struct mapping *whole_mapping;

    struct failure failure;
    char reason[ERROR_TEXT_SIZE]; /* for `status` */
};

struct rank_name {
    char text[48];
};

static inline struct worker *window_transfer(const struct weir_window *window)
{
    return window->region.rma->worker;
}

static inline union rma_header member_header(const struct member *member, enum rma_type type)
{
    return (union rma_header){.type = type,
                              .flags = RMA_WINDOW,
                              .epoch = member->window->epoch,
                              .id = member->window->rank,
                              .key = member->key,
                              .offset = member->window->region.key};
}

static inline uint32_t member_rank(const struct member *member)
{
    return (uint32_t)(member - member->window->members);
}

static inline struct member *member_at(struct weir_window *window, uint32_t distance)
{
    return &window->members[(window->rank + distance) % window->ranks];
}

static inline bool window_is_behind(const struct weir_window *window, uint8_t epoch)
{
    return !window->ranks || epoch_follows(epoch, window->epoch);
}

/* Whether no fence can end this epoch. */
static inline bool window_has_failed(const struct weir_window *window, uint8_t epoch)
{
    const struct failure *failure = &window->failure;
    return UNLIKELY(failure->status) && (failure->at_once || !epoch_follows(failure->epoch, epoch));
}

static inline bool fence_is_running(const struct weir_window *window)
{
    return window->fence.phase != FENCE_IDLE && window->fence.phase != FENCE_ENDED;
}

/* Counts an access or a signal, which flushes and fences then wait for. */
static inline void member_add_pending(struct member *member)
{
    member->pending++;
    member->window->pending++;
}

static inline void member_end_pending(struct member *member)
{
    ASSERT(member->pending && member->window->pending >= member->pending);
    member->pending--;
    member->window->pending--;
}

/* waiting.c: for a call that has long had nothing to do. `rank` may be WEIR_ALL_RANKS. */
__attribute__((cold)) void window_note_wait(struct weir_window *window, const char *call,
                                            uint32_t rank);
__attribute__((cold)) void region_note_wait(struct weir_region *region);

/* group.c: a window's life. */
int window_create(struct rma *rma, void *base, size_t length, struct weir_window **result);
int window_allocate(struct rma *rma, size_t length, struct weir_window **window);
void window_describe(const struct weir_window *window, void *bytes);
int window_join(struct weir_window *window, const void *descriptors, uint32_t ranks);
/* The same in steps: room for the members, each of them, and the start. */
int window_reserve(struct weir_window *window, uint32_t ranks);
int member_enrol(struct weir_window *window, struct member *member, struct peer *peer);
void window_assemble(struct weir_window *window, uint32_t ranks);
/* Takes a step towards the end. True once the window may be destroyed. */
bool window_retire(struct weir_window *window);
void window_destroy(struct weir_window *window);
/* Its peer has ended, and so have the accesses to it. */
void member_ended(struct member *member);

/* fence.c */
int fence_begin(struct weir_window *window, uint32_t flags);
/* Zero while the fence goes on; any other result ends it. */
int fence_test(struct weir_window *window);
void fence_advance(struct weir_window *window);
/* The rank whose message the fence needs next, or NULL. */
struct member *fence_awaited(struct weir_window *window);
/* fence_advance() must follow both. The window is NULL if it is gone. */
void fence_on_message(struct weir_window *window, struct peer *peer, const union rma_header *header,
                      const void *payload, size_t length);
struct weir_window *fence_on_immediate(struct rma *rma, struct peer *peer, uint32_t value);

/* put_get.c: accesses. */
int window_put(struct weir_window *window, uint32_t rank, uint64_t offset, const void *buffer,
               size_t length);
int window_get(struct weir_window *window, uint32_t rank, uint64_t offset, void *buffer,
               size_t length);
int window_accumulate(struct weir_window *window, uint32_t rank, uint64_t offset,
                      const struct weir_atomic_request *atomic);
int window_flush_begin(struct weir_window *window, uint32_t rank);
/* Zero while the flush goes on, and then one or an error. */
int window_flush_test(struct weir_window *window, uint32_t rank);
int window_check_idle(const struct weir_window *window);
int window_check_rank(const struct weir_window *window, uint32_t rank);
/* These check nothing. A fence must follow the put, or else a flush. */
int member_put(struct member *member, uint64_t offset, const void *buffer, size_t length);
int member_start(struct member *member, uint64_t offset, struct access *model);
/* It is owed a signal. */
void member_mark_written(struct member *member);
/* Sends the put that was kept back, or an empty one. */
void member_send_kept(struct member *member, uint8_t flags);
/* Returns and clears the error of a failed access. */
int window_take_error(struct weir_window *window);

/* hoses.c: the origin's side of direct accesses. */
void hoses_access(struct access *access);
/* An empty write with this immediate, behind the member's puts. False if memory has run out. */
bool hoses_signal(struct member *member, uint32_t immediate);
void hoses_on_message(struct weir_window *window, struct peer *peer, const union rma_header *header,
                      const void *payload, size_t length);
/* After the member's peer has ended, or its accesses have. */
void hoses_destroy(struct member *member);

/* buckets.c: the target's side. */
void buckets_on_message(struct weir_window *window, struct peer *peer,
                        const union rma_header *header, const void *payload, size_t length);
/* Gives back all that a member holds. */
void buckets_dismiss(struct member *member);
void buckets_destroy(struct weir_window *window);

/* held.c: keeps a message until its epoch starts. False if it never will. */
bool window_hold(struct weir_window *window, struct peer *peer, const union rma_header *header,
                 const void *payload, size_t length);
/* All of them, from the oldest. They are the caller's to free. */
struct held_message *window_take_held(struct weir_window *window);

/* failure.c. The first three make the fences fail: by a fault here, a rank's end, or a free. */
__attribute__((cold, format(printf, 3, 4))) void window_fail(struct weir_window *window, int status,
                                                             const char *format, ...);
__attribute__((cold)) void window_fail_by(const struct member *member);
void window_depart(struct weir_window *window);
/* For a peer that has sent to a window that has failed, or to a key that is none. */
void failure_answer(const struct weir_window *window, struct peer *peer);
void failure_answer_gone(struct peer *peer, uint64_t key, uint8_t flags);
void failure_on_message(struct member *sender, const union rma_header *header, const void *payload,
                        size_t length);
/* Sets the error text, and returns the status. */
__attribute__((cold)) int failure_error(const struct weir_window *window);

/* window.c, which lies below access.c too. */
struct rank_name member_name(const struct member *member);
/* Keeps the cause for the next flush or fence, unless it has one. */
__attribute__((cold)) void member_note_error(const struct member *member, int status,
                                             const char *reason);
/* The member that a message with its sender's key comes from, or NULL. The window may be NULL. */
struct member *window_sender(struct weir_window *window, const struct peer *peer,
                             const union rma_header *header);
/* Walks the members, in all windows, that are this peer. It starts and ends with NULL. */
struct member *next_membership(const struct peer *peer, const struct member *previous);

#endif
