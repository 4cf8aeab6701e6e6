/* The life of a request. A blocking call keeps its own on the stack. */
#ifndef WEIR_LAYER_REQUEST_H
#define WEIR_LAYER_REQUEST_H

#include "host/adapters/layer/pool.h"
#include "host/adapters/layer/status.h"

/* What is left to do when an operation has ended, or has failed to start. */
struct sequel {
    void (*run)(struct sequel *sequel, struct request *request);
};

struct persistent {
    /* The request is pending. After an error, it is the caller's to end. NULL in a facade. */
    int (*start)(struct persistent *persistent, struct request *request);
    void (*free)(struct persistent *persistent);
    struct integer_copies copies;
};

/* How many have ended in an error. A wait for all of several looks at them when it changes. */
extern __attribute__((visibility("hidden"))) unsigned request_failures;

void requests_start(void);

static inline struct request request_on_stack(void)
{
    return (struct request){.state = REQUEST_PENDING};
}

static inline bool request_is_on_stack(const struct request *request)
{
    return !request->comm;
}

/* Pending, or NULL once the cause has been printed. */
static inline struct request *request_new(struct comm *comm, bool is_receive)
{
    struct request *request = pool_take();
    if (UNLIKELY(!request)) {
        error_out_of_memory("a request");
        return NULL;
    }
    request->state = REQUEST_PENDING;
    request->cancelled = false;
    request->is_receive = is_receive;
    request->parts = 0;
    request->code = MPI_SUCCESS;
    request->comm = comm_hold(comm);
    ASSERT(!request->sequel && !request->persistent);
    return request;
}

/* After an error it has freed `persistent`. */
int request_new_persistent(struct comm *comm, bool is_receive, struct persistent *persistent,
                           MPI_Request *handle);

/*
 * Open MPI 5's Fortran bindings look behind the handle of an immediate collective that takes
 * arrays, and free their copies of those if it is complete. Its facade says so in every word.
 */
struct request *request_new_with_facade(struct comm *comm);
int request_issue_with_facade(struct request *request, int code, MPI_Request *handle);

static inline MPI_Request handle_at_index(uint32_t index)
{
    return FIRST_HANDLE + index;
}

MPI_Request handle_of(const struct request *request);

/* Of one that is not persistent. */
static inline void request_recycle(struct request *request)
{
    if (request->index < FIRST_REQUEST)
        return;
    comm_release(request->comm);
    pool_give(request);
}

/* Frees it now, or when it has ended. */
void request_abandon(struct request *request);

/* The same, for one that is a part of `whole`. */
void request_join(struct request *part, struct request *whole);

/*
 * Between these, any number of operations may start with a pending request as their context. It
 * ends with the last of them. The first needs no gate.
 */
void request_open_pieces(struct request *request);
void request_close_pieces(struct request *request, size_t started);

/* Ends a pending request that Weir does not have. Returns `code`. */
int request_end(struct request *request, int code);

/* Hands out a new request whose start gave `code`, or drops it. */
static inline int request_issue(struct request *request, int code, MPI_Request *handle)
{
    if (LIKELY(!code)) {
        *handle = handle_at_index(request->index);
    } else {
        request_end(request, code);
        request_recycle(request);
    }
    return code;
}

void request_complete_slowly(struct request *request, const struct weir_completion *completion);

static inline void request_complete(struct request *request,
                                    const struct weir_completion *completion)
{
    request->source = (int)completion->data;
    request->tag = (int)completion->tag;
    request->length = completion->length;
    if (UNLIKELY(completion->status || request->state != REQUEST_PENDING || request->sequel))
        request_complete_slowly(request, completion);
    else
        request->state = REQUEST_DONE;
}

static inline void request_describe(const struct request *request, MPI_Status *status)
{
    status_set(status, request->source, request->tag, request->length, request->cancelled);
}

#endif
