/* MPI's requests. The program holds one reference to each, and an operation under way another. */
#ifndef WEIR_OMPI_REQUEST_H
#define WEIR_OMPI_REQUEST_H

#include <stdatomic.h>

#include "host/adapters/ompi/data.h"

/* What a persistent request needs for each start. */
struct call {
    struct data data; /* holds a reference to its type */
    int rank, tag;
    mca_pml_base_send_mode_t mode;
};

/* Three cache lines. With four, the two that are used would crowd into half of a cache's sets. */
struct request {
    _Alignas(CACHE_LINE) ompi_request_t base;
    union {
        struct request *next_free;
        _Atomic(void *) awaiter; /* a thread, which compares it only with itself */
    };
    void *held; /* until the operation ends: a cursor, or room in the attached buffer */
    struct call *call;
    _Atomic int32_t references; /* the last release acquires what the other holders have done */
    int rank;                   /* that its call names */
    bool buffered;              /* `held` lies in the buffer of MPI_Buffer_attach() */
    uint16_t place;             /* in its chunk of the pool */
};

/*
 * Its operation has begun. NULL, with the cause printed, if memory has run out. Without `cancel`,
 * MPI_Cancel() does nothing.
 */
struct request *request_new(ompi_communicator_t *communicator, ompi_request_cancel_fn_t cancel);
/* Returns an error code, and prints its cause. */
int request_new_persistent(ompi_communicator_t *communicator, ompi_request_cancel_fn_t cancel,
                           struct call call, ompi_request_start_fn_t start,
                           ompi_request_t **result);
void request_release(struct request *request);
/* It marks the PML's own requests. Their type does not: a collective takes that when it fails. */
int request_free_handle(ompi_request_t **handle);

/* Starts to fetch what a completion touches. Any pointer will do. */
static inline void request_fetch(const void *request)
{
    __builtin_prefetch((const char *)request + offsetof(struct request, base.req_complete));
    __builtin_prefetch((const char *)request + offsetof(struct request, references));
}

/*
 * While a thread waits for a request, MPI lets no other wait for it, test it or free it. If the
 * same thread completes it, that takes no atomic operation.
 */
static inline void request_set_awaited(ompi_request_t *handle, bool awaited)
{
    if (handle->req_free == request_free_handle)
        atomic_store_explicit(&((struct request *)handle)->awaiter, awaited ? this_thread() : NULL,
                              memory_order_relaxed);
}

/* Begins a persistent request's operation. */
void request_begin(struct request *request);
void request_complete(struct request *request, const struct weir_completion *completion);
/* For an operation that Weir will not complete: it is over at once, or it has failed. */
void request_end(struct request *request, int code);
/* Begins and ends a persistent request's operation. */
void request_begin_and_end(struct request *request, int code);

/* Sets all of a status but its error, and returns that. */
static inline int status_fill(ompi_status_public_t *status,
                              const struct weir_completion *completion)
{
    if (status != MPI_STATUS_IGNORE) {
        status->MPI_SOURCE = (int)completion->data;
        status->MPI_TAG = (int)(uint32_t)completion->tag;
        status->_cancelled = completion->status == WEIR_ECANCELLED;
        status->_ucount = completion->length;
    }
    return LIKELY(!completion->status) ? MPI_SUCCESS : error_of_completion(completion);
}

#endif
