/* What the mends use of Open MPI 4 and 5.0, declared without its headers. */
#ifndef WEIR_PATCHES_LIBRARY_H
#define WEIR_PATCHES_LIBRARY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { OUT_OF_RESOURCE = -2, NOT_SUPPORTED = -8 };

struct status {
    int source, tag, error, cancelled;
    size_t bytes;
};

typedef int add_comm_call(void *communicator);
typedef int isend_init_call(const void *buffer, size_t count, void *type, int rank, int tag,
                            int mode, void *communicator, void **request);
typedef int imrecv_call(void *buffer, size_t count, void *type, void **message, void **request);
typedef int mrecv_call(void *buffer, size_t count, void *type, void **message,
                       struct status *status);

/* `mca_pml`, from its entry for persistent sends on. */
struct messaging_calls {
    isend_init_call *isend_init;
    void *isend, *send;
    int (*iprobe)(int rank, int tag, void *communicator, int *matched, struct status *status);
    void *probe, *start, *improbe, *mprobe;
    imrecv_call *imrecv;
    mrecv_call *mrecv;
};

struct open_mpi {
    struct messaging_calls own; /* as they were before the mends */
    add_comm_call *own_add_comm;
    void *packed, *world;           /* MPI_PACKED and MPI_COMM_WORLD */
    const int *mixed_communicators; /* how many hold ranks of several jobs; NULL in version 4 */
    int (*test_inter)(void *communicator, int *is_inter);
    int (*remote_size)(void *communicator, int *ranks);
    int (*size)(void *type, long long *size);
    int (*extent)(void *type, long long *lower_bound, long long *extent);
    int (*true_extent)(void *type, long long *lower_bound, long long *extent);
    int (*envelope)(void *type, int *integers, int *addresses, int *types, int *combiner);
    int (*create)(int blocks, const int *lengths, const ptrdiff_t *offsets, void *type,
                  void **made);
    int (*commit)(void **type);
    int (*free)(void **type);
    int (*copy)(const void *from, int32_t from_count, void *from_type, void *to, int32_t count,
                void *type);
    int (*start_request)(void *query, void *free, void *cancel, void *state, void **request);
    int (*complete_request)(void *request);
};

extern struct open_mpi mpi;

add_comm_call mended_add_comm;
isend_init_call mended_isend_init;
imrecv_call mended_imrecv;
mrecv_call mended_mrecv;

bool wants_discard(uint64_t *ignore);

#endif
