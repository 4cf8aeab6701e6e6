/* The communicators that Weir serves. Any other is the library's, with all that is made from it. */
#ifndef WEIR_LAYER_COMM_H
#define WEIR_LAYER_COMM_H

#include "host/adapters/layer/types.h"

/* The room for buffered sends. Their copies are the layer's own, so this is only an account. */
struct send_buffer {
    bool attached;
    size_t size, used;
    unsigned flushes; /* a send from before the last one no longer counts as used */
};

struct comm {
    MPI_Comm handle; /* MPI_COMM_NULL once the program has freed it */
    struct comm *next;
    uint64_t context;      /* as the upper half of Weir's tag. No other communicator ever has it */
    int32_t spare_context; /* for its next duplicate, or CONTEXT_REFUSED. Alike on all ranks */
    size_t references;
    size_t abandoned; /* its pending requests that nobody will wait for */
    uint32_t rank, size;
    weir_peer any;   /* stands for MPI_ANY_SOURCE */
    bool was_fatal;  /* its error handler, when it was freed */
    bool is_watched; /* an attribute will tell when the library begins to destroy it */
    void *freer;     /* the thread that is in MPI_Comm_free(), or NULL */
    weir_team *team; /* NULL until it is needed */
    struct neighbours *neighbours;
    struct send_buffer buffer;
    weir_peer peers[];
};

extern __attribute__((visibility("hidden"))) struct comm *comm_buckets[1 << HANDLE_BITS];

/* It has one reference, and the caller fills in its peers. Needs no gate. */
struct comm *comm_new(MPI_Comm handle, int rank, int size);

/* Gives it its context, and makes it known. */
void comm_open(struct comm *comm, uint32_t context, bool is_whole_world);

void comm_show(struct comm *comm);
void comm_hide(struct comm *comm);

static inline struct comm *comm_known(MPI_Comm handle)
{
    struct comm *comm = comm_buckets[handle_bucket(handle)];
    while (comm && UNLIKELY(comm->handle != handle))
        comm = comm->next;
    return comm;
}

static inline struct comm *comm_hold(struct comm *comm)
{
    comm->references++;
    return comm;
}

void comm_destroy(struct comm *comm);

static inline void comm_release(struct comm *comm)
{
    if (UNLIKELY(!--comm->references))
        comm_destroy(comm);
}

int comm_make_team(struct comm *comm);

static inline int comm_need_team(struct comm *comm)
{
    return LIKELY(comm->team) ? MPI_SUCCESS : comm_make_team(comm);
}

/* An error, and where it is to be raised. All zero is none. */
struct fault {
    int code;
    bool was_fatal;
    MPI_Comm handle;
};

static inline struct fault fault_of(const struct comm *comm, int code)
{
    return (struct fault){code, comm->was_fatal, comm->handle};
}

/* Outside the gate: calls the error handler, and returns the code. */
__attribute__((cold)) int fault_raise(struct fault fault);

__attribute__((cold)) int comm_leave_with(const struct comm *comm, int code);

/* Ends a call: leaves the gate, and raises the error, if there is one. FORWARD needs no `comm`. */
static inline int comm_leave(const struct comm *comm, int code)
{
    if (UNLIKELY(code))
        return comm_leave_with(comm, code);
    layer_leave();
    return MPI_SUCCESS;
}

#endif
