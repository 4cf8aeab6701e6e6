/* One send or receive: the check of its arguments, and how it gets to Weir. */
#ifndef WEIR_LAYER_TRANSFER_H
#define WEIR_LAYER_TRANSFER_H

#include "host/adapters/common/leniency.h"
#include "host/adapters/layer/data.h"
#include "host/adapters/layer/lookup.h"
#include "host/adapters/layer/progress.h"

enum { NOT_SENT = -2 }; /* beside MPI's error codes and FORWARD */

/* As the program gives them. */
struct arguments {
    const void *buffer;
    MPI_Count count;
    MPI_Datatype type;
    int rank, tag;
};

/* Weir's tag is the communicator's context above MPI's tag, and its data is the sender's rank. */
struct envelope {
    struct comm *comm;
    bool is_nobody; /* MPI_PROC_NULL */
    weir_peer peer;
    uint64_t tag, ignore;
    int rank;
};

struct transfer {
    struct envelope envelope;
    struct data data;
    weir_message claimed; /* zero, but for a receive after a matched probe */
};

static inline bool envelope_bind(struct envelope *envelope, struct comm *comm, int rank, int tag,
                                 bool receives)
{
    *envelope = (struct envelope){comm, false, 0, comm->context | (uint32_t)tag, 0, rank};
    if (UNLIKELY((unsigned)tag > (unsigned)library.tag_limit)) {
        if (!receives || tag != MPI_ANY_TAG)
            return false;
        envelope->tag = comm->context;
        envelope->ignore = INT32_MAX;
    }
    if (LIKELY((uint32_t)rank < comm->size))
        envelope->peer = comm->peers[rank];
    else if (receives && rank == MPI_ANY_SOURCE)
        envelope->peer = comm->any;
    else if (rank == MPI_PROC_NULL)
        envelope->is_nobody = true;
    else
        return false;
    return true;
}

/* `comm` may be NULL. It may leave the gate for a while. */
static inline int transfer_bind(struct transfer *transfer, struct comm *comm,
                                struct arguments given, bool receives)
{
    transfer->claimed = 0;
    if (UNLIKELY(!comm))
        return FORWARD;
    const int code = data_bind(&transfer->data, given.buffer, given.count, given.type);
    if (UNLIKELY(code))
        return code;
    return envelope_bind(&transfer->envelope, comm, given.rank, given.tag, receives) ? MPI_SUCCESS
                                                                                     : FORWARD;
}

static inline int transfer_send_bytes(const struct envelope *to, const void *bytes, size_t length,
                                      uint32_t flags, struct request *request)
{
    flags |= send_buffering(length, flags);
    if (request)
        request->source = to->rank;
    const int status =
        weir_send(layer.endpoint, to->peer, bytes, length, to->tag, to->comm->rank, flags, request);
    if (LIKELY(!status) || (flags & WEIR_INJECT && send_may_be_dropped(status, length, flags)))
        return MPI_SUCCESS;
    return status == WEIR_EAGAIN ? NOT_SENT : error_of_call(status);
}

static inline int transfer_receive_bytes(const struct transfer *transfer, void *bytes,
                                         uint32_t flags, struct request *request)
{
    const struct envelope *from = &transfer->envelope;
    const size_t length = transfer->data.length;
    request->source = from->rank;
    const int status = transfer->claimed ? weir_receive_claimed(layer.endpoint, transfer->claimed,
                                                                bytes, length, flags, request)
                                         : weir_receive(layer.endpoint, from->peer, bytes, length,
                                                        from->tag, from->ignore, flags, request);
    return LIKELY(!status) ? MPI_SUCCESS : error_of_call(status);
}

int transfer_send_described(struct transfer transfer, uint32_t flags, struct request *request);
int transfer_receive_described(struct transfer transfer, uint32_t flags, struct request *request);

/* Sends a copy, which counts in `buffer` until the send has ended. `buffer` may be NULL. */
int transfer_send_copy(struct transfer transfer, uint32_t flags, struct send_buffer *buffer,
                       struct request *request);

/* After an error in this and the next, the request is the caller's to end. */
static inline int transfer_send(const struct transfer *transfer, uint32_t flags,
                                struct request *request)
{
    const struct data *data = &transfer->data;
    return LIKELY(!data->type)
               ? transfer_send_bytes(&transfer->envelope, data->start, data->length, flags, request)
               : transfer_send_described(*transfer, flags, request);
}

/* The flag is WEIR_PATIENT unless the call blocks: a program may yet cancel any other receive. */
static inline int transfer_receive(const struct transfer *transfer, uint32_t flags,
                                   struct request *request)
{
    return LIKELY(!transfer->data.type)
               ? transfer_receive_bytes(transfer, transfer->data.start, flags, request)
               : transfer_receive_described(*transfer, flags, request);
}

/* A short send is over when Weir has taken it. Returns NOT_SENT for any other, or a full queue. */
static inline int transfer_inject(const struct transfer *transfer, uint32_t flags)
{
    if (UNLIKELY(transfer->envelope.is_nobody))
        return MPI_SUCCESS;
    if (transfer->data.length > WEIR_INJECT_SIZE || flags & WEIR_SYNCHRONOUS)
        return NOT_SENT;
    return transfer_send(transfer, WEIR_INJECT, NULL);
}

/* Waits for a request on the stack, whose start gave `code`. */
static inline int transfer_await(struct request *request, int code)
{
    if (UNLIKELY(code))
        return request_end(request, code);
    progress_until(request);
    return request->code;
}

/* The arguments of a persistent send or receive. */
struct persistent_transfer {
    struct persistent persistent;
    struct transfer transfer;
};

/* Starts outside the gate. */
int transfer_prepare(struct arguments given, MPI_Comm handle, bool receives,
                     int (*start)(struct persistent *, struct request *), MPI_Request *request);

static inline const struct transfer *transfer_of(struct persistent *persistent)
{
    return &CONTAINER_OF(persistent, struct persistent_transfer, persistent)->transfer;
}

#endif
