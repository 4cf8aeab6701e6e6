/* MPI's requests. The program holds one reference to each, and an operation under way another. */
#ifndef WEIR_OMPI_REQUEST_H
#define WEIR_OMPI_REQUEST_H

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
    struct request *next_free;
    void *held; /* until the operation ends: a cursor, or room in the attached buffer */
    struct call *call;
    _Atomic int32_t references;
    bool is_send;
    bool buffered;  /* `held` lies in the buffer of MPI_Buffer_attach() */
    uint16_t place; /* in its chunk of the pool */
};

/* For the pool: prepares zeroed memory, once. */
void request_construct(struct request *request);

/* NULL, with the cause printed, if memory has run out. */
struct request *request_new(ompi_communicator_t *communicator, bool is_send);
/* Returns an error code, and prints its cause. */
int request_new_persistent(ompi_communicator_t *communicator, bool is_send, struct call call,
                           ompi_request_start_fn_t start, ompi_request_t **result);
void request_release(struct request *request);

/* Starts to fetch what a completion touches. Any pointer will do. */
static inline void request_fetch(const void *request)
{
    __builtin_prefetch((const char *)request + offsetof(struct request, base.req_complete));
    __builtin_prefetch((const char *)request + offsetof(struct request, references));
}

/* Begins an operation, which one of the next two ends. */
void request_begin(struct request *request);
void request_complete(struct request *request, const struct weir_completion *completion);
/* For an operation that Weir will not complete: it is over at once, or it has failed. */
void request_end(struct request *request, int code);

/* Waits for the operation, and lets go of the request. `status` may be MPI_STATUS_IGNORE. */
int request_await(struct request *request, ompi_status_public_t *status);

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
