/* What an endpoint holds. The calls that move data are in send.c, receive.c, rma.c and atomic.c. */
#ifndef WEIR_OFI_ENDPOINT_STATE_H
#define WEIR_OFI_ENDPOINT_STATE_H

#include "address_vector.h"
#include "errors.h"

#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

/* The operation flags that are served. */
#define SEND_FLAGS                                                                                 \
    (FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE |                       \
     FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE | FI_REMOTE_CQ_DATA | FI_MORE)
#define RECEIVE_FLAGS (FI_COMPLETION | FI_MULTI_RECV | FI_MORE)

/*
 * All that the provider remembers of an operation rides in Weir's user flags, so it allocates
 * nothing. They hold the low flags of the completion entry (FI_SEND, FI_TAGGED and the like), and
 * marks of the provider's own in bits that libfabric leaves free there.
 */
enum { STATE_SHIFT = 16 };
#define STATE(entry_flags) ((uint32_t)(entry_flags) << STATE_SHIFT)
#define STATE_COUNTED STATE(1u << 6)   /* its side has a counter */
#define STATE_SILENT STATE(1u << 7)    /* on success, write no entry */
#define STATE_UNWANTED STATE(1u << 12) /* the provider's own discard, of which nobody hears */
#define STATE_COPIED STATE(1u << 13)   /* see copied_send.h */
#define STATE_DISCARD STATE(1u << 14)  /* a discarded message: its truncation is success */
#define STATE_MULTI STATE(1u << 15)    /* the context is a struct multi_buffer */
#define STATE_MARKS                                                                                \
    (STATE_COUNTED | STATE_SILENT | STATE_UNWANTED | STATE_COPIED | STATE_DISCARD | STATE_MULTI)

#define TAGGED STATE(FI_TAGGED)
#define UNTAGGED (STATE(FI_MSG) | WEIR_UNTAGGED)

/*
 * What a message without remote data carries in its place. A sender whose data is this very value
 * still has it delivered; only FI_REMOTE_CQ_DATA is missing from the entry.
 */
#define NO_DATA UINT64_C(0x9e3779b97f4a7c15)

/* Where the completions of one kind of operation go. */
struct side {
    uint32_t usual_flags; /* Weir's flags for a call that takes none */
    uint32_t direction;   /* the STATE of FI_SEND, FI_RECV, FI_WRITE or FI_READ */
    struct completion_queue *queue;
    struct counter *counter;
    uint64_t operation_flags;
    bool selective;
};

enum { SIDES = 4 };

struct endpoint {
    struct fid_ep handle;
    weir_endpoint *weir;
    struct domain *domain;
    struct peer_map map;
    weir_peer
        anyone; /* the wildcard: under MPI, the death of another job's rank must not fail it */
    bool under_mpi;
    bool enabled;
    bool just_drained; /* the last read took every completion, and nothing was posted since */
    bool directed;     /* receives heed their source address */
    bool by_address;   /* peers name the memory of its regions by address, not by offset */
    union {
        struct {
            struct side send, receive, write, read;
        };
        struct side sides[SIDES];
    };
    struct region *regions;
    struct multi_buffer *multi_buffers, **multi_end; /* in the order of posting */
    size_t least_multi_room;
    size_t copied_sends;
    struct fid *vector;
    struct endpoint *next; /* in the domain */
};

static inline struct endpoint *endpoint_of(struct fid_ep *handle)
{
    return CONTAINER_OF(handle, struct endpoint, handle);
}

/* Weir's flags for an operation with these libfabric flags. */
static inline uint32_t side_flags(const struct side *side, uint64_t flags)
{
    uint32_t result = side->direction | (side->counter ? STATE_COUNTED : 0);
    /* MPI programs leave receives posted when their peers finalise, and an error would abort them.
     */
    if (side->direction == STATE(FI_RECV))
        result |= WEIR_PATIENT;
    if (flags & FI_INJECT)
        result |= WEIR_INJECT;
    if (flags & FI_MATCH_COMPLETE)
        result |= WEIR_SYNCHRONOUS;
    if (!side->queue || (side->selective && !(flags & FI_COMPLETION)))
        result |= STATE_SILENT | (side->counter ? 0 : WEIR_QUIET);
    return result;
}

/* The one buffer of a vector, which may be empty. Returns false if it has more. */
static inline bool only_piece(const struct iovec *pieces, size_t count, struct iovec *piece)
{
    *piece = count == 1 ? pieces[0] : (struct iovec){NULL, 0};
    return count <= 1;
}

/* `object` is a vector, a completion queue or a counter. */
bool endpoint_is_bound(const struct endpoint *endpoint, const struct fid *object);

/* Lets go of an object that is about to be freed. Returns false if an endpoint is bound to it. */
bool domain_release(struct domain *domain, const struct fid *object);

#endif
