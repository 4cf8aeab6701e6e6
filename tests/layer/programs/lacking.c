/* Rank 1 lacks the layer, and is ready for anything that rank 0 may send in MPI_Init(). */
#include "common.h"

int main(void)
{
    MPI_Request requests[2];
    int message[64], sum, index;
    start(MPI_THREAD_SINGLE);
    CHECK(rank == 1);
    MPI_Irecv(message, COUNT_OF(message), MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD,
              &requests[0]);
    MPI_Iallreduce((int[]){1, 1}, message, 2, MPI_INT, MPI_MIN, WORLD, &requests[1]);
    raise_flag("ready");
    MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    raise_flag("matched");
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    return finish();
}
