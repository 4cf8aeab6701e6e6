/* The MPI library beneath the layer. None of its calls may be made inside the layer's gate. */
#ifndef WEIR_LAYER_LIBRARY_H
#define WEIR_LAYER_LIBRARY_H

#include "host/adapters/layer/abi.h"
#include "host/adapters/layer/calls.h"

/* clang-format off */
/* What the layer calls for its own ends. */
#define NEEDED_CALLS(X) \
    X(Abort, (MPI_Comm, int)) \
    X(Allgather, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, MPI_Comm)) \
    X(Allreduce, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm)) \
    X(Alltoallv, (const void *, const int *, const int *, MPI_Datatype, void *, const int *, \
                  const int *, MPI_Datatype, MPI_Comm)) \
    X(Cart_shift, (MPI_Comm, int, int, int *, int *)) \
    X(Cartdim_get, (MPI_Comm, int *)) \
    X(Comm_call_errhandler, (MPI_Comm, int)) \
    X(Comm_create_keyval, (void *, void *, int *, void *)) \
    X(Comm_dup, (MPI_Comm, MPI_Comm *)) \
    X(Comm_get_attr, (MPI_Comm, int, void *, int *)) \
    X(Comm_get_errhandler, (MPI_Comm, MPI_Errhandler *)) \
    X(Comm_get_name, (MPI_Comm, char *, int *)) \
    X(Comm_group, (MPI_Comm, MPI_Group *)) \
    X(Comm_rank, (MPI_Comm, int *)) \
    X(Comm_set_attr, (MPI_Comm, int, void *)) \
    X(Comm_set_errhandler, (MPI_Comm, MPI_Errhandler)) \
    X(Comm_set_name, (MPI_Comm, const char *)) \
    X(Comm_size, (MPI_Comm, int *)) \
    X(Dist_graph_neighbors, (MPI_Comm, int, int *, int *, int, int *, int *)) \
    X(Dist_graph_neighbors_count, (MPI_Comm, int *, int *, int *)) \
    X(Errhandler_free, (MPI_Errhandler *)) \
    X(Get_elements_x, (const MPI_Status *, MPI_Datatype, MPI_Count *)) \
    X(Graph_neighbors, (MPI_Comm, int, int, int *)) \
    X(Graph_neighbors_count, (MPI_Comm, int, int *)) \
    X(Grequest_start, (void *, void *, void *, void *, MPI_Request *)) \
    X(Group_free, (MPI_Group *)) \
    X(Group_size, (MPI_Group, int *)) \
    X(Group_translate_ranks, (MPI_Group, int, const int *, MPI_Group, int *)) \
    X(Group_union, (MPI_Group, MPI_Group, MPI_Group *)) \
    X(Iallreduce, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request *)) \
    X(Info_get, (MPI_Info, const char *, int, char *, int *)) \
    X(Query_thread, (int *)) \
    X(Request_free, (MPI_Request *)) \
    X(Request_get_status, (MPI_Request, int *, MPI_Status *)) \
    X(Send, (const void *, int, MPI_Datatype, int, int, MPI_Comm)) \
    X(Status_set_cancelled, (MPI_Status *, int)) \
    X(Status_set_elements_x, (MPI_Status *, MPI_Datatype, MPI_Count)) \
    X(Test, (MPI_Request *, int *, MPI_Status *)) \
    X(Test_cancelled, (const MPI_Status *, int *)) \
    X(Testall, (int, MPI_Request *, int *, MPI_Status *)) \
    X(Testany, (int, MPI_Request *, int *, int *, MPI_Status *)) \
    X(Testsome, (int, MPI_Request *, int *, int *, MPI_Status *)) \
    X(Topo_test, (MPI_Comm, int *)) \
    X(Type_create_keyval, (void *, void *, int *, void *)) \
    X(Type_free, (MPI_Datatype *)) \
    X(Type_get_contents, (MPI_Datatype, int, int, int, int *, MPI_Aint *, MPI_Datatype *)) \
    X(Type_get_envelope, (MPI_Datatype, int *, int *, int *, int *)) \
    X(Type_get_extent_x, (MPI_Datatype, MPI_Count *, MPI_Count *)) \
    X(Type_get_true_extent_x, (MPI_Datatype, MPI_Count *, MPI_Count *)) \
    X(Type_set_attr, (MPI_Datatype, int, void *)) \
    X(Type_size_x, (MPI_Datatype, MPI_Count *)) \
    X(Waitall, (int, MPI_Request *, MPI_Status *)) \
    X(Win_allocate, (MPI_Aint, int, MPI_Info, MPI_Comm, void *, MPI_Win *)) \
    X(Win_call_errhandler, (MPI_Win, int)) \
    X(Win_free, (MPI_Win *)) \
    X(Win_set_errhandler, (MPI_Win, MPI_Errhandler))

/* Those of later standards. */
#define OPTIONAL_CALLS(X) \
    X(Barrier_init, (MPI_Comm, MPI_Info, MPI_Request *)) \
    X(Request_get_status_all, (int, MPI_Request *, int *, MPI_Status *)) \
    X(Request_get_status_any, (int, MPI_Request *, int *, int *, MPI_Status *)) \
    X(Request_get_status_some, (int, MPI_Request *, int *, int *, MPI_Status *)) \
    X(Type_get_contents_c, (MPI_Datatype, MPI_Count, MPI_Count, MPI_Count, MPI_Count, int *, \
                            MPI_Aint *, MPI_Count *, MPI_Datatype *)) \
    X(Type_get_envelope_c, (MPI_Datatype, MPI_Count *, MPI_Count *, MPI_Count *, MPI_Count *, int *))
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define LIBRARY_FIELD(name, parameters) int(*name) parameters;

struct library {
    int tag_limit;
    bool refuses_aliases;
    MPI_Comm quiet;                      /* of this rank alone; it returns its errors */
    MPI_Win (*window_from_integer)(int); /* NULL where they are the same */
    void *calls[CALLS];
    NEEDED_CALLS(LIBRARY_FIELD)
    OPTIONAL_CALLS(LIBRARY_FIELD)
};

extern __attribute__((visibility("hidden"))) struct library library;

/* Local. False if the library lacks something that the layer needs. */
bool library_bind(const struct introduction *introduction);

/* The copy callback of the layer's attributes. */
int library_copy_nothing(mpi_handle handle, int key, void *state, void *value, void *copy,
                         int *copied);

/* Lets the library make progress. */
void library_progress(void);

/* The same now and then, as the `idle` of Weir's blocking calls. Those are made outside the gate.
 */
void library_idle(void *context);

#endif
