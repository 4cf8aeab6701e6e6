/* Each rank talks to a spawned one, whose address it learns after the start. */
#include "common.h"

int main(int count, char **arguments)
{
    MPI_Comm other;
    (void)count;
    allow_loopback();
    start(MPI_THREAD_SINGLE);
    MPI_Comm_get_parent(&other);
    bool parent = other == MPI_COMM_NULL;
    if (parent)
        MPI_Comm_spawn(arguments[0], MPI_ARGV_NULL, size, MPI_INFO_NULL, 0, WORLD, &other,
                       MPI_ERRCODES_IGNORE);
    char *buffer = allocate(LARGE, 1);
    for (int length = TINY; length <= LARGE; length *= 16) {
        MPI_Sendrecv_replace(fill(buffer, length, 2 * rank + parent), length, MPI_BYTE, rank, 0,
                             rank, 0, other, MPI_STATUS_IGNORE);
        CHECK(filled(buffer, length, 2 * rank + !parent));
    }
    free(buffer);

    MPI_Comm copy, merged;
    int sum, one = 1;
    MPI_Comm_dup(other, &copy);
    MPI_Intercomm_merge(copy, !parent, &merged);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, merged);
    CHECK(sum == 2 * size);
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&copy);
    MPI_Comm_disconnect(&other);
    MPI_Barrier(WORLD);
    return finish();
}
