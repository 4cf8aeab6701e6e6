/*
 * What the shim and the back ends share: the calls that the layer intercepts, each as X(name,
 * number of arguments). On 64-bit Linux every argument of theirs takes one register or stack slot,
 * so the shim can pass on the calls of any library without knowing its types.
 */
#ifndef WEIR_LAYER_CALLS_H
#define WEIR_LAYER_CALLS_H

#include <stdbool.h>

/* clang-format off */
#define BOTH_WIDTHS(X, name, arguments) X(name, arguments) X(name##_c, arguments)

#define SEND_MODE(X, blocking, immediate) \
    BOTH_WIDTHS(X, blocking, 6) BOTH_WIDTHS(X, immediate, 7) BOTH_WIDTHS(X, blocking##_init, 7)

#define MESSAGE_CALLS(X) \
    SEND_MODE(X, Send, Isend) SEND_MODE(X, Ssend, Issend) \
    SEND_MODE(X, Rsend, Irsend) SEND_MODE(X, Bsend, Ibsend) \
    BOTH_WIDTHS(X, Recv, 7) BOTH_WIDTHS(X, Irecv, 7) BOTH_WIDTHS(X, Recv_init, 7) \
    BOTH_WIDTHS(X, Sendrecv, 12) BOTH_WIDTHS(X, Isendrecv, 12) \
    BOTH_WIDTHS(X, Sendrecv_replace, 9) BOTH_WIDTHS(X, Isendrecv_replace, 9) \
    X(Probe, 4) X(Iprobe, 5) X(Mprobe, 5) X(Improbe, 6) \
    BOTH_WIDTHS(X, Mrecv, 5) BOTH_WIDTHS(X, Imrecv, 5) \
    BOTH_WIDTHS(X, Buffer_attach, 2) BOTH_WIDTHS(X, Buffer_detach, 2) \
    X(Buffer_flush, 0) X(Buffer_iflush, 1) \
    BOTH_WIDTHS(X, Comm_attach_buffer, 3) BOTH_WIDTHS(X, Comm_detach_buffer, 3) \
    X(Comm_flush_buffer, 1) X(Comm_iflush_buffer, 2)

#define REQUEST_CALLS(X) \
    X(Wait, 2) X(Waitall, 3) X(Waitany, 4) X(Waitsome, 5) \
    X(Test, 3) X(Testall, 4) X(Testany, 5) X(Testsome, 5) \
    X(Request_get_status, 3) X(Request_get_status_all, 4) \
    X(Request_get_status_any, 5) X(Request_get_status_some, 5) \
    X(Start, 1) X(Startall, 2) X(Cancel, 1) X(Request_free, 1) \
    X(Request_c2f, 1) X(Request_f2c, 1) X(Request_toint, 1) X(Request_fromint, 1) \
    X(Message_c2f, 1) X(Message_f2c, 1) X(Message_toint, 1) X(Message_fromint, 1)

#define COMMUNICATOR_CALLS(X) \
    X(Comm_dup, 2) X(Comm_dup_with_info, 3) X(Comm_idup, 3) X(Comm_idup_with_info, 4) \
    X(Comm_create, 3) X(Comm_create_group, 4) X(Comm_split, 4) X(Comm_split_type, 5) \
    X(Cart_create, 6) X(Cart_sub, 3) X(Graph_create, 6) \
    X(Dist_graph_create, 9) X(Dist_graph_create_adjacent, 10) \
    X(Comm_free, 1) X(Comm_disconnect, 1)

/* The immediate form has one more argument, and the persistent form two. */
#define COLLECTIVE(X, blocking, immediate, arguments, one_more, two_more) \
    BOTH_WIDTHS(X, blocking, arguments) BOTH_WIDTHS(X, immediate, one_more) \
    BOTH_WIDTHS(X, blocking##_init, two_more)

#define COLLECTIVE_CALLS(X) \
    X(Barrier, 1) X(Ibarrier, 2) X(Barrier_init, 3) \
    COLLECTIVE(X, Bcast, Ibcast, 5, 6, 7) \
    COLLECTIVE(X, Reduce, Ireduce, 7, 8, 9) \
    COLLECTIVE(X, Allreduce, Iallreduce, 6, 7, 8) \
    COLLECTIVE(X, Reduce_scatter, Ireduce_scatter, 6, 7, 8) \
    COLLECTIVE(X, Reduce_scatter_block, Ireduce_scatter_block, 6, 7, 8) \
    COLLECTIVE(X, Gather, Igather, 8, 9, 10) \
    COLLECTIVE(X, Gatherv, Igatherv, 9, 10, 11) \
    COLLECTIVE(X, Scatter, Iscatter, 8, 9, 10) \
    COLLECTIVE(X, Scatterv, Iscatterv, 9, 10, 11) \
    COLLECTIVE(X, Allgather, Iallgather, 7, 8, 9) \
    COLLECTIVE(X, Allgatherv, Iallgatherv, 8, 9, 10) \
    COLLECTIVE(X, Alltoall, Ialltoall, 7, 8, 9) \
    COLLECTIVE(X, Alltoallv, Ialltoallv, 9, 10, 11) \
    COLLECTIVE(X, Alltoallw, Ialltoallw, 9, 10, 11) \
    COLLECTIVE(X, Neighbor_allgather, Ineighbor_allgather, 7, 8, 9) \
    COLLECTIVE(X, Neighbor_allgatherv, Ineighbor_allgatherv, 8, 9, 10) \
    COLLECTIVE(X, Neighbor_alltoall, Ineighbor_alltoall, 7, 8, 9) \
    COLLECTIVE(X, Neighbor_alltoallv, Ineighbor_alltoallv, 9, 10, 11) \
    COLLECTIVE(X, Neighbor_alltoallw, Ineighbor_alltoallw, 9, 10, 11)

#define WINDOW_CALLS(X) \
    BOTH_WIDTHS(X, Win_create, 6) BOTH_WIDTHS(X, Win_allocate, 6) X(Win_create_dynamic, 3) \
    BOTH_WIDTHS(X, Win_allocate_shared, 6) X(Win_free, 1) X(Win_attach, 3) X(Win_detach, 2) \
    X(Win_get_group, 2) X(Win_get_attr, 4) BOTH_WIDTHS(X, Win_shared_query, 5) \
    X(Win_set_attr, 3) X(Win_set_name, 2) X(Win_set_info, 2) X(Win_c2f, 1) \
    X(Win_fence, 2) X(Win_lock, 4) X(Win_lock_all, 2) X(Win_unlock, 2) X(Win_unlock_all, 1) \
    X(Win_flush, 2) X(Win_flush_all, 1) X(Win_flush_local, 2) X(Win_flush_local_all, 1) \
    X(Win_sync, 1) X(Win_post, 3) X(Win_start, 3) X(Win_complete, 1) X(Win_wait, 1) X(Win_test, 2) \
    BOTH_WIDTHS(X, Put, 8) BOTH_WIDTHS(X, Rput, 9) BOTH_WIDTHS(X, Get, 8) BOTH_WIDTHS(X, Rget, 9) \
    BOTH_WIDTHS(X, Accumulate, 9) BOTH_WIDTHS(X, Raccumulate, 10) \
    BOTH_WIDTHS(X, Get_accumulate, 12) BOTH_WIDTHS(X, Rget_accumulate, 13) \
    X(Fetch_and_op, 7) X(Compare_and_swap, 7)

#define FILE_CALLS(X) \
    BOTH_WIDTHS(X, File_iread_all, 5) BOTH_WIDTHS(X, File_iread_at_all, 6) \
    BOTH_WIDTHS(X, File_iwrite_all, 5) BOTH_WIDTHS(X, File_iwrite_at_all, 6)

/* The only ones of Fortran's that go past C and matter. These are whole symbols. */
#define FORTRAN_CALLS(X) X(mpi_win_get_attr_, 5) X(pmpi_win_get_attr_, 5) X(mpi_win_get_attr_f08_, 5)

#define SERVED_CALLS(X) \
    X(Finalize, 0) X(Session_init, 3) MESSAGE_CALLS(X) REQUEST_CALLS(X) COMMUNICATOR_CALLS(X) \
    COLLECTIVE_CALLS(X) WINDOW_CALLS(X) FILE_CALLS(X)
#define STARTING_CALLS(X) X(Init, 2) X(Init_thread, 4)
#define INTERCEPTED_CALLS(X) STARTING_CALLS(X) SERVED_CALLS(X)
/* clang-format on */

#define CALL_NUMBER(name, arguments) CALL_##name,
enum call { INTERCEPTED_CALLS(CALL_NUMBER) FORTRAN_CALLS(CALL_NUMBER) CALLS };

/* What the shim hands to a back end. Both come from one build, so this may change freely. */
struct introduction {
    void *(*find)(const char *name); /* a symbol of the MPI library */
    bool bypassed;                   /* a tool may take some calls past the layer */
    bool has_session;                /* the program has called MPI_Session_init() */
    void *calls[CALLS];              /* in: the library's, or NULL; out: those to use */
};

/*
 * A back end's one symbol, for the end of MPI_Init(). It is a collective of the world. False, with
 * `calls` unchanged, if the job is left to the library.
 */
#define BACK_END_START "weir_layer_start"
__attribute__((visibility("default"))) bool weir_layer_start(struct introduction *introduction);

#endif
