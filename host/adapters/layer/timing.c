#include "host/adapters/layer/timing.h"

#include "host/adapters/common/timing.h"
#include "host/adapters/layer/layer.h"

/* clang-format off */
#define WIDE(X, name, arity, kind) X(name, arity, kind) X(name##_c, arity, kind)

#define BLOCKING_CALLS(X) \
    WIDE(X, Send, 6, SEND) WIDE(X, Ssend, 6, SEND) WIDE(X, Rsend, 6, SEND) \
    WIDE(X, Recv, 7, RECEIVE) WIDE(X, Mrecv, 5, RECEIVE) X(Probe, 4, RECEIVE) X(Mprobe, 5, RECEIVE) \
    WIDE(X, Sendrecv, 12, WAIT) WIDE(X, Sendrecv_replace, 9, WAIT) \
    X(Wait, 2, WAIT) X(Waitall, 3, WAIT) X(Waitany, 4, WAIT) X(Waitsome, 5, WAIT) \
    X(Barrier, 1, BARRIER) \
    WIDE(X, Reduce, 7, REDUCTION) WIDE(X, Allreduce, 6, REDUCTION) \
    WIDE(X, Reduce_scatter, 6, REDUCTION) WIDE(X, Reduce_scatter_block, 6, REDUCTION) \
    WIDE(X, Alltoall, 7, ALLTOALL) WIDE(X, Alltoallv, 9, ALLTOALL) WIDE(X, Alltoallw, 9, ALLTOALL) \
    WIDE(X, Bcast, 5, COLLECTIVE) WIDE(X, Gather, 8, COLLECTIVE) WIDE(X, Gatherv, 9, COLLECTIVE) \
    WIDE(X, Scatter, 8, COLLECTIVE) WIDE(X, Scatterv, 9, COLLECTIVE) \
    WIDE(X, Allgather, 7, COLLECTIVE) WIDE(X, Allgatherv, 8, COLLECTIVE) \
    WIDE(X, Neighbor_allgather, 7, COLLECTIVE) WIDE(X, Neighbor_allgatherv, 8, COLLECTIVE) \
    WIDE(X, Neighbor_alltoall, 7, COLLECTIVE) WIDE(X, Neighbor_alltoallv, 9, COLLECTIVE) \
    WIDE(X, Neighbor_alltoallw, 9, COLLECTIVE) \
    X(Win_fence, 2, WINDOW) X(Win_lock, 4, WINDOW) X(Win_lock_all, 2, WINDOW) \
    X(Win_unlock, 2, WINDOW) X(Win_unlock_all, 1, WINDOW) \
    X(Win_flush, 2, WINDOW) X(Win_flush_all, 1, WINDOW) \
    X(Win_flush_local, 2, WINDOW) X(Win_flush_local_all, 1, WINDOW) \
    X(Win_start, 3, WINDOW) X(Win_complete, 1, WINDOW) X(Win_wait, 1, WINDOW)

/* The layer reaches the library's version of these only for a call that it does not serve. */
#define TRANSFERS(X) \
    SEND_MODE(X, Send, Isend) SEND_MODE(X, Ssend, Issend) \
    SEND_MODE(X, Rsend, Irsend) SEND_MODE(X, Bsend, Ibsend) \
    BOTH_WIDTHS(X, Recv, 7) BOTH_WIDTHS(X, Irecv, 7) BOTH_WIDTHS(X, Recv_init, 7) \
    BOTH_WIDTHS(X, Sendrecv, 12) BOTH_WIDTHS(X, Isendrecv, 12) \
    BOTH_WIDTHS(X, Sendrecv_replace, 9) BOTH_WIDTHS(X, Isendrecv_replace, 9)
#define WINDOW_MAKERS(X) \
    BOTH_WIDTHS(X, Win_create, 6) BOTH_WIDTHS(X, Win_allocate, 6) \
    BOTH_WIDTHS(X, Win_allocate_shared, 6) X(Win_create_dynamic, 3)

#define DEFINE_TIMED(name, arity, kind) TIMED(name, arity, WEIR_CALL_##kind)
#define COUNTED(name, arity, kind) \
    WRAPPER(counted, name, arity, weir_count_declined(layer.endpoint, kind), )
#define DEFINE_TRANSFER(name, arity) COUNTED(name, arity, WEIR_CALL_SEND)
#define DEFINE_COLLECTIVE(name, arity) COUNTED(name, arity, WEIR_CALL_COLLECTIVE)
#define DEFINE_WINDOW(name, arity) COUNTED(name, arity, WEIR_CALL_WINDOW)
/* clang-format on */

static _Atomic bool finalizing;

BLOCKING_CALLS(DEFINE_TIMED)
TRANSFERS(DEFINE_TRANSFER)
COLLECTIVE_CALLS(DEFINE_COLLECTIVE)
WINDOW_MAKERS(DEFINE_WINDOW)
WRAPPER(timed, Finalize, 0, finalizing = true, )

static bool is_running(void)
{
    return !finalizing;
}

void timing_install(void *calls[CALLS])
{
    if (!timing_start(layer.endpoint, is_running))
        return;
#define TIME(name, ...) WRAP(timed, name, calls[CALL_##name])
#define COUNT(name, ...) WRAP(counted, name, library.calls[CALL_##name])
    BLOCKING_CALLS(TIME)
    TIME(Finalize)
    TRANSFERS(COUNT)
    COLLECTIVE_CALLS(COUNT)
    WINDOW_MAKERS(COUNT)
}
