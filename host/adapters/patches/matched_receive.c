/*
 * MPI_Mrecv() and MPI_Imrecv() never unpack what they receive for a datatype that is not one run of
 * bytes: they succeed, and leave the buffer as it was.
 */
#include "library.h"

#include <stdbool.h>
#include <stdlib.h>

enum { COMBINER_NAMED = 0 };

/* No call tells whether a derived type is one run: its pieces may have no gap, but be in disorder.
 */
static bool is_plain(void *type, size_t count, long long *size)
{
    long long start, extent;
    int unused, combiner;
    return mpi.size(type, size) || *size == 0 || count == 0 || mpi.extent(type, &start, &extent) ||
           mpi.envelope(type, &unused, &unused, &unused, &combiner) ||
           (combiner == COMBINER_NAMED && extent == *size);
}

int mended_mrecv(void *buffer, size_t count, void *type, void **message, struct status *status)
{
    long long size;
    if (is_plain(type, count, &size))
        return mpi.own.mrecv(buffer, count, type, message, status);
    char *packed = reallocarray(NULL, count, (size_t)size);
    if (!packed)
        return OUT_OF_RESOURCE;
    struct status unwanted = {0};
    status = status ? status : &unwanted;
    int error = mpi.own.mrecv(packed, count * (size_t)size, mpi.packed, message, status);
    if (!error && status->bytes > INT32_MAX)
        error = NOT_SUPPORTED;
    if (!error && status->bytes)
        error = mpi.copy(packed, (int32_t)status->bytes, mpi.packed, buffer, (int32_t)count, type);
    free(packed);
    return error;
}

static int give_status(void *kept, struct status *status)
{
    *status = *(const struct status *)kept;
    return 0;
}

static int free_status(void *kept)
{
    free(kept);
    return 0;
}

static int ignore_cancel(void *kept, int complete)
{
    (void)kept, (void)complete;
    return 0;
}

/* It may receive at once: the message is matched, and Weir moves it even if its sender computes. */
int mended_imrecv(void *buffer, size_t count, void *type, void **message, void **request)
{
    long long size;
    if (is_plain(type, count, &size))
        return mpi.own.imrecv(buffer, count, type, message, request);
    struct status *status = calloc(1, sizeof *status);
    int error = status ? mended_mrecv(buffer, count, type, message, status) : OUT_OF_RESOURCE;
    if (!error)
        error = mpi.start_request(give_status, free_status, ignore_cancel, status, request);
    if (error)
        free(status);
    return error ? error : mpi.complete_request(*request);
}
